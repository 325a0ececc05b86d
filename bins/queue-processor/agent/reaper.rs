//! The reaper stands between the processor and each agent process, so that neither the agent nor anything that it
//! started outlives the processor, even one that was killed.
//!
//! Its stderr is a socket whose other end the processor holds: the leash. When the leash ends, or the agent does, the
//! reaper ends every process below it, deletes the agent's temporary folder, and exits as the agent did.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, setrlimit, wait};
use shared::base::os;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::protocol::message::LaneId;
use shared::service;
use shared::store::guests;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::time::timeout;

pub const FLAG: &str = "--keep";

/// Names the agent's temporary folder. An agent that still runs would make it anew, so only the reaper can delete it for good.
pub const TEMPORARY_FOLDER: &str = "TINYCLAW_TEMPORARY_FOLDER";

/// Time for the agent to save its session.
const GRACE: Duration = Duration::from_millis(800);

pub async fn keep(program: OsString, arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    let shared_lock = Lock::agents(&Home::locate()?).open()?;
    shared_lock.lock_shared()?;
    let stop = service::stop_signal()?;
    let leash = std::os::unix::net::UnixStream::from(std::io::stderr().as_fd().try_clone_to_owned()?);
    leash.set_nonblocking(true)?;
    let (mut leash, mut to_processor) = UnixStream::from_std(leash)?.into_split();

    if std::env::var("TINYCLAW_LANE").is_ok_and(|lane| LaneId::from(lane).is_confined()) {
        let most = Some(guests::FOLDER_BYTES);
        setrlimit(Resource::Fsize, Rlimit { current: most, maximum: most })?;
    }
    os::adopt_orphans();
    let mut command = std::process::Command::new(&program);
    os::end_with_parent(command.args(arguments).env_remove(TEMPORARY_FOLDER).stderr(Stdio::piped()));
    let spawned = tokio::process::Command::from(command).spawn();
    let mut agent = spawned.with_context(|| format!("cannot run {}", program.display()))?;
    let mut stderr = agent.stderr.take().context("the agent has no stderr")?;
    let relay = tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut to_processor).await });

    tokio::select! {
        _ = agent.wait() => {}
        _ = leash.read_u8() => {}
        () = stop => {}
    }
    if let Some(pid) = shared::base::process::pid_of(&agent) {
        let others = os::descendants();
        let _ = kill_process(pid, Signal::TERM);
        others.into_iter().filter(|other| *other != pid).for_each(kill);
        if timeout(GRACE, agent.wait()).await.is_err() {
            kill(pid);
        }
    }
    let status = agent.wait().await?;
    // This fails once no child is left, and orphans become our children.
    while wait(WaitOptions::NOHANG).is_ok() {
        os::descendants().into_iter().for_each(kill);
        tokio::task::yield_now().await;
    }
    if let Some(folder) = std::env::var_os(TEMPORARY_FOLDER) {
        let _ = std::fs::remove_dir_all(folder);
    }
    let _ = timeout(GRACE, relay).await;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn kill(pid: Pid) {
    let _ = kill_process(pid, Signal::KILL);
}
