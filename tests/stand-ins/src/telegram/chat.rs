//! One chat: its messages, topics and draft.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::content::{Body, Keyboard};
use super::merged;
use super::refusal::{Outcome, Refusal};

const DRAFT_LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Chat {
    pub id: i64,
    pub messages: BTreeMap<i64, Message>,
    pub draft: Option<Draft>,
    threads: HashSet<i64>,
    forum: bool,
    last_message_id: i64,
}

pub struct Message {
    /// The fields on the wire: all of them for a person's message, and all but the content for the bot's.
    pub fields: Value,
    pub from_bot: Option<Sent>,
    pub reaction: Option<String>,
}

/// The content of a message from the bot.
pub struct Sent {
    pub body: Body,
    pub keyboard: Keyboard,
    pub silent: bool,
    pub edits: u32,
}

pub struct Draft {
    pub id: i64,
    pub thread: Option<i64>,
    pub text: String,
    pub can_stop: bool,
    pub updated: Instant,
}

impl Chat {
    pub fn new(id: i64) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn is_group(&self) -> bool {
        self.id < 0
    }

    /// A group's General topic has the id 1, but must be addressed without it.
    pub fn has_thread(&self, thread: i64) -> bool {
        self.threads.contains(&thread) && !(self.is_group() && thread == 1)
    }

    /// The fields of the next message in this chat, with `fields` laid over them.
    pub fn compose(&mut self, from: Value, fields: Value) -> Value {
        self.forum |= fields["is_topic_message"] == true;
        merged(
            json!({"message_id": self.last_message_id + 1, "date": now(), "chat": self.to_wire(), "from": from}),
            fields,
        )
    }

    pub fn insert(&mut self, message: Message) {
        let id = message.id();
        self.last_message_id = self.last_message_id.max(id);
        self.threads.extend(message.fields["message_thread_id"].as_i64());
        self.messages.insert(id, message);
    }

    /// The message that a call wants to `verb`.
    pub fn message(&mut self, id: Option<i64>, verb: &str) -> Outcome<&mut Message> {
        let message = id.and_then(|id| self.messages.get_mut(&id));
        message.ok_or_else(|| Refusal::bad_request(format!("message to {verb} not found")))
    }

    pub fn live_draft(&self) -> Option<&Draft> {
        self.draft.as_ref().filter(|draft| draft.updated.elapsed() < DRAFT_LIFETIME)
    }

    pub fn to_wire(&self) -> Value {
        if self.is_group() {
            let group = json!({"id": self.id, "type": "supergroup", "title": format!("Group{}", -self.id)});
            merged(group, json!({"is_forum": self.forum.then_some(true)}))
        } else {
            json!({"id": self.id, "type": "private", "first_name": format!("User{}", self.id)})
        }
    }
}

impl Message {
    pub fn new(fields: Value, from_bot: Option<Sent>) -> Self {
        Self { fields, from_bot, reaction: None }
    }

    pub fn id(&self) -> i64 {
        self.fields["message_id"].as_i64().unwrap_or_default()
    }

    pub fn to_wire(&self) -> Value {
        let content = self.from_bot.iter().flat_map(|sent| [sent.body.to_wire(), sent.keyboard.to_wire()]);
        content.fold(self.fields.clone(), merged)
    }
}

/// The Unix time, for dating messages.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
