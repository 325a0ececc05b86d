//! A project that brings its own hooks, servers or permissions asks before its first use, and again if they or
//! the programs that they name change.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::config::settings::Profile;
use shared::store::history::{Conversation, History, Note};

use super::wording;
use crate::agent::project;

#[derive(Debug, PartialEq)]
pub enum Trust {
    /// Also where there is nothing to trust.
    Given,
    Withheld,
    Unasked(Project),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub folder: PathBuf,
    /// Exactly what the owner is shown.
    extras: String,
}

impl Note for Project {
    const TOPIC: &str = "trusted";
}

impl Project {
    pub fn trust(&self, history: &History) -> Result<()> {
        history.set_note(&self.folder.to_string_lossy(), self)
    }

    pub fn question(&self) -> String {
        format!(
            "**Trust this project's own settings?** Its hooks and MCP servers would run with your permissions, \
             without asking. If you deny, I will work there without them.\n\n{}",
            wording::visible(&self.extras)
        )
    }
}

/// `declined` is the project that the owner has turned down for this lane.
pub fn of(
    history: &History,
    conversation: &Conversation,
    profile: &Profile,
    declined: Option<&Project>,
) -> Result<Trust> {
    // A command does not run in the project's folder.
    let folder = conversation.project.clone().filter(|_| profile.descriptor().keeps_session);
    let Some(project) = folder.and_then(|folder| Some(Project { extras: project::extras(&folder)?, folder })) else {
        return Ok(Trust::Given);
    };
    Ok(if history.note::<Project>(&project.folder.to_string_lossy())?.as_ref() == Some(&project) {
        Trust::Given
    } else if declined.is_some_and(|declined| declined.extras == project.extras) {
        Trust::Withheld
    } else {
        Trust::Unasked(project)
    })
}
