//! Noticing that the owner has carried a conversation on at the desk, with the command from `/status`.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::clock::{self, Millis};
use shared::store::history::{Conversation, ConversationId, Note};

use super::{Store, handover};
use crate::agent::claude::sessions::{self, Session};

/// Only a conversation that has this note is ever looked into.
#[derive(Serialize, Deserialize)]
pub(super) struct Watch {
    /// What was done at the desk before this has been offered already.
    since: Millis,
}

impl Note for Watch {
    const TOPIC: &str = "desk";
}

/// The owner has been shown the command.
pub fn watch(store: &Store, conversation: ConversationId) -> Result<()> {
    let (history, key) = (&store.history, conversation.to_string());
    match history.note::<Watch>(&key)? {
        Some(_) => Ok(()),
        None => history.without_sync(|| history.set_note(&key, &Watch { since: clock::now() })),
    }
}

/// The session in which the conversation has gone on since this was last asked.
pub fn take_news(store: &Store, conversation: &Conversation) -> Result<Option<Session>> {
    let (history, key) = (&store.history, conversation.id.to_string());
    let (Some(Watch { since }), Some(own)) = (history.note(&key)?, &conversation.session) else { return Ok(None) };
    for copy in sessions::copies(&store.folder(conversation), own, since) {
        if !history.owns_session(&copy.id)? && !handover::had_session(history, conversation.id, &copy.id)? {
            history.set_note(&key, &Watch { since: copy.changed_at })?;
            return Ok(Some(copy));
        }
    }
    Ok(None)
}

/// The conversation goes on from a copy of the session, so a terminal that still has it open is not harmed.
pub fn pick_up(store: &Store, conversation: ConversationId, session: &str) -> Result<()> {
    store.history.with_sync(|| {
        handover::retire_session(&store.history, conversation)?;
        store.history.set_session(conversation, Some(session), true)
    })
}
