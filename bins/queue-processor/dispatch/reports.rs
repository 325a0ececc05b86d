//! What agents report, whether or not a message of ours is running.

use crate::limits::shares::{self, Share};
use crate::limits::subscription;
use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::base::{crash, text};
use shared::protocol::usage::Usage;
use shared::service::logging;
use shared::store::history::{Models, TurnId};

use super::Dispatcher;
use crate::agent::{Activity, Event, Failure, Gate, Order, Report, RequestId, ToolCall};
use crate::lanes::{Stop, WarmAgent, Worker};
use crate::limits::{Payer, budgets};
use crate::prepare::skills;
use crate::store::{background, handover, unheard};

/// Usage that is not saved yet. That is done after the reply has left.
struct Charge {
    record: TurnId,
    payer: Payer,
    usage: Usage,
    shares: Vec<Share>,
}

impl Dispatcher {
    pub(super) fn on_event(&mut self, worker: &WorkerId, Report { agent, event, .. }: Report) -> Result<()> {
        if !self.lanes.get_mut(worker).is_some_and(|state| state.accept_event(agent, &event)) {
            return Ok(());
        }
        self.note_sign_of_life(worker, &event)?;
        let Some(launch) = self.lanes.agent(worker).map(WarmAgent::launch) else { return Ok(()) };
        let (conversation, profile, history) = (launch.conversation, &launch.profile, &self.store.history);
        match event {
            Event::Text(_) | Event::Passage(_) | Event::Break(_) | Event::Thinking(_) | Event::Retrying(_) => Ok(()),
            Event::Activity(activity) => self.on_activity(worker, activity),
            Event::BackgroundTasks(tasks) => {
                background::record(&self.store, worker, self.view().audience(worker)?.chat, &tasks)?;
                if let Some(agent) = self.lanes.agent_mut(worker) {
                    agent.set_tasks(tasks);
                }
                Ok(())
            }
            Event::SideAnswer(tag, answer) => self.on_side_answer(worker, &tag, answer),
            Event::Session(session) => {
                let is_known =
                    history.conversation(conversation)?.is_some_and(|it| it.session.as_ref() == Some(&session));
                if is_known { Ok(()) } else { history.set_session(conversation, Some(&session), false) }
            }
            Event::Context { used, size } => history.without_sync(|| history.set_context(conversation, used, size)),
            Event::Tool { request, call, planning } => self.on_tool(worker, request, &call, planning),
            Event::ToolError(said) => match self.lanes.get(worker).and_then(Worker::record) {
                Some(record) => history.without_sync(|| history.add_tool_error(record, &said)),
                None => Ok(()),
            },
            Event::ToolDone { call, failed } => self.on_tool_done(worker, &call, failed),
            Event::Ask(request, ask) => self.on_ask(worker, request, ask),
            Event::Mcp(request, message) => self.serve_tools(worker, request, &message),
            Event::Withdrawn(request) => self.withdraw_requests(worker, Some(&request)),
            Event::Usage(usage) => {
                let charge = self.charge(worker, Usage { cost: profile.cost(usage), ..usage })?;
                self.record_charge(charge)
            }
            Event::SessionCost(total) => {
                let cost = Some(handover::newly_billed(history, conversation, total)?);
                let charge = self.charge(worker, Usage { cost, ..Usage::default() })?;
                self.record_charge(charge)
            }
            Event::Models(models) => history.without_sync(|| history.set_note(&profile.name, &Models(models))),
            Event::End { tags, outcome, spent } => {
                let spent = spent.map(|usage| Usage { cost: profile.cost(usage), ..usage });
                let charge = spent.map(|usage| self.charge(worker, usage)).transpose()?;
                self.on_end(worker, &tags, outcome)?;
                charge.map_or(Ok(()), |charge| self.record_charge(charge))?;
                budgets::publish(&self.store)
            }
            Event::Warning(warning) => {
                tracing::warn!("{warning}");
                self.store.tell_owner(format!("⚠️ {warning}"))
            }
            Event::Windows(windows) => subscription::record(&self.store, &profile.name, windows)?
                .into_iter()
                .try_for_each(|it| self.store.tell_owner(it)),
            Event::ExtraUsage { until } => {
                let news = budgets::news_of_extra_usage(&self.store, &profile.name, until)?;
                news.map_or(Ok(()), |news| self.store.tell_owner(news))
            }
            Event::SessionLost => {
                self.drop_session(worker)?;
                self.take_turn(worker).map_or(Ok(()), |turn| self.run_again(worker, turn))
            }
            Event::Unusable(outage) => {
                self.release(worker)?;
                self.fail(worker, Failure::Outage(outage))
            }
            Event::Died(cause) => {
                tracing::warn!("the agent of {worker} died: {cause}");
                self.release(worker)?;
                self.on_death(worker, cause)
            }
        }
    }

