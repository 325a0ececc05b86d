//! The end of a turn: replying, failing, or putting its messages back in line.

use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::base::clock::{self, Millis};
use shared::base::text;
use shared::config::settings::Profile;
use shared::protocol::message::Role;
use shared::protocol::message::{Kind, Outgoing, without_prompt_mark};
use shared::store::history::{ReceiptState, Spent};

use super::Dispatcher;
use super::outages::Tell;
use crate::agent::{Failure, Outage, Tag};
use crate::lanes::ending::{self, AfterRejection, Circumstances, Ending};
use crate::lanes::{Running, Task, Turn, TurnText, WarmAgent, Worker, attempt};
use crate::store::{Attempt, Claimed, handover, unheard, unseen};

/// The place in line of a message that its session has already, so that nothing comes in between.
const FIRST: Millis = Millis::MIN;

impl Dispatcher {
    pub(super) fn on_end(&mut self, worker: &WorkerId, tags: &[Tag], outcome: Result<String, Failure>) -> Result<()> {
        let turn = self.lanes.turn(worker);
        let (is_ours, is_stopping) = (turn.is_some_and(|it| it.has_any(tags)), turn.and_then(Turn::stop).is_some());
        if is_ours {
            // What background work had to report may have gone into this turn. Its next step opens a new record.
            self.close_unprompted(worker, "", false)?;
        }
        match outcome {
            Ok(last_passage) if is_ours => self.succeed(worker, tags, &last_passage),
            Err(failure) if is_ours || is_stopping => self.fail(worker, failure),
            outcome if tags.is_empty() => self.end_unprompted(worker, &outcome),
            _ => {
                self.take_text(worker);
                Ok(())
            }
        }
    }

    fn take_text(&mut self, worker: &WorkerId) -> TurnText {
        self.lanes.get_mut(worker).map(Worker::take_text).unwrap_or_default()
    }

    /// Makes the worker idle, and takes its preview away.
    pub(super) fn take_turn(&mut self, worker: &WorkerId) -> Option<Turn> {
        self.end_snapshot(worker, false);
        self.lanes
            .get_mut(worker)?
            .end_turn()
            .inspect(|turn| self.store.remove_snapshot(turn.preview().path(&self.store.home)))
    }

    fn succeed(&mut self, worker: &WorkerId, tags: &[Tag], last_passage: &str) -> Result<()> {
        let text = self.take_text(worker).finished(last_passage);
        let Some(turn) = self.lanes.get_mut(worker).and_then(Worker::end_turn) else { return Ok(()) };
        let (store, history) = (&self.store, &self.store.history);
        self.holds.end(&turn.profile().name).into_iter().try_for_each(|notice| store.publish(notice))?;
        handover::caught_up(history, turn.conversation())?;
        if turn.usage().is_none_or(|usage| usage.cost.is_none()) {
            let unpriced = Spent { unpriced: 1, ..Spent::default() };
            history
                .without_sync(|| history.add_spending(store.settings().now().date(), turn.payer().key(), unpriced))?;
        }
        let footer = turn
            .usage()
            .filter(|_| store.settings().agent_of(&worker.lane).footer)
            .map(|usage| ending::footer(usage, turn.age()));
        let (took, told, preview) = (turn.age(), turn.caught_up_on().to_vec(), turn.preview().path(&store.home));
        let (done, rest) = turn.split_off(tags);
        let messages: Vec<_> = done.iter().map(|running| running.claimed.message()).collect();
        let (replies, is_last_run) = (ending::replies(&messages, &text, footer.as_deref()), is_one_off(&done));
        let whole = ending::or_done(&text.whole());
        for (running, reply) in done.into_iter().zip(replies) {
            self.send_outcome(worker, running.claimed, reply, &whole)?;
        }
        // The preview goes only after the reply is queued, so that the chat is never without either.
        store.remove_snapshot(preview);
        unseen::seen(store, &worker.lane, &told)?;
        tracing::info!("answered in {worker} after {took:.1?}");
        if is_last_run {
            self.release_unless_working(worker)?;
        }
        if let Some(rest) = rest {
            self.lanes.begin_turn(worker, rest);
        }
        Ok(())
    }

    /// Says whose the reply is and what it has changed. A background task's conversation hears of it too.
    fn send_outcome(&self, worker: &WorkerId, claimed: Claimed, reply: Outgoing, whole: &str) -> Result<()> {
        let reply = self.with_changes(Outgoing { heading: self.view().heading(worker, claimed.message())?, ..reply });
        let mut reply = self.with_pictures(worker, reply)?;
        let asked = claimed.message();
        reply.speak =
            reply.kind == Kind::Reply && asked.role == Role::Owner && self.store.settings().voice.speaks(asked.spoken);
        if claimed.message().alongside {
            unseen::remember(
                &self.store,
                &Outgoing { message: reply.headed(), ..reply.clone() },
                Some(worker.lane.clone()),
            )?;
        }
        self.store.reply_and_record(claimed, reply, Some(whole))
    }

