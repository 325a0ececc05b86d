//! Tells edits from other changes. Telegram also reports a message's first reaction as an edit, and we react to each.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use crate::content;

const MESSAGES_KEPT: usize = 1000;

/// The wordings of the latest messages. They are not stored, which would cost each message a write.
#[derive(Default)]
pub struct Wordings {
    hasher: RandomState,
    seen: VecDeque<Wording>,
}

struct Wording {
    /// The ids of the chat and of the message.
    of: (Option<i64>, Option<i64>),
    hash: u64,
}

impl Wordings {
    /// Notes the wording in an update. False if it is an edit that leaves the wording as it was.
    pub fn note(&mut self, update: &Value) -> bool {
        let edited = update.get("edited_message");
        let Some(message) = edited.or(update.get("message")) else { return true };
        let of = (message["chat"]["id"].as_i64(), message["message_id"].as_i64());
        let hash = self.hasher.hash_one(content::text(message));
        let before = self.seen.iter().rfind(|wording| wording.of == of).map(|wording| wording.hash);
        self.seen.push_back(Wording { of, hash });
        self.seen.drain(..self.seen.len().saturating_sub(MESSAGES_KEPT));
        edited.is_none() || before.map_or(message["edit_date"].is_number(), |before| before != hash)
    }
}
