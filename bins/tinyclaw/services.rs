//! `start`, `stop` and `restart`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use shared::base::paths;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::config::settings::{self, Loaded, Settings};
use shared::service::Service;

use crate::terminal::{say, wait_until};
use crate::upgrade::programs::Programs;
use crate::{login, prerequisites, setup, supervisor, tmux, upgrade};
use shared::admin::status::{self, State};

const TIME_TO_START: Duration = Duration::from_secs(8);

const CHECKLIST: &str = "# Heartbeat

<!--
List here what the assistant should check at each heartbeat, such as
- Tell me if the disk is over 90% full.
While this file holds only headings and comments, a heartbeat costs nothing.
-->
";

#[derive(clap::Args)]
pub struct Start {
    /// Ask nothing, and install tmux, the agent and the sandbox if they are missing
    #[arg(long, short)]
    yes: bool,
    /// Run here, without tmux, until SIGTERM: for systemd, launchd, PM2, supervisord and containers
    #[arg(long)]
    foreground: bool,
}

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

pub async fn start(home: &Home, options: &Start) -> Result<ExitCode> {
    if options.foreground {
        // At boot nobody is there to mend the settings or to install an agent, so it comes up and says what is wrong.
        furnish(home)?;
        settings::load(home)?;
        return supervisor::run(home).await.map(|()| ExitCode::SUCCESS);
    }
    let mut loaded = prepare(home, options.yes)?;
    if !options.yes && setup::is_due(home, &loaded.settings) {
        setup::run(home, Default::default()).await?;
        loaded = settings::check(home)?;
    } else {
        prerequisites::offer_sandbox(&loaded.settings, options.yes);
    }
    launch(home, &loaded).await
}

/// Settings that cannot be read leave the running services alone.
pub async fn restart(home: &Home, installs: bool, in_place: bool) -> Result<ExitCode> {
    if upgrade::leave_to_processor(home, "/restart")? {
        return Ok(ExitCode::SUCCESS);
    }
    let loaded = prepare(home, installs)?;
    if in_place || runs_without_tmux(home) {
        restart_supervisor(home).await?;
    } else {
        halt(home).await?;
    }
    launch(home, &loaded).await
}

async fn restart_supervisor(home: &Home) -> Result<()> {
    let lock = Lock::supervisor(home);
    if !lock.is_held() {
        return Ok(());
    }
    // It writes its id anew once it has restarted.
    let written_at = || lock.path().metadata().and_then(|file| file.modified()).ok();
    let before = written_at();
    signal(&lock, supervisor::RESTART);
    ensure!(wait_until(3 * TIME_TO_START, || written_at() != before && lock.is_held()).await, "it did not come back");
    Ok(())
}

/// Starts the services for another command that needs them.
pub async fn ensure_running(home: &Home) -> Result<Settings> {
    let settings = prepare(home, false)?.settings;
    bring_up(home, &settings).await.map(|()| settings)
}

async fn bring_up(home: &Home, settings: &Settings) -> Result<()> {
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
    wait_until(TIME_TO_START, || Lock::supervisor(home).is_held() && Service::ALL.into_iter().all(settled)).await;
}

pub async fn launch(home: &Home, loaded: &Loaded) -> Result<ExitCode> {
    let settings = &loaded.settings;
    bring_up(home, settings).await?;
    let profile = settings.default_profile();
    let (billing, outdated) = tokio::join!(login::billing(home, &profile), prerequisites::outdated(home, &profile));
    let report = status::Report::gather(home, loaded)?;
    crate::status::show(&report)?;
    say!("{}", billing.words());
    if let Some(objection) = outdated {
        say!("{objection} Messages wait until then.");
    }
    let down = report.services.iter().any(|it| matches!(it.state, State::Failing | State::Stopped));
    if runs_an_older_build(home) {
        say!("A newer build is here; `tinyclaw upgrade` switches to it.");
    } else if !down {
        Programs::running()?.keep_as_last_good(home);
    }
    let me = std::env::var("TINYCLAW_INVOKED_AS").unwrap_or_else(|_| "tinyclaw".into());
    say!("\nTry:  {me} send \"hello\"");
    match (settings.telegram.token(), settings.telegram.owner.is_empty()) {
        (None, _) => say!("For Telegram:  {me} setup"),
        (Some(_), true) => say!("To connect your Telegram account:  {me} pair"),
        (Some(_), false) => say!("Or write to your bot on Telegram."),
    }
    if !settings.whatsapp.enabled {
        say!("For WhatsApp:  {me} pair whatsapp");
    }
    if settings.console.enabled {
        say!("To see everything in a browser:  {me} console");
    }
    Ok(ExitCode::from(u8::from(down)))
}

fn runs_an_older_build(home: &Home) -> bool {
    let changed = |path: &std::path::Path| path.metadata().and_then(|file| file.modified()).ok();
    Service::ALL.into_iter().filter(|service| service.lock(home).is_held()).any(|service| {
        paths::program(service.name()).is_ok_and(|program| changed(&program) > changed(service.lock(home).path()))
    })
}

pub async fn stop(home: &Home) -> Result<()> {
    say!("{}", if halt(home).await? { "TinyClaw has stopped." } else { "TinyClaw was not running." });
    Ok(())
}

fn locks(home: &Home) -> impl Iterator<Item = Lock> {
    [Lock::supervisor(home)].into_iter().chain(Service::ALL.map(|service| service.lock(home)))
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
