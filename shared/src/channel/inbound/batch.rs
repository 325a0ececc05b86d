//! Which received messages belong together. Nothing here does I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::protocol::commands::{self, Parsed};
use crate::protocol::message::{Incoming, MessageId};

/// The parts of an album or of a long paste can be a second apart.
pub(super) const GATHERING: Duration = Duration::from_millis(1500);
/// Forwards need no upload, so they follow each other closely.
const GATHERING_FORWARDS: Duration = Duration::from_millis(800);
/// By the service's clock, the most that lies between two messages that were sent with one tap.
const SECONDS_APART: u64 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment<S> {
    pub name: String,
    pub source: S,
    /// A voice note, whose words take the file's place, or a round video message, whose words come with the file.
    #[serde(default)]
    pub is_voice: bool,
}

/// Which later messages are more of the same one. Forwards are gathered without being marked so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gather {
    Album(String),
    /// Text so long that the app has probably cut it. The next part is joined on with this.
    Paste(String),
    /// Words that forwards are known to follow. See [`Received::await_forward`].
    Comment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Received<S> {
    pub message: Incoming,
    pub attachments: Vec<Attachment<S>>,
    pub gather: Option<Gather>,
    /// False for talk in a group. It counts only as part of a batch of which another part is addressed.
    pub is_addressed: bool,
    pub is_forwarded: bool,
    /// By the service's clock. A backlog arrives all at once, so only this tells how far apart its messages were.
    pub sent_second: i64,
}

impl<S> Received<S> {
    /// Adds the files of the message that this one replies to.
    pub fn quoting(self, quoted: Vec<Attachment<S>>) -> Part<S> {
        // With a file, a command or an answer would be an ordinary message.
        let quoted = if self.is_for_agent() { quoted } else { Vec::new() };
        Part { received: self, quoted }
    }

    /// Makes this wait for `next`, which has arrived too, if that is a forward on which this comments. Text never waits
    /// on the chance of one.
    pub fn await_forward(&mut self, next: &Self) {
        if self.gather.is_none() && self.is_for_agent() && next.is_forwarded && self.is_sent_with(next) {
            self.gather = Some(Gather::Comment);
        }
    }

    /// How long more may join this.
    pub(super) fn gathering(&self) -> Option<Duration> {
        match self.gather {
            Some(Gather::Album(_) | Gather::Paste(_)) => Some(GATHERING),
            Some(Gather::Comment) => Some(GATHERING_FORWARDS),
            None => (self.is_forwarded && self.is_for_agent()).then_some(GATHERING_FORWARDS),
        }
    }

    fn is_for_agent(&self) -> bool {
        let Incoming { message, edits, answer, .. } = &self.message;
        edits.is_none() && answer.is_none() && commands::parse(message) == Parsed::Text
    }

    fn is_sent_with(&self, next: &Self) -> bool {
        self.message.from.is_same_chat(&next.message.from)
            && self.message.sender_id == next.message.sender_id
            && self.sent_second.abs_diff(next.sent_second) <= SECONDS_APART
    }

    fn is_own_text(&self) -> bool {
        !self.is_forwarded
            && self.attachments.is_empty()
            && self.message.edits.is_none()
            && self.message.answer.is_none()
    }

    /// The rest of a paste may begin like a command, but is seldom one line.
    fn is_typed_command(&self) -> bool {
        let text = &self.message.message;
        !text.contains('\n') && matches!(commands::parse(text), Parsed::Command(..))
    }

    /// Whether `next` is the rest of this album or paste.
    fn goes_on_in(&self, next: &Self) -> bool {
        match &self.gather {
            Some(Gather::Album(_)) => self.gather == next.gather && self.message.sender_id == next.message.sender_id,
            Some(Gather::Paste(_)) => next.is_own_text() && !next.is_typed_command() && self.is_sent_with(next),
            Some(Gather::Comment) | None => false,
        }
    }
}

/// A message, with the files of the one that it replies to.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(deserialize = "S: Deserialize<'de>"))]
pub struct Part<S> {
    #[serde(flatten)]
    pub(super) received: Received<S>,
    #[serde(default)]
    pub(super) quoted: Vec<Attachment<S>>,
}

