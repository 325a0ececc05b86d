//! `service-supervisor` starts each service when the settings want it, and again whenever it ends.
//!
//! `tinyclaw start --foreground` becomes this program, in tmux or not. It runs all day, so it is kept apart from the
//! command line, which is four times its size.

mod console_port;

use shared::service::supervisor::{RESTART, TIME_TO_STOP};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use rustix::process::{Signal, kill_process};
use shared::admin::status::Trouble;
use shared::base::{clock, os, paths, text};
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::config::settings::Current;
use shared::service::alerts::Alert;
use shared::service::checkout::Checkout;
use shared::service::{self, Service, StopCause, disk, logging, owner};
use shared::store::queue::Folder;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::console_port::ConsolePort;

/// A service that has run this long has recovered.
const STEADY: Duration = Duration::from_secs(10);

/// A build that has failed takes minutes each time, and is seldom mended sooner.
const BUILD_AGAIN_AFTER: Duration = Duration::from_secs(10 * 60);

/// After this many failures in a row, the owner is told.
const ALARMING: u32 = 5;

fn main() -> ExitCode {
    let outcome = service::block_on(async { run(&Home::locate()?).await }).flatten();
    service::exit_code("tinyclaw", outcome.map(|()| ExitCode::SUCCESS))
}

async fn run(home: &Home) -> Result<()> {
    let (stop, mut restart) = (service::stop_cause()?, signal(SignalKind::from_raw(RESTART.as_raw()))?);
    let _held =
        Lock::supervisor(home).take()?.context("TinyClaw already runs in this home; `tinyclaw stop` ends it")?;
    logging::start(home, "daemon");
    let mut current = Current::open(home)?;
    let edits = watch::Sender::new(());
    let follow_settings = async {
        loop {
            current.changed().await;
            edits.send_replace(());
        }
    };
    let ending = async {
        tokio::select! {
            cause = stop => {
                if cause == StopCause::HangUp {
                    say_goodbye(home).await;
                }
                Ending::Stop
            }
            _ = restart.recv() => Ending::Restart,
            never = follow_settings => never,
        }
    }
    .shared();
    let services = Service::all().map(|service| keep_up(home, service, edits.subscribe(), ending.clone().map(drop)));
    futures_util::future::join_all(services).await;
    match ending.await {
        Ending::Stop => Ok(()),
        // This becomes the program that is installed now, which an upgrade may have replaced.
        Ending::Restart => {
            let error = std::process::Command::new(paths::program("tinyclaw")?).args(["start", "--foreground"]).exec();
            Err(error).context("cannot restart")
        }
    }
}

/// The channels run on for a moment, to deliver this.
async fn say_goodbye(home: &Home) {
    const NEWS: &str = "⚠️ TinyClaw is stopping, as its tmux server or terminal was closed. Run `tinyclaw start` on the \
        computer. `tinyclaw service install` keeps it running without either.";
    tracing::warn!("{NEWS}");
    owner::tell(home, NEWS);
    let is_for_owner = |name: &OsString| name.to_string_lossy().starts_with(&owner::any_chat(home).channel);
    let is_delivered = || home.queue().names(Folder::Outgoing).is_ok_and(|names| !names.iter().any(is_for_owner));
    clock::wait_until(TIME_TO_STOP, || owner::any_chat(home).abilities.fleeting || is_delivered()).await;
}

#[derive(Clone, Copy)]
enum Ending {
    Stop,
    Restart,
}

