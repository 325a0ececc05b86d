//! Programs that lie in a checkout's `target/release`. The first build leaves out a few that take
//! longer than all the rest, so those are built when they are first needed.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::base::process::Group;
use crate::base::{paths, secrets, text};
use crate::config::channels;

/// A build that ends sooner is not worth a message.
const NOTICEABLE: Duration = Duration::from_secs(2);
const KEPT_LINES: usize = 30;

/// Runs its arguments behind the services, and takes every compiler with it when its parent dies.
const IN_BACKGROUND: &str = r#"trap 'trap - TERM; kill 0' TERM; nice "$@" & wait $!"#;

/// Whether `scripts/build.sh` builds this program only when it is asked for it.
pub fn is_built_later(program: &str) -> bool {
    program == "transcriber" || channels::ALL.iter().any(|channel| channel.is_built_later && channel.program == program)
}

pub struct Checkout(pub PathBuf);

impl Checkout {
    /// The checkout in whose `target/release` this folder of programs lies.
    pub fn of(programs: &Path) -> Option<Self> {
        let top = programs.ancestors().nth(2).filter(|_| programs.ends_with("target/release"))?;
        top.join("Cargo.toml").is_file().then(|| Self(top.to_owned()))
    }

    /// The running programs' checkout, if `program` has yet to be built there.
    pub fn lacking(program: &str) -> Option<Self> {
        let path = paths::program(program).ok().filter(|path| is_built_later(program) && !path.exists())?;
        Self::of(path.parent()?)
    }

    /// Builds a program that is built later, or else the other programs. `progress` gets each line that Cargo prints.
    pub async fn build(&self, program: Option<&str>, progress: impl Fn(&str)) -> Result<()> {
        self.run(&["scripts/build.sh"].into_iter().chain(program).collect::<Vec<_>>(), progress).await
    }

    /// Builds `program` with its progress in the log, and calls `announce` if that takes a while.
    pub async fn build_unattended(&self, program: &str, announce: impl FnOnce()) -> Result<()> {
        let announcing = async {
            tokio::time::sleep(NOTICEABLE).await;
            announce();
            std::future::pending().await
        };
        tokio::select! {
            built = self.build(Some(program), |line| tracing::info!("{}", line.trim())) => built,
            never = announcing => never,
        }
    }

    /// Runs a build's command at the top of the checkout. An error quotes the end of what it printed.
    pub async fn run(&self, words: &[&str], progress: impl Fn(&str)) -> Result<()> {
        let mut command = std::process::Command::new("/bin/sh");
        command.args(["-c", IN_BACKGROUND, "sh"]).args(words).current_dir(&self.0);
        command.env_clear().envs(secrets::harmless_environment());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let (mut child, _group) = Group::spawn(command).context("cannot start the build")?;
        let mut lines = BufReader::new(child.stderr.take().context("the build has no stderr")?).split(b'\n');
        let mut last = VecDeque::new();
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line).into_owned();
            progress(&line);
            last.push_back(line);
            last.drain(..last.len().saturating_sub(KEPT_LINES));
        }
        let said = text::code_block("", text::tail(&Vec::from(last).join("\n"), 1500));
        ensure!(child.wait().await?.success(), "the build failed\n{said}");
        Ok(())
    }
}
