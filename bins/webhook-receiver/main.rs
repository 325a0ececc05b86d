//! `webhook-receiver` takes calls over HTTP on loopback, and runs only while a webhook is defined.
//!
//! It is the channel `webhook`. It writes each call to `incoming/` before it answers 202, and passes on those replies
//! that are worth hearing. It keeps no state: a call or a reply that comes twice, as after a crash, has the same id
//! both times, and the processor drops the repeat.

mod call;
mod flood;
mod http;
mod messages;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use shared::base::{clock, crash, durable};
use shared::config::home::Home;
use shared::config::settings::webhooks::CHANNEL;
use shared::config::settings::{Current, Settings};
use shared::protocol::message::Outgoing;
use shared::service::{self, Service};
use shared::store::queue::{self, Folder, Inbox, Reply};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::call::{Call, Outcome};
use crate::flood::Rates;

/// How often it looks whether the last runs have ended, once no webhook is left.
const WINDING_DOWN: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    Service::Webhooks.run(serve)
}

async fn serve(home: Home) -> Result<()> {
    let mut stop = std::pin::pin!(service::stop_signal()?);
    let mut settings = Current::open(&home)?;
    let mut inbox = Inbox::<Outgoing>::open(home.queue(), Some(CHANNEL))?;
    let (sender, mut calls) = mpsc::channel(1);
    let (mut rates, mut server, mut port) = (Rates::default(), JoinSet::new(), None);
    loop {
        let wanted = Service::Webhooks.is_wanted(settings.get()).then_some(settings.get().webhook.port);
        if wanted != port {
            server.shutdown().await;
            if let Some(wanted) = wanted {
                server.spawn_local(http::serve(home.clone(), wanted, sender.clone()));
            }
            port = wanted;
        }
        if port.is_none() && !has_work_left(&home)? {
            return Ok(());
        }
        tokio::select! {
            () = &mut stop => return Ok(()),
            () = settings.changed() => {}
            () = clock::until(port.is_none().then(|| Instant::now() + WINDING_DOWN)) => {}
            ended = service::next_done(&mut server) => return ended,
            Some((call, answer)) = calls.recv() => {
                // A secret that was added or removed a moment ago counts already.
                settings.refresh();
                let _ = answer.send(take(&home, settings.get(), &mut rates, &call)?);
            }
            replies = inbox.replies() => for Reply { path, message: reply, .. } in replies? {
                if let Some(news) = messages::for_reply(&reply, settings.get()) {
                    home.queue().enqueue(&news)?;
                    crash::point("reply-passed-on");
                }
                durable::remove(&path)?;
            },
        }
    }
}

/// Puts the call on disk, unless it is refused or of no interest.
fn take(home: &Home, settings: &Settings, rates: &mut Rates, call: &Call) -> Result<Outcome> {
    let Some(webhook) = settings.webhooks.get(&call.name) else { return Ok(Outcome::NoSuchWebhook) };
    if let Some(outcome) = call.screen(webhook) {
        return Ok(outcome);
    }
    // Only now, so that a stranger cannot use up the allowance of those who know the secret.
    if !rates.admit(&call.name, Instant::now()) || is_backed_up(home, &call.name)? {
        return Ok(Outcome::TooMany);
    }
    home.queue().enqueue(&messages::for_call(call, webhook))?;
    crash::point("call-enqueued");
    tracing::info!("{} was called", call.name);
    Ok(Outcome::Accepted)
}

fn is_backed_up(home: &Home, name: &str) -> Result<bool> {
    let files = own_files(home, Folder::Incoming)?;
    let is_its = |file: &&PathBuf| queue::read_incoming(file).is_ok_and(|it| it.from.chat_id.as_str() == name);
    // Files are read only if there are enough of them to matter.
    let is_full = files.len() >= flood::MOST_WAITING && files.iter().filter(is_its).count() >= flood::MOST_WAITING;
    if is_full {
        tracing::warn!("refused a call of {name}, as {} of them wait", flood::MOST_WAITING);
    }
    Ok(is_full)
}

/// Whether a call still waits or runs, or its reply has not been passed on. A file may move back to `incoming/`.
fn has_work_left(home: &Home) -> Result<bool> {
    for folder in [Folder::Incoming, Folder::Processing, Folder::Incoming, Folder::Outgoing] {
        if !own_files(home, folder)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn own_files(home: &Home, folder: Folder) -> Result<Vec<PathBuf>> {
    let (queue, prefix) = (home.queue(), format!("{CHANNEL}_"));
    let names = queue.names(folder)?.into_iter().filter(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
    Ok(names.map(|name| queue.path(folder, name)).collect())
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
#[path = "../../tests/fuzz/inputs.rs"]
mod fuzz_inputs;
