//! A lane's current conversation, from every channel, and a way to write in it.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use askama::Template;
use axum::Form;
use axum::extract::Multipart;
use axum::extract::multipart::Field;
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use shared::base::clock::Millis;
use shared::base::handle::FolderHandle;
use shared::base::text;
use shared::channel::Tap;
use shared::protocol::message::{Incoming, Kind, LaneId, MAX_TEXT_BYTES, Outgoing, PromptId};
use shared::service::Service;
use shared::store::files;
use shared::store::history::{History, TurnFilter, TurnRecord};
use shared::store::live::{self, Running};
use shared::store::queue::{Folder, TooLong};

use crate::markdown;
use crate::page::{Problem, Reply, Tab, Visit, figures, link};
use crate::transcript::{self, Entry, Transcript};

const TURNS_SHOWN: u32 = 20;

/// The history has the rest, and a page that is drawn at every change must stay small.
const CHARACTERS_SHOWN: usize = 30_000;

#[derive(Template)]
#[template(path = "chat.html")]
struct Chat {
    lane: LaneId,
    lanes: Vec<LaneId>,
    title: String,
    bubbles: Vec<Bubble>,
    running: Vec<Running>,
    prompts: Vec<Bubble>,
    is_served: bool,
}

#[derive(Default, Template)]
#[template(path = "bubble.html")]
struct Bubble {
    at: Millis,
    class: &'static str,
    html: String,
    caption: String,
    details: Option<String>,
    /// Names, each with its address.
    files: Vec<(String, String)>,
    prompt: Option<(String, Outgoing)>,
}

fn lane_of(visit: &Visit) -> anyhow::Result<LaneId> {
    ensure!(visit.given("lane").len() <= 64, "a lane's name has at most 64 letters");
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
    let filter = TurnFilter { conversation: current, ..TurnFilter::default() };
    let turns = if current.is_some() { history.find_turns(&filter, TURNS_SHOWN)? } else { Vec::new() };
    let mut bubbles: Vec<_> = turns.iter().rev().flat_map(|found| of_turn(&visit, &found.turn)).collect();
    let oldest = turns.get(TURNS_SHOWN as usize - 1).map_or(0, |found| found.turn.started_at);
    for entry in Transcript::read(&visit.home, &lane).entries {
        if entry.belongs_to(current) && (entry.said.timestamp >= oldest || entry.said.is_request()) {
            bubbles.extend(of_entry(&history, &lane, entry)?);
        }
    }
    bubbles.sort_by_key(|bubble| bubble.at);
    let page = Chat {
        prompts: bubbles.extract_if(.., |bubble| bubble.prompt.as_ref().is_some_and(|it| it.1.is_request())).collect(),
        bubbles,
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

fn shown(words: &str) -> String {
    let start = text::head(words, CHARACTERS_SHOWN);
    markdown::html(start) + if start.len() < words.len() { "<p>… The history has the rest.</p>" } else { "" }
}

fn verbatim(words: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text::head(words, CHARACTERS_SHOWN), askama::filters::Html);
    if words.is_empty() { String::new() } else { format!(r#"<p class="verbatim">{escaped}</p>"#) }
}

fn of_turn(visit: &Visit, turn: &TurnRecord) -> impl Iterator<Item = Bubble> {
    let asked = turn.prompt.as_ref().filter(|prompt| !prompt.is_empty()).map(|prompt| Bubble {
        at: turn.started_at,
        class: "mine",
        html: verbatim(prompt),
        caption: format!("{} · {}", visit.time(turn.started_at), turn.channel),
        ..Bubble::default()
    });
    let answered = turn.reply.as_ref().filter(|reply| !reply.is_empty()).map(|reply| Bubble {
        at: turn.ended_at.unwrap_or(turn.started_at),
        class: if turn.failed { "error" } else { "reply" },
        html: shown(reply),
        caption: figures(turn),
        details: Some(format!("/history/turn?id={}", turn.id)),
        ..Bubble::default()
    });
    asked.into_iter().chain(answered)
}

fn of_entry(history: &History, lane: &LaneId, entry: Entry) -> anyhow::Result<Option<Bubble>> {
    let Entry { is_owners, said, .. } = entry;
    let turn = history.receipt(&said.to, &said.message_id)?.and_then(|it| it.turn).filter(|_| is_owners);
    let began = turn.map(|turn| history.turn(turn)).transpose()?.flatten().map(|turn| turn.started_at);
    let name = |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let offer =
        |name: String| (own_name(&name).to_owned(), link("/chat/file", [("lane", lane.as_str()), ("name", &name)]));
    let bubble = Bubble {
        at: began.unwrap_or(said.timestamp),
        class: match said.kind {
            _ if is_owners => "mine",
            Kind::Reply => "reply",
            Kind::Error => "error",
            Kind::Notice => "notice",
            Kind::Prompt => "prompt",
        },
        html: if began.is_some() {
            String::new()
        } else if is_owners {
            verbatim(&said.message)
        } else {
            shown(&said.message)
        },
        files: said.files.iter().map(name).map(offer).collect(),
        prompt: (said.kind == Kind::Prompt).then(|| (link("/chat/answer", [("lane", lane.as_str())]), said)),
        ..Bubble::default()
    };
    Ok(Some(bubble).filter(|bubble| !(bubble.html.is_empty() && bubble.files.is_empty())))
}

fn own_name(kept_as: &str) -> &str {
    files::given_name(Path::new(kept_as)).unwrap_or(kept_as)
}

pub async fn send(visit: Visit, mut form: Multipart) -> Reply {
    let lane = lane_of(&visit)?;
    let (mut message, folder) = (transcript::message(&lane, ""), visit.home.lane_folder(&lane, visit.settings()));
    let mut drafts = Vec::new();
    while let Some(field) = form.next_field().await? {
        match field.file_name().map(str::to_owned) {
            Some(name) if name.is_empty() => {}
            Some(name) => {
                let mut draft = tempfile::tempfile_in(visit.home.queue().folder(Folder::Tmp))?;
                let too_big = anyhow!("{name} is larger than 100 MiB; name its path instead");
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
        return Err(anyhow!("the message is empty").into());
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

impl Chosen {
    pub fn send(self, visit: &Visit, lane: &LaneId) -> anyhow::Result<()> {
        let mut message = transcript::message(lane, "");
        Tap::Choice(self.prompt, self.choice).apply_to(&mut message);
        visit.home.queue().enqueue(&message).map(drop)
    }
}

pub async fn answer(visit: Visit, Form(chosen): Form<Chosen>) -> Reply {
    let lane = lane_of(&visit)?;
    chosen.send(&visit, &lane)?;
    Ok(Redirect::to(&path(&lane)).into_response())
}

pub async fn file(visit: Visit) -> Reply {
    let (lane_folder, name) = (visit.home.lane_folder(&lane_of(&visit)?, visit.settings()), visit.given("name"));
    let file = FolderHandle::open(&lane_folder).and_then(|lane| lane.folder(files::FOLDER)?.file(name));
    Ok(super::download(own_name(name), file.map_err(|_| Problem::missing("file"))?))
}
