//! Listing a folder's files as git would, and reading them without following a link.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use ignore::{DirEntry, WalkBuilder, WalkState};
use rustix::fs::FileType;
use shared::base::handle::FolderHandle;

use super::Watched;

pub const MOST_FILES: usize = 200_000;
const MOST_BYTES: u64 = 2 << 30;
/// Of a larger file, only the fact that it changed is recorded.
pub const FILE_BYTES: u64 = 10 << 20;
/// These are made by tools, and are left out even where no `.gitignore` says so.
const GENERATED: [&str; 5] = [".git", ".tox", ".venv", "__pycache__", "node_modules"];

/// Nanoseconds since 1970.
pub type Nanos = i64;

#[derive(Debug)]
pub struct TooLarge;

impl std::fmt::Display for TooLarge {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("This folder has more than 200,000 files or 2 GiB, which is too much to keep a copy of. List its large parts in a `.gitignore`.")
    }
}

impl std::error::Error for TooLarge {}

/// A file or a link, as the file system describes it.
#[derive(Clone, Copy)]
pub struct Found {
    pub inode: i64,
    /// Any write moves this, and no program can set it back.
    pub changed: Nanos,
    pub created: Option<Nanos>,
    pub mode: u32,
    pub size: u64,
}

impl From<Metadata> for Found {
    fn from(about: Metadata) -> Self {
        let changed = about.ctime().saturating_mul(1_000_000_000).saturating_add(about.ctime_nsec());
        let created = about.created().ok().map(nanos);
        Self { inode: about.ino().cast_signed(), changed, created, mode: about.mode(), size: about.len() }
    }
}

pub fn nanos(time: SystemTime) -> Nanos {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(Nanos::MAX))
}

pub fn is_link(mode: u32) -> bool {
    FileType::from_raw_mode(mode as _) == FileType::Symlink
}

/// By relative path, as bytes.
pub fn list(watched: &Watched) -> Result<HashMap<Vec<u8>, Found>, TooLarge> {
    let Watched { left_out, command_folders, .. } = watched.clone();
    let is_wanted = move |entry: &DirEntry| {
        let (name, path) = (entry.file_name(), entry.path());
        let is_drivers = name == ".claude" && path.ancestors().nth(2) == Some(&command_folders);
        let is_ours = is_drivers || left_out.iter().any(|ours| ours.as_os_str() == path.as_os_str());
        !is_ours && !GENERATED.iter().any(|generated| name == *generated)
    };
    let is_in_repository = watched.folder.ancestors().skip(1).any(|above| above.join(".git").exists());
    // A home folder that is kept in git usually ignores everything, which must not hide the workspace.
    let follows_parents =
        is_in_repository && !watched.left_out.iter().any(|ours| ours.parent() == Some(&watched.folder));
    let mut walk = WalkBuilder::new(&watched.folder);
    walk.hidden(false).ignore(false).require_git(false).parents(follows_parents).filter_entry(is_wanted);
    let (all, start) = (Mutex::new(HashMap::new()), watched.folder.as_os_str().len() + 1);
    walk.build_parallel().run(|| {
        Box::new(|entry| {
            let entry = entry.ok().filter(|it| it.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()));
            let found = entry.and_then(|entry| Some((Found::from(entry.metadata().ok()?), entry.into_path())));
            let Some((found, path)) = found.filter(|(found, _)| !is_placeholder(found)) else {
                return WalkState::Continue;
            };
            let Ok(mut all) = all.lock() else { return WalkState::Quit };
            all.insert(path.as_os_str().as_encoded_bytes().get(start..).unwrap_or_default().to_vec(), found);
            if all.len() > MOST_FILES { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let all = all.into_inner().map_err(|_| TooLarge)?;
    let bytes: u64 = all.values().map(|found| found.size).filter(|size| *size <= FILE_BYTES).sum();
    if all.len() > MOST_FILES || bytes > MOST_BYTES { Err(TooLarge) } else { Ok(all) }
}

/// While a command runs, Claude Code's sandbox lays empty read-only files where it forbids writing.
fn is_placeholder(found: &Found) -> bool {
    found.size == 0 && found.mode & 0o222 == 0
}

pub fn path_of(bytes: Vec<u8>) -> PathBuf {
    std::ffi::OsString::from_vec(bytes).into()
}

/// A file's bytes, or a link's target. `None` if it is too large, or cannot be read.
pub fn read(folder: &FolderHandle, path: &Path, found: &Found) -> Option<Vec<u8>> {
    let read = || -> io::Result<Vec<u8>> {
        if is_link(found.mode) {
            let parent = folder.folder(path.parent().unwrap_or(Path::new("")))?;
            return Ok(parent.read_link(path.file_name().unwrap_or_default())?.into_os_string().into_vec());
        }
        let mut bytes = Vec::with_capacity(usize::try_from(found.size).unwrap_or(0));
        folder.file(path)?.take(FILE_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    (found.size <= FILE_BYTES).then(read)?.ok().filter(|bytes| bytes.len() as u64 <= FILE_BYTES)
}
