//! A message in `processing/`: claiming it, ending it exactly once, and picking up after a crash.

use shared::protocol::message::Offer;
use shared::store::retries;
use std::fs;

use anyhow::Result;
use shared::base::paths::file_name;
use shared::base::{crash, durable};
use shared::protocol::message::{Incoming, Kind, MAX_TEXT_BYTES, Outgoing};
use shared::store::history::{Receipt, ReceiptState};
use shared::store::queue::{self, Folder};

use super::deletion;
use crate::store::Store;

/// A message that the processor has taken on. Only the methods below use it up: it is replied to, or put back.
#[must_use]
pub struct Claimed {
    name: String,
    message: Incoming,
}

impl Claimed {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn message(&self) -> &Incoming {
        &self.message
    }

    #[cfg(test)]
    pub fn in_memory(message: Incoming) -> Self {
        Self { name: message.message_id.to_string(), message }
    }
}

/// Whether an attempt that has ended without a reply counts against its message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attempt {
    Counts,
    IsForgiven,
}

impl Store {
    /// Moves a message that has just been read to `processing/`; `None` if it has gone. Either folder leads to the same
    /// recovery, so there is no sync.
    pub fn claim(&self, name: &str, message: Incoming) -> Result<Option<Claimed>> {
        let moved = fs::rename(self.queue.path(Folder::Incoming, name), self.queue.path(Folder::Processing, name));
        crash::point("claimed");
        Ok(durable::if_present(moved)?.map(|()| Claimed { name: name.to_owned(), message }))
    }

    pub fn reply(&self, claimed: Claimed, reply: Outgoing) -> Result<()> {
        self.reply_and_record(claimed, reply, None)
    }

    pub fn refuse(&self, claimed: Claimed, reason: &str) -> Result<()> {
        let error = claimed.message.respond(Kind::Error, reason);
        self.reply(claimed, error)
    }

    /// The message's file becomes the reply and then moves on, so there is never both, nor neither. `whole` is for the
    /// history, where that is to keep more than the reply says.
    pub fn reply_and_record(&self, Claimed { name, .. }: Claimed, reply: Outgoing, whole: Option<&str>) -> Result<()> {
        let (reply, path) = (self.queue.seal(reply)?, self.queue.path(Folder::Processing, &name));
        // Keeps the old file open, so that freeing its blocks does not delay the reply.
        let _freed_last = fs::File::open(&path);
        self.queue.write(&path, &reply)?;
        crash::point("answered");
        self.pass_on(&name, &reply, whole.filter(|it| it.len() <= MAX_TEXT_BYTES).unwrap_or(&reply.message))
    }

    fn pass_on(&self, name: &str, reply: &Outgoing, on_record: &str) -> Result<()> {
        let outgoing = queue::unique_name(&file_name(&reply.to.channel));
        if !reply.files.is_empty()
            && let Some(conversation) = self.history.receipt_for_file(name)?.and_then(|receipt| receipt.conversation)
            && self.history.conversation(conversation)?.is_some()
        {
            deletion::note_sent_files(self, conversation, reply)?;
        }
        let state = |before| match (reply.kind, before) {
            (Kind::Error, ReceiptState::SetAside) => ReceiptState::SetAside,
            (Kind::Error, _) => ReceiptState::Failed,
            _ => ReceiptState::Answered,
        };
        self.close(name, state, on_record, Some(&outgoing))?;
        crash::point("recorded");
        durable::rename(&self.queue.path(Folder::Processing, name), &self.queue.path(Folder::Outgoing, &outgoing))?;
        crash::point("published");
        Ok(())
    }

    /// The error for a message that may do better a second time, which is then kept for `/retry`.
    pub fn error_with_retry(&self, Claimed { name, message }: &Claimed, reason: &str) -> Result<Outgoing> {
        let conversation = self.history.receipt_for_file(name)?.and_then(|receipt| receipt.conversation);
        let Some(conversation) = conversation.filter(|_| !message.background) else {
            return Ok(message.respond(Kind::Error, reason));
        };
        retries::remember(&self.history, conversation, name, message)?;
        let offers = vec![Offer::new("↻ Retry", format!("/retry id:{}", message.message_id))];
        Ok(Outgoing { offers, ..message.respond(Kind::Error, format!("{reason}\n\n/retry tries it again.")) })
    }

