//! Paths as people write them, and where they really lead.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub fn user_home() -> PathBuf {
    static HOME: LazyLock<PathBuf> = LazyLock::new(|| resolve(&std::env::home_dir().unwrap_or_else(|| "/".into())));
    HOME.clone()
}

/// Replaces a leading `~` with the user's home folder.
pub fn expand(path: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| user_home().join(rest))
}

/// Where an absolute path really leads, through symlinks and `..`, even if its end does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    soft_canonicalize::soft_canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// Any id or name as one harmless path component. Different texts give different names.
pub fn file_name(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// One of TinyClaw's programs. They lie beside each other, and are never looked up on PATH.
pub fn program(name: &str) -> Result<PathBuf> {
    let running = std::env::current_exe().context("cannot find the running program")?;
    Ok(resolve(&running).with_file_name(name))
}
