//! Small values that a feature keeps for itself, each under its own topic.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{ConversationId, History};
use crate::config::settings::{Approvals, WhenBusy};
use crate::protocol::message::{Address, LaneId};

pub trait Note: Serialize + DeserializeOwned {
    const TOPIC: &str;
}

/// What a lane remembers. A mode that is `None` follows the settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaneState {
    pub conversation: Option<ConversationId>,
    pub last_chat: Option<Address>,
    pub approvals: Option<Approvals>,
    pub when_busy: Option<WhenBusy>,
    pub instructions: String,
}

impl Note for LaneState {
    const TOPIC: &str = "lane";
}

impl History {
    pub fn lane(&self, lane: &LaneId) -> Result<LaneState> {
        Ok(self.note(lane.as_str())?.unwrap_or_default())
    }

    pub fn change_lane(&self, lane: &LaneId, change: impl FnOnce(&mut LaneState)) -> Result<()> {
        let mut state = self.lane(lane)?;
        change(&mut state);
        self.set_note(lane.as_str(), &state)
    }

    pub fn note<T: Note>(&self, key: &str) -> Result<Option<T>> {
        let sql = "SELECT value FROM notes WHERE topic = ? AND key = ?";
        let json: Option<String> = self.one(sql, [T::TOPIC, key], |row| row.get(0))?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn notes<T: Note>(&self) -> Result<Vec<T>> {
        let all: Vec<String> = self.all("SELECT value FROM notes WHERE topic = ?", [T::TOPIC], |row| row.get(0))?;
        Ok(all.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>()?)
    }

    pub fn set_note<T: Note>(&self, key: &str, value: &T) -> Result<()> {
        let sql = "INSERT INTO notes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3 WHERE value != ?3";
        self.run(sql, [T::TOPIC, key, &serde_json::to_string(value)?])
    }

    pub fn forget_note<T: Note>(&self, key: &str) -> Result<()> {
        self.run("DELETE FROM notes WHERE topic = ? AND key = ?", [T::TOPIC, key])
    }
}

/// The models that a profile's agent offered when it last started, under the profile's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Models(pub Vec<Model>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub id: String,
    pub name: String,
}

impl Note for Models {
    const TOPIC: &str = "models";
}
