//! Telegram's side of an address: a chat, and perhaps a topic in it. In the queue that is `42` or `42:7`.

use serde_json::{Value, json};
use shared::protocol::message::{Abilities, Address, ChatId};

pub const CHANNEL: &str = "telegram";

pub struct Bot {
    pub id: i64,
    pub username: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chat {
    pub id: i64,
    pub topic: Option<i32>,
}

impl Chat {
    pub fn parse(chat: &ChatId) -> Option<Self> {
        match chat.as_str().split_once(':') {
            Some((id, topic)) => Some(Self { id: id.parse().ok()?, topic: Some(topic.parse().ok()?) }),
            None => Some(Self { id: chat.as_str().parse().ok()?, topic: None }),
        }
    }

    /// Where a message, or the like of one, was written.
    pub fn of(message: &Value) -> Option<Self> {
        let id = message["chat"]["id"].as_i64()?;
        // A plain reply has a thread id too, and a forum's General topic must be addressed without its own.
        let is_topic = message["is_topic_message"] == true || message["draft_id"] != Value::Null;
        let topic = message["message_thread_id"].as_i64().filter(|topic| is_topic && !(id < 0 && *topic == 1));
        Some(Self { id, topic: topic.and_then(|topic| topic.try_into().ok()) })
    }

    pub fn is_group(self) -> bool {
        self.id < 0
    }

    pub fn address(self) -> Address {
        let chat = self.topic.map_or_else(|| self.id.to_string(), |topic| format!("{}:{topic}", self.id));
        Address { abilities: Abilities { answers: true, ..Abilities::default() }, ..Address::new(CHANNEL, chat) }
    }

    /// A call's `fields`, with this address added.
    pub fn with(self, mut fields: Value) -> Value {
        fields["chat_id"] = json!(self.id);
        if let Some(topic) = self.topic {
            fields["message_thread_id"] = json!(topic);
        }
        fields
    }
}