    /// An event that shows the model at work proves that it has the conversation's messages, and ends a hold.
    fn note_sign_of_life(&mut self, worker: &WorkerId, event: &Event) -> Result<()> {
        let Some(turn) = self.lanes.turn_mut(worker) else { return Ok(()) };
        let (was_heard, history) = (turn.was_heard(), &self.store.history);
        if !turn.take_in(event) {
            return Ok(());
        }
        if !was_heard {
            history.without_sync(|| unheard::forget(history, turn.conversation()))?;
        }
        self.holds.end(&turn.profile().name).into_iter().try_for_each(|notice| self.store.publish(notice))
    }

    fn on_activity(&mut self, worker: &WorkerId, activity: Activity) -> Result<()> {
        if let Some(agent) = self.lanes.agent_mut(worker) {
            agent.set_activity(activity);
        }
        if activity == Activity::Idle { self.close_unprompted(worker, "", false) } else { Ok(()) }
    }

    /// The record that the agent's work goes on, and who pays for it.
    pub(super) fn account(&mut self, worker: &WorkerId) -> Result<(TurnId, Payer)> {
        match self.lanes.turn(worker).and_then(|turn| Some((turn.running().first()?.record, turn.payer().clone()))) {
            Some(running) => Ok(running),
            None => Ok((self.open_unprompted(worker)?, Payer::Background)),
        }
    }

    /// The record of the work that no message asked for.
    pub(super) fn open_unprompted(&mut self, worker: &WorkerId) -> Result<TurnId> {
        let open = self.lanes.agent(worker).and_then(WarmAgent::unprompted);
        let record = open.map_or_else(|| self.store.history.begin_turn(worker.conversation, "agent", None), Ok)?;
        if let Some(agent) = self.lanes.agent_mut(worker) {
            agent.replace_unprompted(Some(record));
        }
        Ok(record)
    }

    pub(super) fn close_unprompted(&mut self, worker: &WorkerId, written: &str, has_failed: bool) -> Result<()> {
        let open = self.lanes.agent_mut(worker).and_then(|agent| agent.replace_unprompted(None));
        if open.is_some() && self.lanes.turn(worker).is_none() {
            self.end_snapshot(worker, false);
        }
        open.map_or(Ok(()), |record| self.store.history.end_turn(record, written, has_failed))
    }

    fn on_tool(&mut self, worker: &WorkerId, request: RequestId, call: &ToolCall, planning: bool) -> Result<()> {
        let (record, payer) = self.account(worker)?;
        // A turn goes on only through a tool call, so that is where a cap stops it.
        match (self.reached_cap(&worker.lane, &payer, &self.view().audience(worker)?.chat)?, self.lanes.turn(worker)) {
            (Some(reason), Some(_)) => self.interrupt(worker, Stop::asked(format!("I stopped. {reason}")))?,
            (Some(_), None) => self.release(worker)?,
            (None, _) => {}
        }
        // Synced before the tool may run: after a crash, this is how it is known not to run the message again.
        let history = &self.store.history;
        history.with_sync(|| history.begin_tool_call(record, &call.id, &call.name, &call.input))?;
        crash::point("tool-recorded");
        if let Some(turn) = self.lanes.turn_mut(worker) {
            turn.note_tool(&call.action);
        }
        let gate = match (
            self.view().gate(worker, &call.action, planning),
            self.lanes.turn(worker).zip(self.lanes.agent(worker)),
        ) {
            (_, Some((turn, _))) if turn.stop().is_some() => Gate::Deny("The turn is being stopped.".into()),
            (Gate::Pass, Some((turn, agent)))
                if call.action.reaches_the_machine()
                    && skills::rights_would_carry_over(turn.skills(), &agent.launch().knowledge.skills) =>
            {
                Gate::Ask
            }
            (gate, _) => gate,
        };
        self.lanes.order(worker, Order::Gate(request, gate));
        Ok(())
    }

    fn on_tool_done(&self, worker: &WorkerId, call: &str, failed: bool) -> Result<()> {
        let (Some(record), history) = (self.lanes.get(worker).and_then(Worker::record), &self.store.history) else {
            return Ok(());
        };
        // Only the tool's name is logged, as its input may hold secrets.
        if let Some(name) = history.without_sync(|| history.end_tool_call(record, call, failed))? {
            logging::append(&self.store.home, "activity", &text::excerpt(&format!("{worker} {name}"), 200));
        }
        Ok(())
    }

    fn charge(&mut self, worker: &WorkerId, usage: Usage) -> Result<Charge> {
        let (record, payer) = self.account(worker)?;
        if let Some(turn) = self.lanes.turn_mut(worker) {
            turn.add_usage(usage);
        }
        Ok(Charge { record, usage, shares: self.view().shares(worker, &payer), payer })
    }

    fn record_charge(&self, Charge { record, payer, usage, shares }: Charge) -> Result<()> {
        let (history, today) = (&self.store.history, self.store.settings().now().date());
        history.without_sync(|| {
            shares::add(history, today, &shares, usage)?;
            history.add_usage(record, today, payer.key(), usage)
        })
    }
}
