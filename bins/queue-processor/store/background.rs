//! Commands and subagents that run on after their turn. They end with their agent, and whoever asked for them is told.

use crate::agent::BackgroundTask;
use crate::worker_id::WorkerId;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::protocol::message::{Address, Kind, LaneId, Outgoing};
use shared::store::history::Note;

use super::unseen;
use crate::store::Store;

/// On record, so that the next processor can tell of it after a crash.
#[derive(Serialize, Deserialize)]
struct Tasks {
    key: String,
    lane: LaneId,
    chat: Address,
    tasks: Vec<String>,
}

impl Note for Tasks {
    const TOPIC: &str = "background";
}

fn key(worker: &WorkerId) -> String {
    worker.conversation.to_string()
}

pub fn record(store: &Store, worker: &WorkerId, chat: Address, tasks: &[BackgroundTask]) -> Result<()> {
    let (key, tasks) = (key(worker), tasks.iter().map(|task| text::excerpt(&task.description, 80)).collect::<Vec<_>>());
    match tasks.is_empty() {
        true => store.history.forget_note::<Tasks>(&key),
        false => store.history.set_note(&key, &Tasks { key: key.clone(), lane: worker.lane.clone(), chat, tasks }),
    }
}

/// The worker's agent has ended.
pub fn report_ended(store: &Store, worker: &WorkerId) -> Result<()> {
    store.history.note(&key(worker))?.map_or(Ok(()), |running| report(store, running))
}

/// Tells of what the last processor left running.
pub fn recover(store: &Store) -> Result<()> {
    store.history.notes()?.into_iter().try_for_each(|running| report(store, running))
}

fn report(store: &Store, Tasks { key, lane, chat, tasks }: Tasks) -> Result<()> {
    let tasks: String = tasks.iter().map(|task| format!("\n- {}", text::code(task))).collect();
    let news =
        format!("⏹ This ran in the background, and was ended before it finished:{tasks}\n\nAsk if you still need it.");
    let notice = Outgoing::new(chat, Kind::Notice, news);
    unseen::remember(store, &notice, Some(lane))?;
    store.publish(notice)?;
    store.history.forget_note::<Tasks>(&key)
}
