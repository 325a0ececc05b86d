//! Commands and subagents that run on after their turn. They end with their agent, and whoever asked for them is told.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::protocol::message::{Address, Kind, LaneId, Outgoing};
use shared::store::history::Note;

use crate::desk::Desk;
use crate::jobs;

/// On record, so that the next processor can tell of it after a crash.
#[derive(Serialize, Deserialize)]
struct Running {
    lane: LaneId,
    chat: Address,
    tasks: Vec<String>,
}

impl Note for Running {
    const TOPIC: &str = "background";
}

pub fn record(desk: &Desk, lane: &LaneId, chat: Address, tasks: &[String]) -> Result<()> {
    let tasks: Vec<_> = tasks.iter().map(|task| text::excerpt(task, 80)).collect();
    match tasks.is_empty() {
        true => desk.history.forget_note::<Running>(lane.as_str()),
        false => desk.history.set_note(lane.as_str(), &Running { lane: lane.clone(), chat, tasks }),
    }
}

/// The lane's agent has ended.
pub fn report_ended(desk: &Desk, lane: &LaneId) -> Result<()> {
    desk.history.note(lane.as_str())?.map_or(Ok(()), |running| report(desk, running))
}

/// Tells of what the last processor left running.
pub fn recover(desk: &Desk) -> Result<()> {
    desk.history.notes()?.into_iter().try_for_each(|running| report(desk, running))
}

fn report(desk: &Desk, Running { lane, chat, tasks }: Running) -> Result<()> {
    let tasks: String = tasks.iter().map(|task| format!("\n- {}", text::code(task))).collect();
    let news =
        format!("⏹ This ran in the background, and was ended before it finished:{tasks}\n\nAsk if you still need it.");
    let notice = Outgoing::new(chat, Kind::Notice, news);
    jobs::remember(desk, &notice, Some(lane.clone()))?;
    desk.queue.publish(notice)?;
    desk.history.forget_note::<Running>(lane.as_str())
}
