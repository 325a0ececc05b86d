//! Where everything lives. Write access to this folder is the owner's authority.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::durable;
use crate::message::LaneId;
use crate::queue::{Folder, Queue};
use crate::settings::Settings;

pub const VARIABLE: &str = "TINYCLAW_HOME";
pub const USUAL: &str = "~/.tinyclaw";

/// What a home may come to hold, beside the workspace.
pub const ENTRIES: [&str; 11] = [
    "config.toml",
    "heartbeat.md",
    "history.db",
    "history.db-wal",
    "history.db-shm",
    "guests",
    "logs",
    "queue",
    "schedules",
    "state",
    "whatsapp-session",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Home(PathBuf);

impl Home {
    /// `$TINYCLAW_HOME`, or `~/.tinyclaw`.
    pub fn locate() -> Result<Self> {
        let given = std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
        let path = expand(given.as_ref().map_or(Path::new(USUAL), Path::new));
        Ok(Self::at(&std::path::absolute(path).context("cannot find TinyClaw's home")?))
    }

    pub fn at(path: &Path) -> Self {
        Self(resolve(path))
    }

    /// Makes whatever is missing, and keeps the home private.
    pub fn create(&self) -> Result<()> {
        let create = || -> std::io::Result<()> {
            fs::create_dir_all(&self.0)?;
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
            let queue = self.queue();
            let folders = Folder::ALL.map(|folder| queue.folder(folder));
            for folder in folders
                .into_iter()
                .chain([self.logs(), self.state("schedules"), self.0.join("schedules")])
                .filter(|it| !it.is_dir())
            {
                fs::create_dir_all(&folder)?;
                folder.ancestors().take(2).try_for_each(durable::sync_folder_of)?;
            }
            Ok(())
        };
        create().with_context(|| format!("cannot create {}; set {VARIABLE} to a folder of yours", self.0.display()))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn queue(&self) -> Queue {
        Queue::at(self.0.join("queue"))
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.toml")
    }

    pub fn checklist(&self) -> PathBuf {
        self.0.join("heartbeat.md")
    }

    pub fn console_key(&self) -> PathBuf {
        self.state("console.key")
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history.db")
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.0.join("state").join(name)
    }

    pub fn workspace(&self, settings: &Settings) -> PathBuf {
        resolve(&self.0.join(expand(&settings.agent.workspace)))
    }

    /// Where a lane works unless it is bound to a project, and where the files sent to it are kept.
    pub fn lane_folder(&self, lane: &LaneId, settings: &Settings) -> PathBuf {
        if lane.is_confined() { self.0.join("guests").join(file_name(lane.name())) } else { self.workspace(settings) }
    }

    /// Durably writes a file on the home's file system.
    pub fn write(&self, target: &Path, content: impl Read) -> Result<()> {
        durable::write(&self.queue().folder(Folder::Tmp), target, content)
    }
}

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
