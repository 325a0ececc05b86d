//! Bringing the services up and down, for any command that needs to.

use shared::base::clock::wait_until;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use shared::admin::status::{self, State};
use shared::config::channels::ChannelDescriptor;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::config::settings::{self, Loaded, Settings};
use shared::service::checkout::Checkout;
use shared::service::{Service, supervisor};

use crate::terminal::say;
use crate::{prerequisites, tmux};

pub const TIME_TO_START: Duration = Duration::from_secs(8);

const CHECKLIST: &str = "# Heartbeat

<!--
List here what the assistant should check at each heartbeat, such as
- Tell me if the disk is over 90% full.
While this file holds only headings and comments, a heartbeat costs nothing.
-->
";

/// Whether something other than tmux, such as systemd, runs the supervisor.
pub fn runs_without_tmux(home: &Home) -> bool {
    Lock::supervisor(home).is_held() && !tmux::is_running(home)
}

pub fn signal(lock: &Lock, signal: Signal) {
    let _ = lock.holder().and_then(|pid| Pid::from_raw(pid.cast_signed())).map(|pid| kill_process(pid, signal));
}

/// Creates the home, with the two files that the owner may edit.
pub fn furnish(home: &Home) -> Result<()> {
    let is_new = !home.state("").exists();
    home.create()?;
    for (path, content) in [(home.config(), settings::TEMPLATE), (home.checklist(), CHECKLIST)] {
        if is_new && path.symlink_metadata().is_err() {
            home.write(&path, content.as_bytes())?;
        }
    }
    // It may hold a token, and editors save with the usual permissions.
    let _ = std::fs::set_permissions(home.config(), std::os::unix::fs::PermissionsExt::from_mode(0o600));
    Ok(())
}

pub fn prepare(home: &Home, installs: bool) -> Result<Loaded> {
    furnish(home)?;
    let loaded = settings::check(home)?;
    if !Lock::supervisor(home).is_held() {
        prerequisites::ensure_tmux(installs)?;
    }
    prerequisites::ensure_agent(home, &loaded.settings.default_profile(), installs)?;
    loaded.keep_as_last_good(home)?;
    Ok(loaded)
}

/// Starts the services for another command that needs them.
pub async fn ensure_running(home: &Home) -> Result<Settings> {
    let settings = prepare(home, false)?.settings;
    bring_up(home, &settings).await.map(|()| settings)
}

pub async fn bring_up(home: &Home, settings: &Settings) -> Result<()> {
    let only_starter = Lock::named(home, "start").open()?;
    only_starter.lock()?;
    if !Lock::supervisor(home).is_held() {
        tmux::start_supervisor(home)?;
    }
    settle(home, settings).await;
    Ok(())
}

/// Waits until each service runs, or is known not to.
pub async fn settle(home: &Home, settings: &Settings) {
    let settled =
        |service: Service| !matches!(status::of(home, service, settings).state, State::Starting | State::Stopped);
    wait_until(TIME_TO_START, || Lock::supervisor(home).is_held() && Service::all().all(settled)).await;
}

pub async fn restart_supervisor(home: &Home) -> Result<()> {
    let lock = Lock::supervisor(home);
    if !lock.is_held() {
        return Ok(());
    }
    // It writes its id anew once it has restarted.
    let written_at = || lock.path().metadata().and_then(|file| file.modified()).ok();
    let before = written_at();
    signal(&lock, supervisor::RESTART);
    ensure!(
        wait_until(3 * TIME_TO_START, || written_at() != before && lock.is_held()).await,
        "TinyClaw did not start again; `tinyclaw logs` may show why"
    );
    Ok(())
}

pub async fn stop(home: &Home) -> Result<()> {
    say!("{}", if halt(home).await? { "TinyClaw has stopped." } else { "TinyClaw was not running." });
    Ok(())
}

fn locks(home: &Home) -> impl Iterator<Item = Lock> {
    [Lock::supervisor(home)].into_iter().chain(Service::all().map(|service| service.lock(home)))
}

pub fn anything_runs(home: &Home) -> bool {
    locks(home).any(|lock| lock.is_held()) || Lock::agents(home).is_in_use() || tmux::is_running(home)
}

/// Returns whether anything ran.
pub async fn halt(home: &Home) -> Result<bool> {
    let ran = anything_runs(home);
    // Before the SIGHUP from tmux, which would pass for an accident.
    signal(&Lock::supervisor(home), Signal::TERM);
    tmux::kill(home);
    // Each lock names its holder, which also finds a service that was started by hand.
    for (how, patience) in [(Signal::TERM, supervisor::TIME_TO_STOP), (Signal::KILL, Duration::from_secs(3))] {
        locks(home).for_each(|lock| signal(&lock, how));
        wait_until(patience, || !anything_runs(home)).await;
    }
    ensure!(!anything_runs(home), "some of TinyClaw's processes would not end; `tinyclaw status` shows their ids");
    Ok(ran)
}

pub async fn ensure_built(channel: &ChannelDescriptor) -> Result<()> {
    let Some(checkout) = Checkout::lacking(channel.program) else { return Ok(()) };
    eprintln!("Building the {} client, which takes several minutes the first time.", channel.title);
    checkout.build(Some(channel.program), |line| eprintln!("{line}")).await
}
