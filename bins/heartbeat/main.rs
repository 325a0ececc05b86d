//! `heartbeat` enqueues what the clock makes due: schedules, reminders and the checklist. It sleeps in between.
//!
//! It is a channel. It reads `schedules/`, `heartbeat.md` and the replies to its own messages, and passes on those that
//! are worth hearing. Each run is enqueued before it is recorded, under an id of its due time, so after a crash it is
//! enqueued again and the processor drops the repeat.

mod agenda;
mod beat;
mod check;
mod checklist;
mod exposure;
mod untaken;
mod upkeep;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use shared::base::watch::Watch;
use shared::base::{clock, durable};
use shared::config::home::Home;
use shared::config::settings::Current;
use shared::protocol::message::{Address, Incoming, MessageId, Outgoing, Relay};
use shared::service::{self, Health, Service};
use shared::store::queue::{Folder, Inbox, Reply};
use shared::store::schedule::{self, CHANNEL, Schedules};
use tokio::time::Instant;

use crate::agenda::Agenda;
use crate::beat::Beat;

fn main() -> ExitCode {
    Service::Heartbeat.run(serve)
}

async fn serve(home: Home) -> Result<()> {
    let mut stop = std::pin::pin!(service::stop_signal()?);
    let (mut settings, mut files) = (Current::open(&home)?, Watch::new(&Schedules::folder(&home), "")?);
    let mut inbox = Inbox::<Outgoing>::open(home.queue(), Some(CHANNEL))?;
    let mut upkeep = upkeep::Upkeep::default();
    let (mut agenda, mut beat) = (Agenda::new(), Beat::open(&home)?);
    Service::Heartbeat.report(&home, Health::Running);
    loop {
        upkeep.run_if_due(&home, settings.get());
        let next = [agenda.next_at(), beat.next_at(settings.get())].into_iter().flatten().min();
        // Timers stand still while a laptop sleeps, and know nothing of a clock that is set. Each rescan corrects this one.
        let sleep = next.map(|at| Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default());
        tokio::select! {
            () = &mut stop => return Ok(()),
            () = clock::until(sleep.map(|sleep| Instant::now() + sleep)) => {}
            () = settings.changed() => agenda.review_all(&Schedules { home: &home, settings: settings.get() }),
            change = files.changed() => agenda.review(&Schedules { home: &home, settings: settings.get() }, change),
            checked = agenda.checked() => agenda.after_check(&Schedules { home: &home, settings: settings.get() }, checked?)?,
            checked = beat.checked() => beat.after_check(&home, settings.get(), checked?)?,
            replies = inbox.replies() => for Reply { path, message: reply, .. } in replies? {
                match schedule::name_in(&reply.to) {
                    _ if !reply.kind.is_final() => {}
                    Some(name) => agenda.answered(&Schedules { home: &home, settings: settings.get() }, name, &reply)?,
                    None => beat.answered(&home, &reply)?,
                }
                durable::remove(&path)?;
            },
        }
        agenda.run_due(&Schedules { home: &home, settings: settings.get() })?;
        beat.run_if_due(&home, settings.get())?;
    }
}

/// Has the processor deliver `text` as it is, by default to the owner's last chat. The same `id` is delivered once.
fn tell(home: &Home, to: Option<Address>, id: &str, text: String, passed_on: Option<&Outgoing>) -> Result<()> {
    let (files, footer) = passed_on.map(|reply| (reply.files.clone(), reply.footer.clone())).unwrap_or_default();
    let (message_id, relay) = (
        MessageId::from(id),
        Some(Relay {
            to,
            footer,
            lane: None,
            reminder: None,
            offers: passed_on.map(|reply| reply.offers.clone()).unwrap_or_default(),
        }),
    );
    let text = text[..text.floor_char_boundary(shared::protocol::message::MAX_TEXT_BYTES)].to_owned();
    let message = Incoming {
        message_id,
        relay,
        files,
        agent: passed_on.and_then(|reply| reply.agent.clone()),
        background: true,
        ..Incoming::new(Address::new(CHANNEL, "told"), text)
    };
    home.queue().enqueue(&message).map(drop)
}

/// Whether a file that was enqueued still waits or runs. It may move either way between the two folders.
fn is_in_queue(home: &Home, file: Option<&str>) -> bool {
    let folders = [Folder::Incoming, Folder::Processing, Folder::Incoming];
    file.is_some_and(|file| folders.into_iter().any(|folder| home.queue().path(folder, file).exists()))
}

fn enqueue(home: &Home, message: &Incoming) -> Result<Option<String>> {
    let path = home.queue().enqueue(message)?;
    shared::base::crash::point("run-enqueued");
    Ok(path.file_name().map(|name| name.to_string_lossy().into_owned()))
}
