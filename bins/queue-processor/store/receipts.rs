//! A message in `incoming/`, and its receipt in the history.

use std::fs;

use anyhow::Result;
use shared::base::durable;
use shared::config::settings::Profile;
use shared::protocol::message::{Incoming, Outgoing, Role};
use shared::service::owner;
use shared::store::history::{Conversation, ConversationId, Receipt, ReceiptState, TurnId};
use shared::store::queue::{self, Folder, Unreadable};

use super::{copies, unseen};
use crate::store::{Claimed, Store};

impl Store {
    /// Reads a waiting message, and leaves it where it is.
    pub fn peek(&self, name: &str) -> Result<Incoming, Unreadable> {
        queue::read_incoming(&self.queue.path(Folder::Incoming, name))
    }

    pub fn rewrite_waiting(&self, name: &str, message: &Incoming) -> Result<()> {
        self.queue.write(&self.queue.path(Folder::Incoming, name), message)
    }

    /// Removes the file if another has brought this message already. Returns whether it did.
    pub fn drop_if_repeat(&self, name: &str, message: &Incoming) -> Result<bool> {
        let Some(earlier) = self.history.receipt(&message.from, &message.message_id)? else { return Ok(false) };
        let still_there = |folder| self.queue.path(folder, &earlier.file).exists();
        let is_repeat = match earlier.state {
            ReceiptState::Answered | ReceiptState::Failed => true,
            ReceiptState::SetAside => earlier.file != name,
            _ => earlier.file != name && (still_there(Folder::Incoming) || still_there(Folder::Processing)),
        };
        if is_repeat {
            tracing::info!("dropped {name}, a repeat");
            durable::remove(&self.queue.path(Folder::Incoming, name))?;
        }
        Ok(is_repeat)
    }

    /// A channel has let this message in as the owner's, whatever the roster remembers.
    pub fn note_owner(&mut self, message: &Incoming) -> Result<()> {
        if message.role == Role::Owner && self.roster.owner_wrote(message) { self.save_roster() } else { Ok(()) }
    }

    /// Records a message that is to wait in its lane, and gives the conversation that it belongs to.
    pub fn admit_to_lane(&self, name: &str, message: &Incoming) -> Result<(Receipt, Conversation)> {
        let (lane, history) = (message.lane_id(), &self.history);
        history.without_sync(|| {
            self.note_chat(message)?;
            let is_new = history.receipt(&message.from, &message.message_id)?.is_none();
            let current = match message.job.as_ref().filter(|job| job.fresh && is_new && !lane.is_confined()) {
                Some(job) => self.begin_conversation_for(&lane, job)?,
                None => history.current_conversation(&lane)?,
            };
            let receipt = history.admit(message, name, Some(current.id))?;
            let earlier = match receipt.conversation.filter(|id| *id != current.id) {
                Some(id) => history.conversation(id)?,
                None => None,
            };
            let conversation = earlier.filter(|it| it.lane == lane).unwrap_or(current);
            if !message.alongside || lane.is_confined() || copies::original_of(history, conversation.id)?.is_some() {
                return Ok((receipt, conversation));
            }
            let copy = copies::begin(self, &conversation, &message.message)?;
            let receipt = Receipt { conversation: Some(copy.id), ..receipt };
            history.update_receipt(&receipt).map(|()| (receipt, copy))
        })
    }

    /// Records a message that is dealt with at once. Gives how often that was begun before.
    pub fn admit_at_once(&self, claimed: &Claimed) -> Result<u32> {
        self.history.without_sync(|| {
            self.note_chat(claimed.message())?;
            let receipt = self.history.admit(claimed.message(), claimed.name(), None)?;
            let attempts = receipt.attempts;
            self.history.update_receipt(&Receipt {
                state: ReceiptState::Running,
                attempts: attempts + 1,
                ..receipt
            })?;
            Ok(attempts)
        })
    }

    pub fn receipt_of(&self, claimed: &Claimed, conversation: ConversationId) -> Result<Receipt> {
        let message = claimed.message();
        let known = self.history.receipt(&message.from, &message.message_id)?;
        known.map_or_else(|| self.history.admit(message, claimed.name(), Some(conversation)), Ok)
    }

    /// Counts the attempt before the agent hears of the message, and gives its record in the history.
    pub fn begin_attempt(
        &self,
        claimed: &Claimed,
        receipt: Receipt,
        conversation: ConversationId,
        state: ReceiptState,
        profile: &Profile,
    ) -> Result<TurnId> {
        let (history, message) = (&self.history, claimed.message());
        let write = || {
            let earlier = receipt.turn.map(|turn| history.turn(turn)).transpose()?.flatten().map(|turn| turn.id);
            let begin = || history.begin_turn(conversation, &message.from.channel, Some(&message.message));
            let turn = earlier.map_or_else(begin, Ok)?;
            if !message.files.is_empty() {
                let names = message.files.iter().filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()));
                history.change_details(turn, |details| details.files_received = names.collect())?;
            }
            history.update_receipt(&Receipt { state, attempts: receipt.attempts + 1, turn: Some(turn), ..receipt })?;
            Ok(turn)
        };
        // A tool call is synced before it runs. Some agents, and a steered message, can act with no such call.
        let acts_unseen = state == ReceiptState::Steered || !profile.descriptor().reports_tools;
        if acts_unseen { history.with_sync(write) } else { history.without_sync(write) }
    }

    /// Ends a message that somebody has taken out of `incoming/`.
    pub fn end_vanished(&self, name: &str, error: Outgoing) -> Result<()> {
        let reason = error.message.clone();
        self.publish(error)?;
        self.close(name, |_| ReceiptState::SetAside, &reason, None)
    }

    /// `state` gets the state that the receipt had.
    pub(super) fn close(
        &self,
        name: &str,
        state: impl FnOnce(ReceiptState) -> ReceiptState,
        reply: &str,
        reply_file: Option<&str>,
    ) -> Result<()> {
        self.history.with_sync(|| {
            let Some(receipt) = self.history.receipt_for_file(name)? else { return Ok(()) };
            let state = state(receipt.state);
            if let Some(turn) = receipt.turn {
                self.history.end_turn(turn, reply, state != ReceiptState::Answered)?;
            }
            let reply_file = reply_file.map(str::to_owned);
            self.history.update_receipt(&Receipt { state, attempts: 0, reply_file, ..receipt })
        })
    }

    /// Remembers where the lane and the owner can be reached.
    fn note_chat(&self, message: &Incoming) -> Result<()> {
        let (chat, is_owners) = (&message.from, message.role == Role::Owner);
        if self.roster.bars(message) || message.background {
            return Ok(());
        }
        if !is_owners && shared::config::channels::named(&chat.channel).is_some() {
            shared::admin::people::note_name(
                &self.home,
                format!("{}:{}", chat.channel, message.sender_id),
                &message.sender,
            )?;
        }
        if is_owners {
            fs::write(owner::activity_path(&self.home), "")?;
        }
        // A script that names no chat, or says that nobody is there, only writes.
        if chat.abilities.fleeting || chat.abilities.unattended || chat.chat_id.as_str().is_empty() {
            return Ok(());
        }
        if is_owners && !message.group {
            owner::wrote_in(&self.history, chat)?;
        }
        unseen::note_lane_of_chat(self, message)?;
        self.history.change_lane(&message.lane_id(), |lane| lane.last_chat = Some(chat.clone()))
    }
}
