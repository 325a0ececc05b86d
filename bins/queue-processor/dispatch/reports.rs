//! What agents report, whether or not a message of ours is running.

use anyhow::Result;
use shared::base::{crash, text};
use shared::protocol::message::LaneId;
use shared::protocol::usage::Usage;
use shared::service::logging;
use shared::store::history::{ConversationId, Models, TurnId};

use super::Dispatcher;
use crate::agent::{Activity, Event, Failure, Gate, Order, Report, RequestId, ToolCall};
use crate::lanes::{Lane, Stop, WarmAgent};
use crate::limits::{Payer, budgets};
use crate::prepare::skills;
use crate::store::{background, handover, unheard};

/// Usage that its turn knows of, and that the history is yet to be told: the reply need not wait for that.
struct Charge {
    record: TurnId,
    payer: Payer,
    usage: Usage,
}

impl Dispatcher {
    pub(super) fn on_event(&mut self, Report { lane, agent, event }: Report) -> Result<()> {
        let lane = &lane;
        if !self.lanes.get_mut(lane).is_some_and(|state| state.hear(agent, &event)) {
            return Ok(());
        }
        self.note_sign_of_life(lane, &event)?;
        let Some(launch) = self.lanes.agent(lane).map(WarmAgent::launch) else { return Ok(()) };
        let (conversation, profile, history) = (launch.conversation, &launch.profile, &self.store.history);
        match event {
            Event::Text(_) | Event::Passage(_) | Event::Break(_) | Event::Thinking(_) | Event::Retrying(_) => Ok(()),
            Event::Activity(activity) => self.on_activity(lane, activity),
            Event::BackgroundTasks(tasks) => {
                background::record(&self.store, lane, self.view().audience(lane)?.chat, &tasks)
            }
            Event::Session(session) => {
                let is_known =
                    history.conversation(conversation)?.is_some_and(|it| it.session.as_ref() == Some(&session));
                if is_known { Ok(()) } else { history.set_session(conversation, Some(&session), false) }
            }
            Event::Context { used, size } => history.without_sync(|| history.set_context(conversation, used, size)),
            Event::Tool { request, call, planning } => self.on_tool(lane, conversation, request, &call, planning),
            Event::ToolDone { call, failed } => self.on_tool_done(lane, &call, failed),
            Event::Ask(request, ask) => self.on_ask(lane, request, ask),
            Event::Mcp(request, message) => {
                let answer = self.serve_tools(lane, conversation, &message)?;
                self.lanes.order(lane, Order::Mcp(request, answer));
                Ok(())
            }
            Event::Withdrawn(request) => self.withdraw_requests(lane, Some(&request)),
            Event::Usage(usage) => {
                let charge = self.charge(lane, conversation, Usage { cost: profile.cost(usage), ..usage })?;
                self.record_charge(charge)
            }
            Event::SessionCost(total) => {
                let cost = Some(handover::newly_billed(history, conversation, total)?);
                let charge = self.charge(lane, conversation, Usage { cost, ..Usage::default() })?;
                self.record_charge(charge)
            }
            Event::Models(models) => history.without_sync(|| history.set_note(&profile.name, &Models(models))),
            Event::End { tags, outcome, spent } => {
                let spent = spent.map(|usage| Usage { cost: profile.cost(usage), ..usage });
                let charge = spent.map(|usage| self.charge(lane, conversation, usage)).transpose()?;
                self.on_end(lane, conversation, &tags, outcome)?;
                charge.map_or(Ok(()), |charge| self.record_charge(charge))?;
                budgets::publish(&self.store)
            }
            Event::Warning(warning) => {
                tracing::warn!("{warning}");
                self.store.tell_owner(format!("⚠️ {warning}"))
            }
            Event::ExtraUsage { until } => {
                let news = budgets::news_of_extra_usage(&self.store, &profile.name, until)?;
                news.map_or(Ok(()), |news| self.store.tell_owner(news))
            }
            Event::SessionLost => {
                self.drop_session(lane, conversation)?;
                self.take_turn(lane).map_or(Ok(()), |turn| self.run_again(lane, turn))
            }
            Event::Unusable(outage) => {
                self.release(lane)?;
                self.fail(lane, Failure::Outage(outage))
            }
            Event::Died(cause) => {
                tracing::warn!("the agent of {lane} died: {cause}");
                self.release(lane)?;
                self.on_death(lane, cause)
            }
        }
    }

    /// An event that shows the model at work proves that it has the conversation's messages, and ends a hold.
    fn note_sign_of_life(&mut self, lane: &LaneId, event: &Event) -> Result<()> {
        let Some(turn) = self.lanes.turn_mut(lane) else { return Ok(()) };
        let (was_heard, history) = (turn.was_heard(), &self.store.history);
        if !turn.take_in(event) {
            return Ok(());
        }
        if !was_heard {
            history.without_sync(|| unheard::forget(history, turn.conversation()))?;
        }
        self.holds.end(&turn.profile().name).into_iter().try_for_each(|notice| self.store.publish(notice))
    }

