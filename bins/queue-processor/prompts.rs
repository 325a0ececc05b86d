//! Open prompts: showing them, matching answers to them, and closing each exactly once.

use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::protocol::message::{Address, Incoming, Kind, LaneId, MessageId, Outgoing, PromptId, Role};
use shared::store::history::Note;
use shared::store::queue::Place;
use tokio::time::Instant;

use crate::Processor;
use crate::agent::RequestId;
use crate::approvals::{self, Request};
use crate::commands::{self, picker::Picker};
use crate::desk::{Desk, Filed};

const WORDS_AWAITED: std::time::Duration = std::time::Duration::from_secs(120);

pub struct Prompt {
    pub lane: LaneId,
    /// The message that led to it, if that came from the chat where it is shown.
    pub about: MessageId,
    pub chat: Address,
    pub purpose: Purpose,
}

pub enum Purpose {
    Picker(Picker),
    Request(Request),
}

/// How a prompt looks just now.
pub struct View {
    pub text: String,
    pub choices: Vec<String>,
    pub free_answer: bool,
    pub files: Vec<std::path::PathBuf>,
}

pub enum Answer {
    /// Indexes into the view's choices. There are several only where somebody typed `1, 3`.
    Chosen(Vec<usize>),
    Words(String),
}

/// What an answer did to its prompt.
pub enum Outcome {
    Spent(String),
    Changed,
}

struct Open {
    id: PromptId,
    prompt: Prompt,
    /// `None` while it waits for an earlier prompt in its chat to be answered.
    shown: Option<Shown>,
}

struct Shown {
    at: SystemTime,
    choices: usize,
    free_answer: bool,
    expires: Option<Instant>,
}

/// What is needed to take a prompt's buttons away after a restart.
#[derive(Serialize, Deserialize)]
struct Trace {
    id: PromptId,
    chat: Address,
    about: MessageId,
}

impl Note for Trace {
    const TOPIC: &str = "prompt";
}

pub struct Prompts(Vec<Open>);

impl Open {
    fn is_picker(&self) -> bool {
        matches!(self.prompt.purpose, Purpose::Picker(_))
    }

    fn takes(&self, message: &Incoming) -> bool {
        let entitled = match &self.prompt.purpose {
            Purpose::Picker(_) => self.prompt.lane == message.lane_id(),
            Purpose::Request(request) => {
                !message.from.abilities.unattended && (message.role == Role::Owner || request.is_for_anyone())
            }
        };
        entitled && self.prompt.chat.is_same_chat(&message.from)
    }
}

impl Prompts {
    /// The prompts of an earlier processor can no longer be answered.
    pub fn recover(desk: &Desk) -> Result<Self> {
        for trace in desk.history.notes::<Trace>()? {
            retract(desk, trace, "This prompt ended with a restart.", true)?;
        }
        Ok(Self(Vec::new()))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|open| open.shown.as_ref()?.expires).min()
    }

    pub fn holds_up(&self, lane: &LaneId) -> bool {
        self.0.iter().any(|open| open.prompt.lane == *lane && !open.is_picker())
    }

    /// The answer that a message is, if it is one. `is_text` says that it is no command.
    pub fn answer_in(&self, message: &Incoming, place: &Place, is_text: bool) -> Option<(PromptId, Answer)> {
        let mut shown = self.0.iter().filter_map(|open| Some((open, open.shown.as_ref()?)));
        if let Some(answer) = &message.answer {
            let choices = shown.find(|(open, _)| open.id == answer.prompt_id).map_or(0, |(_, shown)| shown.choices);
            let tapped = answer.choice.map(|choice| Answer::Chosen(vec![choice.wrapping_sub(1)]));
            return Some((answer.prompt_id.clone(), tapped.unwrap_or_else(|| typed(&message.message, choices))));
        }
        if !is_text || message.background || !message.files.is_empty() || message.message.trim().is_empty() {
            return None;
        }
        // What was written before a prompt was shown cannot be meant for it.
        let seen = shown.filter(|(open, shown)| open.takes(message) && shown.at <= place.written);
        let (open, shown) = seen.max_by_key(|(_, shown)| shown.at)?;
        let answer = typed(&message.message, shown.choices);
        let by_number =
            !message.from.abilities.answers && matches!(&answer, Answer::Chosen(chosen) if chosen.len() == 1);
        (shown.free_answer || by_number).then(|| (open.id.clone(), answer))
    }
}

