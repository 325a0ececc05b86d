//! Messages that were stopped before the model showed any sign of them. An agent that is starting has not even read
//! them, so they go along with the conversation's next message.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::{secrets, text};
use shared::protocol::message::Incoming;
use shared::store::history::{ConversationId, History, Note};

use crate::agent::Block;

const KEPT: usize = 10;
const CHARACTERS: usize = 20_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Unheard(Vec<String>);

impl Note for Unheard {
    const TOPIC: &str = "unheard";
}

pub fn add(history: &History, conversation: ConversationId, message: &Incoming) -> Result<()> {
    let Unheard(mut all) = history.note(&conversation.to_string())?.unwrap_or_default();
    let files: String = message.files.iter().map(|file| format!("\n[Attached file: {}]", file.display())).collect();
    all.push(format!("{}{files}", text::head(&secrets::redact(&message.message), CHARACTERS)));
    all.drain(..all.len().saturating_sub(KEPT));
    history.set_note(&conversation.to_string(), &Unheard(all))
}

pub fn block(history: &History, conversation: ConversationId) -> Result<Option<Block>> {
    let introduction = "The user wrote this before, and it was stopped before you could answer:";
    let block =
        |Unheard(all)| Block::Text(format!("{introduction}\n\n{}\n\nThe new message follows.\n", all.join("\n\n")));
    Ok(history.note(&conversation.to_string())?.map(block))
}

pub fn forget(history: &History, conversation: ConversationId) -> Result<()> {
    history.forget_note::<Unheard>(&conversation.to_string())
}
