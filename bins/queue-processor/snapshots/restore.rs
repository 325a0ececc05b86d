//! Taking a turn's changes back, and making them again.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use shared::base::handle::FolderHandle;
use shared::store::history::{ConversationId, TurnId};

use super::{Change, Journal, Version, scan};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

/// What to do about files that somebody has edited since.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conflicts {
    Ask,
    Overwrite,
    Keep,
}

#[derive(Debug, PartialEq)]
pub enum Restored {
    /// Nothing has been changed, as these files would lose an edit.
    Conflicts(Vec<PathBuf>),
    Done {
        restored: Vec<PathBuf>,
        /// Each with the reason.
        left: Vec<(PathBuf, String)>,
        beyond_undo: BTreeSet<String>,
    },
}

impl Journal<'_> {
    /// The conversation's turn that is next to be undone or redone. `request` finds the turn that it was for before a crash.
    pub fn next_to(&self, direction: Direction, conversation: ConversationId, request: &str) -> Result<Option<TurnId>> {
        let mut query = self.database.prepare(
            "SELECT id FROM turns WHERE conversation = ?1 AND ((undone_at IS NULL) = ?2 OR last_request = ?3)
             ORDER BY last_request IS ?3 DESC, undone_at DESC, id DESC",
        )?;
        for turn in query.query_map(params![conversation, direction == Direction::Undo, request], |row| row.get(0))? {
            let turn = turn?;
            if !self.changes(turn)?.is_empty() {
                return Ok(Some(turn));
            }
        }
        Ok(None)
    }

    /// `None` if the turn's changes are not kept.
    pub fn is_undone(&self, turn: TurnId) -> Result<Option<bool>> {
        let sql =
            "SELECT undone_at NOT NULL FROM turns WHERE id = ?1 AND EXISTS (SELECT 1 FROM changes WHERE turn = ?1)";
        Ok(self.database.query_row(sql, [turn], |row| row.get(0)).optional()?)
    }

    /// Whatever this overwrites takes the place of the turn's own version, so going back again loses nothing either.
    pub fn restore(&self, turn: TurnId, direction: Direction, conflicts: Conflicts, request: &str) -> Result<Restored> {
        let transaction = self.database.unchecked_transaction()?;
        self.catch_up(&[])?;
        let folder = FolderHandle::open(&self.watched.folder)?;
        let (mut steps, mut left, mut in_conflict) = (Vec::new(), Vec::new(), Vec::new());
        for change in self.changes(turn)? {
            let Change { path, before, after, is_doubtful } = change.clone();
            let (expected, wanted) = if direction == Direction::Undo { (after, before) } else { (before, after) };
            let present = self.version_of(&path)?;
            if self.are_same(present, wanted)? {
                continue;
            }
            let has_conflict = (is_doubtful && direction == Direction::Undo) || !self.are_same(present, expected)?;
            if [present, wanted].iter().flatten().any(|version| version.content.is_none()) {
                left.push((path, "it is larger than 10 MiB".to_owned()));
            } else if present.is_none() && folder.metadata(&path).is_ok_and(|it| !it.is_dir()) {
                left.push((path, "git now ignores it".to_owned()));
            } else if has_conflict && conflicts != Conflicts::Overwrite {
                in_conflict.push(path);
            } else {
                let (before, after) = if direction == Direction::Undo { (before, present) } else { (present, after) };
                steps.push((Change { before, after, ..change }, wanted));
            }
        }
        if conflicts == Conflicts::Ask && !in_conflict.is_empty() {
            transaction.commit()?;
            return Ok(Restored::Conflicts(in_conflict));
        }
        left.extend(in_conflict.into_iter().map(|path| (path, "it was edited afterwards".to_owned())));
        steps.iter().try_for_each(|(change, _)| self.save(turn, change))?;
        let undone_at = (direction == Direction::Undo).then(|| scan::nanos(SystemTime::now()));
        let sql = "UPDATE turns SET undone_at = ?2, last_request = ?3 WHERE id = ?1";
        self.database.execute(sql, params![turn, undone_at, request])?;
        // Synced before any file is touched.
        transaction.commit()?;

        // Removals come first, as a file may have to take a folder's place.
        steps.sort_by_key(|(_, wanted)| wanted.is_some());
        let mut restored = Vec::new();
        for (Change { path, .. }, wanted) in steps {
            let wanted = wanted.and_then(|Version { mode, content }| Some((mode, content?)));
            let done = match wanted {
                Some((mode, content)) => put(&folder, &path, mode, self.content(content)?),
                None => remove(&folder, &path),
            };
            match done {
                Ok(()) => restored.push(path),
                Err(error) => left.push((path, error.to_string())),
            }
        }
        restored.sort();
        Ok(Restored::Done { restored, left, beyond_undo: self.beyond_undo(turn)? })
    }
}

fn put(folder: &FolderHandle, path: &Path, mode: u32, content: Vec<u8>) -> io::Result<()> {
    let (parent, name) =
        (folder.make_folder(path.parent().unwrap_or(Path::new("")))?, path.file_name().unwrap_or_default());
    if parent.metadata(name).is_ok_and(|it| it.is_dir()) {
        return Err(io::Error::other("a folder is in its place"));
    }
    if scan::is_link(mode) {
        parent.remove(name)?;
        return parent.link(name, &scan::path_of(content));
    }
    parent.write(name, content.as_slice())?;
    parent.file(name)?.set_permissions(Permissions::from_mode(mode & 0o777))
}

/// The folders that this leaves empty go too, as with git.
fn remove(folder: &FolderHandle, path: &Path) -> io::Result<()> {
    folder.remove(path)?;
    for parent in path.ancestors().skip(1).filter(|parent| *parent != Path::new("")) {
        if folder.folder(parent)?.entries()?.next().is_some() {
            break;
        }
        folder.remove(parent)?;
    }
    Ok(())
}
