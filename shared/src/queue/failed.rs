//! `failed/`: what cannot go on waits here for the owner, with `<name>.reason` beside it. Nothing leaves unasked.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Folder, Queue, unique_variant};
use crate::{durable, secrets};

const WAS_OUTGOING: &str = "It came from outgoing/.";
const WAS_INCOMING: &str = "It came from incoming/.";

pub struct Failure {
    pub reason: String,
    pub came_from: Folder,
}

impl Queue {
    pub fn set_aside(&self, path: &Path, reason: &str) -> Result<()> {
        let target = self.free_path(Folder::Failed, path.file_name().unwrap_or_default());
        let origin = if path.starts_with(self.folder(Folder::Outgoing)) { WAS_OUTGOING } else { WAS_INCOMING };
        let note = format!("{}\n{origin}\n", secrets::redact(reason));
        durable::write(&self.folder(Folder::Tmp), &reason_path(&target), note.as_bytes())?;
        durable::rename(path, &target)?;
        tracing::warn!("set aside {}: {reason}", target.display());
        Ok(())
    }

    pub fn failure(&self, name: &OsStr) -> Failure {
        let note = fs::read_to_string(reason_path(&self.path(Folder::Failed, name))).unwrap_or_default();
        let (reason, origin) = note.trim_end().rsplit_once('\n').unwrap_or(("No reason was recorded.", ""));
        let came_from = if origin == WAS_OUTGOING { Folder::Outgoing } else { Folder::Incoming };
        Failure { reason: reason.to_owned(), came_from }
    }

    /// Puts a failed file back where it came from.
    pub fn retry(&self, name: &OsStr) -> Result<()> {
        let path = self.path(Folder::Failed, name);
        durable::rename(&path, &self.free_path(self.failure(name).came_from, name))?;
        durable::remove(&reason_path(&path))
    }

    pub fn discard(&self, folder: Folder, name: &OsStr) -> Result<()> {
        let path = self.path(folder, name);
        match super::read(&path) {
            Ok(message) => self.delivered(&path, &message)?,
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
