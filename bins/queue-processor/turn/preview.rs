//! A running turn's snapshot in `live/`. A quick turn never writes one.

use std::path::PathBuf;
use std::time::Duration;

use shared::home::Home;
use shared::live::{self, Progress, Snapshot};
use shared::message::without_prompt_mark;
use shared::{clock, secrets, state};
use tokio::time::Instant;

use super::Job;
use crate::agent::Event;
use crate::approvals::wording;

const PACE: Duration = Duration::from_millis(300);
const LATEST_TOOLS: usize = 5;
/// Of a longer text, a snapshot keeps the end.
const TEXT_BYTES: usize = 64 << 10;
const THINKING_BYTES: usize = 1 << 10;

pub struct Preview {
    /// `None` for background work, which never streams into a chat.
    path: Option<PathBuf>,
    snapshot: Snapshot,
    due: Option<Instant>,
}

impl Preview {
    pub fn new(home: &Home, job: &Job) -> Self {
        let message = &job.filed.message;
        let path = (!message.background).then(|| live::path(home, &message.from.channel, job.record));
        let (to, message_id) = (message.from.clone(), message.message_id.clone());
        let snapshot = Snapshot { to, message_id, started_at: clock::now(), progress: Progress::default() };
        Self { path, snapshot, due: Some(Instant::now() + PACE) }
    }

    /// Takes an event in. Returns whether it shows the model at work.
    pub fn show(&mut self, event: &Event) -> bool {
        let progress = &mut self.snapshot.progress;
        match event {
            Event::Text(more) => {
                progress.thinking = None;
                append(&mut progress.text, more, TEXT_BYTES);
            }
            Event::Thinking(more) => append(progress.thinking.get_or_insert_default(), more, THINKING_BYTES),
            Event::Tool { call, .. } => {
                progress.thinking = None;
                progress.tools.push(wording::summary(call));
                progress.tools.dedup();
                progress.tools.drain(..progress.tools.len().saturating_sub(LATEST_TOOLS));
            }
            Event::Ask(..) | Event::ToolDone { .. } => {}
            _ => return false,
        }
        self.due.get_or_insert_with(|| Instant::now() + PACE);
        true
    }

    pub fn due(&self) -> Option<Instant> {
        self.due.filter(|_| self.path.is_some())
    }

    pub fn publish(&mut self, home: &Home, awaits_answer: bool) {
        self.due = None;
        let Progress { text, thinking, tools, .. } = &self.snapshot.progress;
        let clean = |text: &String| without_prompt_mark(&secrets::redact_unfinished(text.trim_end()));
        let (text, thinking, tools) = (clean(text), thinking.as_ref().map(clean), tools.iter().map(clean).collect());
        let snapshot =
            Snapshot { progress: Progress { text, thinking, tools, awaits_answer }, ..self.snapshot.clone() };
        if let Some(Err(error)) = self.path.as_ref().map(|path| state::snapshot(home, path, &snapshot)) {
            tracing::warn!("{error:#}");
        }
    }

    pub fn withdraw(&self) {
        let _ = self.path.as_ref().map(std::fs::remove_file);
    }
}

fn append(text: &mut String, more: &str, kept_bytes: usize) {
    text.push_str(more);
    if text.len() > 2 * kept_bytes {
        // The cut must not leave the second half of a secret.
        *text = secrets::redact(text).into_owned();
        text.drain(..text.ceil_char_boundary(text.len().saturating_sub(kept_bytes)));
    }
}
