//! A guest's own temporary folder. Claude Code's usual one is open to every sandboxed command, the owner's too.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow};
use shared::base::paths::resolve;
use shared::store::guests;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::time::sleep;

use super::LOOK_EVERY;
use crate::agent::Activity;

/// Claude Code falls back on its usual folder if this one's path is too long for a socket, as a home's or `$TMPDIR` may be.
const PARENT: &str = "/tmp";

/// The agent's reaper deletes it, or dropping this does if no agent was started.
pub struct TemporaryFolder(TempDir);

impl TemporaryFolder {
    pub fn new() -> Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let made = tempfile::Builder::new().prefix("tc-").permissions(private).tempdir_in(resolve(Path::new(PARENT)));
        made.map(Self).with_context(|| format!("cannot make a temporary folder in {PARENT}"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Ends once the folder takes more than a guest's may.
    pub async fn overflow(&self, mut activity: watch::Receiver<Activity>) -> Error {
        loop {
            if activity.wait_for(|it| *it != Activity::Idle).await.is_err() {
                std::future::pending::<()>().await;
            }
            sleep(LOOK_EVERY).await;
            if guests::used(self.path()).is_none() {
                return anyhow!(
                    "The temporary files took more than {} MiB, and are deleted.",
                    guests::FOLDER_BYTES >> 20
                );
            }
        }
    }
}

/// The temporary folders that Claude Code opens to the sandboxed commands of all its sessions.
pub fn shared_folders() -> impl Iterator<Item = PathBuf> {
    let names = ["claude".to_owned(), format!("claude-{}", rustix::process::getuid().as_raw())];
    names.into_iter().map(|name| resolve(&Path::new(PARENT).join(name)))
}
