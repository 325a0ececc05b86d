//! `heartbeat` enqueues `heartbeat.md` at every `heartbeat.interval`.
//!
//! It reads the settings and the checklist, and writes only to `incoming/`. A crash costs at most one beat.

mod checklist;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use shared::clock;
use shared::home::Home;
use shared::message::{Address, Incoming};
use shared::queue::Folder;
use shared::service::{self, Health, Service};
use shared::settings::Current;
use tokio::time::Instant;

const CHANNEL: &str = "heartbeat";

fn main() -> ExitCode {
    Service::Heartbeat.run(serve)
}

async fn serve(home: Home) -> Result<()> {
    let mut stop = std::pin::pin!(service::stop_signal()?);
    let mut settings = Current::open(&home)?;
    let mut last = Instant::now();
    Service::Heartbeat.report(&home, Health::Running);
    loop {
        let interval = settings.get().heartbeat.interval;
        tokio::select! {
            () = &mut stop => return Ok(()),
            () = settings.changed() => {}
            () = clock::until((!interval.is_zero()).then(|| last + interval)) => {
                last = Instant::now();
                let health = beat(&home).map_or_else(|error| Health::degraded(&format!("{error:#}")), |_| Health::Running);
                Service::Heartbeat.report(&home, health);
            }
        }
    }
}

fn beat(home: &Home) -> Result<Option<PathBuf>> {
    let (queue, Some(prompt)) = (home.queue(), checklist::prompt(&home.checklist())?) else { return Ok(None) };
    let pending = [queue.names(Folder::Incoming)?, queue.names(Folder::Processing)?].concat();
    if pending.iter().any(|name| name.to_string_lossy().starts_with(CHANNEL)) {
        return Ok(None);
    }
    let beat =
        Incoming { lane: CHANNEL.into(), background: true, ..Incoming::new(Address::new(CHANNEL, CHANNEL), prompt) };
    queue.enqueue(&beat).map(Some)
}
