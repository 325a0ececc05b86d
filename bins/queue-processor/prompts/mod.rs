//! Open prompts: which may be shown, which one a message answers, and closing each exactly once. Nothing here does I/O.

mod picker;

pub use picker::Picker;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::{Address, Incoming, LaneId, MessageId, PromptId, Role};
use shared::store::history::Note;
use tokio::time::Instant;

use crate::agent::RequestId;
use crate::approvals::{Decision, Request};

pub struct Prompt {
    pub lane: LaneId,
    /// The message that led to it, if that came from the chat where it is shown.
    pub about: MessageId,
    pub chat: Address,
    /// The chat follows the turn that asks, so words there need not quote the request. See `Prompts::leave_conversation`.
    pub is_followed: bool,
    pub purpose: Purpose,
}

pub enum Purpose {
    Picker(Picker),
    Request(Request),
}

/// Where a prompt is shown. It is on record, so that its buttons can be taken away after a restart.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    pub id: PromptId,
    pub chat: Address,
    pub about: MessageId,
}

impl Note for Posted {
    const TOPIC: &str = "prompt";
}

/// A prompt that is closed without an answer, and the words that take its place.
#[derive(Debug, PartialEq)]
pub struct Retraction(pub Posted, pub &'static str);

/// What an answer has done to its prompt.
pub enum Outcome {
    Refused(&'static str),
    /// It has turned a page, or gone on to the next question, and is to be shown again.
    Changed,
    /// This command runs as if it had been typed.
    Picked(String),
    Decided(LaneId, Box<Request>, Decision),
}

#[derive(Default)]
pub struct Prompts(Vec<Open>);

struct Open {
    id: PromptId,
    prompt: Prompt,
    /// `None` until it is shown, which may wait for an earlier prompt in its chat.
    shown: Option<Shown>,
}

struct Shown {
    at: SystemTime,
    choices: usize,
    free_answer: bool,
    expires: Option<Instant>,
}

impl Open {
    fn request(&self) -> Option<&Request> {
        match &self.prompt.purpose {
            Purpose::Request(request) => Some(request),
            Purpose::Picker(_) => None,
        }
    }

    fn is_picker_in(&self, chat: &Address) -> bool {
        self.request().is_none() && self.prompt.chat.is_same_chat(chat)
    }

    fn takes(&self, message: &Incoming) -> bool {
        let is_entitled = match self.request() {
            None => self.prompt.lane == message.lane_id(),
            Some(request) => {
                !message.from.abilities.unattended && (message.role == Role::Owner || request.is_for_anyone())
            }
        };
        is_entitled && self.prompt.chat.is_same_chat(&message.from)
    }

    fn posted(&self) -> Posted {
        Posted { id: self.id.clone(), chat: self.prompt.chat.clone(), about: self.prompt.about.clone() }
    }
}

impl Shown {
    /// By the clock of the chat service, which gives whole seconds.
    fn came_before(&self, message: &Incoming) -> bool {
        let sent = u64::try_from(message.sent_at.unwrap_or(message.timestamp)).ok().filter(|sent| *sent > 0);
        sent.is_none_or(|sent| self.at < UNIX_EPOCH + Duration::from_millis(sent) + Duration::from_secs(1))
    }

    fn fits(&self, selection: &Selection, request: Option<&Request>) -> bool {
        match selection {
            Selection::Chosen(chosen) => {
                chosen.iter().all(|index| *index < self.choices) && (chosen.len() == 1 || self.free_answer)
            }
            Selection::Words(_) if selection.yes_or_no().is_some() && request.is_some() => true,
            Selection::Words(_) => self.free_answer || request.is_some_and(Request::takes_instructions),
        }
    }
}

impl Prompts {
    pub fn deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|open| open.shown.as_ref()?.expires).min()
    }

    /// Whether the lane's agent waits for somebody's answer.
    pub fn holds_up(&self, lane: &LaneId) -> bool {
        self.0.iter().any(|open| open.prompt.lane == *lane && open.request().is_some())
    }

    pub fn open(&mut self, prompt: Prompt) -> Vec<Retraction> {
        // A chat has one picker. Where answers are typed, an older one could also catch a number meant for this prompt.
        let replaces = matches!(prompt.purpose, Purpose::Picker(_)) || !prompt.chat.abilities.answers;
        let replaced = self.close(|open| replaces && open.is_picker_in(&prompt.chat), "This list has been replaced.");
        self.0.push(Open { id: PromptId::random(), prompt, shown: None });
        replaced
    }

    /// Where answers are typed, requests come one at a time, so that a number can mean only one thing.
    pub fn next_to_show(&self) -> Option<(Posted, &Prompt)> {
        let may_show = |(index, open): &(usize, &Open)| {
            let chat = &open.prompt.chat;
            let is_rival = |other: &Open| other.request().is_some() && other.prompt.chat.is_same_chat(chat);
            open.shown.is_none()
                && (open.request().is_none() || chat.abilities.answers || !self.0[..*index].iter().any(is_rival))
        };
        self.0.iter().enumerate().find(may_show).map(|(_, open)| (open.posted(), &open.prompt))
    }

    pub fn mark_shown(&mut self, id: &PromptId, form: &Form, at: SystemTime, expires: Option<Instant>) {
        if let Some(open) = self.0.iter_mut().find(|open| open.id == *id) {
            open.shown = Some(Shown { at, choices: form.choices.len(), free_answer: form.free_answer, expires });
        }
    }

    /// The answer that a message is, if it is one. `is_text` says that it is no command.
    pub fn answer_in(&self, message: &Incoming, written: SystemTime, is_text: bool) -> Option<(PromptId, Selection)> {
        let mut shown = self.0.iter().filter_map(|open| Some((open, open.shown.as_ref()?)));
        if let Some(answer) = &message.answer {
            let choices = shown.find(|(open, _)| open.id == answer.prompt_id).map_or(0, |(_, shown)| shown.choices);
            let tapped = answer.choice.map(|choice| Selection::Chosen(vec![choice.wrapping_sub(1)]));
            return Some((
                answer.prompt_id.clone(),
                tapped.unwrap_or_else(|| Selection::typed(&message.message, choices)),
            ));
        }
        if !is_text || message.background || !message.files.is_empty() || message.message.trim().is_empty() {
            return None;
        }
        // What was written before a prompt was shown cannot be meant for it.
        let seen = shown.filter(|(open, shown)| open.takes(message) && shown.at <= written);
        let (open, shown) = seen.max_by_key(|(_, shown)| shown.at)?;
        let selection = Selection::typed(&message.message, shown.choices);
        let is_short_answer =
            selection.is_one_number() || (selection.yes_or_no().is_some() && open.request().is_some());
        let is_instruction = open.request().is_some_and(Request::takes_instructions)
            && open.prompt.is_followed
            && shown.came_before(message)
            && message.message.trim().parse::<u32>().is_err()
            && !(message.plan || message.message.trim_start().starts_with('/'));
        let is_answer = shown.free_answer || is_instruction || (is_short_answer && !message.from.abilities.answers);
        is_answer.then(|| (open.id.clone(), selection))
    }

    /// The lane has gone on to another conversation, so what is written from now on is meant for that one.
    pub fn leave_conversation(&mut self, lane: &LaneId) {
        for open in self.0.iter_mut().filter(|open| open.prompt.lane == *lane) {
            open.prompt.is_followed = false;
        }
    }

    pub fn answer(&mut self, id: &PromptId, selection: Selection, by: &Incoming) -> Outcome {
        let Some(index) = self.0.iter().position(|open| open.id == *id && open.shown.is_some()) else {
            return Outcome::Refused("That prompt is no longer open.");
        };
        if !self.0[index].shown.as_ref().is_some_and(|shown| shown.fits(&selection, self.0[index].request())) {
            return Outcome::Refused("That is not one of the choices.");
        }
        if !self.0[index].takes(by) {
            return Outcome::Refused("Only the owner can answer that.");
        }
        // Where choices come back by themselves, nothing that is merely typed may approve.
        let is_typed_yes = selection.yes_or_no() == Some(true) && by.answer.is_none() && by.from.abilities.answers;
        if is_typed_yes && self.0[index].request().is_some_and(Request::takes_instructions) {
            return Outcome::Refused("To allow it, choose Allow on the request itself.");
        }
        let Open { id, mut prompt, .. } = self.0.remove(index);
        prompt.purpose = match prompt.purpose {
            Purpose::Picker(mut picker) => match picker.choose(&selection) {
                Some(command) => return Outcome::Picked(command),
                None => {
                    prompt.about = by.message_id.clone();
                    Purpose::Picker(picker)
                }
            },
            Purpose::Request(mut request) => {
                match request.take(selection, by.answer.as_ref().is_some_and(|answer| answer.choice.is_some())) {
                    Some(decision) => return Outcome::Decided(prompt.lane, Box::new(request), decision),
                    None => Purpose::Request(request),
                }
            }
        };
        self.0.insert(index, Open { id, prompt, shown: None });
        Outcome::Changed
    }

    /// Once somebody has gone on to something else, what they type is an ordinary message again.
    pub fn close_typed_pickers(&mut self, chat: &Address) -> Vec<Retraction> {
        let is_typed =
            |open: &Open| !chat.abilities.answers || open.shown.as_ref().is_some_and(|shown| shown.free_answer);
        self.close(|open| open.is_picker_in(chat) && is_typed(open), "This list is closed.")
    }

    /// Takes back what the lane's agent has asked: one request, or all.
    pub fn withdraw(&mut self, lane: &LaneId, only: Option<&RequestId>) -> Vec<Retraction> {
        let is_meant = |open: &Open| {
            open.request().and_then(Request::agents_id).is_some_and(|id| only.is_none_or(|only| only == id))
        };
        self.close(|open| open.prompt.lane == *lane && is_meant(open), NOT_NEEDED)
    }

    /// Closes the lane's requests for tools, which a decision on another one has settled.
    pub fn take_settled(
        &mut self,
        lane: &LaneId,
        is_settled: impl Fn(&Request) -> bool,
    ) -> Vec<(Option<Posted>, Request)> {
        let settled =
            self.0.extract_if(.., |open| open.prompt.lane == *lane && open.request().is_some_and(&is_settled));
        let with_place = |open: Open| match (open.shown.is_some().then(|| open.posted()), open.prompt.purpose) {
            (posted, Purpose::Request(request)) => Some((posted, request)),
            (_, Purpose::Picker(_)) => None,
        };
        settled.filter_map(with_place).collect()
    }

    /// Moves each request for approval out of a chat that is no longer an owner's.
    pub fn leave_chats(&mut self, is_barred: impl Fn(&Address) -> bool, owners: &Address) -> Vec<Retraction> {
        let needs_owner = |open: &Open| open.request().is_some_and(|request| !request.is_for_anyone());
        let mut retractions = Vec::new();
        for open in self.0.iter_mut().filter(|open| needs_owner(open) && is_barred(&open.prompt.chat)) {
            retractions.push(Retraction(open.posted(), NOT_NEEDED));
            (open.id, open.shown) = (PromptId::random(), None);
            (open.prompt.chat, open.prompt.about, open.prompt.is_followed) =
                (owners.clone(), MessageId::default(), false);
        }
        retractions
    }

    pub fn take_expired(&mut self, now: Instant) -> Vec<(Posted, Prompt)> {
        let is_due = |open: &mut Open| open.shown.as_ref().and_then(|shown| shown.expires).is_some_and(|at| at <= now);
        self.0.extract_if(.., is_due).map(|open| (open.posted(), open.prompt)).collect()
    }

    fn close(&mut self, is_meant: impl Fn(&Open) -> bool, note: &'static str) -> Vec<Retraction> {
        let closed = self.0.extract_if(.., |open| is_meant(open));
        closed.filter(|open| open.shown.is_some()).map(|open| Retraction(open.posted(), note)).collect()
    }
}

