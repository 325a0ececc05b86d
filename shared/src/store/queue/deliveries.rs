//! What became of each reply. `queue/deliveries/<day>.v1` has a line for each one that TinyClaw has removed: its name and
//! its fate. Several processes append to it, and nothing is synced, as no promise rests on it.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Folder, Queue, Reply, stamp};
use crate::base::durable;
use crate::config::settings;
use crate::protocol::message::Outgoing;
use crate::store::files;

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Fate {
    Waiting,
    Failed,
    Delivered,
    Dropped,
    /// Somebody else has removed it, as a script does once it has delivered it.
    Taken,
}

impl Fate {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Waiting => "not delivered yet",
            Self::Failed => "could not be delivered",
            Self::Delivered => "delivered",
            Self::Dropped => "the reply was removed before it was delivered",
            Self::Taken => "taken from the queue",
        }
    }
}

impl Queue {
    /// Forgets a reply that its channel has taken, and the copies of its files.
    pub fn delivered(&self, path: &Path, message: &Outgoing) -> Result<()> {
        self.remove(path, message, Fate::Delivered)
    }

    /// Delivers a reply on this machine, by moving its files to the workspace. One that cannot go there stays where it
    /// is for a day. `show` gets the reply with their new paths.
    pub fn hand_over(&self, reply: Reply, show: impl FnOnce(Outgoing) -> Result<()>) -> Result<()> {
        let (Reply { path, message: mut reply, .. }, mut moved) = (reply, Vec::new());
        for file in &mut reply.files {
            *file = self.find_copy(file);
            match settings::load(&self.0).and_then(|it| files::keep_sent(&self.0.workspace(&it.settings), file)) {
                Ok(kept) => moved.push(std::mem::replace(file, kept)),
                Err(error) => reply.message += &format!("\n\n⚠️ {error:#}. It stays at {} for a day.", file.display()),
            }
        }
        let spent = Outgoing { kind: reply.kind, files: moved, ..Outgoing::default() };
        show(reply)?;
        self.delivered(&path, &spent)
    }

    pub(super) fn remove(&self, path: &Path, message: &Outgoing, fate: Fate) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        if let Some(record) = self.record_path(name).filter(|_| message.kind.is_final()) {
            let line = format!("{} {}\n", name.display(), fate.as_ref());
            let file = OpenOptions::new().create(true).append(true).open(record);
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
        durable::remove(path)?;
        for file in message.files.iter().map(|file| self.find_copy(file)).filter(|file| self.holds_copy(file)) {
            let _ = fs::remove_file(&file).and_then(|()| file.parent().map_or(Ok(()), fs::remove_dir));
        }
        Ok(())
    }

    /// Of a file that was put in `outgoing/`.
    pub fn fate_of_reply(&self, name: &str) -> Fate {
        let recorded = || {
            let record = fs::read_to_string(self.record_path(name.as_ref())?).ok()?;
            record.lines().rev().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
        };
        match [Folder::Outgoing, Folder::Failed].map(|folder| self.path(folder, name).exists()) {
            [true, _] => Fate::Waiting,
            [_, true] => Fate::Failed,
            _ => recorded().unwrap_or(Fate::Taken),
        }
    }

    fn record_path(&self, name: &OsStr) -> Option<PathBuf> {
        Some(self.path(Folder::Deliveries, format!("{}.v1", stamp(name)? / MICROSECONDS_A_DAY)))
    }
}
