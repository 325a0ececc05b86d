//! `slack-client` carries Slack to and from the queue, by Socket Mode and the Web API.
//!
//! It writes `incoming/`, and reads its own files in `outgoing/` and `live/`. Slack keeps no queue for an app, so each
//! connection begins by reading what was missed from the chats' histories.

mod api;
mod blocks;
mod channel;
mod chat;
mod connection;
mod content;
mod downtime;
mod identity;
mod receive;
mod socket;

use std::process::ExitCode;

use anyhow::Result;
use shared::channel::Runtime;
use shared::config::channels::slack;
use shared::config::home::Home;
use shared::config::settings::{self, Current};
use shared::service::{self, Service};

use crate::api::Api;
use crate::channel::Slack;
use crate::identity::Identity;

const SERVICE: Service = Service::Channel(&slack::CHANNEL);

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(flag) if flag == "--check" => service::exit_code("slack", service::block_on(check()).flatten()),
        _ => SERVICE.run(serve),
    }
}

/// Prints the name of the bot whose tokens the settings hold. It opens no socket, so it can run beside the service.
async fn check() -> Result<ExitCode> {
    let api = Api::new(&settings::load(&Home::locate()?)?.settings.slack)?;
    let identity = Identity::learn(&api).await?;
    api.socket_address().await?;
    println!("{}", identity.name);
    Ok(ExitCode::SUCCESS)
}

/// Ends well when the settings call for another connection, and is then started again by the supervisor.
async fn serve(home: Home) -> Result<()> {
    let stop = service::stop_signal()?;
    let mut settings = Current::open(&home)?;
    let api = match Api::new(&settings.get().slack) {
        Ok(api) => api,
        Err(problem) => return service::wait_for_other_settings(SERVICE, &home, &problem, &mut settings, stop).await,
    };
    let runtime = Runtime::new(&home, Slack::new(&home, api, &settings.get().slack)?)?;
    tokio::select! {
        () = stop => Ok(()),
        ended = connection::run(&home, &runtime, &mut settings) => ended,
        ended = runtime.run() => ended,
    }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
#[path = "../../tests/fuzz/inputs.rs"]
mod fuzz_inputs;