const NOT_NEEDED: &str = "This is no longer needed.";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::approvals::Resolution;

    const SHOWN_AT: u64 = 10;

    fn chat() -> Address {
        Address::new("sms", "1")
    }

    fn plan(id: &str) -> Purpose {
        Purpose::Request(Request::Plan { id: RequestId(id.into()), plan: String::new() })
    }

    /// Opens these in one chat without buttons, and shows what may be shown.
    fn opened(purposes: impl IntoIterator<Item = Purpose>) -> Prompts {
        let mut prompts = Prompts::default();
        for purpose in purposes {
            prompts.open(Prompt {
                lane: LaneId::main(),
                about: MessageId::default(),
                chat: chat(),
                is_followed: true,
                purpose,
            });
        }
        show(&mut prompts);
        prompts
    }

    fn show(prompts: &mut Prompts) -> usize {
        let form = Form { text: String::new(), choices: vec![String::new(); 2], free_answer: false, files: Vec::new() };
        let mut count = 0;
        while let Some((posted, _)) = prompts.next_to_show() {
            prompts.mark_shown(&posted.id, &form, UNIX_EPOCH + Duration::from_secs(SHOWN_AT), Some(Instant::now()));
            count += 1;
        }
        count
    }

    #[test]
    fn only_what_the_owner_writes_after_the_request_answers_it() {
        let owner = |text: &str| Incoming::new(chat(), text);
        let abilities = shared::protocol::message::Abilities { answers: true, ..Default::default() };
        let with_buttons = |text: &str| Incoming::new(Address { abilities, ..chat() }, text);
        let instead = |words: &str| {
            Some(Resolution::Denied(format!("The owner did not allow this, and says to do this instead:\n\n{words}")))
        };
        for (message, second, expected) in [
            (owner("1"), SHOWN_AT, Some(Resolution::Allowed)),
            (owner("1"), SHOWN_AT - 1, None),
            (owner("Yes!"), SHOWN_AT, Some(Resolution::Allowed)),
            (owner("1 egg"), SHOWN_AT, instead("1 egg")),
            (owner("1 egg"), SHOWN_AT - 1, None),
            (Incoming { sent_at: Some(8000), ..owner("1 egg") }, SHOWN_AT, None),
            (owner("3"), SHOWN_AT, None),
            (owner("/a-skill"), SHOWN_AT, None),
            (with_buttons("1"), SHOWN_AT, None),
            (with_buttons("yes"), SHOWN_AT, None),
            (with_buttons("use tabs"), SHOWN_AT, instead("use tabs")),
            (Incoming { role: Role::Guest, ..owner("1") }, SHOWN_AT, None),
            (Incoming { background: true, ..owner("1") }, SHOWN_AT, None),
            (Incoming::new(Address::new("sms", "2"), "1"), SHOWN_AT, None),
        ] {
            let mut prompts = opened([plan("a")]);
            let answer = prompts.answer_in(&message, UNIX_EPOCH + Duration::from_secs(second), true);
            let resolution = match answer.map(|(id, selection)| prompts.answer(&id, selection, &message)) {
                Some(Outcome::Decided(.., decision)) => Some(decision.resolution),
                _ => None,
            };
            assert_eq!(prompts.holds_up(&LaneId::main()), expected.is_none());
            assert_eq!(resolution, expected, "{message:?}");
        }
    }

    #[test]
    fn where_answers_are_typed_requests_come_one_at_a_time() {
        let mut prompts = opened([plan("a"), plan("b"), plan("c")]);
        assert_eq!(prompts.withdraw(&LaneId::main(), Some(&RequestId("c".into()))), [], "it was never shown");
        assert_eq!((prompts.take_expired(Instant::now()).len(), show(&mut prompts)), (1, 1));
        assert_eq!((prompts.withdraw(&LaneId::main(), None).len(), show(&mut prompts)), (1, 0));
    }

    #[test]
    fn a_picker_gives_its_command_once() {
        let entries = [("One".to_owned(), "/one".to_owned()), ("Two".to_owned(), "/two".to_owned())];
        let (mut prompts, message) =
            (opened([Purpose::Picker(Picker::new("Pick", entries))]), Incoming::new(chat(), "2"));
        let (id, selection) = prompts.answer_in(&message, SystemTime::now(), true).unwrap();
        assert!(matches!(prompts.answer(&id, selection, &message), Outcome::Picked(command) if command == "/two"));
        assert!(matches!(prompts.answer(&id, Selection::Chosen(vec![0]), &message), Outcome::Refused(_)));
    }
}
