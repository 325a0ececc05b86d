//! What every service's `main` does: take its lock, start its log, report its health, and end cleanly on a signal.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use super::services::{Health, Report, Service};
use crate::base::secrets;
use crate::config::home::Home;
use crate::config::settings::Current;
use crate::config::state;
use crate::service::alerts::Alert;
use crate::service::logging;

impl Service {
    pub fn report(self, home: &Home, health: Health) {
        let pid = std::process::id();
        if self.health(home, pid) == health {
            return;
        }
        match &health {
            Health::Degraded { problem } | Health::Halted { problem, .. } => tracing::warn!("{problem}"),
            Health::Starting | Health::Running => tracing::info!("{} is running", self.name()),
        }
        if health == Health::Running {
            Alert::Disconnected(self).clear(home);
        }
        if let Err(error) = state::snapshot(home, &self.report_path(home), &Report { pid, health }) {
            tracing::warn!("{error:#}");
        }
    }

    /// The whole `main` of a service. A failure is its last line on stderr, where the supervisor finds it.
    pub fn run(self, serve: impl AsyncFnOnce(Home) -> Result<()>) -> ExitCode {
        let name = self.name();
        let run = || -> Result<()> {
            let home = Home::locate()?;
            home.create()?;
            let taken = || format!("another {name} already runs in {}; `tinyclaw stop` ends it", home.root().display());
            let _held = self.lock(&home).take()?.with_context(taken)?;
            logging::start(&home, self.log_name());
            home.queue().resume_order()?;
            block_on(serve(home))?.inspect_err(|error| tracing::error!("{error:#}"))
        };
        exit_code(name, run().map(|()| ExitCode::SUCCESS))
    }
}

pub fn exit_code(program: &str, outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{program}: {}", secrets::redact(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

/// One thread is enough for every process, and keeps each small.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    Ok(outcome)
}

/// Waits for the next of a set of tasks, and for ever if there is none.
pub async fn next_done<T: 'static>(tasks: &mut tokio::task::JoinSet<Result<T>>) -> Result<T> {
    match tasks.join_next().await {
        Some(done) => done?,
        None => std::future::pending().await,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum StopCause {
    /// SIGTERM or SIGINT.
    Asked,
    /// SIGHUP: the terminal has gone.
    HangUp,
}

/// For a service that cannot work with its settings: says why, and ends once they change, to be started again.
pub async fn wait_for_other_settings(
    service: Service,
    home: &Home,
    problem: &anyhow::Error,
    settings: &mut Current,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    service.report(home, Health::degraded(&format!("{problem:#}")));
    tokio::select! {
        () = stop => Ok(()),
        () = settings.changed() => Ok(()),
    }
}

/// Catches the signals that end a process from now on, and gives a future that ends with the first of them.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let cause = stop_cause()?;
    Ok(async { _ = cause.await })
}

pub fn stop_cause() -> Result<impl Future<Output = StopCause>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            biased;
            _ = terminate.recv() => StopCause::Asked,
            _ = interrupt.recv() => StopCause::Asked,
            _ = hang_up.recv() => StopCause::HangUp,
        }
    })
}