    fn on_activity(&mut self, lane: &LaneId, activity: Activity) -> Result<()> {
        if let Some(agent) = self.lanes.agent_mut(lane) {
            agent.set_activity(activity);
        }
        if activity == Activity::Idle { self.close_unprompted(lane, "", false) } else { Ok(()) }
    }

    /// The record that the agent's work goes on, and who pays for it.
    pub(super) fn account(&mut self, lane: &LaneId, conversation: ConversationId) -> Result<(TurnId, Payer)> {
        match self.lanes.turn(lane).and_then(|turn| Some((turn.running().first()?.record, turn.payer().clone()))) {
            Some(running) => Ok(running),
            None => Ok((self.open_unprompted(lane, conversation)?, Payer::Background)),
        }
    }

    /// The record of the work that no message asked for.
    pub(super) fn open_unprompted(&mut self, lane: &LaneId, conversation: ConversationId) -> Result<TurnId> {
        let open = self.lanes.agent(lane).and_then(WarmAgent::unprompted);
        let record = open.map_or_else(|| self.store.history.begin_turn(conversation, "agent", None), Ok)?;
        if let Some(agent) = self.lanes.agent_mut(lane) {
            agent.replace_unprompted(Some(record));
        }
        Ok(record)
    }

    pub(super) fn close_unprompted(&mut self, lane: &LaneId, written: &str, has_failed: bool) -> Result<()> {
        let open = self.lanes.agent_mut(lane).and_then(|agent| agent.replace_unprompted(None));
        if open.is_some() && self.lanes.turn(lane).is_none() {
            self.end_snapshot(lane, false);
        }
        open.map_or(Ok(()), |record| self.store.history.end_turn(record, written, has_failed))
    }

    fn on_tool(
        &mut self,
        lane: &LaneId,
        conversation: ConversationId,
        request: RequestId,
        call: &ToolCall,
        planning: bool,
    ) -> Result<()> {
        let (record, payer) = self.account(lane, conversation)?;
        // A turn goes on only through a tool call, so that is where a cap stops it.
        match (self.reached_cap(&payer, &self.view().audience(lane)?.chat)?, self.lanes.turn(lane)) {
            (Some(reason), Some(_)) => self.interrupt(lane, Stop::asked(format!("I stopped. {reason}")))?,
            (Some(_), None) => self.release(lane)?,
            (None, _) => {}
        }
        // Synced before the tool may run: after a crash, this is how it is known not to run the message again.
        let history = &self.store.history;
        history.with_sync(|| history.begin_tool_call(record, &call.id, &call.name, &call.input))?;
        crash::point("tool-recorded");
        if let Some(turn) = self.lanes.turn_mut(lane) {
            turn.note_tool(&call.action);
        }
        let gate =
            match (self.view().gate(lane, &call.action, planning), self.lanes.turn(lane).zip(self.lanes.agent(lane))) {
                (_, Some((turn, _))) if turn.stop().is_some() => Gate::Deny("The turn is being stopped.".into()),
                (Gate::Pass, Some((turn, agent)))
                    if call.action.reaches_the_machine()
                        && skills::rights_would_carry_over(turn.skills(), &agent.launch().knowledge.skills) =>
                {
                    Gate::Ask
                }
                (gate, _) => gate,
            };
        self.lanes.order(lane, Order::Gate(request, gate));
        Ok(())
    }

    fn on_tool_done(&self, lane: &LaneId, call: &str, failed: bool) -> Result<()> {
        let (Some(record), history) = (self.lanes.get(lane).and_then(Lane::record), &self.store.history) else {
            return Ok(());
        };
        // Only the tool's name is logged, as its input may hold secrets.
        if let Some(name) = history.without_sync(|| history.end_tool_call(record, call, failed))? {
            logging::append(&self.store.home, "activity", &text::excerpt(&format!("{lane} {name}"), 200));
        }
        Ok(())
    }

    fn charge(&mut self, lane: &LaneId, conversation: ConversationId, usage: Usage) -> Result<Charge> {
        let (record, payer) = self.account(lane, conversation)?;
        if let Some(turn) = self.lanes.turn_mut(lane) {
            turn.add_usage(usage);
        }
        Ok(Charge { record, payer, usage })
    }

    fn record_charge(&self, Charge { record, payer, usage }: Charge) -> Result<()> {
        let (history, today) = (&self.store.history, self.store.settings().now().date());
        history.without_sync(|| history.add_usage(record, today, payer.key(), usage))
    }
}
