//! What runs in a service's pane: it starts the service when the settings want it, and again whenever it ends.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use rustix::process::{Pid, Signal, kill_process};
use shared::alerts::Alert;
use shared::home::{self, Home};
use shared::service::{self, Service};
use shared::settings::Current;
use shared::status::Trouble;
use shared::{clock, disk, durable, logging, os, state, text};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::services;

/// A service that has run this long has recovered.
const STEADY: Duration = Duration::from_secs(10);
pub const TIME_TO_STOP: Duration = Duration::from_secs(5);

/// After this many failures in a row, the owner is told.
const ALARMING: u32 = 5;

pub async fn in_pane(home: &Home, name: &str) -> Result<()> {
    let service = Service::ALL.into_iter().find(|it| it.name() == name).context("there is no such service")?;
    run_all(home, &[service]).await
}

pub async fn in_foreground(home: &Home) -> Result<()> {
    let is_free = Service::ALL.iter().all(|service| !service.runner_lock(home).is_held());
    let held = if is_free { services::foreground(home).take()? } else { None };
    let _held = held.context("TinyClaw already runs in this home; `tinyclaw stop` ends it")?;
    run_all(home, &Service::ALL).await
}

/// At `services::RESTART` it stops them, and becomes the program that is installed now.
async fn run_all(home: &Home, services: &[Service]) -> Result<()> {
    let restarts = || signal(SignalKind::from_raw(services::RESTART.as_raw()));
    let mut restart = restarts()?;
    logging::start(home, "daemon");
    let runners = services.iter().map(async |service| {
        let (stop, mut restart) = (service::stop_signal()?, restarts()?);
        run(home, *service, async {
            tokio::select! { () = stop => {}, _ = restart.recv() => {} }
        })
        .await
    });
    futures_util::future::try_join_all(runners).await?;
    if restart.recv().now_or_never().is_some() {
        let error = std::process::Command::new(home::program("tinyclaw")?).args(std::env::args_os().skip(1)).exec();
        return Err(error).context("cannot restart");
    }
    Ok(())
}

async fn run(home: &Home, service: Service, stop: impl Future<Output = ()>) -> Result<()> {
    let (name, mut stop) = (service.name(), std::pin::pin!(stop));
    let _held = service.runner_lock(home).take()?.with_context(|| format!("{name} has a runner already"))?;
    let _ = durable::remove(&Trouble::path(home, service));
    let (mut failures, mut pause) = (0, Duration::ZERO);
    loop {
        tokio::select! {
            ready = until_ready(home, service, pause) => ready?,
            () = &mut stop => return Ok(()),
        }
        let began = Instant::now();
        let (status, cause) = match supervise(home, service, stop.as_mut()).await {
            Ok(Some((status, last_words))) => (Some(status), format!("{status} {last_words}")),
            Ok(None) => return Ok(()),
            Err(error) => (None, format!("{error:#}")),
        };
        failures = if began.elapsed() > STEADY { 1 } else { failures + 1 };
        pause = pause_after(status, failures);
        if status.is_some_and(|status| status.success()) {
            let _ = durable::remove(&Trouble::path(home, service));
            continue;
        }
        tracing::warn!("{name} ended, and starts again in {pause:.1?}: {cause}");
        disk::check(home);
        if failures >= ALARMING {
            let cause = text::code(&cause);
            Alert::Crashes(service)
                .raise(home, &format!("{name} keeps crashing: {cause}. Run `tinyclaw doctor` on the computer."));
        }
        let _ = state::snapshot(home, &Trouble::path(home, service), &Trouble { failures, cause });
    }
}

/// A service that was killed, or that left to pick up new settings, is not at fault and comes back soon.
fn pause_after(status: Option<ExitStatus>, failures: u32) -> Duration {
    let blameless = status.is_some_and(|it| it.success() || it.signal() == Some(Signal::KILL.as_raw()));
    clock::backoff(failures, Duration::from_millis(50), Duration::from_millis(if blameless { 800 } else { 30_000 }))
}

async fn until_ready(home: &Home, service: Service, pause: Duration) -> Result<()> {
    // Watching costs a thread, which a runner whose service is up can do without.
    let wanted = || shared::settings::load(home).map_or(true, |loaded| service.is_wanted(&loaded.settings));
    if pause < Duration::from_secs(1) && wanted() {
        sleep(pause).await;
    } else if let Ok(mut settings) = Current::open(home) {
        // An edit may be the cure.
        let _ = timeout(pause, settings.changed()).await;
        while !service.is_wanted(settings.get()) {
            println!("{} is off until it is set up.", service.name());
            settings.changed().await;
        }
    } else {
        sleep(pause).await;
    }
    // A `send` that began before `start` has a processor of its own for a while.
    while service.lock(home).is_held() {
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Runs the service to its end, and gives the end of its stderr. `None` if it was stopped on purpose.
async fn supervise(
    home: &Home,
    service: Service,
    stop: impl Future<Output = ()>,
) -> Result<Option<(ExitStatus, String)>> {
    let program = home::program(service.name())?;
    let mut command = std::process::Command::new(&program);
    os::end_with_parent(command.stdin(Stdio::null()).stderr(Stdio::piped()));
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
            if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                kill_process(pid, Signal::TERM)?;
            }
            let _ = timeout(TIME_TO_STOP, child.wait()).await;
            Ok(None)
        }
    }
}
