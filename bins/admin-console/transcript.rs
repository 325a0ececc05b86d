//! What the console's chat shows beside the history: commands and their replies, notices, lists to pick from and files.
//!
//! Open requests are not kept here. Pages show them from the processor's own list, so none outlives its processor.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::admin::console::CHANNEL;
use shared::base::durable;
use shared::base::paths::file_name;
use shared::config::home::Home;
use shared::config::state;
use shared::protocol::message::{Abilities, Address, Incoming, Kind, LaneId, Outgoing};
use shared::store::history::{ConversationId, History, Receipt};
use shared::store::queue::{Inbox, Reply};

const KEPT: usize = 60;

#[derive(Default, Serialize, Deserialize)]
pub struct Transcript {
    pub entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub conversation: Option<ConversationId>,
    pub is_owners: bool,
    pub said: Outgoing,
}

pub fn folder(home: &Home) -> PathBuf {
    home.state(CHANNEL)
}

/// A page may be closed at any time, so reminders and the requests of scheduled work must not come to rely on it.
pub fn address(lane: &LaneId) -> Address {
    let abilities = Abilities { answers: true, fleeting: true, unattended: false };
    Address { abilities, ..Address::new(CHANNEL, lane.as_str()) }
}

/// The owner's message in any lane, a guest's too.
pub fn message(lane: &LaneId, text: impl Into<String>) -> Incoming {
    Incoming { sender: "Owner".into(), ..Incoming::new(address(lane), text) }.in_lane(lane)
}

impl Transcript {
    fn path(home: &Home, lane: &LaneId) -> PathBuf {
        folder(home).join(format!("{}.json", file_name(lane.as_str())))
    }

    pub fn read(home: &Home, lane: &LaneId) -> Self {
        let mut transcript: Self = state::read(&Self::path(home, lane)).unwrap_or_default();
        // The first release kept requests too.
        transcript.entries.retain(|entry| !entry.said.is_request());
        transcript
    }

    fn change(home: &Home, lane: &LaneId, change: impl FnOnce(&mut Vec<Entry>, Option<ConversationId>)) -> Result<()> {
        let (mut transcript, current) = (Self::read(home, lane), History::read_only(home)?.lane(lane)?.conversation);
        let entries = &mut transcript.entries;
        entries.retain(|entry| entry.belongs_to(current));
        change(entries, current);
        entries.drain(..entries.len().saturating_sub(KEPT));
        state::write(home, &Self::path(home, lane), &transcript)
    }
}

impl Entry {
    pub fn belongs_to(&self, conversation: Option<ConversationId>) -> bool {
        self.conversation.is_none() || self.conversation == conversation
    }
}

/// Enqueues the message, and shows it.
pub fn send(home: &Home, lane: &LaneId, message: &Incoming) -> Result<()> {
    home.queue().enqueue(message)?;
    let said = Outgoing {
        timestamp: message.timestamp,
        files: message.files.clone(),
        original_message: String::new(),
        ..message.respond(Kind::Notice, &message.message)
    };
    Transcript::change(home, lane, |entries, conversation| {
        entries.retain(|entry| !(entry.is_owners && entry.said.message_id == said.message_id));
        entries.push(Entry { conversation, is_owners: true, said });
    })
}

/// Takes the console's files out of `outgoing/`, for ever.
pub async fn collect(home: &Home) -> Result<()> {
    std::fs::create_dir_all(folder(home))?;
    let mut inbox = Inbox::<Outgoing>::open(home.queue(), Some(CHANNEL))?;
    loop {
        inbox.replies().await?.try_for_each(|reply| take(home, reply))?;
    }
}

fn take(home: &Home, reply: Reply) -> Result<()> {
    let lane =
        Some(reply.message.to.chat_id.as_str()).filter(|lane| !lane.is_empty()).map_or_else(LaneId::main, LaneId::from);
    // Only a Stop button writes in a guest's lane, and the guest has been told.
    if lane.is_confined() {
        return durable::remove(&reply.path);
    }
    home.queue().hand_over(reply, |said| show(home, &lane, said))
}

fn show(home: &Home, lane: &LaneId, said: Outgoing) -> Result<()> {
    if said.is_request() {
        return Ok(());
    }
    let mut said = Outgoing { original_message: String::new(), ..said };
    let history = History::read_only(home)?;
    let answered_in = match history.receipt(&said.to, &said.message_id)?.filter(|_| said.kind.is_final()) {
        // A background task runs in a copy of the conversation that its receipt names.
        Some(Receipt { turn: Some(turn), conversation, .. }) => {
            history.conversation_of(turn)?.map(|it| it.id).or(conversation)
        }
        _ => None,
    };
    Transcript::change(home, lane, |entries, conversation| {
        if let Some(left) = answered_in.filter(|it| Some(*it) != conversation) {
            // The page takes the answer from the history, so that no copy outlives the deletion of its conversation.
            (said.message, said.heading) = (format!("This was answered in conversation #{left}."), None);
        }
        merge(
            entries,
            Entry { conversation, is_owners: false, said },
            answered_in.is_some() && answered_in == conversation,
        );
    })
}

fn merge(entries: &mut Vec<Entry>, mut new: Entry, is_in_history: bool) {
    let ends = |said: &Outgoing| new.said.kind.is_final() && said.message_id == new.said.message_id;
    entries.retain(|Entry { said, .. }| {
        let is_replaced = said.prompt_id.is_some() && said.prompt_id == new.said.prompt_id;
        let is_older_list = said.kind == Kind::Prompt && new.said.kind == Kind::Prompt;
        // After a crash, a file may be taken twice.
        !(is_replaced || is_older_list || (said.timestamp, &said.message) == (new.said.timestamp, &new.said.message))
    });
    if is_in_history {
        // No second copy may outlive the deletion of its conversation.
        let asked = entries.iter_mut().filter(|entry| entry.is_owners && ends(&entry.said));
        asked.for_each(|entry| entry.said.message.clear());
        new.said.message.clear();
    }
    entries.extend(Some(new).filter(|new| !new.said.quiet));
    entries.retain(|entry| !(entry.said.message.is_empty() && entry.said.files.is_empty()));
}