/// `2` and `1, 3` are choices, if there are that many. Anything else is words.
fn typed(text: &str, choices: usize) -> Answer {
    let parts = text.trim().trim_end_matches('.').split([',', ' ']).filter(|part| !part.is_empty());
    let indexes = parts.map(|part| part.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < choices));
    let chosen = indexes.collect::<Option<Vec<_>>>().filter(|chosen| !chosen.is_empty());
    chosen.map_or_else(|| Answer::Words(text.to_owned()), Answer::Chosen)
}

pub fn open(p: &mut Processor, prompt: Prompt) -> Result<()> {
    // A chat has one picker. Where answers are typed, an older one could also catch a number meant for this prompt.
    if matches!(prompt.purpose, Purpose::Picker(_)) || !prompt.chat.abilities.answers {
        close(
            p,
            |open| open.is_picker() && open.prompt.chat.is_same_chat(&prompt.chat),
            "This list has been replaced.",
        )?;
    }
    p.prompts.0.push(Open { id: PromptId::random(), prompt, shown: None });
    show_what_may(p)
}

/// Once somebody has gone on to something else, what they type is an ordinary message again.
pub fn close_typed_pickers(p: &mut Processor, chat: &Address) -> Result<()> {
    let is_typed = |open: &Open| !chat.abilities.answers || open.shown.as_ref().is_some_and(|shown| shown.free_answer);
    close(p, |open| open.is_picker() && is_typed(open) && open.prompt.chat.is_same_chat(chat), "This list is closed.")
}

/// Takes back what the lane's agent has asked: one request, or all.
pub fn withdraw(p: &mut Processor, lane: &LaneId, request: Option<&RequestId>) -> Result<()> {
    let asked = |open: &Open| match &open.prompt.purpose {
        Purpose::Request(it) => it.agents_id().is_some_and(|id| request.is_none_or(|request| request == id)),
        Purpose::Picker(_) => false,
    };
    close(p, |open| open.prompt.lane == *lane && asked(open), "This is no longer needed.")
}

fn close(p: &mut Processor, which: impl Fn(&Open) -> bool, note: &str) -> Result<()> {
    let closed: Vec<_> = p.prompts.0.extract_if(.., |open| which(open)).collect();
    closed.iter().filter(|open| open.shown.is_some()).try_for_each(|open| retract(&p.desk, trace(open), note, true))?;
    show_what_may(p)
}

/// Moves each request for approval out of a chat that is no longer an owner's.
pub fn leave_barred_chats(p: &mut Processor) -> Result<()> {
    let owners = p.desk.owners_chat()?;
    let needs_owner = |open: &&mut Open| matches!(&open.prompt.purpose, Purpose::Request(it) if !it.is_for_anyone());
    for open in p.prompts.0.iter_mut().filter(needs_owner) {
        if p.desk.roster.bars_chat(&open.prompt.chat, Role::Owner) {
            retract(&p.desk, trace(open), "This is no longer needed.", true)?;
            (open.id, open.shown) = (PromptId::random(), None);
            (open.prompt.chat, open.prompt.about) = (owners.clone(), MessageId::default());
        }
    }
    show_what_may(p)
}

/// Silence denies.
pub fn expire(p: &mut Processor) -> Result<()> {
    let due =
        |open: &mut Open| open.shown.as_ref().and_then(|shown| shown.expires).is_some_and(|at| at <= Instant::now());
    for open in p.prompts.0.extract_if(.., due).collect::<Vec<_>>() {
        let (note, quiet) = match &open.prompt.purpose {
            Purpose::Request(request) => (approvals::unanswered(p, &open.prompt.lane, request)?, false),
            Purpose::Picker(_) => ("This question has expired.".into(), true),
        };
        retract(&p.desk, trace(&open), &note, quiet)?;
    }
    show_what_may(p)
}

