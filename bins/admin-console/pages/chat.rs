//! A lane's current conversation, from every channel, and a way to write in it.

use std::io::{Seek, Write};

use anyhow::{Context, anyhow, ensure};
use askama::Template;
use axum::Form;
use axum::extract::Multipart;
use axum::extract::multipart::Field;
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use shared::base::handle::FolderHandle;
use shared::channel::Tap;
use shared::protocol::message::{Incoming, LaneId, MAX_TEXT_BYTES, PromptId};
use shared::service::Service;
use shared::store::files;
use shared::store::history::{History, TurnFilter, TurnId};
use shared::store::live::{self, OpenRequest, Running};
use shared::store::queue::{Folder, TooLong};

use super::bubbles::{Bubble, Thread, own_name};
use crate::markdown;
use crate::page::{Problem, Reply, Tab, Visit, link, open_requests};
use crate::transcript::{self, Transcript};

const TURNS_SHOWN: u32 = 20;

#[derive(Template)]
#[template(path = "chat.html")]
struct Chat {
    lane: LaneId,
    lanes: Vec<LaneId>,
    title: String,
    /// The address of the turns before these.
    earlier: Option<String>,
    is_latest: bool,
    bubbles: Vec<Bubble>,
    running: Vec<Running>,
    requests: Vec<OpenRequest>,
    is_served: bool,
}

fn lane_of(visit: &Visit) -> anyhow::Result<LaneId> {
    ensure!(visit.given("lane").len() <= 64, "a chat's name can have at most 64 characters. Choose a shorter one");
    let given = LaneId::from(visit.given("lane"));
    let Some(agent) = given.agent() else {
        return Ok(Incoming { lane: given.to_string(), ..Incoming::default() }.lane_id());
    };
    visit.settings().named_agent(agent)?;
    Ok(Incoming::default().in_lane(&given).lane_id())
}

pub fn path(lane: &LaneId) -> String {
    link("/chat", [("lane", lane.as_str())])
}

pub async fn show(visit: Visit) -> Reply {
    let (lane, history) = (lane_of(&visit)?, visit.history()?);
    let current = history.lane(&lane)?.conversation;
    let before = visit.given("before").parse().ok().map(TurnId);
    let filter = TurnFilter { conversation: current, before, ..TurnFilter::default() };
    let mut turns = if current.is_some() { history.find_turns(&filter, TURNS_SHOWN + 1)? } else { Vec::new() };
    let earlier = turns.split_off(turns.len().min(TURNS_SHOWN as usize)).pop().map(|found| found.turn);
    let from = earlier.as_ref().and(turns.last()).map_or(0, |found| found.turn.started_at);
    let until = before.map(|id| history.turn(id)).transpose()?.flatten().map_or(i64::MAX, |turn| turn.started_at);
    let mut entries = Transcript::read(&visit.home, &lane).entries;
    entries.retain(|entry| entry.belongs_to(current) && (from..until).contains(&entry.said.timestamp));
    let page = Chat {
        bubbles: Thread { visit: &visit, history: &history, lane: &lane, conversation: current }
            .bubbles(&turns, entries)?,
        earlier: earlier.and(turns.last()).map(|first| format!("{}&before={}", path(&lane), first.turn.id)),
        is_latest: before.is_none(),
        requests: open_requests(&visit.home),
        running: live::running(&visit.home)?.into_iter().filter(|it| it.lane() == lane).collect(),
        title: current
            .map(|id| history.conversation(id))
            .transpose()?
            .flatten()
            .map(|it| it.title())
            .unwrap_or_default(),
        lanes: lanes(&visit, &history)?,
        is_served: Service::Processor.lock(&visit.home).is_held(),
        lane,
    };
    visit.show(Tab::Chat, page)
}

