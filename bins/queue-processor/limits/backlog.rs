//! Messages that a chat service brings more than a day late. They may no longer be wanted, so their chat is asked once.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shared::base::clock::Millis;
use shared::protocol::message::{Address, Incoming, LaneId};
use shared::store::history::Note;
use shared::store::queue::Place;
use tokio::time::Instant;

pub const OLD: Millis = 86_400_000;
/// A backlog arrives in a burst, which should be over before it is counted.
const SETTLE: Duration = Duration::from_millis(1500);

/// What a chat has said about all that was written there before `at`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Verdict {
    pub at: Millis,
    pub run: bool,
}

impl Note for Verdict {
    const TOPIC: &str = "backlog";
}

pub fn key(chat: &Address) -> String {
    format!("{}:{}", chat.channel, chat.chat_id)
}

/// By the chat service's own clock. A script that gives an old `timestamp` only wants its place in line.
pub fn is_old(message: &Incoming, now: Millis) -> bool {
    !message.background && message.sent_at.is_some_and(|at| now.saturating_sub(at) > OLD)
}

/// They stay in `incoming/` meanwhile, and hold nothing else up.
#[derive(Default)]
pub struct Backlog(HashMap<String, Held>);

#[derive(Clone)]
pub struct Held {
    pub chat: Address,
    pub lane: LaneId,
    pub places: Vec<Place>,
    pub oldest: Millis,
    /// `None` once the chat has been asked.
    ask_at: Option<Instant>,
}

impl Backlog {
    pub fn hold(&mut self, place: Place, message: &Incoming, now: Instant) {
        self.forget(&place.name);
        let (chat, sent_at) = (&message.from, message.sent_at.unwrap_or(message.timestamp));
        let new = || Held {
            chat: chat.clone(),
            lane: message.lane_id(),
            places: Vec::new(),
            oldest: sent_at,
            ask_at: Some(now),
        };
        let held = self.0.entry(key(chat)).or_insert_with(new);
        (held.oldest, held.ask_at) = (held.oldest.min(sent_at), held.ask_at.map(|_| now + SETTLE));
        held.places.push(place);
    }

    pub fn forget(&mut self, file: &str) {
        self.0.values_mut().for_each(|held| held.places.retain(|place| place.name != file));
    }

    pub fn count(&self, chat: &Address) -> usize {
        self.0.get(&key(chat)).map_or(0, |held| held.places.len())
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.values().filter_map(|held| held.ask_at).min()
    }

    pub fn next_to_ask(&mut self, now: Instant) -> Option<Held> {
        self.0.retain(|_, held| !held.places.is_empty());
        self.0.values_mut().find_map(|held| held.ask_at.take_if(|at| *at <= now).map(|_| held.clone()))
    }

    /// In order.
    pub fn take(&mut self, chat: &Address) -> Vec<Place> {
        let mut places = self.0.remove(&key(chat)).map(|held| held.places).unwrap_or_default();
        places.sort();
        places
    }
}
