//! Open prompts: which may be shown, which one a message answers, and closing each exactly once. Nothing here does I/O.

mod picker;
mod posting;

use std::time::SystemTime;

pub use picker::Picker;
pub use posting::{Posted, Posting, Recorded};
use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::{Address, Incoming, LaneId, MessageId, PromptId, Role};
use shared::store::live::OpenRequest;
use tokio::time::Instant;

use crate::agent::RequestId;
use crate::approvals::{Decision, Request};
use crate::worker_id::WorkerId;

const NOT_NEEDED: &str = "This is no longer needed.";

pub struct Prompt {
    pub worker: WorkerId,
    pub purpose: Purpose,
}

pub enum Purpose {
    Picker(Picker),
    Request(Request),
}

/// A prompt that is closed without an answer, and the words that take its place.
#[derive(Debug, PartialEq)]
pub struct Retraction(pub Posted, pub &'static str);

/// A prompt that has been closed, and the chats that still show it.
pub struct Closed {
    pub prompt: Prompt,
    pub shown_in: Vec<Posted>,
}

/// What an answer has done to its prompt.
pub enum Outcome {
    Refused(&'static str),
    /// It has turned a page, or gone on to the next question, and is to be shown again.
    Changed,
    /// This command runs in this lane as if it had been typed.
    Picked(String, LaneId),
    Decided(Box<Closed>, Decision),
}

#[derive(Default)]
pub struct Prompts(Vec<Open>);

struct Open {
    prompt: Prompt,
    /// The first is where it was asked. A request also follows the owner to other chats.
    postings: Vec<Posting>,
    expires: Option<Instant>,
}

impl Open {
    fn request(&self) -> Option<&Request> {
        match &self.prompt.purpose {
            Purpose::Request(request) => Some(request),
            Purpose::Picker(_) => None,
        }
    }

    /// A guest's question is for the guest.
    fn is_for_owner(&self) -> bool {
        self.request().is_some_and(|request| !(request.is_for_anyone() && self.prompt.worker.is_confined()))
    }

    fn is_in(&self, chat: &Address) -> bool {
        self.postings.iter().any(|posting| posting.is_in(chat))
    }

    fn is_picker_in(&self, chat: &Address) -> bool {
        self.request().is_none() && self.is_in(chat)
    }

    fn takes(&self, message: &Incoming) -> bool {
        let (is_here, lane) = (self.is_in(&message.from), message.lane_id());
        match self.request() {
            None => {
                is_here
                    && (self.prompt.worker.lane == lane || !(lane.is_confined() || self.prompt.worker.is_confined()))
            }
            Some(_) if message.from.abilities.unattended => false,
            Some(_) if self.is_for_owner() && !lane.is_confined() => true,
            Some(request) => is_here && (message.role == Role::Owner || request.is_for_anyone()),
        }
    }

    fn close(self) -> Closed {
        let shown = self.postings.into_iter().filter(|posting| posting.was_shown);
        Closed { prompt: self.prompt, shown_in: shown.map(|posting| posting.posted).collect() }
    }
}

impl Prompts {
    pub fn deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|open| open.expires).min()
    }

    /// The workers that wait for somebody's answer.
    pub fn asking(&self) -> Vec<WorkerId> {
        self.0.iter().filter(|open| open.request().is_some()).map(|open| open.prompt.worker.clone()).collect()
    }

    pub fn has(&self, id: &PromptId) -> bool {
        self.postings().any(|(.., posting)| posting.posted.id == *id)
    }

    /// Opens a picker that its chat shows already.
    pub fn restore(&mut self, Posted { id, chat, about }: Posted, worker: WorkerId, picker: Picker) {
        let mut posting = Posting::new(chat, about, true).replacing(id);
        posting.mark_shown(&picker.form(), SystemTime::now());
        self.0.push(Open {
            prompt: Prompt { worker, purpose: Purpose::Picker(picker) },
            postings: vec![posting],
            expires: None,
        });
    }

    pub fn holds_up(&self, worker: &WorkerId) -> bool {
        self.asking().contains(worker)
    }

    pub fn owners_requests(&self) -> Vec<OpenRequest> {
        self.0
            .iter()
            .filter(|open| open.is_for_owner())
            .filter_map(|open| open.postings.iter().find_map(Posting::as_request))
            .collect()
    }

    pub fn open(&mut self, prompt: Prompt, posting: Posting) -> Vec<Retraction> {
        // A chat has one picker. Where answers are typed, an older one could also catch a number meant for this prompt.
        let chat = &posting.posted.chat;
        let replaces = matches!(prompt.purpose, Purpose::Picker(_)) || !chat.abilities.answers;
        let replaced =
            self.retract(|open| replaces && open.is_picker_in(chat), "This list has been replaced by a newer one.");
        self.0.push(Open { prompt, postings: vec![posting], expires: None });
        replaced
    }

    /// The owner has written in this private chat, so their open requests are to be shown there too.
    pub fn follow_owner(&mut self, chat: &Address, about: &MessageId) {
        for open in self.0.iter_mut().filter(|open| open.is_for_owner() && !open.is_in(chat)) {
            open.postings.push(Posting::new(chat.clone(), about.clone(), false));
        }
    }

    /// Where answers are typed, requests come one at a time, so that a number can mean only one thing.
    pub fn next_to_show(&self) -> Option<(Posted, &Prompt)> {
        self.0.iter().enumerate().find_map(|(index, open)| {
            let may_show = |posting: &&Posting| {
                let chat = &posting.posted.chat;
                let has_rival = self.0[..index].iter().any(|other| other.request().is_some() && other.is_in(chat));
                posting.is_due() && (open.request().is_none() || chat.abilities.answers || !has_rival)
            };
            Some((open.postings.iter().find(may_show)?.posted.clone(), &open.prompt))
        })
    }

    /// A further copy does not give the prompt more time.
    pub fn mark_shown(&mut self, id: &PromptId, form: &Form, at: SystemTime, expires: Option<Instant>) {
        for open in &mut self.0 {
            if let Some(posting) = open.postings.iter_mut().find(|posting| posting.posted.id == *id) {
                posting.mark_shown(form, at);
                open.expires = open.expires.or(expires);
            }
        }
    }

    fn postings(&self) -> impl Iterator<Item = (usize, &Open, &Posting)> {
        self.0
            .iter()
            .enumerate()
            .flat_map(|(index, open)| open.postings.iter().map(move |posting| (index, open, posting)))
    }

    /// The answer that a message is, if it is one. `is_text` says that it is no command.
    pub fn answer_in(&self, message: &Incoming, written: SystemTime, is_text: bool) -> Option<(PromptId, Selection)> {
        if let Some(answer) = &message.answer {
            let choices =
                self.postings().find(|(.., it)| it.posted.id == answer.prompt_id).map_or(0, |(.., it)| it.choices());
            let tapped = answer.choice.map(|choice| Selection::Chosen(vec![choice.wrapping_sub(1)]));
            return Some((
                answer.prompt_id.clone(),
                tapped.unwrap_or_else(|| Selection::typed(&message.message, choices)),
            ));
        }
        if !is_text || message.background || !message.files.is_empty() || message.message.trim().is_empty() {
            return None;
        }
        let here = self.postings().filter(|(_, open, posting)| posting.is_in(&message.from) && open.takes(message));
        // What was written before a prompt was shown cannot be meant for it.
        let seen = here
            .filter_map(|(_, open, posting)| Some((posting.shown_at().filter(|at| *at <= written)?, open, posting)));
        let (_, open, posting) = seen.max_by_key(|(at, ..)| *at)?;
        let is_same_lane = open.prompt.worker.lane == message.lane_id();
        Some((posting.posted.id.clone(), posting.read(message, open.request(), is_same_lane)?))
    }

    /// The lane has gone on to another conversation, so what is written from now on is meant for that one.
    pub fn leave_conversation(&mut self, lane: &LaneId) {
        let requests = self.0.iter_mut().filter(|open| open.prompt.worker.lane == *lane && open.request().is_some());
        for posting in requests.flat_map(|open| &mut open.postings) {
            posting.is_followed = false;
        }
    }

    pub fn answer(&mut self, id: &PromptId, selection: Selection, by: &Incoming) -> Outcome {
        let Some((index, open, posting)) = self.postings().find(|(.., it)| it.posted.id == *id && it.was_shown) else {
            return Outcome::Refused("That question is no longer open.");
        };
        if !posting.fits(&selection, open.request()) {
            return Outcome::Refused("That is not one of the choices.");
        }
        if !open.takes(by) {
            return Outcome::Refused("Only the owner can answer that.");
        }
        // Where choices come back by themselves, nothing that is merely typed may approve.
        let is_typed_yes = selection.yes_or_no() == Some(true) && by.answer.is_none() && by.from.abilities.answers;
        if is_typed_yes && open.request().is_some_and(Request::takes_instructions) {
            return Outcome::Refused("To allow it, choose Allow on the request itself.");
        }
        let open = &mut self.0[index];
        match &mut open.prompt.purpose {
            Purpose::Picker(picker) => match picker.choose(&selection) {
                Some(command) => return Outcome::Picked(command, self.0.remove(index).prompt.worker.lane),
                None => open.postings.iter_mut().for_each(|posting| posting.posted.about = by.message_id.clone()),
            },
            Purpose::Request(request) => {
                if let Some(decision) =
                    request.take(selection, by.answer.as_ref().is_some_and(|it| it.choice.is_some()))
                {
                    return Outcome::Decided(Box::new(self.0.remove(index).close()), decision);
                }
            }
        }
        open.postings.iter_mut().for_each(Posting::mark_outdated);
        open.expires = None;
        Outcome::Changed
    }

    /// Once somebody has gone on to something else, what they type is an ordinary message again.
    pub fn close_typed_pickers(&mut self, chat: &Address) -> Vec<Retraction> {
        let is_typed = |open: &Open| !chat.abilities.answers || open.postings.iter().any(Posting::takes_words);
        self.retract(|open| open.is_picker_in(chat) && is_typed(open), "This list is closed.")
    }

    /// Takes back what the worker's agent has asked: one request, or all.
    pub fn withdraw(&mut self, worker: &WorkerId, only: Option<&RequestId>) -> Vec<Retraction> {
        let is_meant = |open: &Open| {
            open.request().and_then(Request::agents_id).is_some_and(|id| only.is_none_or(|only| only == id))
        };
        self.retract(|open| open.prompt.worker == *worker && is_meant(open), NOT_NEEDED)
    }

    /// Closes the worker's requests that a decision on another one has settled.
    pub fn take_settled(&mut self, worker: &WorkerId, is_settled: impl Fn(&Request) -> bool) -> Vec<Closed> {
        self.take(|open| open.prompt.worker == *worker && open.request().is_some_and(&is_settled))
    }

    /// Moves each of the owner's requests out of a chat that is no longer an owner's.
    pub fn leave_chats(&mut self, is_barred: impl Fn(&Address) -> bool, owners: &Address) -> Vec<Retraction> {
        let mut retractions = Vec::new();
        for open in self.0.iter_mut().filter(|open| open.is_for_owner()) {
            let barred = open.postings.extract_if(.., |posting| is_barred(&posting.posted.chat));
            retractions.extend(barred.map(|posting| Retraction(posting.posted, NOT_NEEDED)));
            if open.postings.is_empty() {
                open.postings.push(Posting::new(owners.clone(), MessageId::default(), false));
            }
        }
        retractions
    }

    pub fn take_expired(&mut self, now: Instant) -> Vec<Closed> {
        self.take(|open| open.expires.is_some_and(|at| at <= now))
    }

    fn take(&mut self, is_meant: impl Fn(&Open) -> bool) -> Vec<Closed> {
        self.0.extract_if(.., |open| is_meant(open)).map(Open::close).collect()
    }

    fn retract(&mut self, is_meant: impl Fn(&Open) -> bool, note: &'static str) -> Vec<Retraction> {
        self.take(is_meant)
            .into_iter()
            .flat_map(|closed| closed.shown_in)
            .map(|posted| Retraction(posted, note))
            .collect()
    }
}

#[cfg(test)]
mod tests;
