//! What every service has in common: a lock, a log, a named state of health, and a clean end on a signal.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use crate::alerts::Alert;
use crate::home::Home;
use crate::lock::Lock;
use crate::settings::Settings;
use crate::{logging, secrets, state};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Processor,
    Telegram,
    WhatsApp,
    Heartbeat,
    Console,
}

impl Service {
    pub const ALL: [Self; 5] = [Self::Processor, Self::Telegram, Self::WhatsApp, Self::Heartbeat, Self::Console];

    /// The name of its binary.
    pub fn name(self) -> &'static str {
        match self {
            Self::Processor => "queue-processor",
            Self::Telegram => "telegram-client",
            Self::WhatsApp => "whatsapp-client",
            Self::Heartbeat => "heartbeat",
            Self::Console => "admin-console",
        }
    }

    pub fn log_name(self) -> &'static str {
        self.name().trim_start_matches("admin-").split('-').next().unwrap_or_default()
    }

    pub fn is_wanted(self, settings: &Settings) -> bool {
        match self {
            Self::Processor | Self::Heartbeat => true,
            Self::Telegram => settings.telegram.token().is_some(),
            Self::WhatsApp => settings.whatsapp.enabled,
            Self::Console => settings.console.enabled,
        }
    }

    pub fn lock(self, home: &Home) -> Lock {
        Lock::named(home, self.name())
    }

    /// What the process with this id last said of itself.
    pub fn health(self, home: &Home, pid: u32) -> Health {
        let report = state::read::<Report>(&self.report_path(home)).filter(|report| report.pid == pid);
        report.map_or(Health::Starting, |report| report.health)
    }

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

    fn report_path(self, home: &Home) -> PathBuf {
        home.state(&format!("{}.health.json", self.name()))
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Health {
    Starting,
    Running,
    /// The problem comes with its cure.
    Degraded {
        problem: String,
    },
    /// It has stopped trying, in a state that has a name of its own, until the owner does something.
    Halted {
        name: String,
        problem: String,
    },
}

impl Health {
    pub fn degraded(problem: &str) -> Self {
        Self::Degraded { problem: secrets::redact(problem).into_owned() }
    }
}

#[derive(Serialize, Deserialize)]
struct Report {
    pid: u32,
    #[serde(flatten)]
    health: Health,
}