    /// A turn that cannot have changed anything yet is simply run again.
    pub(super) fn on_death(&mut self, worker: &WorkerId, cause: String) -> Result<()> {
        let may_run_again = match self.lanes.turn(worker).map(|turn| (turn, turn.running())) {
            Some((turn, [only])) if turn.stop().is_none() && !turn.used_tools() => {
                let receipt = self.store.history.receipt_for_file(only.claimed.name())?;
                receipt.is_some_and(|receipt| attempt::may_run_again(&receipt, turn.profile()))
            }
            _ => false,
        };
        if !may_run_again {
            return self.fail(worker, Failure::Other(cause));
        }
        let running = self.take_turn(worker).map(Turn::into_running).unwrap_or_default();
        self.requeue(worker, running, (ReceiptState::Waiting, Attempt::Counts), FIRST)
    }

    /// Ends the worker's turn, if it has one, without an answer.
    pub(super) fn fail(&mut self, worker: &WorkerId, failure: Failure) -> Result<()> {
        let text = self.take_text(worker);
        let Some(turn) = self.take_turn(worker) else { return Ok(()) };
        // An interrupt leaves detached and background commands running, and an error leaves steered messages queued.
        if turn.running().len() > 1 || (turn.stop().is_some() && turn.used_tools()) {
            self.release(worker)?;
        }
        // A hold is on the profile as the settings have it, whichever model the conversation has chosen.
        let profile = self.store.settings().profile_named(&turn.profile().name).unwrap_or_default();
        let circumstances = self.circumstances(worker, &turn, &profile, &failure)?;
        let is_probe = circumstances.is_probe;
        let reason = match ending::of_failure(failure, circumstances) {
            Ending::Held(outage) => return self.wait_out(worker, turn, &text, profile, outage),
            Ending::SteppedBack(outage) => {
                self.send_written(&turn, &text)?;
                self.begin_hold(worker, profile, outage, Tell::Nobody)?;
                return self.requeue(
                    worker,
                    count_failure(turn),
                    (ReceiptState::Waiting, Attempt::IsForgiven),
                    clock::now(),
                );
            }
            Ending::ProbeFailed(outage) => {
                for Running { claimed, .. } in turn.into_running() {
                    let error = claimed.message().respond(Kind::Error, "The model is unavailable.").quietly();
                    self.store.reply(claimed, error)?;
                }
                self.release(worker)?;
                self.begin_hold(worker, profile.clone(), outage.clone(), Tell::Owner)?;
                return self.end_hopeless_waits(&profile.name, &outage);
            }
            Ending::Rejected { reason, count, then } => {
                self.store.history.set_rejections(turn.conversation(), count)?;
                if then != AfterRejection::Fail {
                    self.drop_session(worker)?;
                }
                if then == AfterRejection::RunInFreshSession {
                    return self.run_again(worker, turn);
                }
                reason
            }
            Ending::Stopped(stop) => stop.why,
            Ending::Failed(reason) => reason,
        };
        if is_probe {
            // It has failed in another way, so the waiting messages must find out for themselves.
            self.holds.retry_now();
        }
        self.end_in_error(worker, turn, &text.cut_short(), &reason)
    }

    fn circumstances(
        &self,
        worker: &WorkerId,
        turn: &Turn,
        profile: &Profile,
        failure: &Failure,
    ) -> Result<Circumstances> {
        let conversation = self.store.history.conversation(turn.conversation())?;
        let waiting = || turn.running().iter().map(|running| &running.waiting);
        // A fallback's own fallback is not followed.
        let is_chosen = conversation.as_ref().is_some_and(|it| self.store.profile(it).name == profile.name);
        let has_fallback =
            matches!(failure, Failure::Down(_)) && is_chosen && self.view().fallback(&worker.lane, profile).is_some();
        Ok(Circumstances {
            stop: turn.stop().cloned(),
            is_probe: waiting().any(|waiting| waiting.task == Task::Probe),
            can_wait: has_fallback || waiting().all(|waiting| waiting.can_outwait_outage()),
            is_held: self.holds.get(&profile.name).is_some(),
            failures: waiting().map(|waiting| waiting.failures).max().unwrap_or(0),
            rejections: conversation.map_or(0, |conversation| conversation.rejections),
        })
    }

