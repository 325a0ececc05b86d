//! Where the owner can be reached by what does not answer a message of theirs.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::home::Home;
use crate::config::state;
use crate::protocol::message::{Abilities, Address, Kind, Outgoing};
use crate::service::Service;
use crate::store::history::{History, Note};

/// The chat of `tinyclaw send`. What is left for it is shown by the next `send`.
pub fn terminal() -> Address {
    Address { abilities: Abilities { fleeting: true, ..Abilities::default() }, ..Address::new("cli", "terminal") }
}

#[derive(Serialize, Deserialize)]
struct OwnersChat {
    chat: Option<Address>,
}

impl Note for OwnersChat {
    const TOPIC: &str = "owner";
}

/// The private chat in which the owner last wrote; before the first message, one that a channel has on offer.
pub fn last_chat(home: &Home, history: &History, is_owners: impl Fn(&Address) -> bool) -> Result<Option<Address>> {
    let offered = || Service::all().filter_map(|service| offered_by(home, service)).find(&is_owners);
    // A channel that is logged out has taken its offer back.
    let is_down = |chat: &Address| {
        let offer = |service| state::read::<OwnersChat>(&offer_path(home, service));
        Service::all().any(|it| it.log_name() == chat.channel && offer(it).is_some_and(|offer| offer.chat.is_none()))
    };
    let last = history.note::<OwnersChat>("last")?.and_then(|note| note.chat).filter(&is_owners);
    Ok(last.clone().filter(|chat| !is_down(chat)).or_else(offered).or(last))
}

/// The owner's chat on any channel that works, for a process that does not read the history.
pub fn any_chat(home: &Home) -> Address {
    chat_among(home, Service::all())
}

/// Sends the owner a notice on which nothing depends, so a failure is only logged.
pub fn tell(home: &Home, news: &str) {
    if let Err(error) = home.queue().publish(Outgoing::new(any_chat(home), Kind::Notice, news)) {
        tracing::warn!("cannot tell the owner: {error:#}");
    }
}

pub fn chat_among(home: &Home, channels: impl IntoIterator<Item = Service>) -> Address {
    channels.into_iter().find_map(|service| offered_by(home, service)).unwrap_or_else(terminal)
}

fn offered_by(home: &Home, service: Service) -> Option<Address> {
    state::read::<OwnersChat>(&offer_path(home, service))?.chat
}

pub fn wrote_in(history: &History, chat: &Address) -> Result<()> {
    history.set_note("last", &OwnersChat { chat: Some(chat.clone()) })
}

/// A file whose time is that of the owner's last message.
pub fn activity_path(home: &Home) -> PathBuf {
    home.state("owner-wrote")
}

pub fn offer_chat(home: &Home, service: Service, chat: Option<Address>) -> Result<()> {
    state::snapshot(home, &offer_path(home, service), &OwnersChat { chat })
}

fn offer_path(home: &Home, service: Service) -> PathBuf {
    home.state(&format!("{}.owner.json", service.name()))
}
