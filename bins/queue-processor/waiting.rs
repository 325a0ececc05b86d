//! A message that has to wait says so: once, and only if the wait is long enough to notice.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use shared::base::text;
use shared::protocol::message::{Address, LaneId, MessageId};
use tokio::time::Instant;

use crate::{Processor, hold};

const NOTICEABLE: Duration = Duration::from_millis(1500);

/// The files whose senders have heard nothing yet, the oldest first.
#[derive(Default)]
pub struct Untold(VecDeque<(Instant, String)>);

impl Untold {
    pub fn note(&mut self, file: &str) {
        self.0.push_back((Instant::now() + NOTICEABLE, file.to_owned()));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.front().map(|(due, _)| *due)
    }
}

/// Sends one notice to each chat, however many of its messages wait.
pub fn tell(p: &mut Processor) -> Result<()> {
    while let Some((_, file)) = p.untold.0.pop_front_if(|(due, _)| *due <= Instant::now()) {
        let Some((lane, first)) = p.lanes.waiting(&file).map(|(lane, it)| (lane.clone(), it.clone())) else { continue };
        let before = p.untold.0.len();
        let alike = |file: &str| p.lanes.waiting(file).is_some_and(|(_, it)| it.from == first.from);
        p.untold.0.retain(|(_, file)| first.from.abilities.fleeting || !alike(file));
        let count = 1 + before - p.untold.0.len();
        notify(p, &lane, &first.from, &first.message_id, count)?;
    }
    Ok(())
}

fn notify(p: &mut Processor, lane: &LaneId, chat: &Address, about: &MessageId, count: usize) -> Result<()> {
    if hold::tell_waiting(p, lane, chat, about)? {
        return Ok(());
    }
    let what = if count == 1 { "Queued".into() } else { format!("Queued {}", text::count(count, "message")) };
    let notice = format!("⏳ {what}, waiting for {}. See /queue.", cause(p, lane));
    p.desk.tell_about(chat.clone(), about, notice)
}

/// What the lane's messages wait for.
pub fn cause(p: &mut Processor, lane: &LaneId) -> &'static str {
    let (asking, held) = (p.prompts.holds_up(lane), hold::on(p, lane).is_some());
    let is_paused = shared::config::lock::Lock::pause(&p.desk.home).is_held();
    match p.lanes.lane(lane) {
        _ if asking => "an answer to a prompt",
        lane if lane.turn.is_some() => "the running turn",
        _ if is_paused => "a restart",
        _ if held => "the model to be available again",
        _ => "another lane's turn",
    }
}
