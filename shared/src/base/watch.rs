//! Waiting for a folder to change. An event only means "look again", and a slow rescan covers lost events.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;
use tokio::time::Instant;

const RESCAN_EVERY: Duration = Duration::from_secs(30);

/// The same instant for all of a process's watches, so that it wakes once for them.
fn next_rescan() -> Instant {
    static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
    *BEGAN + RESCAN_EVERY * (1 + BEGAN.elapsed().div_duration_f64(RESCAN_EVERY) as u32)
}

pub enum Change {
    /// Look at these files. They come in the order in which they changed.
    Files(Vec<OsString>),
    /// Look at everything.
    Unknown,
}

pub struct Watch {
    /// `None` stands for events that were lost.
    names: mpsc::UnboundedReceiver<Option<OsString>>,
    rescan_at: Instant,
    _watcher: RecommendedWatcher,
}

impl Watch {
    /// Watches the files of `folder` whose names begin with `prefix`. The first change is `Unknown`, at once.
    pub fn new(folder: &Path, prefix: &str) -> Result<Self> {
        Self::all(&[folder.to_owned()], prefix)
    }

    pub fn all(folders: &[PathBuf], prefix: &str) -> Result<Self> {
        let (sender, names) = mpsc::unbounded_channel();
        let _ = sender.send(None);
        let prefix = prefix.to_owned();
        let forward = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => {
                let names = event.paths.iter().filter_map(|path| path.file_name());
                for name in names.filter(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                    let _ = sender.send(Some(name.to_owned()));
                }
            }
            _ => drop(sender.send(None)),
        };
        let mut kinds = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
        kinds |= crate::base::os::FILE_WRITTEN;
        let watcher = RecommendedWatcher::new(forward, notify::Config::default().with_event_kinds(kinds));
        let mut watcher = watcher.context("cannot watch folders")?;
        for folder in folders {
            watcher
                .watch(folder, RecursiveMode::NonRecursive)
                .with_context(|| format!("cannot watch {}", folder.display()))?;
        }
        Ok(Self { names, rescan_at: next_rescan(), _watcher: watcher })
    }

    /// Safe to cancel.
    pub async fn changed(&mut self) -> Change {
        let first = tokio::select! {
            Some(name) = self.names.recv() => name,
            () = tokio::time::sleep_until(self.rescan_at) => None,
        };
        let all: Vec<_> = std::iter::once(first).chain(std::iter::from_fn(|| self.names.try_recv().ok())).collect();
        match all.into_iter().collect() {
            Some(names) => Change::Files(names),
            None => {
                self.rescan_at = next_rescan();
                Change::Unknown
            }
        }
    }
}