/// The owner's, with one for each agent that has not been written to yet.
fn lanes(visit: &Visit, history: &History) -> anyhow::Result<Vec<LaneId>> {
    let agents = &visit.settings().agents;
    let is_open = |lane: &LaneId| !lane.is_confined() && lane.agent().is_none_or(|name| agents.contains_key(name));
    let mut all: std::collections::BTreeSet<_> =
        history.lanes()?.into_iter().map(|(lane, _)| lane).filter(is_open).collect();
    all.extend(agents.keys().map(|name| LaneId::main().with_agent(Some(name))));
    Ok(all.into_iter().collect())
}

pub async fn send(visit: Visit, mut form: Multipart) -> Reply {
    let lane = lane_of(&visit)?;
    let (mut message, folder) = (transcript::message(&lane, ""), visit.home.lane_folder(&lane, visit.settings()));
    // Even after a restart of the console, the processor then knows a repeat.
    if (1..=64).contains(&visit.given("once").len()) {
        message.message_id = visit.given("once").into();
    }
    let mut drafts = Vec::new();
    while let Some(field) = form.next_field().await? {
        match field.file_name().map(str::to_owned) {
            Some(name) if name.is_empty() => {}
            Some(name) => {
                let mut draft = tempfile::tempfile_in(visit.home.queue().folder(Folder::Tmp))?;
                let too_big = anyhow!(
                    "{name} is larger than 100 MiB. If it is on the computer that TinyClaw runs on, write its path in your message instead"
                );
                copy(field, &mut draft, files::MAX_BYTES, too_big).await?;
                draft.rewind()?;
                drafts.push((name, draft));
            }
            None => {
                let mut words = Vec::new();
                copy(field, &mut words, 2 * MAX_TEXT_BYTES as u64, TooLong.into()).await?;
                message.message = String::from_utf8_lossy(&words).replace("\r\n", "\n").trim_end().to_owned();
            }
        }
    }
    if message.message.len() > MAX_TEXT_BYTES {
        return Err(TooLong.into());
    }
    for (name, draft) in drafts {
        message.files.push(files::keep(&folder, &name, draft)?);
    }
    if message.message.is_empty() && message.files.is_empty() {
        return Err(anyhow!("the message is empty. Write something, or attach a file").into());
    }
    transcript::send(&visit.home, &lane, &message)?;
    Ok(Redirect::to(&path(&lane)).into_response())
}

async fn copy(mut field: Field<'_>, to: &mut impl Write, mut room: u64, too_much: anyhow::Error) -> anyhow::Result<()> {
    while let Some(chunk) = field.chunk().await? {
        let Some(left) = room.checked_sub(chunk.len() as u64) else { return Err(too_much) };
        room = left;
        to.write_all(&chunk).context("cannot store the upload")?;
    }
    Ok(())
}

#[derive(Deserialize)]
pub struct Chosen {
    prompt: PromptId,
    choice: usize,
}

pub async fn answer(visit: Visit, Form(Chosen { prompt, choice }): Form<Chosen>) -> Reply {
    tap(&visit, Tap::Choice(prompt, choice))
}

#[derive(Deserialize)]
pub struct Offered {
    command: String,
}

/// A button that stands for a chat command. Its answer shows in the chat.
pub async fn command(visit: Visit, Form(Offered { command }): Form<Offered>) -> Reply {
    tap(&visit, Tap::Command(command))
}

fn tap(visit: &Visit, tap: Tap) -> Reply {
    let lane = lane_of(visit)?;
    let mut message = transcript::message(&lane, "");
    tap.apply_to(&mut message);
    visit.home.queue().enqueue(&message)?;
    Ok(Redirect::to(&path(&lane)).into_response())
}

pub async fn file(visit: Visit) -> Reply {
    let (lane_folder, name) = (visit.home.lane_folder(&lane_of(&visit)?, visit.settings()), visit.given("name"));
    let file = FolderHandle::open(&lane_folder).and_then(|lane| lane.folder(files::FOLDER)?.file(name));
    Ok(super::download(own_name(name), file.map_err(|_| Problem::missing("file"))?))
}
