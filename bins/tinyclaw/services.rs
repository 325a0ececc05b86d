//! `start`, `stop` and `restart`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use shared::home::{self, Home};
use shared::service::{Lock, Service};
use shared::settings::{self, Loaded, Settings};

use crate::terminal::{say, wait_until};
use crate::{link, login, prerequisites, runner, tmux};
use shared::status::{self, State};

const TIME_TO_START: Duration = Duration::from_secs(8);

const CHECKLIST: &str = "# Heartbeat

<!--
List here what the assistant should check at each heartbeat, such as
- Tell me if the disk is over 90% full.
While this file holds only headings and comments, a heartbeat costs nothing.
-->
";

#[derive(clap::Args, Default)]
pub struct Start {
    /// Install tmux and Claude Code without asking, if they are missing
    #[arg(long, short)]
    yes: bool,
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

fn prepare(home: &Home, options: &Start) -> Result<Loaded> {
    furnish(home)?;
    let loaded = settings::check(home)?;
    prerequisites::ensure_tmux(options.yes)?;
    prerequisites::ensure_agent(home, &loaded.settings.default_profile(), options.yes)?;
    loaded.keep_as_last_good(home)?;
    Ok(loaded)
}

pub async fn start(home: &Home, options: &Start) -> Result<ExitCode> {
    let mut loaded = prepare(home, options)?;
    if !options.yes {
        link::offer_whatsapp(home).await?;
        loaded = settings::check(home)?;
    }
    launch(home, &loaded).await
}

/// Settings that cannot be read leave the running services alone.
pub async fn restart(home: &Home, options: &Start) -> Result<ExitCode> {
    let loaded = prepare(home, options)?;
    halt(home).await?;
    launch(home, &loaded).await
}

/// Starts the services for another command that needs them.
pub async fn ensure_running(home: &Home) -> Result<Settings> {
    let settings = prepare(home, &Start::default())?.settings;
    bring_up(home, &settings).await.map(|()| settings)
}

async fn bring_up(home: &Home, settings: &Settings) -> Result<()> {
    let only_starter = Lock::named(home, "start").open()?;
    only_starter.lock()?;
    tmux::ensure_session(home)?;
    let settled = |service: Service| {
        service.runner_lock(home).is_held()
            && !matches!(status::of(home, service, settings).state, State::Starting | State::Stopped)
    };
    wait_until(TIME_TO_START, || Service::ALL.into_iter().all(settled)).await;
    Ok(())
}

async fn launch(home: &Home, loaded: &Loaded) -> Result<ExitCode> {
    let settings = &loaded.settings;
    bring_up(home, settings).await?;
    let billing = login::billing(home, &settings.default_profile()).await;
    let report = status::Report::gather(home, loaded)?;
    crate::status::show(&report)?;
    say!("{}", billing.words());
    if runs_an_older_build(home) {
        say!("A newer build is here; `tinyclaw restart` switches to it.");
    }
    let me = std::env::var("TINYCLAW_INVOKED_AS").unwrap_or_else(|_| "tinyclaw".into());
    say!("\nTry:  {me} send \"hello\"");
    match (settings.telegram.token(), settings.telegram.owner.is_empty()) {
        (None, _) => {
            say!("For Telegram, put a token from @BotFather into {}, and run:  {me} pair", home.config().display())
        }
        (Some(_), true) => say!("To connect your Telegram account:  {me} pair"),
        (Some(_), false) => say!("Or write to your bot on Telegram."),
    }
    if !settings.whatsapp.enabled {
        say!("For WhatsApp:  {me} pair whatsapp");
    }
    if settings.console.enabled {
        say!("To see everything in a browser:  {me} console");
    }
    let down = report.services.iter().any(|it| matches!(it.state, State::Failing | State::Stopped));
    Ok(ExitCode::from(u8::from(down)))
}

fn runs_an_older_build(home: &Home) -> bool {
    let changed = |path: &std::path::Path| path.metadata().and_then(|file| file.modified()).ok();
    Service::ALL.into_iter().filter(|service| service.lock(home).is_held()).any(|service| {
        home::program(service.name()).is_ok_and(|program| changed(&program) > changed(service.lock(home).path()))
    })
}

pub async fn stop(home: &Home) -> Result<()> {
    say!("{}", if halt(home).await? { "TinyClaw has stopped." } else { "TinyClaw was not running." });
    Ok(())
}

/// Returns whether anything ran.
async fn halt(home: &Home) -> Result<bool> {
    let locks: Vec<_> =
        Service::ALL.into_iter().flat_map(|service| [service.runner_lock(home), service.lock(home)]).collect();
    let agents = Lock::agents(home);
    let anything_runs = || locks.iter().any(Lock::is_held) || agents.is_in_use() || tmux::is_running(home);
    let ran = anything_runs();
    tmux::kill(home);
    // Each lock names its holder, which also finds a service that was started by hand.
    for (signal, patience) in [(Signal::TERM, runner::TIME_TO_STOP), (Signal::KILL, Duration::from_secs(3))] {
        for pid in locks.iter().filter_map(|lock| Pid::from_raw(lock.holder()?.cast_signed())) {
            let _ = kill_process(pid, signal);
        }
        wait_until(patience, || !anything_runs()).await;
    }
    ensure!(!anything_runs(), "some of TinyClaw's processes would not end; `tinyclaw status` shows their ids");
    Ok(ran)
}
