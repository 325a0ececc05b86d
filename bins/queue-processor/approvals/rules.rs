//! "Always allow" rules. Each covers one exact command, file, host or tool, in one working directory.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::text;
use shared::store::history::{History, Note};

use crate::agent::{Action, ToolCall};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub folder: String,
    pub right: Right,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Run,
    RunUnsandboxed,
    Read,
    Edit,
    Send,
    Check,
    Fetch,
    Connect,
    Use,
}

impl Note for Rule {
    const TOPIC: &str = "rule";
}

impl Right {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::RunUnsandboxed => "run outside the sandbox",
            Self::Read => "read",
            Self::Edit => "edit",
            Self::Send => "send",
            Self::Check => "schedule the check",
            Self::Fetch => "fetch from",
            Self::Connect => "connect to",
            Self::Use => "use",
        }
    }
}

impl Rule {
    pub fn covering(call: &ToolCall, folder: &Path) -> Self {
        let (right, subject) = match &call.action {
            Action::Run { command, unsandboxed: false } => (Right::Run, command.clone()),
            Action::Run { command, unsandboxed: true } => (Right::RunUnsandboxed, command.clone()),
            Action::Read(path) | Action::Search { within: path, .. } => {
                (Right::Read, path.to_string_lossy().into_owned())
            }
            Action::Edit(path, _) => (Right::Edit, path.to_string_lossy().into_owned()),
            Action::Send(path) => (Right::Send, path.to_string_lossy().into_owned()),
            Action::Check(command) => (Right::Check, command.clone()),
            Action::Fetch { host, .. } => (Right::Fetch, host.clone()),
            Action::Connect(host) => (Right::Connect, host.clone()),
            Action::Foreign | Action::WebSearch(_) => (Right::Use, call.name.clone()),
            Action::Skill(skill) => (Right::Use, format!("the skill {skill}")),
            Action::Other | Action::Own { .. } => (Right::Use, format!("{} {}", call.name, call.input)),
        };
        Self { folder: folder.to_string_lossy().into_owned(), right, subject }
    }

    pub fn describe(&self) -> String {
        format!(
            "{} {} in {}",
            self.right.verb(),
            text::code(&text::excerpt(&self.subject, 200)),
            text::code(&self.folder)
        )
    }

    pub fn is_in(&self, history: &History) -> Result<bool> {
        Ok(history.note::<Self>(&self.key()?)?.is_some())
    }

    pub fn add_to(&self, history: &History) -> Result<()> {
        history.set_note(&self.key()?, self)
    }

    pub fn remove_from(&self, history: &History) -> Result<()> {
        history.forget_note::<Self>(&self.key()?)
    }

    fn key(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }
}
