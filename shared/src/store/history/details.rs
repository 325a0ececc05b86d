//! What came with a turn besides its words, so that its chat can be drawn again.

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::browse::QUARTER_HOUR;
use super::{History, Note, TurnId};

/// Most turns have none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnDetails {
    /// By the names under which they are kept in a `files/`.
    pub files_received: Vec<String>,
    pub files_sent: Vec<String>,
    /// What it changed in its folder, in a few words.
    pub changes: Option<String>,
    /// The latest few.
    pub tool_errors: Vec<String>,
    /// Its record says that it failed, but somebody asked for that.
    pub was_stopped: bool,
}

impl Note for TurnDetails {
    const TOPIC: &str = "turn";
}

impl History {
    pub fn details(&self, turn: TurnId) -> Result<TurnDetails> {
        Ok(self.note(&turn.to_string())?.unwrap_or_default())
    }

    pub fn change_details(&self, turn: TurnId, change: impl FnOnce(&mut TurnDetails)) -> Result<()> {
        let mut details = self.details(turn)?;
        change(&mut details);
        self.set_note(&turn.to_string(), &details)
    }

    pub fn add_tool_error(&self, turn: TurnId, said: &str) -> Result<()> {
        const KEPT: usize = 20;
        self.change_details(turn, |TurnDetails { tool_errors, .. }| {
            tool_errors.push(crate::base::text::excerpt(said, 400));
            tool_errors.drain(..tool_errors.len().saturating_sub(KEPT));
        })
    }

    /// Takes a turn that has ended out of the count of failures.
    pub fn note_stopped(&self, turn: TurnId) -> Result<()> {
        let uncount = "UPDATE tallies SET failed = failed - 1
                       WHERE tool = '' AND failed > 0 AND quarter = (SELECT ended_at / ? FROM turns WHERE id = ?)";
        self.run(uncount, params![QUARTER_HOUR, turn])?;
        self.change_details(turn, |details| details.was_stopped = true)
    }
}