    pub fn fail(&self, claimed: Claimed, reason: &str) -> Result<()> {
        let error = self.error_with_retry(&claimed, reason)?;
        self.reply(claimed, error)
    }

    /// Fails the message, and keeps a copy of it in `failed/`.
    pub fn set_aside(&self, claimed: Claimed, reason: &str, quiet: bool) -> Result<()> {
        let mut error = Outgoing { quiet, ..self.error_with_retry(&claimed, reason)? };
        error.original_message.truncate(error.original_message.floor_char_boundary(1000));
        let copy = self.queue.path(Folder::Tmp, &claimed.name);
        self.home.write(&copy, fs::File::open(self.queue.path(Folder::Processing, &claimed.name))?)?;
        self.queue.set_aside(&copy, reason)?;
        // Its attempts stand until it is answered, so that a crash before then leads here again.
        if let Some(receipt) = self.history.receipt_for_file(&claimed.name)? {
            self.history.update_receipt(&Receipt { state: ReceiptState::SetAside, ..receipt })?;
        }
        crash::point("set-aside");
        self.reply(claimed, error)
    }

    /// Whether a message that was set aside or failed is still so. If it is, its copy in `failed/` goes.
    pub fn take_back_failed(&self, name: &str) -> Result<bool> {
        let has_failed = self.history.receipt_for_file(name)?.is_some_and(|receipt| receipt.has_failed());
        if has_failed {
            self.queue.discard(Folder::Failed, name.as_ref())?;
        }
        Ok(has_failed)
    }

    /// Puts the message back in `incoming/`.
    pub fn requeue(&self, claimed: Claimed, state: ReceiptState, attempt: Attempt) -> Result<()> {
        self.end_attempt(&claimed, Some(state), attempt)?;
        self.put_back(&claimed.name)
    }

    /// Leaves the message in `processing/`, where the next processor takes it up as after a crash.
    pub fn leave(&self, claimed: Claimed, attempt: Attempt) -> Result<()> {
        self.end_attempt(&claimed, None, attempt)
    }

    /// Sends the message round again, as if it had come as `instead`.
    pub fn reword(&self, Claimed { name, .. }: Claimed, instead: &Incoming) -> Result<()> {
        self.close(&name, |_| ReceiptState::Waiting, "", None)?;
        self.queue.write(&self.queue.path(Folder::Processing, &name), instead)?;
        self.put_back(&name)
    }

    fn end_attempt(&self, claimed: &Claimed, state: Option<ReceiptState>, attempt: Attempt) -> Result<()> {
        let Some(receipt) = self.history.receipt_for_file(&claimed.name)? else { return Ok(()) };
        let state = state.filter(|_| receipt.state != ReceiptState::Steered).unwrap_or(receipt.state);
        let attempts = receipt.attempts.saturating_sub(u32::from(attempt == Attempt::IsForgiven));
        self.history.update_receipt(&Receipt { state, attempts, ..receipt })
    }

    fn put_back(&self, name: &str) -> Result<()> {
        durable::rename(&self.queue.path(Folder::Processing, name), &self.queue.path(Folder::Incoming, name))
    }

    /// Passes on the replies that were ready, and puts the other messages back in line.
    pub(super) fn recover(&self) -> Result<()> {
        for name in self.queue.sorted_names(Folder::Processing)? {
            let (path, name) = (self.queue.path(Folder::Processing, &name), name.to_string_lossy());
            match queue::read::<Outgoing>(&path) {
                Ok(reply) if queue::is_our_reply(&path) => self.pass_on(&name, &reply, &reply.message)?,
                _ => self.put_back(&name)?,
            }
        }
        for name in self.queue.names(Folder::Live)? {
            durable::remove(&self.queue.path(Folder::Live, name))?;
        }
        self.queue.sweep_drafts();
        Ok(())
    }
}
