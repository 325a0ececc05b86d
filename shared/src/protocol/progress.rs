//! What a running turn has done so far, as front ends are shown it.

use serde::{Deserialize, Serialize};

use crate::base::clock::Millis;
use crate::protocol::message::{Address, MessageId};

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
    /// What holds the turn up, such as "the model, which is overloaded".
    #[serde(default)]
    pub waiting_for: Option<String>,
}

impl Progress {
    /// In a word or a few.
    pub fn doing(&self) -> String {
        match self {
            Self { awaits_answer: true, .. } => "Waiting for an answer".into(),
            Self { waiting_for: Some(cause), .. } => format!("Waiting for {cause}"),
            Self { thinking: Some(_), .. } => "Thinking".into(),
            _ => "Working".into(),
        }
    }
}