/// Ends the claimed message that carries an answer.
pub fn answer(p: &mut Processor, filed: &Filed, (id, answer): (PromptId, Answer)) -> Result<()> {
    let message = &filed.message;
    let reply = |kind, text: &str| message.respond(kind, text);
    let Some(index) = p.prompts.0.iter().position(|open| open.id == id && open.shown.is_some()) else {
        return p.desk.answer(&filed.name, reply(Kind::Error, "That prompt is no longer open."));
    };
    let open = &p.prompts.0[index];
    let fits = open.shown.as_ref().is_some_and(|shown| match &answer {
        Answer::Chosen(chosen) => {
            chosen.iter().all(|index| *index < shown.choices) && (chosen.len() == 1 || shown.free_answer)
        }
        Answer::Words(_) => shown.free_answer,
    });
    if !(open.takes(message) && fits) {
        let why = if fits { "Only the owner can answer that." } else { "That is not one of the choices." };
        return p.desk.answer(&filed.name, reply(Kind::Error, why));
    }
    let mut open = p.prompts.0.remove(index);
    let outcome = match &mut open.prompt.purpose {
        Purpose::Request(request) => approvals::answered(p, &open.prompt.lane, request, answer, message)?,
        Purpose::Picker(picker) => match picker.choose(&answer) {
            None => Outcome::Changed,
            Some(command) => {
                let chosen =
                    Filed { name: filed.name.clone(), message: Incoming { message: command, ..message.clone() } };
                commands::run(p, &chosen, Some(id.clone()))?;
                return p.desk.history.forget_note::<Trace>(id.as_str());
            }
        },
    };
    match outcome {
        Outcome::Spent(note) => {
            p.desk.answer(&filed.name, Outgoing { prompt_id: Some(id.clone()), ..reply(Kind::Reply, &note) })?;
            p.desk.history.forget_note::<Trace>(id.as_str())?;
        }
        Outcome::Changed => {
            if open.is_picker() {
                open.prompt.about = message.message_id.clone();
            }
            show(&p.desk, &mut open)?;
            p.prompts.0.insert(index, open);
            p.desk.answer(&filed.name, reply(Kind::Reply, "Answer with a number.").quietly())?;
        }
    }
    show_what_may(p)
}

/// Where answers are typed, requests come one at a time, so that a number can mean only one thing.
fn show_what_may(p: &mut Processor) -> Result<()> {
    for index in 0..p.prompts.0.len() {
        let (earlier, [open, ..]) = p.prompts.0.split_at_mut(index) else { continue };
        let rival = |other: &Open| !other.is_picker() && other.prompt.chat.is_same_chat(&open.prompt.chat);
        if open.shown.is_none()
            && (open.is_picker() || open.prompt.chat.abilities.answers || !earlier.iter().any(rival))
        {
            show(&p.desk, open)?;
        }
    }
    Ok(())
}

/// Publishing a prompt again under its id updates it in place.
fn show(desk: &Desk, open: &mut Open) -> Result<()> {
    let (View { text, choices, free_answer, files }, expires) = match &open.prompt.purpose {
        // One that takes any words would otherwise swallow a message days later.
        Purpose::Picker(picker) => (picker.view(), picker.view().free_answer.then(|| Instant::now() + WORDS_AWAITED)),
        Purpose::Request(request) => {
            (request.view(desk)?, Some(Instant::now() + desk.settings().agent.approval_timeout))
        }
    };
    // Files are stamped by a clock that runs up to a tick behind.
    let at = SystemTime::now() - std::time::Duration::from_millis(4);
    open.shown = Some(Shown { at, choices: choices.len(), free_answer, expires });
    desk.history.set_note(open.id.as_str(), &trace(open))?;
    let (prompt_id, message_id) = (Some(open.id.clone()), open.prompt.about.clone());
    let prompt = Outgoing::new(open.prompt.chat.clone(), Kind::Prompt, text);
    let prompt = Outgoing { prompt_id, message_id, choices, free_answer, files, ..prompt };
    if let Some(conversation) = desk.history.lane(&open.prompt.lane)?.conversation {
        crate::deletion::note_sent_files(desk, conversation, &prompt)?;
    }
    desk.queue.publish(prompt)
}

fn trace(open: &Open) -> Trace {
    Trace { id: open.id.clone(), chat: open.prompt.chat.clone(), about: open.prompt.about.clone() }
}

fn retract(desk: &Desk, Trace { id, chat, about }: Trace, note: &str, quiet: bool) -> Result<()> {
    // A fleeting chat has no buttons to lose, and has probably gone.
    if !(quiet && chat.abilities.fleeting) {
        let notice = Outgoing::new(chat, Kind::Notice, note);
        desk.queue.publish(Outgoing { prompt_id: Some(id.clone()), message_id: about, quiet, ..notice })?;
    }
    desk.history.forget_note::<Trace>(id.as_str())
}
