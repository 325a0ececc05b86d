//! What each turn changed in its folder, so that it can be shown and taken back.
//!
//! Each folder has a database of its own in `state/snapshots/`, with a copy of its files. A scan before a turn's first
//! tool and one after its end tell what it changed, whichever tool, command or subagent did it. Git is not run, so the
//! user's repository stays as it is, and nothing that an agent has written there gets executed. All of this blocks, so
//! the dispatcher runs it on another thread.

pub mod diff;
mod journal;
mod restore;
mod scan;
mod work;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub use journal::Journal;
pub use restore::{Conflicts, Direction, Restored};
pub use scan::TooLarge;
use sha2::{Digest, Sha256};
use shared::config::home::Home;
use shared::store::history::ConversationId;
use shared::store::snapshots;
pub use work::Work;

/// A folder whose changes are recorded.
#[derive(Clone)]
pub struct Watched {
    pub folder: PathBuf,
    database: PathBuf,
    /// What TinyClaw itself writes there, or keeps from the agent.
    left_out: Vec<PathBuf>,
    /// Each folder in this one gets a `.claude` from the `command` driver.
    command_folders: PathBuf,
}

impl Watched {
    pub fn new(home: &Home, folder: &Path, lane_folder: &Path) -> Self {
        // A folder in the home keeps its snapshots when the home moves.
        let name = Sha256::digest(folder.strip_prefix(home.root()).unwrap_or(folder).as_os_str().as_encoded_bytes());
        let name = hex::encode(&name[..12]);
        let ours = [shared::store::files::FOLDER, ".claude/mirrors"].map(|name| lane_folder.join(name));
        let left_out =
            ours.into_iter().chain([home.root().to_owned(), shared::base::paths::resolve(&home.config())]).collect();
        Self {
            folder: folder.to_owned(),
            database: snapshots::folder(home).join(format!("{name}.db")),
            left_out,
            command_folders: lane_folder.join(crate::agent::COMMAND_FOLDERS),
        }
    }

    pub fn has_snapshots(&self) -> bool {
        self.database.exists()
    }

    /// Removes the conversation's changes, and the copy of the folder unless another conversation needs it.
    pub fn forget(&self, conversation: ConversationId) -> Result<()> {
        if self.has_snapshots() && Journal::open(self)?.forget(conversation)? {
            fs::remove_file(&self.database)?;
        }
        Ok(())
    }
}

/// One state of one file.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Version {
    mode: u32,
    /// `None` if it is too large to keep.
    content: Option<ContentId>,
}

type ContentId = i64;

/// `None` stands for no such file.
#[derive(Clone, Debug)]
struct Change {
    path: PathBuf,
    before: Option<Version>,
    after: Option<Version>,
    /// Somebody else may have had a part in it.
    is_doubtful: bool,
}

#[cfg(test)]
mod tests;
