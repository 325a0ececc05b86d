//! The one way in which TinyClaw puts a file in place: whole or not at all, and private.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// The disk has refused a write that a promise rests on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failed(String);

/// Fills a draft in `drafts`, syncs it, renames it to `target` and syncs that folder.
pub fn write(drafts: &Path, target: &Path, content: impl Read) -> Result<()> {
    let publish = || -> io::Result<()> {
        let draft = draft(drafts, content)?;
        draft.as_file().sync_all()?;
        crate::base::crash::point("drafted");
        draft.persist(target)?;
        sync_folder_of(target)
    };
    publish().with_context(|| Failed(format!("cannot write {}", target.display())))
}

/// Replaces `target` whole, with no sync: for snapshots that mean nothing after a power cut.
pub fn snapshot(drafts: &Path, target: &Path, content: &[u8]) -> Result<()> {
    let replace = || -> io::Result<File> { Ok(draft(drafts, content)?.persist(target)?) };
    replace().map(drop).with_context(|| Failed(format!("cannot write {}", target.display())))
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let moved = fs::rename(from, to).and_then(|()| sync_folder_of(to));
    moved.with_context(|| Failed(format!("cannot move {} to {}", from.display(), to.display())))
}

/// A file that is already gone counts as removed.
pub fn remove(path: &Path) -> Result<()> {
    let removed = if_present(fs::remove_file(path)).and_then(|found| found.map_or(Ok(()), |()| sync_folder_of(path)));
    removed.with_context(|| Failed(format!("cannot remove {}", path.display())))
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    File::open(folder.unwrap_or(Path::new(".")))?.sync_all()
}

fn draft(drafts: &Path, mut content: impl Read) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(drafts)?;
    io::copy(&mut content, &mut draft)?;
    Ok(draft)
}
