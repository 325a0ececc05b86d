//! Who may write, and in which lane. Empty lists admit nobody.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shared::config::channels::telegram::Telegram;
use shared::protocol::message::Role;

use crate::chat::{CHANNEL, Chat};

/// Groups that have become supergroups, from the old id to the new. The settings may go on naming the old one.
#[derive(Default, Serialize, Deserialize)]
pub struct Moves {
    pub groups: BTreeMap<String, i64>,
}

pub struct Access {
    pub settings: Telegram,
    pub moves: Moves,
}

impl Access {
    pub fn role(&self, user: i64) -> Option<Role> {
        let listed = [(&self.settings.owner, Role::Owner), (&self.settings.guests, Role::Guest)];
        listed.into_iter().find(|(ids, _)| ids.contains(&user)).map(|(_, role)| role)
    }

    pub fn admits(&self, chat: Chat) -> bool {
        let is_listed = || self.settings.groups.iter().any(|group| self.current_id(*group) == self.current_id(chat.id));
        if chat.is_group() { is_listed() } else { self.role(chat.id).is_some() }
    }

    pub fn current_id(&self, id: i64) -> i64 {
        self.moves.groups.get(&id.to_string()).copied().unwrap_or(id)
    }

    /// The owner's plain private chat has none of its own, and so shares `main`. A group keeps its lane when it moves.
    pub fn lane(&self, chat: Chat, role: Role) -> String {
        let first_id = self
            .moves
            .groups
            .iter()
            .find(|(_, new)| **new == chat.id)
            .map_or_else(|| chat.id.to_string(), |(old, _)| old.clone());
        match chat.topic {
            Some(topic) => format!("{CHANNEL}-{first_id}-{topic}"),
            None if role == Role::Owner && !chat.is_group() => String::new(),
            None => format!("{CHANNEL}-{first_id}"),
        }
    }
}
