//! Who has tried to write, for the owner to see. What they wrote is kept nowhere.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};
use crate::base::text;
use crate::config::home::Home;
use crate::config::state;

const KEPT: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stranger {
    pub id: String,
    pub name: String,
    pub last_at: Millis,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Strangers {
    /// The latest first.
    pub seen: Vec<Stranger>,
}

impl Strangers {
    pub fn read(home: &Home, channel: &str) -> Self {
        state::read(&path(home, channel)).unwrap_or_default()
    }

    pub fn note(home: &Home, channel: &str, id: &str, name: &str) -> Result<()> {
        let Self { mut seen } = Self::read(home, channel);
        // A flood from one stranger is neither a flood of writes nor one of log lines.
        if seen.iter().any(|known| known.id == id && clock::since(known.last_at).as_secs() < 60) {
            return Ok(());
        }
        tracing::info!("ignoring {id}, who is not in the settings");
        seen.retain(|known| known.id != id);
        seen.insert(0, Stranger { id: id.to_owned(), name: text::excerpt(name, 40), last_at: clock::now() });
        seen.truncate(KEPT);
        state::snapshot(home, &path(home, channel), &Self { seen })
    }
}

fn path(home: &Home, channel: &str) -> PathBuf {
    home.state(&format!("{channel}.strangers.json"))
}
