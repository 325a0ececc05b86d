//! `upgrade`: new programs take over only if they come up healthy, and the old ones come back if not.
//!
//! The supervisor stays as it is until the new services have proved themselves, so something always restarts them.

pub mod added;
pub mod programs;
mod source;

use shared::base::clock::wait_until;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use shared::admin::status::{self, State, Trouble};
use shared::base::text;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::config::settings::{self, Settings};
use shared::protocol::message::{Address, Incoming, Kind, Outgoing};
use shared::service::{Service, logging, owner};
use shared::store::history::{self, History};
use shared::store::live;
use shared::store::queue::Folder;

use self::programs::Programs;
use crate::terminal::say;
use crate::{exchange, services};

const RESTART: [&str; 2] = ["restart", "--in-place"];

const TIME_TO_COME_UP: Duration = Duration::from_secs(40);
/// For this long a new service must not end.
const PROBATION: Duration = Duration::from_secs(3);

#[derive(clap::Args, Default)]
#[command(
    after_help = "Examples:\n  tinyclaw upgrade ~/code/tinyclaw\n  tinyclaw upgrade tinyclaw-0.2.0-x86_64-linux.tar.gz"
)]
pub struct Upgrade {
    /// A checkout to build, a package, or a folder of programs. By default, the checkout of last time
    source: Option<PathBuf>,
    /// Keep the programs, and only restart once the running turns have ended
    #[arg(long, hide = true)]
    same: bool,
    /// The chat that asked, as JSON
    #[arg(long, hide = true)]
    report_to: Option<String>,
}

pub async fn run(home: &Home, options: Upgrade) -> Result<()> {
    services::furnish(home)?;
    let Some(chat) = &options.report_to else {
        let source = options.source.as_ref().map(std::path::absolute).transpose()?.unwrap_or_default();
        if !leave_to_processor(home, &format!("/upgrade {}", source.display()))? {
            say!("{}", upgrade(home, &options).await?);
        }
        return Ok(());
    };
    // Or the end of the supervisor's pane would end this too.
    rustix::process::setsid()?;
    logging::start(home, "daemon");
    let words = match upgrade(home, &options).await {
        Ok(words) => format!("✅ {words}"),
        Err(error) => format!("⚠️ That did not work: {error:#}"),
    };
    tracing::info!("{words}");
    home.queue().publish(Outgoing::new(serde_json::from_str::<Address>(chat)?, Kind::Notice, words))
}

/// An agent that ended TinyClaw in its own turn would be resumed, and might do it again. So its turn ends first.
pub fn leave_to_processor(home: &Home, command: &str) -> Result<bool> {
    let Some(lane) = std::env::var("TINYCLAW_LANE").ok().filter(|_| exchange::is_served(home)) else {
        return Ok(false);
    };
    let asker = live::running(home)?.into_iter().find(|it| it.lane().as_str() == lane && !it.message.background);
    let chat = asker.map_or_else(|| owner::any_chat(home), |running| running.message.from);
    home.queue().enqueue(&Incoming::new(chat, command))?;
    say!("That happens once this turn has ended, and the chat is told how it went. Do not run it again.");
    Ok(true)
}

async fn upgrade(home: &Home, options: &Upgrade) -> Result<String> {
    let _only_one = Lock::upgrade(home).take()?.context("another upgrade is under way")?;
    let (settings, installed) = (settings::check(home)?.settings, Programs::running()?);
    if options.same {
        let _paused = Pause::begin(home, &settings).await?;
        return installed.run(&RESTART).map(|_| "TinyClaw has restarted.".into());
    }
    let scratch = home.state("upgrade");
    shared::base::durable::if_present(fs::remove_dir_all(&scratch))?;
    // Before any build, which in a checkout writes over the installed ones.
    let old = Programs::last_good(home).filter(|_| installed.checkout().is_some()).unwrap_or(installed.clone());
    let old = old.copy_to(&scratch.join("old"))?;
    let new = source::obtain(home, &settings, options.source.as_deref(), &scratch).await;
    let outcome = match new.and_then(|new| new.checked(home, &installed)) {
        Ok(new) => switch(home, &settings, [&installed, &old, &new], &scratch.join("history.db")).await,
        Err(cause) => old.copy_to(&installed.0).and(Err(cause.context("nothing was changed"))),
    };
    let _ = fs::remove_dir_all(scratch);
    outcome
}

