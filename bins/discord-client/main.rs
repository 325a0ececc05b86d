//! `discord-client` carries Discord to and from the queue. It alone knows twilight.
//!
//! It writes `incoming/`, and reads its own files in `outgoing/` and `live/`. Discord takes no acknowledgement and keeps
//! no queue, so each chat's history is the truth, and the socket only makes things quick.

mod access;
mod api;
mod attempts;
mod channel;
mod content;
mod cures;
mod event;
mod format;
mod gateway;
mod history;
mod identifies;
mod limits;
mod menu;
mod receive;
mod tunnel;

use std::process::ExitCode;

use anyhow::{Result, bail};
use shared::channel::{Runtime, SendError};
use shared::config::channels::discord;
use shared::config::home::Home;
use shared::config::settings::{self, Current};
use shared::service::{self, Service};

use crate::api::{Api, Error};
use crate::channel::Discord;

const SERVICE: Service = Service::Channel(&discord::CHANNEL);
const CHANNEL: &str = discord::CHANNEL.name;

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(flag) if flag == "--check" => service::exit_code(CHANNEL, service::block_on(check()).flatten()),
        _ => SERVICE.run(serve),
    }
}

/// Prints the name of the bot whose token the settings hold. It opens no socket, so it can run beside the service.
async fn check() -> Result<ExitCode> {
    let api = Api::new(&settings::load(&Home::locate()?)?.settings.discord)?;
    match api.get("users/@me").await {
        Ok(me) => println!("{}", content::string(&me["username"])),
        Err(Error::BadToken) => bail!(cures::BAD_TOKEN),
        Err(other) => bail!("{}. {}", SendError::from(other), cures::CHECK_NETWORK),
    }
    Ok(ExitCode::SUCCESS)
}

/// Ends well when the settings call for another connection, and is then started again by the supervisor.
async fn serve(home: Home) -> Result<()> {
    let stop = service::stop_signal()?;
    let mut settings = Current::open(&home)?;
    let api = match Api::new(&settings.get().discord) {
        Ok(api) => api,
        Err(problem) => return service::wait_for_other_settings(SERVICE, &home, &problem, &mut settings, stop).await,
    };
    let runtime = Runtime::new(&home, Discord::new(&home, api, &settings.get().discord))?;
    let (events, arriving) = tokio::sync::mpsc::unbounded_channel();
    tokio::select! {
        () = stop => Ok(()),
        ended = gateway::run(&home, &runtime.channel, events) => ended,
        ended = receive::run(&home, &runtime, &mut settings, arriving) => ended,
        ended = runtime.run() => ended,
    }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
#[path = "../../tests/fuzz/inputs.rs"]
mod fuzz_inputs;
