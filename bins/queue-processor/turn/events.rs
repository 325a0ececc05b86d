//! What agents report, whether or not a message of ours is running.

use anyhow::Result;
use shared::base::text;
use shared::protocol::message::LaneId;
use shared::protocol::usage::Usage;
use shared::service::logging;
use shared::store::history::{ConversationId, Models, TurnId};
use tokio::time::Instant;

use super::{end, handover, unheard};
use crate::agent::{Action, Activity, Event, Failure, Gate, Order, Report, RequestId, ToolCall};
use crate::caps::{self, Payer};
use crate::desk::Desk;
use crate::{Processor, approvals, background, hold, prompts, skills, tools};

pub fn on_report(p: &mut Processor, Report { lane, agent, event }: Report) -> Result<()> {
    // An agent that has been ended may still have had its say.
    let state = p.lanes.lane(&lane);
    if state.warm.as_ref().is_none_or(|warm| warm.agent.id != agent) {
        return Ok(());
    }
    if let Some(turn) = &mut state.turn
        && turn.preview.show(&event)
    {
        if !std::mem::replace(&mut turn.was_heard, true) {
            p.desk.history.without_sync(|| unheard::forget(&p.desk.history, turn.conversation))?;
        }
        let alive = turn.profile.clone();
        hold::end(p, &alive)?;
    }
    let state = p.lanes.lane(&lane);
    state.answer.take_in(&event);
    let Some(warm) = &mut state.warm else { return Ok(()) };
    warm.last_heard = Instant::now();
    let (conversation, profile) = (warm.agent.launch.conversation, &warm.agent.launch.profile);
    let history = &p.desk.history;
    match event {
        Event::Text(_) | Event::Passage(_) | Event::Break(_) | Event::Thinking(_) | Event::Retrying(_) => Ok(()),
        Event::Activity(activity) => {
            warm.activity = activity;
            warm.aside
                .take_if(|_| activity == Activity::Idle)
                .map_or(Ok(()), |aside| history.end_turn(aside, "", false))
        }
        Event::BackgroundTasks(tasks) => {
            let chat = approvals::audience(p, &lane)?.chat;
            background::record(&p.desk, &lane, chat, &tasks)
        }
        Event::Session(session) => {
            let known = history.conversation(conversation)?.is_some_and(|it| it.session.as_ref() == Some(&session));
            if known { Ok(()) } else { history.set_session(conversation, Some(&session), false) }
        }
        Event::Context { used, size } => history.without_sync(|| history.set_context(conversation, used, size)),
        Event::Tool { request, call, planning } => on_tool(p, &lane, conversation, request, &call, planning),
        Event::ToolDone { call, failed } => {
            let Some(record) = state.record() else { return Ok(()) };
            // Only the tool's name is logged, as its input may hold secrets.
            if let Some(name) = history.without_sync(|| history.end_tool_call(record, &call, failed))? {
                logging::append(&p.desk.home, "activity", &text::excerpt(&format!("{lane} {name}"), 200));
            }
            Ok(())
        }
        Event::Ask(request, ask) => approvals::on_ask(p, &lane, request, ask),
        Event::Mcp(request, message) => {
            let answer = tools::mcp::handle(p, &lane, conversation, &message);
            p.lanes.lane(&lane).order(Order::Mcp(request, answer));
            Ok(())
        }
        Event::Withdrawn(request) => prompts::withdraw(p, &lane, Some(&request)),
        Event::Usage(usage) => {
            let usage = Usage { cost: profile.cost(usage), ..usage };
            Charge::make(p, &lane, conversation, usage)?.record(&p.desk)
        }
        Event::SessionCost(total) => {
            let cost = Some(handover::newly_billed(history, conversation, total)?);
            Charge::make(p, &lane, conversation, Usage { cost, ..Usage::default() })?.record(&p.desk)
        }
        Event::Models(models) => history.without_sync(|| history.set_note(&profile.name, &Models(models))),
        Event::End { tags, outcome, spent } => {
            let spent = spent.map(|usage| Usage { cost: profile.cost(usage), ..usage });
            let charge = spent.map(|usage| Charge::make(p, &lane, conversation, usage)).transpose()?;
            end::on_end(p, &lane, conversation, &tags, outcome)?;
            charge.map_or(Ok(()), |charge| charge.record(&p.desk))?;
            caps::publish(&p.desk)
        }
        Event::Warning(warning) => {
            tracing::warn!("{warning}");
            p.desk.tell(p.desk.owners_chat()?, format!("⚠️ {warning}"))
        }
        Event::ExtraUsage { until } => hold::tell_of_extra_usage(&p.desk, &profile.name, until),
        Event::SessionLost => end::restart_session(p, &lane, conversation),
        Event::Unusable(outage) => {
            super::release(p, &lane)?;
            end::fail(p, &lane, Failure::Outage(outage))
        }
        Event::Died(cause) => {
            tracing::warn!("the agent of {lane} died: {cause}");
            super::release(p, &lane)?;
            end::agent_died(p, &lane, cause)
        }
    }
}

