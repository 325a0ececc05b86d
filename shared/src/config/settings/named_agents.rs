//! `[agents.NAME]`: further agents, each with a folder, a memory and conversations of its own.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Agent, Settings, values};
use crate::base::text;
use crate::protocol::message::LaneId;

/// Within the home.
pub const FOLDER: &str = "agents";

/// These mean something else after `/agent`, `/stop` or `@`.
const RESERVED: [&str; 5] = [LaneId::MAIN, "all", "list", "new", "remove"];

/// The caps of `[agent]` cover all agents together, so one has caps of its own only where it says so.
const NOT_INHERITED: [&str; 3] = ["daily_cost_cap", "daily_token_cap", "background_cost_cap"];

#[derive(Clone, Debug)]
pub struct NamedAgent {
    pub persona: Persona,
    /// `[agent]`, with this one's keys laid over it.
    pub agent: Agent,
}

/// The keys that `[agent]` does not have.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Persona {
    pub instructions: String,
    #[serde(deserialize_with = "values::word")]
    pub profile: Option<String>,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_plain =
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && name.len() <= 32,
        "An agent's name is one short word of letters, digits, `-` and `_`, such as `work`."
    );
    ensure!(!RESERVED.contains(&name), "An agent cannot be called `{name}`. Pick another name.");
    Ok(())
}

/// Splits an agent's table into the keys of its `Persona` and all those of its `Agent`.
pub(super) fn with_inherited(name: &str, mut own: Map<String, Value>, general: &Value) -> (Value, Value) {
    let persona: Map<_, _> = ["instructions", "profile"].into_iter().filter_map(|key| own.remove_entry(key)).collect();
    let mut all = general.as_object().cloned().unwrap_or_default();
    all.retain(|key, _| !NOT_INHERITED.contains(&key.as_str()));
    all.extend([("workspace".into(), format!("{FOLDER}/{name}").into())]);
    all.extend(own);
    (persona.into(), all.into())
}

impl Settings {
    /// An error is in words for the user.
    pub fn named_agent(&self, name: &str) -> Result<&NamedAgent> {
        match (self.agents.get(&name.to_lowercase()), Vec::from_iter(self.agents.keys().cloned()).join(", ")) {
            (Some(agent), _) => Ok(agent),
            (None, names) => {
                let others = if names.is_empty() { "You have none yet".into() } else { format!("You have {names}") };
                bail!(
                    "There is no agent {}. {others}. To make one, send `/agent new NAME`.",
                    text::code(&text::excerpt(name, 40))
                )
            }
        }
    }

    /// `[agent]` as it holds in this lane.
    pub fn agent_of(&self, lane: &LaneId) -> &Agent {
        lane.agent().and_then(|name| self.agents.get(name)).map_or(&self.agent, |named| &named.agent)
    }

    /// The settings as they would be if the lane's agent were the only one.
    pub fn seen_from(&self, lane: &LaneId) -> Cow<'_, Self> {
        let Some(NamedAgent { persona, agent }) = lane.agent().and_then(|name| self.agents.get(name)) else {
            return Cow::Borrowed(self);
        };
        let profile = persona.profile.clone().unwrap_or_else(|| self.profile.clone());
        Cow::Owned(Self { agent: agent.clone(), profile, ..self.clone() })
    }
}
