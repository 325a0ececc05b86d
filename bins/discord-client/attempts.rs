//! Sends whose outcome is not known. Discord tells a repeat by its nonce for only a few minutes, so before one of these
//! is tried again, the chat's history is searched for it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::channel::marks::Position;
use shared::config::home::Home;
use shared::config::state;
use shared::store::queue::Folder;

#[derive(Default, Serialize, Deserialize)]
struct Open {
    /// By each post's key, a position after which it would be.
    after: BTreeMap<String, Position>,
}

pub struct Attempts {
    home: Home,
    path: PathBuf,
    open: RefCell<Open>,
    /// Of all messages that have been seen.
    newest: Cell<Position>,
}

impl Attempts {
    pub fn open(home: &Home) -> Self {
        let path = home.state("discord.attempts.json");
        let mut open: Open = state::read(&path).unwrap_or_default();
        open.after.retain(|key, _| is_queued(home, key));
        Self { home: home.clone(), path, open: open.into(), newest: Cell::default() }
    }

    pub fn saw(&self, message: Position) {
        self.newest.set(self.newest.get().max(message));
    }

    /// Notes a send before it is made. If it has been tried before, gives the position after which it may be.
    pub fn begin(&self, key: &str, a_while_ago: Position) -> Result<Option<Position>> {
        let mut open = self.open.borrow_mut();
        if open.after.contains_key(key) || !is_queued(&self.home, key) {
            return Ok(open.after.get(key).copied());
        }
        open.after.insert(key.to_owned(), self.newest.get().max(a_while_ago));
        // A sync would delay every reply, and the worst that its lack can cause is a repeat after a power cut.
        state::snapshot(&self.home, &self.path, &*open).map(|()| None)
    }

    /// The file keeps it until the next send, by when the runtime has recorded the outcome.
    pub fn end(&self, key: &str) {
        self.open.borrow_mut().after.remove(key);
    }
}

/// A key begins with the name of its file. A preview has none in `outgoing/`.
fn is_queued(home: &Home, key: &str) -> bool {
    key.rsplit_once('#').is_some_and(|(name, _)| home.queue().path(Folder::Outgoing, name).exists())
}
