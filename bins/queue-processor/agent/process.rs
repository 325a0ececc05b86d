//! An agent's process, on a reaper's leash and without TinyClaw's secrets.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use shared::base::{claude_settings, credentials, paths, secrets, text};
use shared::config::providers::Provider;
use shared::config::sandbox::{Fence, View};
use shared::config::settings::Profile;
use shared::config::{agents, home};
use shared::service::Service;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::environment::{self, Variables};
use super::{Launch, reaper};

/// The most that is read of one line or one reply.
pub const MAX_OUTPUT_BYTES: u64 = 64 << 20;

pub struct Process {
    reaper: Child,
    leash: OwnedWriteHalf,
    last_words: JoinHandle<String>,
}

pub fn find(launch: &Launch) -> Result<PathBuf> {
    let (home, profile) = (&launch.home, &launch.profile);
    agents::find(home, profile.program()).with_context(|| agents::obstacle(home, profile).unwrap_or_default())
}

/// The profile's program, to which a driver adds its arguments.
pub fn command(launch: &Launch, folder: &Path, channel: &str) -> Result<Command> {
    fenced_command(launch, folder, channel, None)
}

pub fn fenced_command(launch: &Launch, folder: &Path, channel: &str, view: Option<View>) -> Result<Command> {
    let (mut command, profile) = (Command::new(paths::program(Service::Processor.name())?), &launch.profile);
    command
        .arg0("tinyclaw-reaper")
        .arg(reaper::FLAG)
        .args(view.and_then(|view| Fence::AroundAgent.command(&view)).unwrap_or_default());
    command.arg(find(launch)?).args(profile.command.iter().skip(1));
    command.current_dir(folder).process_group(0).env_clear();
    if launch.lane.is_confined() {
        command.envs(guests_environment(profile));
    } else {
        command.envs(secrets::harmless_environment());
    }
    if matches!(profile.provider, Provider::Acp | Provider::Command) {
        command.envs(profile.api_key_env.iter().zip(profile.key()));
    }
    if profile.provider.speaks_acp() {
        let unasked = credentials::CLAUDE_KEYS.iter().filter(|name| profile.api_key_env.as_deref() != Some(name));
        unasked.for_each(|name| _ = command.env_remove(name));
    }
    command
        .env(home::VARIABLE, launch.home.root())
        .env("PWD", folder)
        .envs(launch.zone.iter().map(|zone| ("TZ", zone)));
    command.env("TINYCLAW_LANE", launch.lane.as_str()).env("TINYCLAW_CHANNEL", channel);
    // Claude Code's own ten retries keep a chat waiting for three minutes.
    if std::env::var_os("CLAUDE_CODE_MAX_RETRIES").is_none() {
        command.env("CLAUDE_CODE_MAX_RETRIES", "4");
    }
    Ok(command)
}

fn guests_environment(profile: &Profile) -> Variables {
    let ours = secrets::harmless_environment();
    let ours = ours.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    if profile.runs_claude_code() {
        environment::for_claude(ours.collect(), &claude_settings::read())
    } else {
        ours.filter(|(name, _)| environment::is_for_commands(name)).collect()
    }
}

impl Process {
    pub fn spawn(mut command: Command) -> Result<(Self, ChildStdin, ChildStdout)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(OwnedFd::from(theirs));
        let mut reaper = command.spawn().context("cannot start the agent")?;
        ours.set_nonblocking(true)?;
        let (stderr, leash) = UnixStream::from_std(ours)?.into_split();
        let (stdin, stdout) = reaper.stdin.take().zip(reaper.stdout.take()).context("the agent has no pipes")?;
        Ok((Self { reaper, leash, last_words: tokio::spawn(last_words(stderr)) }, stdin, stdout))
    }

    /// The reaper's, below which all of the agent's processes are.
    pub fn id(&self) -> Option<rustix::process::Pid> {
        shared::base::process::pid_of(&self.reaper)
    }

    /// Ends whatever still runs. Returns how the agent ended, and the end of its stderr.
    pub async fn end(mut self) -> Result<(ExitStatus, String)> {
        let _ = self.leash.shutdown().await;
        Ok((self.reaper.wait().await?, self.last_words.await?))
    }
}

async fn last_words(mut stderr: OwnedReadHalf) -> String {
    const KEPT_BYTES: usize = 1500;
    let mut kept = Vec::new();
    while stderr.read_buf(&mut kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
        kept.reserve(4096);
    }
    String::from_utf8_lossy(&kept).trim().to_owned()
}

/// `what` ended badly, in words for a chat.
pub fn describe_exit(what: &str, status: ExitStatus, last_words: &str) -> String {
    let how = match status.code() {
        Some(code @ ..=128) => format!("ended with exit code {code}"),
        _ => "was killed".into(),
    };
    let quoted =
        if last_words.is_empty() { String::new() } else { format!("\n\n{}", text::code_block("", last_words)) };
    format!("{what} {how}.{quoted}")
}
