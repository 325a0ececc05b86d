//! `failed/`: what cannot go on waits here for the owner, with `<name>.reason` beside it. Nothing leaves unasked.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Fate, Folder, Queue, unique_variant};
use crate::base::{durable, secrets};

/// The last line of a `.reason` file names the folder that the file came from, after this key.
const ORIGIN: &str = "from: ";

pub struct Failure {
    pub reason: String,
    pub came_from: Folder,
}

impl Queue {
    pub fn set_aside(&self, path: &Path, reason: &str) -> Result<()> {
        let target = self.free_path(Folder::Failed, path.file_name().unwrap_or_default());
        let origin = if path.starts_with(self.folder(Folder::Outgoing)) { Folder::Outgoing } else { Folder::Incoming };
        let note = format!("{}\n{ORIGIN}{}\n", secrets::redact(reason), origin.name());
        self.0.write(&reason_path(&target), note.as_bytes())?;
        durable::rename(path, &target)?;
        tracing::warn!("set aside {}: {reason}", target.display());
        Ok(())
    }

    pub fn failure(&self, name: &OsStr) -> Failure {
        let path = self.path(Folder::Failed, name);
        let note = fs::read_to_string(reason_path(&path)).unwrap_or_default();
        let (reason, origin) = note.trim_end().rsplit_once('\n').unwrap_or(("No reason was recorded.", ""));
        // The first release had the name within a sentence.
        let is_named = |folder: &Folder| origin.contains(folder.name());
        // A reply must never go round as a message: it would run as the owner's prompt.
        let by_shape = || if super::has_kind(&path) { Folder::Outgoing } else { Folder::Incoming };
        let came_from = [Folder::Incoming, Folder::Outgoing].into_iter().find(is_named).unwrap_or_else(by_shape);
        Failure { reason: reason.to_owned(), came_from }
    }

    /// Puts a failed file back where it came from.
    pub fn retry(&self, name: &OsStr) -> Result<()> {
        let (path, origin) = (self.path(Folder::Failed, name), self.failure(name).came_from);
        // First, as the file may fail again at once and get a new reason.
        durable::remove(&reason_path(&path))?;
        durable::rename(&path, &self.free_path(origin, name))
    }

    pub fn discard(&self, folder: Folder, name: &OsStr) -> Result<()> {
        let path = self.path(folder, name);
        match super::read(&path) {
            Ok(message) => self.remove(&path, &message, Fate::Dropped)?,
            Err(_) if path.symlink_metadata().is_ok_and(|it| it.is_dir()) => fs::remove_dir_all(&path)?,
            Err(_) => durable::remove(&path)?,
        }
        durable::remove(&reason_path(&path))
    }

    fn free_path(&self, folder: Folder, name: &OsStr) -> PathBuf {
        let same = self.path(folder, name);
        let usable = name.len() <= 240 && same.symlink_metadata().is_err();
        if usable { same } else { self.path(folder, unique_variant(name)) }
    }
}

fn reason_path(path: &Path) -> PathBuf {
    path.with_added_extension("reason")
}