    fn end_in_error(&mut self, worker: &WorkerId, turn: Turn, text: &TurnText, reason: &str) -> Result<()> {
        let (is_stopped, is_known) = (turn.stop().is_some(), turn.stop().is_some_and(|stop| stop.is_known));
        if is_known {
            tracing::info!("a turn in {worker} was stopped: {}", text::excerpt(reason, 200));
        } else {
            tracing::error!("a turn in {worker} failed: {}", text::excerpt(reason, 200));
        }
        let went_unheard = is_stopped && !turn.was_heard() && turn.profile().has_model();
        let (conversation, is_last_run) = (turn.conversation(), is_one_off(turn.running()));
        let whole = ending::with_written(reason, &text.whole());
        for Running { claimed, .. } in turn.into_running() {
            let message = claimed.message();
            if went_unheard && !message.background {
                unheard::add(&self.store.history, conversation, message)?;
            }
            let mut error = if is_stopped {
                message.respond(Kind::Error, reason)
            } else {
                self.store.error_with_retry(&claimed, reason)?
            };
            error.message = ending::with_written(&error.message, &text.without_remarks());
            error.quiet = (message.background && is_known) || self.store.roster().bars(message);
            let history = &self.store.history;
            let record = history.receipt_for_file(claimed.name())?.and_then(|receipt| receipt.turn);
            self.send_outcome(worker, claimed, error, &whole)?;
            if let Some(record) = record.filter(|_| is_known) {
                history.without_sync(|| history.note_stopped(record))?;
            }
        }
        if is_last_run { self.release_unless_working(worker) } else { Ok(()) }
    }

    /// Puts the turn's messages back in line until the outage is over.
    fn wait_out(
        &mut self,
        worker: &WorkerId,
        turn: Turn,
        text: &TurnText,
        profile: Profile,
        outage: Outage,
    ) -> Result<()> {
        self.send_written(&turn, text)?;
        if outage == Outage::Login {
            // Only a new process is sure to read a new login.
            self.release(worker)?;
        }
        let running = if matches!(outage, Outage::Down(_)) { count_failure(turn) } else { turn.into_running() };
        let sender = running.first().map(|running| &running.waiting).filter(|waiting| !waiting.background);
        let whom = sender.map_or(Tell::Owner, |waiting| Tell::OwnerAndSender(&waiting.from, &waiting.message_id));
        self.begin_hold(worker, profile.clone(), outage.clone(), whom)?;
        let state = if matches!(outage, Outage::Outdated(_)) { ReceiptState::Waiting } else { ReceiptState::Held };
        self.requeue(worker, running, (state, Attempt::IsForgiven), FIRST)?;
        self.end_hopeless_waits(&profile.name, &outage)
    }

    /// The model will go on from what it has written, so the reader needs that now.
    fn send_written(&self, turn: &Turn, text: &TurnText) -> Result<()> {
        let written = without_prompt_mark(&text.without_remarks());
        let reader = turn.messages().next_back().filter(|message| !message.background && !written.is_empty());
        reader.map_or(Ok(()), |message| self.store.tell_sender(message, written))
    }

    fn release_unless_working(&mut self, worker: &WorkerId) -> Result<()> {
        if self.lanes.agent(worker).is_some_and(WarmAgent::works_in_background) { Ok(()) } else { self.release(worker) }
    }

    /// Drops a session that is missing or that the API refuses. The next attempt is given the recent history instead.
    pub(super) fn drop_session(&mut self, worker: &WorkerId) -> Result<()> {
        tracing::warn!("conversation {} goes on in a fresh session", worker.conversation);
        self.release(worker)?;
        self.store.history.set_session(worker.conversation, None, false)
    }

    /// For a turn that has ended through no fault of its messages.
    pub(super) fn run_again(&mut self, worker: &WorkerId, turn: Turn) -> Result<()> {
        self.requeue(worker, turn.into_running(), (ReceiptState::Waiting, Attempt::IsForgiven), FIRST)
    }

    /// `sent` is their new place in line.
    fn requeue(
        &mut self,
        worker: &WorkerId,
        all: Vec<Running>,
        (state, attempt): (ReceiptState, Attempt),
        sent: Millis,
    ) -> Result<()> {
        for Running { claimed, mut waiting, .. } in all {
            self.store.requeue(claimed, state, attempt)?;
            waiting.place.sent = sent;
            self.lanes.line_up(worker, waiting);
        }
        Ok(())
    }

    /// The agent finished a turn that it began by itself, as it does when background work ends.
    fn end_unprompted(&mut self, worker: &WorkerId, outcome: &Result<String, Failure>) -> Result<()> {
        let ending::Unprompted { said, whole } = ending::unprompted(self.take_text(worker), outcome);
        if let Err(failure) = outcome {
            tracing::warn!("following up on background work in {worker} failed: {failure:?}");
        }
        if let Some(said) = said {
            let notice = Outgoing::new(self.view().usual_chat(&worker.lane)?, Kind::Notice, said);
            self.store
                .publish(self.with_changes(Outgoing { agent: worker.lane.agent().map(str::to_owned), ..notice }))?;
        }
        self.open_unprompted(worker)?;
        self.close_unprompted(worker, &whole, outcome.is_err())
    }
}

/// A run's own conversation gets no second message, so its agent would stay warm for nothing.
fn is_one_off(ended: &[Running]) -> bool {
    ended.iter().any(|running| {
        let message = running.claimed.message();
        message.alongside || message.job.as_ref().is_some_and(|job| job.fresh)
    })
}

/// The turn has found the model down.
fn count_failure(turn: Turn) -> Vec<Running> {
    let mut all = turn.into_running();
    for running in &mut all {
        running.waiting.failures += 1;
    }
    all
}
