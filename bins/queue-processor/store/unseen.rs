//! What was sent in the assistant's name without its conversation seeing it, such as a reminder or an alert.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::{clock, secrets, text};
use shared::protocol::message::{Address, Incoming, LaneId, Outgoing};
use shared::store::history::Note;

use crate::store::Store;

const MOST_UNSEEN: usize = 10;
const UNSEEN_CHARACTERS: usize = 3000;

/// The lane that last wrote in a chat, and so the one that will answer what is sent there.
#[derive(Serialize, Deserialize)]
struct ChatLane(LaneId);

impl Note for ChatLane {
    const TOPIC: &str = "chat";
}

/// What was sent in the assistant's name, and that the lane's conversation has not seen.
#[derive(Default, Serialize, Deserialize)]
struct Unseen(Vec<String>);

impl Note for Unseen {
    const TOPIC: &str = "unseen";
}

fn key(chat: &Address) -> String {
    format!("{}:{}", chat.channel, chat.chat_id)
}

pub fn note_lane_of_chat(store: &Store, message: &Incoming) -> Result<()> {
    store.history.set_note(&key(&message.from), &ChatLane(message.lane_id()))
}

/// Sees to it that whoever answers `sent` finds the assistant knowing of it.
pub fn remember(store: &Store, sent: &Outgoing, lane: Option<LaneId>) -> Result<()> {
    let of_chat = store.history.note(&key(&sent.to))?.map_or_else(LaneId::main, |ChatLane(lane)| lane);
    let lane = lane.unwrap_or_else(|| of_chat.with_agent(sent.agent.as_deref()));
    let Unseen(mut unseen) = store.history.note(lane.as_str())?.unwrap_or_default();
    let time = clock::local(clock::now(), &store.settings().timezone);
    unseen.push(format!("At {time}: {}", text::head(&secrets::redact(&sent.message), UNSEEN_CHARACTERS)));
    unseen.drain(..unseen.len().saturating_sub(MOST_UNSEEN));
    store.history.set_note(lane.as_str(), &Unseen(unseen))
}

/// What the lane's conversation should be told with its next message. `seen` ends that.
pub fn of_lane(store: &Store, lane: &LaneId) -> Result<Vec<String>> {
    Ok(store.history.note::<Unseen>(lane.as_str())?.unwrap_or_default().0)
}

pub fn seen(store: &Store, lane: &LaneId, told: &[String]) -> Result<()> {
    let rest = of_lane(store, lane)?.into_iter().filter(|it| !told.contains(it)).collect();
    if told.is_empty() { Ok(()) } else { store.history.set_note(lane.as_str(), &Unseen(rest)) }
}
