//! `queue/live/`: one snapshot for each running turn. The processor writes them, and any front end may show them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::clock::Millis;
use crate::history::TurnId;
use crate::home::{Home, file_name};
use crate::message::{Address, MessageId};
use crate::queue::Folder;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    #[serde(flatten)]
    pub to: Address,
    pub message_id: MessageId,
    pub started_at: Millis,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Markdown, as far as it is written.
    pub text: String,
    /// What the model is thinking, for as long as it does.
    pub thinking: Option<String>,
    /// One line of Markdown for each of the latest tool calls.
    pub tools: Vec<String>,
    pub awaits_answer: bool,
}

pub fn path(home: &Home, channel: &str, turn: TurnId) -> PathBuf {
    home.queue().folder(Folder::Live).join(format!("{}_{turn}.json", file_name(channel)))
}