/// The record that the agent's work goes on, and who pays for it.
pub fn account(p: &mut Processor, lane: &LaneId, conversation: ConversationId) -> Result<(TurnId, Payer)> {
    let state = p.lanes.lane(lane);
    if let Some((turn, job)) = state.turn.as_ref().and_then(|turn| Some((turn, turn.jobs.first()?))) {
        return Ok((job.record, turn.payer.clone()));
    }
    let open = state.warm.as_ref().and_then(|warm| warm.aside);
    let aside = open.map_or_else(|| p.desk.history.begin_turn(conversation, "agent", None), Ok)?;
    state.warm.iter_mut().for_each(|warm| warm.aside = Some(aside));
    Ok((aside, Payer::Background))
}

fn on_tool(
    p: &mut Processor,
    lane: &LaneId,
    conversation: ConversationId,
    request: RequestId,
    call: &ToolCall,
    planning: bool,
) -> Result<()> {
    let (record, payer) = account(p, lane, conversation)?;
    stop_if_capped(p, lane, &payer)?;
    let stopping = p.lanes.lane(lane).turn.as_ref().is_some_and(|turn| turn.stopping.is_some());
    let mut gate = if stopping {
        Gate::Deny("The turn is being stopped.".into())
    } else {
        approvals::gate(p, lane, &call.action, planning)
    };
    // Synced before the tool may run: after a crash, this is how it is known not to run the message again.
    p.desk.history.with_sync(|| p.desk.history.begin_tool_call(record, &call.id, &call.name, &call.input))?;
    shared::base::crash::point("tool-recorded");
    let state = p.lanes.lane(lane);
    if let (Some(turn), Some(warm)) = (&mut state.turn, &state.warm) {
        turn.used_tools = true;
        if matches!(payer, Payer::Guest(_)) {
            turn.measure_at.get_or_insert_with(Instant::now);
        }
        if let Action::Skill(name) = &call.action {
            turn.skills.push(name.clone());
        }
        let has_effect = matches!(
            call.action,
            Action::Run { .. } | Action::Edit(..) | Action::Read(_) | Action::Fetch { .. } | Action::Foreign
        );
        if gate == Gate::Pass
            && has_effect
            && skills::rights_would_carry_over(&turn.skills, &warm.agent.launch.knowledge.skills)
        {
            gate = Gate::Ask;
        }
    }
    state.order(Order::Gate(request, gate));
    Ok(())
}

/// Usage that its turn knows of, and that the history is yet to be told: the reply need not wait for that.
struct Charge(TurnId, Payer, Usage);

impl Charge {
    fn make(p: &mut Processor, lane: &LaneId, conversation: ConversationId, usage: Usage) -> Result<Self> {
        let (record, payer) = account(p, lane, conversation)?;
        if let Some(turn) = &mut p.lanes.lane(lane).turn {
            turn.usage = Some(turn.usage.unwrap_or_default().plus(usage));
        }
        Ok(Self(record, payer, usage))
    }

    fn record(self, desk: &Desk) -> Result<()> {
        let Self(turn, payer, usage) = self;
        desk.history.without_sync(|| desk.history.add_usage(turn, desk.settings().now().date(), payer.key(), usage))
    }
}

/// A turn goes on only through a tool call, so that is where a cap stops it.
fn stop_if_capped(p: &mut Processor, lane: &LaneId, payer: &Payer) -> Result<()> {
    let chat = approvals::audience(p, lane)?.chat;
    let Some(capped) = caps::refusal(&p.desk, payer, &chat)? else { return Ok(()) };
    if p.lanes.lane(lane).turn.is_some() {
        super::interrupt(p, lane, super::Stop::asked(format!("I stopped. {capped}")))
    } else {
        super::release(p, lane)
    }
}
