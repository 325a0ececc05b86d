//! Who may write, and in which lane. Empty lists admit nobody.
//!
//! In the queue, a private chat goes by its person's id, a server's channel by its own, and a thread is `CHANNEL:THREAD`.

use shared::channel::marks::Place;
use shared::config::channels::discord::Discord;
use shared::protocol::message::{Abilities, Address, ChatId, Role};

use crate::CHANNEL;

pub struct Access(pub Discord);

impl Access {
    pub fn role(&self, user: &str) -> Option<Role> {
        let listed = [(&self.0.owner, Role::Owner), (&self.0.guests, Role::Guest)];
        listed.into_iter().find(|(ids, _)| ids.iter().any(|id| id == user)).map(|(_, role)| role)
    }

    pub fn is_group(&self, chat: &str) -> bool {
        self.0.groups.iter().any(|id| id == chat)
    }

    pub fn admits(&self, place: &Place) -> bool {
        self.is_group(&place.chat) || (place.thread.is_none() && self.role(&place.chat).is_some())
    }

    pub fn chats(&self) -> Vec<String> {
        [self.0.owner.as_slice(), &self.0.guests, &self.0.groups].concat()
    }

    /// The owner's private chat has none of its own, and so shares `main`.
    pub fn lane(&self, place: &Place, role: Role) -> String {
        match &place.thread {
            Some(thread) => format!("{CHANNEL}-{}-{thread}", place.chat),
            None if role == Role::Owner && !self.is_group(&place.chat) => String::new(),
            None => format!("{CHANNEL}-{}", place.chat),
        }
    }
}

pub fn whole(chat: &str) -> Place {
    Place { chat: chat.to_owned(), thread: None }
}

/// A thread's id becomes part of a URL, so only digits pass.
pub fn place(chat: &ChatId) -> Option<Place> {
    let Some((chat, thread)) = chat.as_str().split_once(':') else { return Some(whole(chat.as_str())) };
    Some(Place { chat: chat.to_owned(), thread: Some(thread.parse::<u64>().ok()?.to_string()) })
}

pub fn address(Place { chat, thread }: &Place) -> Address {
    let chat = thread.as_ref().map_or_else(|| chat.clone(), |thread| format!("{chat}:{thread}"));
    Address { abilities: Abilities { answers: true, ..Abilities::default() }, ..Address::new(CHANNEL, chat) }
}
