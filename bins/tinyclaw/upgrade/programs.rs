//! A folder that holds one build of all of TinyClaw's programs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use shared::base::paths;
use shared::config::home::Home;
use shared::service::checkout::{self, Checkout};
use shared::service::{Service, supervisor};

const LAST_GOOD: &str = "last-good-programs";
/// Those that the last upgrade replaced.
pub const PREVIOUS: &str = "previous-programs";

#[derive(Clone)]
pub struct Programs(pub PathBuf);

pub fn names() -> impl Iterator<Item = &'static str> {
    Service::all().map(Service::name).chain(["transcriber", supervisor::PROGRAM, "tinyclaw"])
}

impl Programs {
    pub fn running() -> Result<Self> {
        Ok(Self(paths::program("tinyclaw")?.parent().context("the program lies in no folder")?.to_owned()))
    }

    /// A program that is not here, and that would not be built later if these were `installed` in that folder.
    pub fn missing(&self, installed: &Self) -> Option<&'static str> {
        let is_built_later = |name: &&str| installed.checkout().is_some() && checkout::is_built_later(name);
        names().find(|name| !self.has(name) && !is_built_later(name))
    }

    fn has(&self, name: &str) -> bool {
        which::which(self.0.join(name)).is_ok()
    }

    fn present(&self) -> impl Iterator<Item = &'static str> {
        names().filter(|name| self.has(name))
    }

    pub fn checkout(&self) -> Option<Checkout> {
        Checkout::of(&self.0)
    }

    /// In a checkout, any build replaces the programs. Links to those that last started well are the way back.
    pub fn keep_as_last_good(&self, home: &Home) {
        let kept = home.state(LAST_GOOD);
        if self.checkout().is_some() {
            let _ = fs::remove_dir_all(&kept);
            let _ = fs::create_dir(&kept)
                .and_then(|()| self.present().try_for_each(|it| fs::hard_link(self.0.join(it), kept.join(it))));
        }
    }

    pub fn last_good(home: &Home) -> Option<Self> {
        Some(Self(home.state(LAST_GOOD))).filter(|kept| kept.has("tinyclaw"))
    }

    pub fn copy_to(&self, folder: &Path) -> Result<Self> {
        self.copy(self.present(), folder).map(|()| Self(folder.to_owned()))
    }

    pub fn fill_gaps_in(&self, other: &Self) -> Result<()> {
        self.copy(self.present().filter(|name| !other.has(name)), &other.0)
    }

    /// Each is replaced whole, so that running ones go on.
    fn copy(&self, mut names: impl Iterator<Item = &'static str>, folder: &Path) -> Result<()> {
        let copy = |name: &str| -> Result<()> {
            let (from, to, draft) = (self.0.join(name), folder.join(name), folder.join(format!(".{name}.new")));
            let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
            if identity(&from) == identity(&to) {
                return Ok(());
            }
            fs::create_dir_all(folder)?;
            shared::base::durable::if_present(fs::remove_file(&draft))?;
            fs::hard_link(&from, &draft).or_else(|_| fs::copy(&from, &draft).map(drop))?;
            fs::File::open(&draft)?.sync_all()?;
            shared::base::durable::rename(&draft, &to)
        };
        names.try_for_each(copy).with_context(|| format!("cannot put the programs into {}", folder.display()))
    }

    /// They are all there, run on this machine, and take this home's settings.
    pub fn checked(self, home: &Home, installed: &Self) -> Result<Self> {
        // The version before may have had fewer programs.
        if let Some(name) = self.missing(installed).filter(|_| self.0 != home.state(PREVIOUS)) {
            bail!("{} lacks the program {name}, or it is not executable", self.0.display());
        }
        self.run(&["check-settings"]).context("the new programs do not take your settings")?;
        Ok(self)
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        crate::terminal::output(Command::new(self.0.join("tinyclaw")).args(arguments).process_group(0))
    }
}
