//! What waits and why, and what has failed.

use std::ffi::OsString;

use anyhow::anyhow;
use askama::Template;
use axum::Form;
use axum::http::StatusCode;
use serde::Deserialize;
use shared::admin::status::{self, State};
use shared::base::text;
use shared::protocol::message::{Incoming, LaneId, Outgoing};
use shared::service::Service;
use shared::store::history::ReceiptState;
use shared::store::live::{self, Running};
use shared::store::queue::{self, Folder};
use shared::store::retries::{Failed, Retries};

use crate::page::{Problem, Reply, Tab, Visit, done};

const LISTED: usize = 50;
const SECTIONS: [(Folder, &str); 4] = [
    (Folder::Failed, "Failed"),
    (Folder::Processing, "Running"),
    (Folder::Incoming, "Waiting"),
    (Folder::Outgoing, "Replies not delivered yet"),
];

#[derive(Template)]
#[template(path = "queue.html")]
struct Queue<'a> {
    visit: &'a Visit,
    sections: Vec<Section>,
    unanswered: Vec<(LaneId, Failed)>,
    listed: usize,
}

struct Section {
    folder: Folder,
    title: &'static str,
    count: usize,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    channel: String,
    when: String,
    words: String,
    why: String,
}

pub async fn show(visit: Visit) -> Reply {
    let (queue, running, mut sections) = (visit.home.queue(), live::running(&visit.home)?, Vec::new());
    let listed = visit.given("listed").parse().unwrap_or(LISTED);
    for (folder, title) in SECTIONS {
        let names = queue.sorted_names(folder)?;
        let row = |name: &OsString| {
            // Both shapes have a `message`, and the outgoing one asks for nothing more.
            let said = queue::read::<Outgoing>(&queue.path(folder, name)).unwrap_or_default();
            let why = match folder {
                Folder::Failed => queue.failure(name).reason,
                Folder::Incoming => {
                    waits_for(&visit, &queue::read(&queue.path(folder, name)).unwrap_or_default(), &running)
                }
                Folder::Outgoing => undelivered(&visit, &said.to.channel),
                _ => String::new(),
            };
            let when = Some(said.timestamp).filter(|at| *at > 0).map(|at| visit.time(at)).unwrap_or_default();
            let words = text::excerpt(&shared::base::secrets::redact(&said.message), 160);
            Row { name: name.to_string_lossy().into_owned(), channel: said.to.channel, when, words, why }
        };
        let rows: Vec<_> = names.iter().take(listed).map(row).collect();
        sections.extend((!rows.is_empty()).then_some(Section { folder, title, count: names.len(), rows }));
    }
    visit.show(Tab::Queue, Queue { visit: &visit, sections, unanswered: unanswered(&visit)?, listed })
}

/// The owner's messages that `/retry` could run again. Those that were set aside are listed as failed.
fn unanswered(visit: &Visit) -> anyhow::Result<Vec<(LaneId, Failed)>> {
    let (history, mut all) = (visit.history()?, Vec::new());
    for (lane, state) in history.lanes()?.into_iter().filter(|(lane, _)| !lane.is_confined()) {
        let Some(conversation) = state.conversation else { continue };
        let Retries(failed) = history.note(&conversation.to_string())?.unwrap_or_default();
        for failed in failed {
            if history.receipt_for_file(&failed.file)?.is_some_and(|receipt| receipt.state == ReceiptState::Failed) {
                all.push((lane.clone(), failed));
            }
        }
    }
    Ok(all)
}

/// Why a service does not do its job, if it does not.
fn trouble(visit: &Visit, service: Service) -> Option<String> {
    let status = status::of(&visit.home, service, visit.settings());
    (status.state != State::Running)
        .then(|| status.detail.unwrap_or(format!("{} is {}.", service.name(), status.state)))
}

fn waits_for(visit: &Visit, message: &Incoming, running: &[Running]) -> String {
    match running.iter().find(|turn| turn.lane() == message.lane_id()) {
        Some(turn) if turn.progress.awaits_answer => {
            "An earlier message is waiting for your answer. See Overview.".into()
        }
        Some(_) => "An earlier message is still being worked on.".into(),
        None => trouble(visit, Service::Processor)
            .unwrap_or("It is waiting for work in another conversation to finish.".into()),
    }
}

fn undelivered(visit: &Visit, channel: &str) -> String {
    match Service::of_channel(channel) {
        Some(service) => trouble(visit, service).unwrap_or("It is on its way.".into()),
        None if channel == shared::service::owner::terminal().channel => {
            "It will be shown when you next use TinyClaw in a terminal.".into()
        }
        None => "It is for a script of your own, which has not picked it up.".into(),
    }
}

#[derive(Deserialize)]
pub struct Action {
    folder: String,
    name: String,
    verb: Verb,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Retry,
    Drop,
}

pub async fn act(visit: Visit, Form(action): Form<Action>) -> Reply {
    let (queue, gone) =
        (visit.home.queue(), || Problem(StatusCode::NOT_FOUND, anyhow!("That message has already left the queue.")));
    let folder = [Folder::Failed, Folder::Incoming, Folder::Outgoing].into_iter().find(|it| it.name() == action.folder);
    let folder = folder.ok_or_else(gone)?;
    let name = queue.names(folder)?.into_iter().find(|name| name.to_string_lossy() == action.name).ok_or_else(gone)?;
    match action.verb {
        Verb::Retry if folder == Folder::Failed => {
            queue.retry(&name).map(|()| done(Tab::Queue, "Trying that again."))?
        }
        Verb::Retry => Err(gone()),
        Verb::Drop => queue.discard(folder, &name).map(|()| done(Tab::Queue, "Removed from the queue."))?,
    }
}
