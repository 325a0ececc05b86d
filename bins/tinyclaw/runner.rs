//! What runs in a service's pane: it starts the service when the settings want it, and again whenever it ends.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use shared::home::{self, Home};
use shared::service::{self, Service};
use shared::settings::Current;
use shared::status::Trouble;
use shared::{clock, durable, logging, os, state, text};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

/// A service that has run this long has recovered.
const STEADY: Duration = Duration::from_secs(10);
pub const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub async fn run(home: &Home, name: &str) -> Result<()> {
    let service = Service::ALL.into_iter().find(|it| it.name() == name).context("there is no such service")?;
    let mut stop = std::pin::pin!(service::stop_signal()?);
    let _held = service.runner_lock(home).take()?.with_context(|| format!("{name} has a runner already"))?;
    logging::start(home, "daemon");
    let _ = durable::remove(&Trouble::path(home, service));
    let (mut failures, mut pause) = (0, Duration::ZERO);
    loop {
        tokio::select! {
            ready = until_ready(home, service, pause) => ready?,
            () = &mut stop => return Ok(()),
        }
        let began = Instant::now();
        let (status, cause) = match supervise(service, stop.as_mut()).await {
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
async fn supervise(service: Service, stop: impl Future<Output = ()>) -> Result<Option<(ExitStatus, String)>> {
    let program = home::program(service.name())?;
    let mut command = std::process::Command::new(&program);
    os::end_with_parent(command.stdin(Stdio::null()).stderr(Stdio::piped()));
    let spawned = tokio::process::Command::from(command).kill_on_drop(true).spawn();
    let mut child = spawned.with_context(|| format!("cannot run {}", program.display()))?;
    let (mut stderr, mut said) = (child.stderr.take().context("the service has no stderr")?, Vec::new());
    tokio::select! {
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
