//! Work beside the running turn: side questions, and messages that are not to wait.

use anyhow::Result;
use shared::protocol::message::{Incoming, Kind, Outgoing, without_prompt_mark};

use super::{Dispatcher, refusal};
use crate::agent::Tag;
use crate::approvals::Trust;
use crate::lanes::{Waiting, Worker};
use crate::limits::Payer;
use crate::store::Claimed;
use crate::worker_id::WorkerId;

impl Dispatcher {
    /// The claimed message ends when the agent has answered.
    pub(super) fn ask_aside(&mut self, claimed: Claimed, message: &Incoming, question: String) -> Result<()> {
        let conversation = self.store.history.current_conversation(&message.lane_id())?;
        let (worker, profile) = (WorkerId::of(&conversation), self.store.profile(&conversation));
        let answering = self.lanes.turn(&worker).map_or(&profile, |turn| turn.profile());
        if !answering.descriptor().answers_side_questions {
            return self.store.refuse(claimed, "Only Claude Code answers side questions. /bg works with any agent.");
        }
        if let Some(reason) = self.reached_cap(&worker.lane, &Payer::of(message), &message.from)? {
            return self.store.refuse(claimed, &reason);
        }
        if self.lanes.turn(&worker).is_none() {
            let conversation = crate::store::handover::to(&self.store.history, conversation, &profile)?;
            let is_trusted = self.view().trust(&conversation, &profile)? == Trust::Given;
            if let Err(error) = self.ensure_agent(&conversation, profile, is_trusted, &message.from.channel) {
                return self.store.refuse(claimed, &refusal(error)?);
            }
        }
        self.lanes.open(&worker).ask_aside(claimed, question);
        Ok(())
    }

    pub(super) fn on_side_answer(
        &mut self,
        worker: &WorkerId,
        tag: &Tag,
        answer: Result<String, String>,
    ) -> Result<()> {
        let Some(claimed) = self.lanes.open(worker).take_side_questions(Some(tag)).pop() else { return Ok(()) };
        let reply = match answer {
            Ok(words) => claimed.message().respond(Kind::Reply, without_prompt_mark(&words)),
            Err(said) => {
                claimed.message().respond(Kind::Error, format!("I got no answer to that side question. {said}"))
            }
        };
        self.store.reply(claimed, Outgoing { heading: Some("Side question".into()), ..reply })
    }

    /// A message that waits only for its folder stays in its conversation. Any other goes on in a copy, as with `/bg`.
    pub(super) fn run_alongside(&mut self, worker: &WorkerId, waiting: Waiting) -> Result<()> {
        if self.lanes.get(worker).is_some_and(Worker::is_idle) && self.lanes.waiting_in(worker).count() == 1 {
            self.lanes.line_up(worker, Waiting { is_alongside: true, ..waiting });
            return Ok(());
        }
        let Ok(message) = self.store.peek(&waiting.place.name) else { return Ok(()) };
        let message = Incoming { alongside: true, ..message };
        self.store.rewrite_waiting(&waiting.place.name, &message)?;
        self.lanes.remove_waiting(&waiting.place.name);
        self.line_up(waiting.place, message, waiting.task)
    }
}