async fn switch(
    home: &Home,
    settings: &Settings,
    [installed, old, new]: [&Programs; 3],
    snapshot: &Path,
) -> Result<String> {
    let upgraded = format!("Upgraded to {}.", new.run(&["--version"])?.trim());
    let previous = home.state(programs::PREVIOUS);
    // Programs that do not work are no way back.
    if new.0 != previous && status::of(home, Service::Processor, settings).state != State::Failing {
        old.copy_to(&previous)?;
    }
    if !Lock::supervisor(home).is_held() {
        let untried =
            format!("It is stopped, so it has not been tried: `tinyclaw upgrade {}` goes back.", previous.display());
        return new.copy_to(&installed.0).map(|_| format!("{upgraded} {untried}"));
    }
    let _paused = Pause::begin(home, settings).await?;
    // From here on, Ctrl-C or a lost terminal must not leave it half done.
    let _caught = shared::service::stop_signal()?;
    let up = |service: &Service| *service == Service::Processor || service.lock(home).is_held();
    let services: Vec<_> = Service::all().filter(up).collect();
    history::copy_database(&home.history(), snapshot)?;
    let trial = async {
        new.copy_to(&installed.0)?;
        renew(home, settings, &services).await?;
        // Another version may not know how to restart this supervisor.
        services::restart_supervisor(home).await?;
        installed.run(&["start"])
    };
    let Err(cause) = trial.await else { return Ok(upgraded) };
    old.copy_to(&installed.0)?;
    if History::read_only(home).is_err() {
        restore_history(home, snapshot).await?;
    }
    let back = installed.run(&RESTART).or_else(|_| installed.run(&["restart"]));
    back.with_context(|| format!("{cause:#}; and the old programs did not come back"))?;
    Err(cause.context("I went back to the old programs"))
}

/// Has the supervisor start these services anew, and sees that those stay up.
async fn renew(home: &Home, settings: &Settings, services: &[Service]) -> Result<()> {
    let pids = || services.iter().map(|service| service.lock(home).holder()).collect::<Vec<_>>();
    let before = pids();
    // How the old ones fared says nothing of the new ones.
    services.iter().for_each(|service| Trouble::clear(home, *service));
    services.iter().for_each(|service| services::signal(&service.lock(home), rustix::process::Signal::TERM));
    let statuses = || services.iter().map(|service| status::of(home, *service, settings));
    let has_come = |(now, before): (status::ServiceStatus, &Option<u32>)| {
        now.pid.is_some() && now.pid != *before && ![State::Starting, State::Failing].contains(&now.state)
    };
    let is_failing = || statuses().any(|status| status.state == State::Failing);
    wait_until(TIME_TO_COME_UP, || is_failing() || statuses().zip(&before).all(has_come)).await;
    let late = statuses().zip(&before).position(|pair| !has_come(pair));
    let up = pids();
    wait_until(PROBATION, || late.is_some() || pids() != up).await;
    let Some(broken) = late.or(pids().iter().zip(&up).position(|(now, then)| now != then)) else { return Ok(()) };
    let cause =
        Trouble::read(home, services[broken]).map(|it| format!(" ({})", text::code(&it.cause))).unwrap_or_default();
    Err(anyhow!("the new {} did not stay up{cause}", services[broken].name()))
}

/// The new processor has moved the history to a format that the old one refuses. No turn has run since the snapshot.
async fn restore_history(home: &Home, snapshot: &Path) -> Result<()> {
    let (lock, mut held) = (Service::Processor.lock(home), None);
    wait_until(TIME_TO_COME_UP, || {
        services::signal(&lock, rustix::process::Signal::TERM);
        held = lock.take().ok().flatten();
        held.is_some()
    })
    .await;
    ensure!(held.is_some(), "the new processor would not end");
    ["db-wal", "db-shm"]
        .iter()
        .try_for_each(|ending| shared::base::durable::remove(&home.history().with_extension(ending)))?;
    home.write(&home.history(), fs::File::open(snapshot)?)
}

/// No turn begins while this lives.
struct Pause<'a>(&'a Home, Option<fs::File>);

impl<'a> Pause<'a> {
    async fn begin(home: &'a Home, settings: &Settings) -> Result<Self> {
        let pause = Self(home, Lock::pause(home).take()?);
        let is_idle = || {
            !Service::Processor.lock(home).is_held()
                || home.queue().names(Folder::Processing).is_ok_and(|it| it.is_empty())
        };
        if !is_idle() {
            eprintln!("Waiting for the running turns to end.");
        }
        wait_until(settings.agent.turn_timeout, is_idle).await;
        Ok(pause)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.1.take();
        // Any event there has the processor look again.
        let _ = tempfile::NamedTempFile::new_in(self.0.queue().folder(Folder::Incoming));
    }
}