async fn keep_up(home: &Home, service: Service, mut edits: watch::Receiver<()>, stop: impl Future<Output = ()>) {
    let (name, mut stop) = (service.name(), std::pin::pin!(stop));
    Trouble::clear(home, service);
    let (mut failures, mut pause, mut port) = (0, Duration::ZERO, ConsolePort::default());
    loop {
        let stdin = tokio::select! {
            stdin = until_needed(home, service, &mut edits, &mut port, pause) => stdin,
            () = &mut stop => return,
        };
        let built = tokio::select! {
            built = build_if_missing(home, service) => built,
            () = &mut stop => return,
        };
        if let Err(cause) = built {
            let cure = "`tinyclaw restart` tries again, and `tinyclaw logs daemon` has the details";
            Alert::Crashes(service).raise(home, &format!("{name} cannot start: {cause:#}\n{cure}."));
            Trouble { failures: ALARMING, cause: format!("a failed build. {cure}.") }.record(home, service);
            pause = BUILD_AGAIN_AFTER;
            continue;
        }
        let began = Instant::now();
        let (status, cause) = match supervise(home, service, stdin, stop.as_mut()).await {
            Ok(Some((status, last_words))) => (Some(status), format!("{status} {last_words}")),
            Ok(None) => return,
            Err(error) => (None, format!("{error:#}")),
        };
        failures = if began.elapsed() > STEADY { 1 } else { failures + 1 };
        pause = pause_after(status, failures);
        if status.is_some_and(|status| status.success()) {
            Trouble::clear(home, service);
            continue;
        }
        tracing::warn!("{name} ended, and starts again in {pause:.1?}: {cause}");
        disk::check(home);
        if failures >= ALARMING {
            let cause = text::code(&cause);
            Alert::Crashes(service)
                .raise(home, &format!("{name} keeps crashing: {cause}. Run `tinyclaw doctor` on the computer."));
        }
        Trouble { failures, cause }.record(home, service);
    }
}

async fn build_if_missing(home: &Home, service: Service) -> Result<()> {
    let name = service.name();
    let Some(checkout) = Checkout::lacking(name) else { return Ok(()) };
    Trouble::clear(home, service);
    let news = format!("🔨 I am building {name}, which takes several minutes. It then starts by itself.");
    checkout.build_unattended(name, || owner::tell(home, &news)).await
}

/// A service that was killed, or that left to pick up new settings, is not at fault and comes back soon.
fn pause_after(status: Option<ExitStatus>, failures: u32) -> Duration {
    let blameless = status.is_some_and(|it| it.success() || it.signal() == Some(Signal::KILL.as_raw()));
    clock::backoff(failures, Duration::from_millis(50), Duration::from_millis(if blameless { 800 } else { 30_000 }))
}

/// Waits out the pause, and then until the service has something to do. Gives its stdin.
async fn until_needed(
    home: &Home,
    service: Service,
    edits: &mut watch::Receiver<()>,
    port: &mut ConsolePort,
    pause: Duration,
) -> Result<Stdio> {
    // An edit may be the cure.
    edits.mark_unchanged();
    let _ = timeout(pause, edits.changed()).await;
    loop {
        // The file is read again, as a service that an edit turns off may have seen that edit first.
        let settings = shared::config::settings::load(home)?.settings;
        if !service.is_wanted(&settings) {
            port.close();
            edits.changed().await?;
            continue;
        }
        // A `send` that began before `start` has a processor of its own for a while.
        while service.lock(home).is_held() {
            sleep(Duration::from_millis(100)).await;
        }
        if service != Service::Console {
            return Ok(Stdio::null());
        }
        tokio::select! {
            socket = port.until_needed(home, settings.console.port) => return Ok(OwnedFd::from(socket?).into()),
            edited = edits.changed() => edited?,
        }
    }
}

/// Runs the service to its end, and gives the end of its stderr. `None` if it was stopped on purpose.
async fn supervise(
    home: &Home,
    service: Service,
    stdin: Result<Stdio>,
    stop: impl Future<Output = ()>,
) -> Result<Option<(ExitStatus, String)>> {
    let program = paths::program(service.name())?;
    let mut command = std::process::Command::new(&program);
    os::end_with_parent(command.stdin(stdin?).stderr(Stdio::piped()));
    let spawned = tokio::process::Command::from(command).kill_on_drop(true).spawn();
    let mut child = spawned.with_context(|| format!("cannot run {}", program.display()))?;
    let (mut stderr, mut said) = (child.stderr.take().context("the service has no stderr")?, Vec::new());
    let mended = async {
        if Alert::Crashes(service).is_raised(home) {
            sleep(STEADY).await;
            Alert::Crashes(service).clear(home);
        }
        std::future::pending().await
    };
    tokio::select! {
        never = mended => never,
        (status, _) = async { tokio::join!(child.wait(), stderr.read_to_end(&mut said)) } => {
            let said = String::from_utf8_lossy(&said);
            Ok(Some((status?, text::excerpt(text::tail(&said, 600), 600))))
        }
        () = stop => {
            if let Some(pid) = shared::base::process::pid_of(&child) {
                kill_process(pid, Signal::TERM)?;
            }
            let _ = timeout(TIME_TO_STOP, child.wait()).await;
            Ok(None)
        }
    }
}