impl<S> From<Received<S>> for Part<S> {
    fn from(received: Received<S>) -> Self {
        Self { received, quoted: Vec::new() }
    }
}

impl<S> Part<S> {
    fn files(&self) -> impl Iterator<Item = &Attachment<S>> {
        self.received.attachments.iter().chain(&self.quoted)
    }

    /// Whether there is nothing to download and nothing to wait for.
    pub(super) fn is_ready(&self) -> bool {
        self.files().next().is_none() && self.received.gathering().is_none()
    }
}

/// The messages that become one turn. An album or a paste is one part, and each forward is another.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(deserialize = "S: Deserialize<'de>"))]
pub(super) struct Batch<S> {
    #[serde(flatten)]
    first: Part<S>,
    #[serde(default)]
    later: Vec<Part<S>>,
    #[serde(rename = "parts")]
    ids: Vec<MessageId>,
}

impl<S> Batch<S> {
    pub fn new(first: Part<S>) -> Self {
        Self { ids: vec![first.received.message.message_id.clone()], first, later: Vec::new() }
    }

    /// The first message, which says who writes and where.
    pub fn message(&self) -> &Incoming {
        &self.first.received.message
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part<S>> {
        [&self.first].into_iter().chain(&self.later)
    }

    pub fn last(&self) -> &Received<S> {
        &self.later.last().unwrap_or(&self.first).received
    }

    pub fn holds(&self, id: &MessageId) -> bool {
        self.ids.contains(id)
    }

    pub fn is_addressed(&self) -> bool {
        self.parts().any(|part| part.received.is_addressed)
    }

    pub fn has_voice(&self) -> bool {
        self.parts().flat_map(Part::files).any(|file| file.is_voice)
    }

    /// Whether it is one plain message, which waits only to keep its place.
    pub fn is_plain(&self) -> bool {
        self.ids.len() == 1 && self.first.is_ready()
    }

    pub fn is_continued_by(&self, next: &Received<S>) -> bool {
        let last = self.last();
        // Some apps send the comment after its forwards.
        let is_of_forwarding = next.is_forwarded || (last.is_forwarded && next.is_own_text());
        last.goes_on_in(next)
            || (is_of_forwarding && last.is_for_agent() && next.is_for_agent() && last.is_sent_with(next))
    }

    pub fn join(&mut self, next: Part<S>) {
        // An edit replaces all the text, so it may find the whole only by the id of a message that has it all.
        let has_text = self.parts().any(|part| !part.received.message.message.is_empty());
        let Incoming { message: text, message_id: id, .. } = &next.received.message;
        if !text.is_empty() {
            let of_several = self.ids.first().map(|first| format!("{first}+")).unwrap_or_default();
            self.first.received.message.message_id = if has_text { of_several.into() } else { id.clone() };
        }
        self.ids.push(id.clone());
        if !self.last().goes_on_in(&next.received) {
            return self.later.push(next);
        }
        // Each file of an album replies to the same message, so only the first one's quotation is kept.
        let (whole, next) = (&mut self.later.last_mut().unwrap_or(&mut self.first).received, next.received);
        if !whole.message.message.is_empty() && !next.message.message.is_empty() {
            whole.message.message += if let Some(Gather::Paste(seam)) = &whole.gather { seam } else { "\n\n" };
        }
        whole.message.message += &next.message.message;
        whole.attachments.extend(next.attachments);
        whole.is_addressed |= next.is_addressed;
        (whole.gather, whole.sent_second) = (next.gather, next.sent_second);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_spooled_before_forwards_were_gathered_still_opens() {
        let stored = r#"{"message": {"channel": "telegram", "chatId": "1", "message": "look"}, "parts": ["7"],
            "attachments": [{"name": "a.ogg", "source": 5, "is_voice": true}], "gather": {"Album": "g"},
            "is_addressed": true, "is_forwarded": false, "sent_second": 9}"#;
        let batch: Batch<u8> = serde_json::from_str(stored).unwrap();
        assert!(batch.holds(&"7".into()) && batch.has_voice());
        assert_eq!((batch.message().message.as_str(), batch.parts().count()), ("look", 1));
    }
}
