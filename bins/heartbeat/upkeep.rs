//! Keeps the home's size bounded. Nothing that a message still needs is removed, and no message is.

use shared::store::snapshots;
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use shared::base::clock;
use shared::base::handle::{self, FolderHandle};
use shared::config::home::Home;
use shared::config::settings::Settings;
use shared::protocol::message::Outgoing;
use shared::service::disk;
use shared::store::files;
use shared::store::queue::{self, Folder};
use tokio::time::Instant;

use crate::untaken::Untaken;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

/// A crash can leave the copy of a reply's file without its reply.
const ORPHANS_KEPT: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub struct Upkeep {
    swept_at: Option<Instant>,
    untaken: Untaken,
}

impl Upkeep {
    /// It needs no timer of its own, as the rescans wake the service anyway.
    pub fn run_if_due(&mut self, home: &Home, settings: &Settings) {
        disk::check(home);
        self.untaken.check(home, settings).unwrap_or_else(|error| tracing::warn!("cannot tell the owner: {error:#}"));
        if self.swept_at.is_none_or(|at| at.elapsed() > SWEEP_EVERY) {
            self.swept_at = Some(Instant::now());
            sweep(home, settings).unwrap_or_else(|error| tracing::warn!("cannot tidy up: {error:#}"));
        }
    }
}

fn sweep(home: &Home, settings: &Settings) -> Result<()> {
    let (queue, kept) = (home.queue(), &settings.retention);
    queue.sweep_drafts();
    for reply in older_than(&queue.folder(Folder::Outgoing), kept.unclaimed_replies) {
        let reason = format!(
            "No channel collected this reply within {}. Retry it once its channel is running.",
            clock::span(kept.unclaimed_replies)
        );
        queue.set_aside(&reply, &reason)?;
    }
    older_than(&snapshots::folder(home), snapshots::KEPT).iter().try_for_each(fs::remove_file)?;
    let lanes = entries(&home.root().join("guests")).chain(home.workspaces(settings));
    let downloads: Vec<_> = lanes.flat_map(|lane| old_downloads(lane, kept.downloads)).collect();
    let copies = entries(&queue.folder(Folder::Files)).flat_map(|folder| older_than(&folder, ORPHANS_KEPT));
    let copies: Vec<_> = copies.collect();
    let needed = if downloads.is_empty() && copies.is_empty() { HashSet::new() } else { named_in_queue(home)? };
    for (lane, file) in downloads.iter().filter(|(lane, file)| !needed.contains(&lane.join(file))) {
        tracing::info!("removing {}, which is past its retention", lane.join(file).display());
        files::remove_within(lane, file);
    }
    for copy in copies.iter().filter(|copy| !needed.contains(*copy)) {
        fs::remove_file(copy)?;
        let _ = copy.parent().map(fs::remove_dir);
    }
    Ok(())
}

/// Each is the lane's folder, and a path within it.
fn old_downloads(lane: PathBuf, age: Duration) -> Vec<(PathBuf, PathBuf)> {
    let all = FolderHandle::open(&lane).and_then(|lane| lane.folder(files::FOLDER)?.entries()).into_iter().flatten();
    let ours = all.filter(|(name, about)| about.is_file() && files::given_name(name.as_ref()).is_some());
    let old = ours.filter(|(_, about)| is_older(handle::MetadataExt::mtime(about), age));
    old.map(|(name, _)| (lane.clone(), Path::new(files::FOLDER).join(name))).collect()
}

/// An `age` of zero keeps everything.
fn is_older(second: i64, age: Duration) -> bool {
    !age.is_zero() && clock::since(second.saturating_mul(1000)) > age
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Goes by when a file arrived, so that a retry or a restore, which only moves it, gives it a new lease.
fn older_than(folder: &Path, age: Duration) -> Vec<PathBuf> {
    let is_old = |about: fs::Metadata| about.is_file() && is_older(about.ctime(), age);
    entries(folder).filter(|path| path.symlink_metadata().is_ok_and(is_old)).collect()
}

fn named_in_queue(home: &Home) -> Result<HashSet<PathBuf>> {
    let (queue, mut named) = (home.queue(), HashSet::new());
    for folder in Folder::MESSAGES {
        // Both shapes have `files`, and the outgoing one asks for nothing more.
        let messages =
            queue.names(folder)?.into_iter().filter_map(|name| queue::read::<Outgoing>(&queue.path(folder, name)).ok());
        named.extend(messages.flat_map(|message| message.files).map(|file| queue.find_copy(&file)));
    }
    Ok(named)
}
