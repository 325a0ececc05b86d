//! Turns and conversations: searched, filtered, paged and exported.

use std::io::{BufWriter, Seek};

use anyhow::{Context, anyhow};
use askama::Template;
use axum::response::{IntoResponse, Redirect};
use shared::base::handle::FolderHandle;
use shared::base::text;
use shared::protocol::message::LaneId;
use shared::store::files;
use shared::store::history::{
    Conversation, ConversationId, Format, FoundTurn, History, ToolRecord, TurnDetails, TurnFilter, TurnId,
};
use shared::store::queue::Folder;

use crate::page::{Problem, Reply, Tab, Visit, figures, link};
use crate::{markdown, transcript};

const PAGE: u32 = 40;
const FILTERS: [&str; 5] = ["q", "lane", "channel", "outcome", "conversation"];

#[derive(Template)]
#[template(path = "turns.html")]
struct Turns<'a> {
    visit: &'a Visit,
    found: Vec<FoundTurn>,
    conversation: Option<Conversation>,
    lanes: Vec<LaneId>,
    channels: Vec<String>,
    is_filtered: bool,
    older: Option<String>,
}

pub async fn turns(visit: Visit) -> Reply {
    let (history, given) = (visit.history()?, |name| Some(visit.given(name)).filter(|value| !value.is_empty()));
    let filter = TurnFilter {
        words: visit.given("q").to_owned(),
        lane: given("lane").map(LaneId::from),
        channel: given("channel").map(str::to_owned),
        failed: given("outcome").map(|outcome| outcome == "failed"),
        conversation: visit.given("conversation").parse().ok().map(ConversationId),
        before: visit.given("before").parse().ok().map(TurnId),
    };
    let mut found = history.find_turns(&filter, PAGE + 1)?;
    let before = found.get(PAGE as usize).map(|next| (next.turn.id.0 + 1).to_string());
    found.truncate(PAGE as usize);
    let filters = FILTERS.map(|name| (name, visit.given(name)));
    let page = Turns {
        visit: &visit,
        found,
        conversation: filter.conversation.map(|id| history.conversation(id)).transpose()?.flatten(),
        lanes: history.lanes()?.into_iter().map(|(lane, _)| lane).collect(),
        channels: history.channels()?,
        is_filtered: filters.iter().any(|(_, value)| !value.is_empty()),
        older: before.map(|before| link("/history", filters.into_iter().chain([("before", before.as_str())]))),
    };
    visit.show(Tab::History, page)
}

#[derive(Template)]
#[template(path = "conversations.html")]
struct Conversations<'a> {
    visit: &'a Visit,
    all: Vec<Conversation>,
    older: Option<String>,
}

pub async fn conversations(visit: Visit) -> Reply {
    let skipped: u32 = visit.given("skip").parse().unwrap_or(0);
    let mut all = visit.history()?.page_of_conversations(skipped, PAGE + 1)?;
    let older = (all.len() > PAGE as usize).then(|| format!("/history/conversations?skip={}", skipped + PAGE));
    all.truncate(PAGE as usize);
    visit.show(Tab::History, Conversations { visit: &visit, all, older })
}

#[derive(Template)]
#[template(path = "turn.html")]
struct TurnPage<'a> {
    visit: &'a Visit,
    found: FoundTurn,
    tools: Vec<ToolRecord>,
    details: TurnDetails,
    approvals: Vec<String>,
    delivery: &'static str,
    /// Where it would run again.
    current: Option<Conversation>,
}

fn named_turn(visit: &Visit, history: &History) -> Result<FoundTurn, Problem> {
    let id: i64 = visit.given("id").parse().map_err(|_| Problem::missing("message"))?;
    let filter = TurnFilter { before: Some(TurnId(id.saturating_add(1))), ..TurnFilter::default() };
    history
        .find_turns(&filter, 1)?
        .pop()
        .filter(|found| found.turn.id.0 == id)
        .ok_or_else(|| Problem::missing("message"))
}

pub async fn turn(visit: Visit) -> Reply {
    let history = visit.history()?;
    let found = named_turn(&visit, &history)?;
    let (tools, approvals) = (history.tool_calls(found.turn.id)?, history.approvals(found.turn.id)?);
    let reply_file = history.receipt_for_turn(found.turn.id)?.and_then(|receipt| receipt.reply_file);
    let delivery = reply_file.map_or("no reply was sent", |file| visit.home.queue().fate_of_reply(&file).describe());
    let details = history.details(found.turn.id)?;
    let current = history.existing_conversation(&found.lane)?;
    visit.show(Tab::History, TurnPage { visit: &visit, found, tools, details, approvals, delivery, current })
}

/// A guest's words must never run with the owner's rights.
pub async fn run_again(visit: Visit) -> Reply {
    let FoundTurn { turn, lane, .. } = named_turn(&visit, &visit.history()?)?;
    let prompt = turn
        .prompt
        .filter(|_| !lane.is_confined())
        .ok_or_else(|| anyhow!("only your own messages can be run again"))?;
    if prompt.contains(shared::base::secrets::BLANKED) {
        return Err(anyhow!("that message held a secret, which was not kept. Type the message again in Chat").into());
    }
    let (mut message, folder) = (transcript::message(&lane, prompt), visit.home.lane_folder(&lane, visit.settings()));
    for name in visit.history()?.details(turn.id)?.files_received {
        let content = FolderHandle::open(&folder).and_then(|lane| lane.folder(files::FOLDER)?.file(&name));
        let name = super::bubbles::own_name(&name);
        let content = content.with_context(|| {
            format!("the attached file {name} is gone. Send the message again in Chat, with the file")
        })?;
        // A copy, as the first goes when its conversation is deleted.
        message.files.push(files::keep(&folder, name, content)?);
    }
    transcript::send(&visit.home, &lane, &message)?;
    Ok(Redirect::to(&super::chat::path(&lane)).into_response())
}

pub async fn export(visit: Visit) -> Reply {
    let history = visit.history()?;
    let conversation = history.find_conversation(None, visit.given("id"))?;
    let (format, ending) =
        if visit.given("format") == "jsonl" { (Format::JsonLines, "jsonl") } else { (Format::Markdown, "md") };
    let (name, mut draft) = (
        format!("conversation-{}.{ending}", conversation.id),
        tempfile::tempfile_in(visit.home.queue().folder(Folder::Tmp))?,
    );
    // A long one must not hold up the other pages.
    let write = move || -> anyhow::Result<_> {
        history.export(&conversation, format, &visit.settings().timezone, BufWriter::new(&mut draft))?;
        Ok(draft.rewind().map(|()| draft)?)
    };
    Ok(super::download(&name, tokio::task::spawn_blocking(write).await??))
}
