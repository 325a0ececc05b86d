//! Showing prompts in chats, and taking them away again.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use shared::protocol::choices::Form;
use shared::protocol::message::{Address, Kind, Outgoing};
use shared::store::live;
use tokio::time::Instant;

use super::Dispatcher;
use crate::agent::RequestId;
use crate::prompts::{Posted, Posting, Prompt, Purpose, Recorded, Retraction};
use crate::store::deletion;
use crate::worker_id::WorkerId;

/// A picker that takes any words would otherwise swallow a message days later.
const WORDS_AWAITED: Duration = Duration::from_secs(120);
/// Files are stamped by a clock that runs up to this much behind.
const CLOCK_TICK: Duration = Duration::from_millis(4);

impl Dispatcher {
    pub(super) fn open_prompt(&mut self, prompt: Prompt, posting: Posting) -> Result<()> {
        let replaced = self.prompts.open(prompt, posting);
        self.update_prompts(replaced)
    }

    pub(super) fn close_typed_pickers(&mut self, chat: &Address) -> Result<()> {
        let closed = self.prompts.close_typed_pickers(chat);
        self.update_prompts(closed)
    }

    /// Takes back what the worker's agent has asked: one request, or all.
    pub(super) fn withdraw_requests(&mut self, worker: &WorkerId, only: Option<&RequestId>) -> Result<()> {
        let withdrawn = self.prompts.withdraw(worker, only);
        self.update_prompts(withdrawn)
    }

    /// The requests of an earlier processor can no longer be answered, but the buttons of its pickers can.
    pub(super) fn recover_prompts(&mut self) -> Result<()> {
        live::publish_requests(&self.store.home, Vec::new())?;
        for Recorded { posted, picker } in self.store.history.notes()? {
            match picker {
                Some((worker, picker)) if posted.chat.abilities.answers && !picker.form().free_answer => {
                    self.prompts.restore(posted, worker, picker);
                }
                Some(_) => self.retract(posted, "This list is closed.", true)?,
                None => self.retract(posted, "This question was cancelled because TinyClaw restarted.", true)?,
            }
        }
        Ok(())
    }

    /// Takes closed prompts away, and shows those that waited behind them.
    pub(super) fn update_prompts(&mut self, closed: Vec<Retraction>) -> Result<()> {
        for Retraction(posted, note) in closed {
            self.retract(posted, note, true)?;
        }
        self.show_prompts()
    }

    /// Publishing a prompt again under its id updates it in place.
    pub(super) fn show_prompts(&mut self) -> Result<()> {
        while let Some((posted, prompt)) = self.prompts.next_to_show() {
            let store = &self.store;
            let (form, patience) = match &prompt.purpose {
                Purpose::Picker(picker) => (picker.form(), picker.form().free_answer.then_some(WORDS_AWAITED)),
                Purpose::Request(request) => {
                    let mut form = request.form(store)?;
                    let origin = self
                        .view()
                        .origin(&prompt.worker)?
                        .filter(|_| !(request.is_for_anyone() && prompt.worker.is_confined()));
                    form.text.extend(origin.map(|origin| format!("\n\nThis comes from {origin}.")));
                    (form, Some(store.settings().agent_of(&prompt.worker.lane).approval_timeout))
                }
            };
            let picker = match &prompt.purpose {
                Purpose::Picker(picker) => Some((prompt.worker.clone(), picker.clone())),
                Purpose::Request(_) => None,
            };
            let blocking = Some(picker.is_none());
            let conversation = store.history.conversation(prompt.worker.conversation)?.map(|it| it.id);
            let expires = patience.map(|patience| Instant::now() + patience);
            self.prompts.mark_shown(&posted.id, &form, SystemTime::now() - CLOCK_TICK, expires);
            store.history.set_note(posted.id.as_str(), &Recorded { posted: posted.clone(), picker })?;
            let (Form { text, choices, free_answer, files }, Posted { id, chat, about }) = (form, posted);
            let prompt = Outgoing::new(chat, Kind::Prompt, text);
            let prompt =
                Outgoing { prompt_id: Some(id), message_id: about, choices, free_answer, files, blocking, ..prompt };
            if let Some(conversation) = conversation {
                deletion::note_sent_files(store, conversation, &prompt)?;
            }
            store.publish(prompt)?;
        }
        self.store.publish_requests(self.prompts.owners_requests())
    }

    pub(super) fn retract(&self, Posted { id, chat, about }: Posted, note: &str, quiet: bool) -> Result<()> {
        // A fleeting chat has no buttons to lose, and has probably gone.
        if !(quiet && chat.abilities.fleeting) {
            let notice = Outgoing::new(chat, Kind::Notice, note);
            self.store.publish(Outgoing { prompt_id: Some(id.clone()), message_id: about, quiet, ..notice })?;
        }
        self.store.history.forget_note::<Recorded>(id.as_str())
    }
}
