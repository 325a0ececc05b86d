//! A prompt in one chat, and what a message there means for it.

use super::Picker;
use crate::worker_id::WorkerId;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use shared::base::secrets;
use shared::protocol::choices::{Form, Selection};
use shared::protocol::message::{Address, Incoming, MessageId, PromptId};
use shared::store::history::Note;
use shared::store::live::OpenRequest;

use crate::approvals::Request;

/// Where a prompt is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    pub id: PromptId,
    pub chat: Address,
    /// The message that led to it, if that came from this chat.
    pub about: MessageId,
}

/// A prompt on record. After a restart a picker goes on working, and a request's buttons are taken away.
#[derive(Serialize, Deserialize)]
pub struct Recorded {
    #[serde(flatten)]
    pub posted: Posted,
    pub picker: Option<(WorkerId, Picker)>,
}

impl Note for Recorded {
    const TOPIC: &str = "prompt";
}

pub struct Posting {
    pub(super) posted: Posted,
    /// The chat follows the conversation that asks, so words there need not quote the prompt.
    pub(super) is_followed: bool,
    pub(super) was_shown: bool,
    /// `None` until it is shown as it is now, which may wait for an earlier prompt in its chat.
    shown: Option<(SystemTime, Form)>,
}

impl Posting {
    pub fn new(chat: Address, about: MessageId, is_followed: bool) -> Self {
        Self { posted: Posted { id: PromptId::random(), chat, about }, is_followed, was_shown: false, shown: None }
    }

    /// In the place of an earlier prompt, which has this id.
    pub fn replacing(mut self, id: PromptId) -> Self {
        self.posted.id = id;
        self
    }

    pub(super) fn is_in(&self, chat: &Address) -> bool {
        self.posted.chat.is_same_chat(chat)
    }

    pub(super) fn is_due(&self) -> bool {
        self.shown.is_none()
    }

    pub(super) fn mark_shown(&mut self, form: &Form, at: SystemTime) {
        (self.shown, self.was_shown) = (Some((at, form.clone())), true);
    }

    pub(super) fn mark_outdated(&mut self) {
        self.shown = None;
    }

    pub(super) fn shown_at(&self) -> Option<SystemTime> {
        self.shown.as_ref().map(|(at, _)| *at)
    }

    pub(super) fn choices(&self) -> usize {
        self.shown.as_ref().map_or(0, |(_, form)| form.choices.len())
    }

    pub(super) fn takes_words(&self) -> bool {
        self.shown.as_ref().is_some_and(|(_, form)| form.free_answer)
    }

    pub(super) fn as_request(&self) -> Option<OpenRequest> {
        let (_, Form { text, choices, .. }) = self.shown.as_ref()?;
        let blanked = |text: &String| secrets::redact(text).into_owned();
        Some(OpenRequest {
            id: self.posted.id.clone(),
            text: blanked(text),
            choices: choices.iter().map(blanked).collect(),
        })
    }

    pub(super) fn fits(&self, selection: &Selection, request: Option<&Request>) -> bool {
        match selection {
            Selection::Chosen(chosen) => {
                chosen.iter().all(|index| *index < self.choices()) && (chosen.len() == 1 || self.takes_words())
            }
            Selection::Words(_) if selection.yes_or_no().is_some() && request.is_some() => true,
            Selection::Words(_) => self.takes_words() || request.is_some_and(Request::takes_instructions),
        }
    }

    /// What a typed message chooses, unless it is an ordinary message. `is_same_lane` says that it goes where the prompt
    /// came from.
    pub(super) fn read(&self, message: &Incoming, request: Option<&Request>, is_same_lane: bool) -> Option<Selection> {
        let (words, selection) = (message.message.trim(), Selection::typed(&message.message, self.choices()));
        let is_short = selection.is_one_number() || (selection.yes_or_no().is_some() && request.is_some());
        let is_instruction = request.is_some_and(Request::takes_instructions)
            && self.came_before(message)
            && words.parse::<u32>().is_err()
            && !words.starts_with('/');
        let is_own_task = message.plan || message.alongside;
        let counts_words = self.is_followed && is_same_lane && (self.takes_words() || is_instruction);
        (!is_own_task && (counts_words || (is_short && !message.from.abilities.answers))).then_some(selection)
    }

    /// By the clock of the chat service, which gives whole seconds.
    fn came_before(&self, message: &Incoming) -> bool {
        let sent = u64::try_from(message.sent_at.unwrap_or(message.timestamp)).ok().filter(|sent| *sent > 0);
        let latest = sent.map(|sent| UNIX_EPOCH + Duration::from_millis(sent) + Duration::from_secs(1));
        self.shown_at().is_some_and(|at| latest.is_none_or(|latest| at < latest))
    }
}
