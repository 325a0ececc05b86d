//! Asking whether old messages are still wanted, and acting on the answer.

use anyhow::Result;
use shared::base::{clock, text};
use shared::protocol::message::{Address, Incoming, Kind, MessageId};
use shared::store::queue::Place;
use tokio::time::Instant;

use super::Dispatcher;
use crate::limits::backlog::{self, Held, Verdict};
use crate::prompts::{Picker, Posting, Prompt, Purpose};
use crate::worker_id::WorkerId;

impl Dispatcher {
    /// Holds an old message back or skips it, unless its chat wants it run. Returns whether it did.
    pub(super) fn stop_if_old(&mut self, place: &Place, message: &Incoming) -> Result<bool> {
        let history = &self.store.history;
        if !backlog::is_old(message, clock::now()) || history.receipt(&message.from, &message.message_id)?.is_some() {
            return Ok(false);
        }
        let verdict = history.note::<Verdict>(&backlog::key(&message.from))?;
        match verdict.filter(|verdict| message.sent_at.is_some_and(|at| at < verdict.at)) {
            Some(Verdict { run: true, .. }) => return Ok(false),
            Some(Verdict { run: false, .. }) => {
                if let Some(claimed) = self.claim_without_waiting(&place.name, message.clone())? {
                    self.store.reply(
                        claimed,
                        message.respond(Kind::Error, "Skipped, as it was more than a day old.").quietly(),
                    )?;
                }
            }
            None => self.backlog.hold(place.clone(), message, Instant::now()),
        }
        Ok(true)
    }

    pub(super) fn ask_about_backlogs(&mut self) -> Result<()> {
        while let Some(Held { chat, lane, places, oldest, .. }) = self.backlog.next_to_ask(Instant::now()) {
            let (count, since) =
                (text::count(places.len(), "message"), clock::local(oldest, &self.store.settings().timezone));
            let question = format!(
                "While I was away, {count} came that I have not answered, the first on {since}. Should I still run \
                 those that are more than a day old? They will wait until you decide. /queue shows this question again."
            );
            let (worker, picker) =
                (WorkerId::of(&self.store.history.current_conversation(&lane)?), Picker::run_or_skip(question));
            self.open_prompt(
                Prompt { worker, purpose: Purpose::Picker(picker) },
                Posting::new(chat, MessageId::default(), true),
            )?;
        }
        Ok(())
    }

    pub(super) fn settle_backlog(&mut self, chat: &Address, run: bool) -> Result<()> {
        self.store.history.set_note(&backlog::key(chat), &Verdict { at: clock::now(), run })?;
        self.backlog.take(chat).into_iter().try_for_each(|place| self.admit(place))
    }
}
