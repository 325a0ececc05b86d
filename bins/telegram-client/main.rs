//! `telegram-client` carries Telegram to and from the queue. It alone knows teloxide.
//!
//! It writes `incoming/`, and reads its own files in `outgoing/` and `live/`. An update is on disk before it is
//! confirmed, so after a crash Telegram sends it again, and the processor drops the repeat.

mod access;
mod api;
mod channel;
mod chat;
mod content;
mod poll;
mod rich;
mod update;

use std::process::ExitCode;

use anyhow::Result;
use shared::channel::Runtime;
use shared::home::Home;
use shared::service::{self, Health, Service};
use shared::settings::Current;

use crate::api::Api;
use crate::channel::Telegram;

fn main() -> ExitCode {
    Service::Telegram.run(serve)
}

/// Ends well when the settings call for another connection, and is then started again by its runner.
async fn serve(home: Home) -> Result<()> {
    let stop = service::stop_signal()?;
    let mut settings = Current::open(&home)?;
    let api = match Api::new(&settings.get().telegram) {
        Ok(api) => api,
        Err(problem) => {
            Service::Telegram.report(&home, Health::degraded(&format!("{problem:#}")));
            tokio::select! {
                () = stop => return Ok(()),
                () = settings.changed() => return Ok(()),
            }
        }
    };
    let runtime = Runtime::new(&home, Telegram::new(&home, api, &settings.get().telegram))?;
    tokio::select! {
        () = stop => Ok(()),
        ended = poll::run(&home, &runtime, &mut settings) => ended,
        ended = runtime.run() => ended,
    }
}
