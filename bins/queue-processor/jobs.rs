//! Work that the clock brings: conversations of its own for it, and words that are passed on to a chat as they are.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shared::base::paths::{expand, resolve, user_home};
use shared::base::{clock, text};
use shared::config::settings::Approvals;
use shared::protocol::message::{Address, Incoming, Job, Kind, LaneId, Outgoing, Relay, without_prompt_mark};
use shared::store::history::{Conversation, Note};

use crate::desk::{Desk, Filed};
use crate::{Processor, deletion, turn};

const MOST_UNSEEN: usize = 10;
const UNSEEN_CHARACTERS: usize = 3000;

/// The lane that last wrote in a chat, and so the one that will answer what is sent there.
#[derive(Serialize, Deserialize)]
struct ChatLane(LaneId);

impl Note for ChatLane {
    const TOPIC: &str = "chat";
}

/// What was sent in the assistant's name, and that the lane's conversation has not seen.
#[derive(Default, Serialize, Deserialize)]
struct Unseen(Vec<String>);

impl Note for Unseen {
    const TOPIC: &str = "unseen";
}

fn key(chat: &Address) -> String {
    format!("{}:{}", chat.channel, chat.chat_id)
}

pub fn note_lane_of_chat(desk: &Desk, message: &Incoming) -> Result<()> {
    desk.history.set_note(&key(&message.from), &ChatLane(message.lane_id()))
}

/// Delivers a claimed message's own text, with no model call.
pub fn relay(desk: &Desk, filed: &Filed, relay: &Relay) -> Result<()> {
    let (message, to) = (&filed.message, relay.to.clone().map_or_else(|| desk.owners_chat(), Ok)?);
    let words = Outgoing::new(to, Kind::Reply, without_prompt_mark(&message.message));
    remember(desk, &words, relay.lane.clone())?;
    // No `send` waits for this id, so there it is for whichever comes by.
    let message_id = if words.to.abilities.fleeting { Default::default() } else { message.message_id.clone() };
    desk.answer(
        &filed.name,
        Outgoing { message_id, files: message.files.clone(), footer: relay.footer.clone(), ..words },
    )
}

/// Sees to it that whoever answers `sent` finds the assistant knowing of it.
pub fn remember(desk: &Desk, sent: &Outgoing, lane: Option<LaneId>) -> Result<()> {
    let lane = lane.or(desk.history.note::<ChatLane>(&key(&sent.to))?.map(|it| it.0)).unwrap_or_else(LaneId::main);
    let Unseen(mut unseen) = desk.history.note(lane.as_str())?.unwrap_or_default();
    let time = clock::local(clock::now(), &desk.settings().timezone);
    unseen.push(format!("At {time}: {}", text::head(&shared::base::secrets::redact(&sent.message), UNSEEN_CHARACTERS)));
    unseen.drain(..unseen.len().saturating_sub(MOST_UNSEEN));
    desk.history.set_note(lane.as_str(), &Unseen(unseen))
}

/// What the lane's conversation should be told with its next message. `seen` ends that.
pub fn unseen(desk: &Desk, lane: &LaneId) -> Result<Vec<String>> {
    Ok(desk.history.note::<Unseen>(lane.as_str())?.unwrap_or_default().0)
}

pub fn seen(desk: &Desk, lane: &LaneId, told: &[String]) -> Result<()> {
    let rest = unseen(desk, lane)?.into_iter().filter(|it| !told.contains(it)).collect();
    if told.is_empty() { Ok(()) } else { desk.history.set_note(lane.as_str(), &Unseen(rest)) }
}

/// Begins the conversation for one run.
pub fn begin_conversation(desk: &Desk, lane: &LaneId, job: &Job) -> Result<Conversation> {
    let (history, project) =
        (&desk.history, job.project.as_ref().map(|project| resolve(&user_home().join(expand(project)))));
    // Unattended work asks wherever the lane that it is for would, and gains nothing from that lane's `auto`.
    let approvals = history.lane(&job.for_lane)?.approvals.filter(|mode| *mode != Approvals::Auto);
    history.change_lane(lane, |state| state.approvals = approvals)?;
    let begun = history.begin_conversation(lane, None, project.as_deref())?;
    history.set_profile(begun.id, job.profile.as_deref(), job.model.as_deref())?;
    history.conversation(begun.id)?.context("the new conversation is gone")
}

/// A beat every few minutes would fill the disk with conversations that nobody reads, so only the latest is kept.
pub fn forget_earlier_beats(p: &mut Processor, lane: &LaneId, latest: &Conversation) -> Result<()> {
    if p.lanes.lane(lane).turn.is_some() {
        return Ok(());
    }
    for earlier in p.desk.history.conversations(Some(lane), 10)?.iter().filter(|it| it.id.0 < latest.id.0) {
        deletion::delete(p, earlier)?;
    }
    Ok(())
}

/// The lanes in which background work runs: all of it, or only what yields.
pub fn running(p: &Processor, only_yielding: bool) -> Vec<LaneId> {
    let matches = |message: &Incoming| message.background && (message.yields() || !only_yielding);
    let lanes = p
        .lanes
        .all()
        .filter(|(_, lane)| lane.turn.iter().flat_map(|turn| &turn.jobs).any(|job| matches(&job.filed.message)));
    lanes.map(|(id, _)| id.clone()).collect()
}

/// A running heartbeat gives way to a person.
pub fn give_way(p: &mut Processor) -> Result<()> {
    running(p, true).iter().try_for_each(|lane| turn::interrupt(p, lane, turn::Stop::asked("It gave way to a person.")))
}
