//! The copies of conversations in which `/bg` runs its tasks.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::store::history::{Conversation, ConversationId, History, Note};

use super::{Store, handover};

#[derive(Serialize, Deserialize)]
pub(super) struct CopyOf(ConversationId);

impl Note for CopyOf {
    const TOPIC: &str = "copy";
}

pub fn original_of(history: &History, copy: ConversationId) -> Result<Option<ConversationId>> {
    Ok(history.note(&copy.to_string())?.map(|CopyOf(original)| original))
}

/// The lane stays with the conversation that it has.
pub(super) fn begin(store: &Store, original: &Conversation, task: &str) -> Result<Conversation> {
    let (history, lane) = (&store.history, &original.lane);
    let current = history.lane(lane)?.conversation;
    let copy = history.begin_conversation(lane, Some(&text::excerpt(task, 40)), original.project.as_deref())?;
    history.change_lane(lane, |state| state.conversation = current)?;
    history.set_profile(copy.id, original.profile.as_deref(), original.model.as_deref())?;
    // Any other agent is given the recent history instead.
    let profile = store.profile(original);
    if profile.descriptor().takes_over_sessions && handover::is_up_to_date(history, original.id, &profile)? {
        history.set_session(copy.id, original.session.as_deref(), true)?;
    }
    history.set_note(&copy.id.to_string(), &CopyOf(original.id))?;
    history.conversation(copy.id)?.context("the copy of the conversation is gone")
}
