//! Where the owner can be reached by what does not answer a message of theirs.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::home::Home;
use crate::config::state;
use crate::protocol::message::{Abilities, Address, Kind, Outgoing};
use crate::service::{Health, Service};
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

/// What a channel knows of the owner's chats on it.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    /// `None` once the channel is logged out.
    pub chat: Option<Address>,
    /// A chat whose messages raise no notification.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silent: Option<Address>,
}

impl Offer {
    pub fn make(&self, home: &Home, service: Service) -> Result<()> {
        state::snapshot(home, &offer_path(home, service), self)
    }

    fn of(home: &Home, service: Service) -> Option<Self> {
        state::read(&offer_path(home, service))
    }

    fn for_chat(home: &Home, chat: &Address) -> Option<Self> {
        Self::of(home, service_of(chat)?)
    }
}

fn service_of(chat: &Address) -> Option<Service> {
    Service::all().find(|service| service.log_name() == chat.channel)
}

pub fn is_silent(home: &Home, chat: &Address) -> bool {
    Offer::for_chat(home, chat).and_then(|offer| offer.silent).is_some_and(|silent| silent.is_same_chat(chat))
}

/// The first of these, unless it is silent and a later one rings on a channel that works.
fn best_heard(home: &Home, mut chats: impl Iterator<Item = Address>) -> Option<Address> {
    let works = |service: Service| {
        service.lock(home).holder().is_some_and(|pid| !matches!(service.health(home, pid), Health::Halted { .. }))
    };
    let first = chats.next()?;
    if !is_silent(home, &first) {
        return Some(first);
    }
    chats.find(|chat| !is_silent(home, chat) && service_of(chat).is_some_and(works)).or(Some(first))
}

/// The private chat in which the owner last wrote. If there is none yet, or it is silent, one that a channel has on offer.
pub fn last_chat(home: &Home, history: &History, is_owners: impl Fn(&Address) -> bool) -> Result<Option<Address>> {
    let offered = Service::all().filter_map(|service| offered_by(home, service)).filter(&is_owners);
    let is_down = |chat: &Address| Offer::for_chat(home, chat).is_some_and(|offer| offer.chat.is_none());
    let last = history.note::<OwnersChat>("last")?.and_then(|note| note.chat).filter(&is_owners);
    Ok(best_heard(home, last.clone().filter(|chat| !is_down(chat)).into_iter().chain(offered)).or(last))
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
    best_heard(home, channels.into_iter().filter_map(|service| offered_by(home, service))).unwrap_or_else(terminal)
}

fn offered_by(home: &Home, service: Service) -> Option<Address> {
    Offer::of(home, service)?.chat
}

pub fn wrote_in(history: &History, chat: &Address) -> Result<()> {
    history.set_note("last", &OwnersChat { chat: Some(chat.clone()) })
}

/// A file whose time is that of the owner's last message.
pub fn activity_path(home: &Home) -> PathBuf {
    home.state("owner-wrote")
}

pub fn offer_chat(home: &Home, service: Service, chat: Option<Address>) -> Result<()> {
    Offer { chat, silent: None }.make(home, service)
}

fn offer_path(home: &Home, service: Service) -> PathBuf {
    home.state(&format!("{}.owner.json", service.name()))
}
