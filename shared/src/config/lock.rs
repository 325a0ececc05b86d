//! The lock files in `state/`, by which processes take turns and find each other.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::config::home::Home;

/// A file in `state/` that one process holds for as long as it lives. It is never renamed or deleted.
pub struct Lock(PathBuf);

impl Lock {
    pub fn named(home: &Home, name: &str) -> Self {
        Self(home.state(&format!("{name}.lock")))
    }

    /// Every agent's reaper shares this one, so whoever gets it alone knows that no agent is left.
    pub fn agents(home: &Home) -> Self {
        Self::named(home, "agents")
    }

    /// Held by `tinyclaw start --foreground`, in tmux or not.
    pub fn supervisor(home: &Home) -> Self {
        Self::named(home, "foreground")
    }

    pub fn upgrade(home: &Home) -> Self {
        Self::named(home, "upgrade")
    }

    /// While it is held, no turn begins.
    pub fn pause(home: &Home) -> Self {
        Self::named(home, "pause")
    }

    pub fn open(&self) -> Result<File> {
        let file = OpenOptions::new().create(true).append(true).open(&self.0);
        file.with_context(|| format!("cannot open {}", self.0.display()))
    }

    /// `None` if another process holds it.
    pub fn take(&self) -> Result<Option<File>> {
        let mut file = self.open()?;
        // Whoever asks for the holder has the lock for an instant.
        let patience = Instant::now() + Duration::from_millis(100);
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < patience => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        file.set_len(0)?;
        write!(file, "{}", std::process::id())?;
        Ok(Some(file))
    }

    pub fn is_held(&self) -> bool {
        File::open(&self.0).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether anybody holds it, alone or with others.
    pub fn is_in_use(&self) -> bool {
        File::open(&self.0).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// The id of the process that holds it.
    pub fn holder(&self) -> Option<u32> {
        self.is_held().then(|| fs::read_to_string(&self.0).ok()?.parse().ok()).flatten()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}
