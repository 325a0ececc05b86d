//! For services that keep no queue for a bot: how far each chat has been read, and paging its history from there.
//!
//! After each new connection a client calls [`Marks::follow`], and [`Marks::catch_up`] for every chat and thread. Only
//! then may it pass live messages to [`Marks::take`], or they would move a mark over the gap. A mark moves once its
//! message is on disk, so a crash repeats a message, which the processor drops by its id, and never loses one.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Sent;
use super::delivery::insist;
use crate::config::home::Home;
use crate::config::state;

/// How many messages are remembered, to tell one that comes both live and in the history.
const RECENT: usize = 1000;

/// A message's place in time, by the service's clock: a Discord id, or a Slack timestamp in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

/// A listed chat, or one of its threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub chat: String,
    pub thread: Option<String>,
}

/// The oldest messages after some position, in any order. None may be missing between that position and the newest.
pub struct Page<M> {
    pub messages: Vec<(Position, M)>,
    pub has_more: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Followed {
    /// Nothing up to here is ever answered, in the chat or in its threads.
    since: Position,
    read_to: Position,
    threads: BTreeMap<String, Position>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    /// Another bot has other chats, and begins afresh.
    account: String,
    chats: BTreeMap<String, Followed>,
}

pub struct Marks {
    home: Home,
    path: PathBuf,
    stored: RefCell<Stored>,
    recent: RefCell<VecDeque<(Place, Position)>>,
    /// The places whose history was refused. Their marks stay, so that the next connection reads the gap.
    unread: RefCell<Vec<Place>>,
}

impl Marks {
    pub fn open(home: &Home, channel: &str, account: &str) -> Self {
        let path = home.state(&format!("{channel}.marks.json"));
        let stored = state::read::<Stored>(&path).filter(|stored| stored.account == account);
        let stored = stored.unwrap_or_else(|| Stored { account: account.to_owned(), ..Stored::default() });
        Self { home: home.clone(), path, stored: stored.into(), recent: RefCell::default(), unread: RefCell::default() }
    }

    /// Sets which chats are followed. A new one begins at `now`, so that nothing old is answered.
    pub fn follow(&self, chats: &[String], now: Position) -> Result<()> {
        self.change(|stored| {
            stored.chats.retain(|chat, _| chats.contains(chat));
            for chat in chats {
                stored.chats.entry(chat.clone()).or_insert(Followed {
                    since: now,
                    read_to: now,
                    ..Followed::default()
                });
            }
        })
    }

    /// `None` if the chat is not followed.
    pub fn read_to(&self, place: &Place) -> Option<Position> {
        let stored = self.stored.borrow();
        let chat = stored.chats.get(&place.chat)?;
        let of_thread = |thread| chat.threads.get(thread).copied().unwrap_or(chat.since);
        Some(place.thread.as_ref().map_or(chat.read_to, of_thread))
    }

    /// The threads of a chat in which something has been read.
    pub fn threads(&self, chat: &str) -> Vec<String> {
        self.stored.borrow().chats.get(chat).map(|it| it.threads.keys().cloned().collect()).unwrap_or_default()
    }

    /// Has `receive` store a live message, unless it is a repeat, and then moves the mark.
    pub fn take(&self, place: &Place, position: Position, receive: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_new(place, position) {
            receive()?;
        }
        let is_above = |it: &Place| it == place || (it.chat == place.chat && it.thread.is_none());
        if self.unread.borrow().iter().any(is_above) { Ok(()) } else { self.advance(place, position) }
    }

    /// Gives `receive` all that follows the mark, oldest first. Failures that may pass are waited out.
    pub async fn catch_up<M>(
        &self,
        place: &Place,
        page_after: impl AsyncFn(Position) -> Sent<Page<M>>,
        mut receive: impl FnMut(M) -> Result<()>,
    ) -> Result<Sent> {
        self.unread.borrow_mut().retain(|it| it != place);
        while let Some(mark) = self.read_to(place) {
            let Page { mut messages, has_more } = match insist(async || page_after(mark).await).await {
                Ok(page) => page,
                Err(refusal) => {
                    self.unread.borrow_mut().push(place.clone());
                    return Ok(Err(refusal));
                }
            };
            messages.retain(|(position, _)| *position > mark);
            messages.sort_by_key(|(position, _)| *position);
            let Some(&(newest, _)) = messages.last() else { break };
            for (position, message) in messages {
                if self.is_new(place, position) {
                    receive(message)?;
                }
            }
            self.advance(place, newest)?;
            if !has_more {
                break;
            }
        }
        Ok(Ok(()))
    }

    /// Live messages can overtake each other, so the mark cannot tell this.
    fn is_new(&self, place: &Place, position: Position) -> bool {
        let (mut recent, message) = (self.recent.borrow_mut(), (place.clone(), position));
        if recent.contains(&message) {
            return false;
        }
        recent.push_front(message);
        recent.truncate(RECENT);
        true
    }

    fn advance(&self, place: &Place, to: Position) -> Result<()> {
        self.change(|stored| {
            let Some(chat) = stored.chats.get_mut(&place.chat) else { return };
            let mark = match &place.thread {
                Some(thread) => chat.threads.entry(thread.clone()).or_insert(chat.since),
                None => &mut chat.read_to,
            };
            *mark = to.max(*mark);
        })
    }

    fn change(&self, change: impl FnOnce(&mut Stored)) -> Result<()> {
        let mut stored = self.stored.borrow_mut();
        let before = stored.clone();
        change(&mut stored);
        if *stored == before { Ok(()) } else { state::write(&self.home, &self.path, &*stored) }
    }
}
