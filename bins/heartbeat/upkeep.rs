//! Keeps the home's size bounded. Nothing that a message still needs is removed, and no message is.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use shared::home::{Home, resolve};
use shared::message::Outgoing;
use shared::queue::{self, Folder};
use shared::settings::Settings;
use shared::{clock, disk, files};
use tokio::time::Instant;

const SWEEP_EVERY: Duration = Duration::from_secs(3600);

/// A crash can leave the copy of a reply's file without its reply.
const ORPHANS_KEPT: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub struct Upkeep {
    swept_at: Option<Instant>,
}

impl Upkeep {
    /// It needs no timer of its own, as the rescans wake the service anyway.
    pub fn run_if_due(&mut self, home: &Home, settings: &Settings) {
        disk::check(home);
        if self.swept_at.is_none_or(|at| at.elapsed() > SWEEP_EVERY) {
            self.swept_at = Some(Instant::now());
            sweep(home, settings).unwrap_or_else(|error| tracing::warn!("cannot tidy up: {error:#}"));
        }
    }
}

fn sweep(home: &Home, settings: &Settings) -> Result<()> {
    let (queue, kept) = (home.queue(), &settings.retention);
    queue.sweep_drafts();
    // A retry or a restore only moves a file, and gives it a new lease.
    let arrived = |about: &fs::Metadata| about.ctime();
    for reply in older_than(&queue.folder(Folder::Outgoing), kept.unclaimed_replies, arrived) {
        let reason = format!(
            "Nobody claimed this reply within {}. Retry it once its channel runs.",
            clock::span(kept.unclaimed_replies)
        );
        queue.set_aside(&reply, &reason)?;
    }
    let guests = entries(&home.root().join("guests"));
    // An agent could have put a link in a folder's place.
    let folders =
        guests.chain([home.workspace(settings)]).map(|lane| lane.join("files")).filter(|it| resolve(it) == *it);
    let downloads = folders.flat_map(|folder| older_than(&folder, kept.downloads, MetadataExt::mtime));
    let copies = entries(&queue.folder(Folder::Files)).flat_map(|folder| older_than(&folder, ORPHANS_KEPT, arrived));
    let old: Vec<_> = downloads.filter(|file| files::given_name(file).is_some()).chain(copies).collect();
    let needed = if old.is_empty() { HashSet::new() } else { named_in_queue(home)? };
    for file in old.iter().filter(|file| !needed.contains(*file)) {
        tracing::info!("removing {}, which is past its retention", file.display());
        fs::remove_file(file)?;
        let _ = file.parent().filter(|_| queue.holds_copy(file)).map(fs::remove_dir);
    }
    Ok(())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn older_than(folder: &Path, age: Duration, time_of: fn(&fs::Metadata) -> i64) -> Vec<PathBuf> {
    let is_old = |about: fs::Metadata| about.is_file() && clock::since(time_of(&about).saturating_mul(1000)) > age;
    entries(folder).filter(|path| !age.is_zero() && path.symlink_metadata().is_ok_and(is_old)).collect()
}

fn named_in_queue(home: &Home) -> Result<HashSet<PathBuf>> {
    let (queue, mut named) = (home.queue(), HashSet::new());
    for folder in Folder::MESSAGES {
        // Both shapes have `files`, and the outgoing one asks for nothing more.
        let messages =
            queue.names(folder)?.into_iter().filter_map(|name| queue::read::<Outgoing>(&queue.path(folder, name)).ok());
        named.extend(messages.flat_map(|message| message.files));
    }
    Ok(named)
}
