//! Slack's side of an address, and who may write there. Empty lists admit nobody.

use serde_json::Value;
use shared::channel::marks::{Place, Position};
use shared::config::channels::slack::{self, Slack as Settings};
use shared::protocol::message::{Abilities, Address, ChatId, Role};

pub const CHANNEL: &str = slack::CHANNEL.name;

/// In the queue this is `U42`, or `U42:1700000000.000100` for a thread.
#[derive(Clone, Debug, PartialEq)]
pub struct Chat {
    /// A channel's id, or for a private chat the person's, which is what the settings hold.
    pub id: String,
    /// The timestamp of the thread's first message.
    pub thread: Option<String>,
}

impl Chat {
    pub fn whole(id: &str) -> Self {
        Self { id: id.to_owned(), thread: None }
    }

    pub fn parse(chat: &ChatId) -> Self {
        match chat.as_str().split_once(':') {
            Some((id, thread)) => Self { id: id.to_owned(), thread: Some(thread.to_owned()) },
            None => Self::whole(chat.as_str()),
        }
    }

    /// Where in the chat `id` a message stands. The first of a thread stands outside it.
    pub fn of(id: &str, message: &Value) -> Self {
        let thread = message["thread_ts"].as_str().filter(|thread| message["ts"] != *thread);
        Self { id: id.to_owned(), thread: thread.map(str::to_owned) }
    }

    pub fn is_group(&self) -> bool {
        slack::is_group(&self.id)
    }

    pub fn address(&self) -> Address {
        let chat = self.thread.as_ref().map_or_else(|| self.id.clone(), |thread| format!("{}:{thread}", self.id));
        Address { abilities: Abilities { answers: true, ..Abilities::default() }, ..Address::new(CHANNEL, chat) }
    }

    pub fn place(&self) -> Place {
        Place { chat: self.id.clone(), thread: self.thread.clone() }
    }

    pub fn is_listed(&self, settings: &Settings) -> bool {
        listed(settings).contains(&self.id)
    }

    /// The owner's plain private chat has none of its own, and so shares `main`.
    pub fn lane(&self, role: Role) -> String {
        match &self.thread {
            Some(thread) => format!("{CHANNEL}-{}-{}", self.id, thread.replace('.', "")),
            None if role == Role::Owner && !self.is_group() => String::new(),
            None => format!("{CHANNEL}-{}", self.id),
        }
    }
}

pub fn listed(settings: &Settings) -> Vec<String> {
    [&settings.owner[..], &settings.guests, &settings.groups].concat()
}

pub fn role(settings: &Settings, user: &str) -> Option<Role> {
    let lists = [(&settings.owner, Role::Owner), (&settings.guests, Role::Guest)];
    lists.into_iter().find(|(ids, _)| ids.iter().any(|id| id == user)).map(|(_, role)| role)
}

/// A timestamp has six decimals, and more digits than a float can hold.
pub fn position(timestamp: &Value) -> Position {
    Position(timestamp.as_str().and_then(|text| text.replace('.', "").parse().ok()).unwrap_or(0))
}

pub fn timestamp(Position(micros): Position) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}
