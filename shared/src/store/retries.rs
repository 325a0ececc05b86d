//! The messages of a conversation that have failed, kept for `/retry`.

use crate::base::clock::{self, Millis};
use crate::base::secrets;
use crate::protocol::message::{Incoming, MessageId};
use crate::store::history::{ConversationId, History, Note};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const KEPT: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Retries(pub Vec<Failed>);

#[derive(Serialize, Deserialize)]
pub struct Failed {
    pub message: Incoming,
    /// The name of its queue file, of which `failed/` may have a copy.
    pub file: String,
    pub at: Millis,
}

impl Note for Retries {
    const TOPIC: &str = "retries";
}

pub enum Wanted {
    /// All that have failed since the conversation's last answer.
    Since(Millis),
    One(MessageId),
}

impl Retries {
    /// Nobody retries another's message, so none changes its rights on the way.
    fn take(&mut self, wanted: &Wanted, by: &Incoming) -> Vec<Failed> {
        let is_theirs = |message: &Incoming| message.role == by.role && by.may_cancel(message);
        let is_wanted = |failed: &Failed| match wanted {
            Wanted::Since(answered_at) => failed.at >= *answered_at,
            Wanted::One(id) => failed.message.message_id == *id,
        };
        self.0.extract_if(.., |failed| is_theirs(&failed.message) && is_wanted(failed)).collect()
    }
}

pub fn remember(history: &History, conversation: ConversationId, file: &str, message: &Incoming) -> Result<()> {
    let Retries(mut all) = history.note(&conversation.to_string())?.unwrap_or_default();
    let message = Incoming { message: secrets::redact(&message.message).into_owned(), ..message.clone() };
    all.retain(|failed| failed.file != file);
    all.push(Failed { message, file: file.to_owned(), at: clock::now() });
    all.drain(..all.len().saturating_sub(KEPT));
    history.set_note(&conversation.to_string(), &Retries(all))
}

pub fn take(history: &History, conversation: ConversationId, wanted: &Wanted, by: &Incoming) -> Result<Vec<Failed>> {
    let mut all: Retries = history.note(&conversation.to_string())?.unwrap_or_default();
    let taken = all.take(wanted, by);
    history.set_note(&conversation.to_string(), &all).map(|()| taken)
}

#[cfg(test)]
mod tests {
    use crate::protocol::message::Role;

    use super::*;

    #[test]
    fn everybody_retries_only_their_own_messages_and_each_once() {
        let by = |role, sender: &str| Incoming {
            role,
            sender_id: sender.into(),
            message_id: sender.into(),
            ..Incoming::default()
        };
        let failed = |role, sender: &str, at| Failed { message: by(role, sender), file: sender.into(), at };
        let all = [(Role::Owner, "old", 1), (Role::Owner, "new", 3), (Role::Guest, "a", 3), (Role::Guest, "b", 3)];
        let mut retries = Retries(all.map(|(role, sender, at)| failed(role, sender, at)).into());
        let mut files = |wanted, by| retries.take(&wanted, &by).into_iter().map(|it| it.file).collect::<Vec<_>>();
        assert_eq!(files(Wanted::Since(2), by(Role::Owner, "any")), ["new"]);
        assert_eq!(files(Wanted::Since(2), by(Role::Owner, "any")), [""; 0]);
        assert_eq!(files(Wanted::One("old".into()), by(Role::Guest, "a")), [""; 0]);
        assert_eq!(files(Wanted::Since(0), by(Role::Guest, "a")), ["a"]);
        assert_eq!(files(Wanted::One("old".into()), by(Role::Owner, "any")), ["old"]);
    }
}
