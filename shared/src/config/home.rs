//! Where everything lives. Write access to this folder is the owner's authority.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::durable;
use crate::base::paths::{expand, resolve};

pub const VARIABLE: &str = "TINYCLAW_HOME";
pub const USUAL: &str = "~/.tinyclaw";

/// What a home may come to hold, beside the workspace and the channels' private folders.
pub const ENTRIES: [&str; 11] = [
    "agents",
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
            let folders = Folder::ALL.map(|folder| self.queue_folder(folder));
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

    pub fn queue_folder(&self, folder: Folder) -> PathBuf {
        self.0.join("queue").join(folder.name())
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

    /// Durably writes a file on the home's file system.
    pub fn write(&self, target: &Path, content: impl Read) -> Result<()> {
        durable::write(&self.queue_folder(Folder::Tmp), target, content)
    }
}

/// The folders under `queue/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    Incoming,
    Processing,
    Outgoing,
    Failed,
    Live,
    /// Copies of the files that replies carry.
    Files,
    Deliveries,
    Tmp,
}

impl Folder {
    pub const ALL: [Self; 8] = [
        Self::Incoming,
        Self::Processing,
        Self::Outgoing,
        Self::Failed,
        Self::Live,
        Self::Files,
        Self::Deliveries,
        Self::Tmp,
    ];

    pub const MESSAGES: [Self; 4] = [Self::Incoming, Self::Processing, Self::Outgoing, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Incoming => "incoming",
            Self::Processing => "processing",
            Self::Outgoing => "outgoing",
            Self::Failed => "failed",
            Self::Live => "live",
            Self::Files => "files",
            Self::Deliveries => "deliveries",
            Self::Tmp => "tmp",
        }
    }
}
