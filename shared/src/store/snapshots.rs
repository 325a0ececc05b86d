//! Where the snapshots for `/diff` and `/undo` lie, and for how long. Only the processor opens them.

use std::path::PathBuf;
use std::time::Duration;

use crate::config::home::Home;

/// Within the home.
pub const FOLDER: &str = "state/snapshots";

/// For a turn's changes, and for the copy of a folder in which no turn has worked since.
pub const KEPT: Duration = Duration::from_secs(30 * 86_400);

pub fn folder(home: &Home) -> PathBuf {
    home.root().join(FOLDER)
}
