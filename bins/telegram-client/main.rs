//! `telegram-client` carries Telegram to and from the queue. It alone knows teloxide.
//!
//! It writes `incoming/`, and reads its own files in `outgoing/` and `live/`. An update is on disk before it is
//! confirmed, so after a crash Telegram sends it again, and the processor drops the repeat.

mod access;
mod api;
mod channel;
mod chat;
mod content;
mod edits;
mod menu;
mod poll;
mod rich;
mod update;

use std::process::ExitCode;

use anyhow::{Result, bail};
use shared::channel::{Runtime, SendError};
use shared::config::channels::telegram;
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::service::{self, Service};

use crate::api::Api;
use crate::channel::Telegram;

const SERVICE: Service = Service::Channel(&telegram::CHANNEL);

fn main() -> ExitCode {
    match std::env::args_os().nth(1) {
        Some(flag) if flag == "--check" => service::exit_code("telegram", service::block_on(check()).flatten()),
        _ => SERVICE.run(serve),
    }
}

/// Prints the name of the bot whose token the settings hold. It takes no update, so it can run beside the service.
async fn check() -> Result<ExitCode> {
    let api = Api::new(&shared::config::settings::load(&Home::locate()?)?.settings.telegram)?;
    match api.call(api::GetMe(serde_json::json!({}))).await {
        Ok(me) => println!("{}", me["username"].as_str().unwrap_or_default()),
        Err(api::Error::Unknown) => bail!("Telegram does not accept the token. Copy it again from @BotFather."),
        Err(other) => bail!("{}. Check the network, `telegram.api_url` and `telegram.proxy`.", SendError::from(other)),
    }
    Ok(ExitCode::SUCCESS)
}

/// Ends well when the settings call for another connection, and is then started again by the supervisor.
async fn serve(home: Home) -> Result<()> {
    let stop = service::stop_signal()?;
    let mut settings = Current::open(&home)?;
    let api = match Api::new(&settings.get().telegram) {
        Ok(api) => api,
        Err(problem) => return service::wait_for_other_settings(SERVICE, &home, &problem, &mut settings, stop).await,
    };
    let runtime = Runtime::new(&home, Telegram::new(&home, api, &settings.get().telegram))?;
    tokio::select! {
        () = stop => Ok(()),
        ended = poll::run(&home, &runtime, &mut settings) => ended,
        ended = runtime.run() => ended,
    }
}
