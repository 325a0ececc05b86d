//! What a channel must remember across a restart: how far each reply has got, and what it has to tidy away.

use super::speech::Unspoken;
use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::RemoteId;
use crate::base::clock::Millis;
use crate::config::home::Home;
use crate::config::state;
use crate::protocol::message::{ChatId, PromptId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    pub chat: ChatId,
    pub id: RemoteId,
    pub at: Millis,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entries {
    /// How many steps are done of each outgoing file that takes several.
    pub progress: BTreeMap<String, usize>,
    /// The message that bears each open prompt's choices.
    pub prompts: BTreeMap<PromptId, Posted>,
    /// Those of them that an agent waits for.
    pub requests: BTreeSet<PromptId>,
    /// Open prompts since which the chat has gone on to something else.
    pub passed_over: BTreeSet<PromptId>,
    /// The latest messages of named agents, so that a reply to one goes to its agent.
    pub of_agents: VecDeque<(Posted, String)>,
    pub(super) unspoken: VecDeque<Unspoken>,
    /// Messages whose buttons are still to be removed.
    pub spent: Vec<Posted>,
    /// By the name of their file in `live/`.
    pub previews: BTreeMap<String, Posted>,
}

const AGENTS_MESSAGES_KEPT: usize = 300;

impl Entries {
    pub fn note_agent(&mut self, posted: Posted, agent: &str) {
        self.of_agents.push_back((posted, agent.to_owned()));
        self.of_agents.drain(..self.of_agents.len().saturating_sub(AGENTS_MESSAGES_KEPT));
    }

    pub fn agent_of(&self, chat: &ChatId, id: &RemoteId) -> Option<String> {
        self.of_agents
            .iter()
            .find(|(posted, _)| (&posted.chat, &posted.id) == (chat, id))
            .map(|(_, agent)| agent.clone())
    }

    /// From now on, only a quotation answers the prompts that are open in this chat.
    pub fn pass_over(&mut self, chat: &ChatId) {
        self.passed_over.retain(|id| self.prompts.contains_key(id));
        self.passed_over
            .extend(self.prompts.iter().filter(|(_, posted)| posted.chat == *chat).map(|(id, _)| id.clone()));
    }
}

pub struct SentState {
    home: Home,
    path: PathBuf,
    entries: RefCell<Entries>,
}

impl SentState {
    pub fn open(home: &Home, channel: &str) -> Self {
        let path = home.state(&format!("{channel}.ledger.json"));
        Self { home: home.clone(), entries: RefCell::new(state::read(&path).unwrap_or_default()), path }
    }

    pub fn read(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// Writes only if something has changed, so that a reply in one part costs no sync here.
    pub fn change<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> Result<T> {
        let mut entries = self.entries.borrow_mut();
        let before = entries.clone();
        let outcome = change(&mut entries);
        if *entries != before {
            state::write(&self.home, &self.path, &*entries)?;
        }
        Ok(outcome)
    }
}
