//! What is known of a turn's tool calls: enough to tell whose a change is, and what an undo cannot reach.

use std::collections::BTreeSet;
use std::path::PathBuf;

use shared::base::text;
use shared::store::history::{ConversationId, TurnId};

use crate::agent::{Action, ToolCall};

#[derive(Clone)]
pub struct Work {
    pub turn: TurnId,
    pub conversation: ConversationId,
    /// The files that its tools have named.
    pub(super) edited: BTreeSet<PathBuf>,
    /// It has run something that may write anywhere.
    pub(super) ran_commands: bool,
    /// It waits for a person, and so writes nothing.
    pub(super) is_paused: bool,
    /// Each in words, such as "a push".
    pub(super) beyond_undo: BTreeSet<String>,
}

impl Work {
    pub fn new(turn: TurnId, conversation: ConversationId) -> Self {
        Self {
            turn,
            conversation,
            edited: BTreeSet::new(),
            ran_commands: false,
            is_paused: false,
            beyond_undo: BTreeSet::new(),
        }
    }

    pub fn may_change_files(action: &Action) -> bool {
        matches!(action, Action::Run { .. } | Action::Edit(..) | Action::Foreign | Action::Skill(_))
    }

    pub fn paused_if(self, is_paused: bool) -> Self {
        Self { is_paused, ..self }
    }

    /// For an agent that does not tell of its tool calls.
    pub fn note_unseen_commands(&mut self) {
        self.ran_commands = true;
    }

    pub fn note(&mut self, call: &ToolCall) {
        match &call.action {
            Action::Edit(path, _) => drop(self.edited.insert(path.clone())),
            Action::Run { command, unsandboxed } => {
                let words: Vec<_> = command.split(|c: char| !c.is_alphanumeric()).collect();
                let has_git = |subcommand| words.contains(&"git") && words.contains(&subcommand);
                let effects = [
                    (has_git("push"), "a push"),
                    (has_git("commit"), "a commit"),
                    (*unsandboxed, "whatever a command did outside this folder"),
                ];
                self.beyond_undo.extend(effects.into_iter().filter(|(did, _)| *did).map(|(_, what)| what.to_owned()));
            }
            Action::Foreign => drop(self.beyond_undo.insert(format!("what {} did elsewhere", text::code(&call.name)))),
            _ => {}
        }
        self.ran_commands |= !matches!(call.action, Action::Edit(..));
    }
}
