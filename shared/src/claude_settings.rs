//! The user's own Claude Code settings. They are only ever read.

use std::path::PathBuf;

use serde_json::Value;

use crate::{files, home, text};

const LARGEST: u64 = 8 << 20;

pub fn folder() -> PathBuf {
    std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| home::user_home().join(".claude"), PathBuf::from)
}

pub fn path() -> PathBuf {
    folder().join("settings.json")
}

/// `Null` if there are none, or none that Claude Code could read.
pub fn read() -> Value {
    let source = files::read_text(&path(), LARGEST).ok().flatten().unwrap_or_default();
    serde_json::from_str(text::without_bom(&source)).unwrap_or_default()
}
