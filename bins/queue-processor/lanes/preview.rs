//! A running turn's snapshot in `live/`. A quick turn never writes one.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use shared::base::{clock, secrets};
use shared::config::home::Home;
use shared::protocol::message::{Incoming, without_prompt_mark};
use shared::protocol::progress::{Progress, Snapshot};
use shared::store::history::TurnId;
use shared::store::live;
use tokio::time::Instant;

use crate::agent::Event;
use crate::approvals::wording;

const PACE: Duration = Duration::from_millis(300);
/// After this long without a sign from the model, and with no tool running, the preview says so.
const STALL: Duration = Duration::from_secs(15);
const LATEST_TOOLS: usize = 5;
/// Of a longer text, a snapshot keeps the end.
const TEXT_BYTES: usize = 64 << 10;
const THINKING_BYTES: usize = 1 << 10;

pub struct Preview {
    /// `None` for background work, which never streams into a chat.
    record: Option<TurnId>,
    snapshot: Snapshot,
    due: Option<Instant>,
    /// `None` for a command, which says nothing until it is done.
    last_sign: Option<Instant>,
    running_tools: HashSet<String>,
}

impl Preview {
    pub fn new(message: &Incoming, record: TurnId, has_model: bool) -> Self {
        let record = Some(record).filter(|_| !message.background);
        let (to, message_id) = (message.from.clone(), message.message_id.clone());
        let snapshot = Snapshot { to, message_id, started_at: clock::now(), progress: Progress::default() };
        let (due, last_sign) = (Some(Instant::now() + PACE), has_model.then(Instant::now));
        Self { record, snapshot, due, last_sign, running_tools: HashSet::new() }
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
                self.running_tools.insert(call.id.clone());
                progress.thinking = None;
                progress.tools.push(wording::summary(call));
                progress.tools.dedup();
                progress.tools.drain(..progress.tools.len().saturating_sub(LATEST_TOOLS));
            }
            Event::ToolDone { call, .. } => drop(self.running_tools.remove(call)),
            Event::Ask(..) | Event::ToolError(_) => {}
            Event::Retrying(status) => {
                let trouble = match status {
                    None => "cannot be reached",
                    Some(429) => "asks me to slow down",
                    Some(529) => "is overloaded",
                    Some(_) => "reports an error",
                };
                progress.waiting_for = Some(format!("the model, which {trouble}"));
                self.due.get_or_insert_with(|| Instant::now() + PACE);
                return false;
            }
            _ => return false,
        }
        (progress.waiting_for, self.last_sign) = (None, self.last_sign.map(|_| Instant::now()));
        self.due.get_or_insert_with(|| Instant::now() + PACE);
        true
    }

    /// The turn no longer waits for an answer, though its tool may give no sign for a long time.
    pub fn note_answer(&mut self) {
        self.due.get_or_insert_with(|| Instant::now() + PACE);
    }

    pub fn due(&self) -> Option<Instant> {
        self.due.or(self.stalls_at()).filter(|_| self.record.is_some())
    }

    fn stalls_at(&self) -> Option<Instant> {
        let is_unexplained = self.running_tools.is_empty() && self.snapshot.progress.waiting_for.is_none();
        self.last_sign.filter(|_| is_unexplained).map(|at| at + STALL)
    }

    /// As it may be shown now.
    pub fn snapshot(&mut self, awaits_answer: bool) -> Snapshot {
        self.due = None;
        if self.stalls_at().is_some_and(|at| at <= Instant::now()) {
            self.snapshot.progress.waiting_for = Some("the model, which has sent nothing for a while".into());
        }
        let Progress { text, thinking, tools, waiting_for, .. } = &self.snapshot.progress;
        let clean = |text: &String| without_prompt_mark(&secrets::redact_unfinished(text.trim_end()));
        let (text, thinking, tools) = (clean(text), thinking.as_ref().map(clean), tools.iter().map(clean).collect());
        let progress = Progress { text, thinking, tools, awaits_answer, waiting_for: waiting_for.clone() };
        let Snapshot { to, message_id, started_at, .. } = &self.snapshot;
        Snapshot { to: to.clone(), message_id: message_id.clone(), started_at: *started_at, progress }
    }

    /// Its file in `live/`.
    pub fn path(&self, home: &Home) -> Option<PathBuf> {
        Some(live::path(home, &self.snapshot.to.channel, self.record?))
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
