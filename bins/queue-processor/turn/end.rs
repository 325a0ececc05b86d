//! The ways in which a turn ends.

use std::time::Duration;

use anyhow::Result;
use shared::base::clock::{self, Millis};
use shared::base::text;
use shared::config::settings::Profile;
use shared::protocol::message::{Kind, LaneId, Outgoing, without_prompt_mark};
use shared::protocol::usage::Usage;
use shared::store::history::{ConversationId, Receipt, ReceiptState, Spent};

use super::{Answer, Job, Turn, attempt, events, handover, outage, release, unheard};
use crate::agent::{Activity, Failure, Outage, Tag};
use crate::desk::Desk;
use crate::hold::Tell;
use crate::{Processor, approvals, hold, jobs};

/// A conversation that the API refuses this often in a row is taken to be the cause.
const MAX_REJECTIONS: u32 = 2;
/// The place in line of a message that its session has already, so that nothing comes in between.
const FIRST: Millis = Millis::MIN;

pub fn on_end(
    p: &mut Processor,
    lane: &LaneId,
    conversation: ConversationId,
    tags: &[Tag],
    outcome: Result<String, Failure>,
) -> Result<()> {
    let turn = p.lanes.lane(lane).turn.as_ref();
    let ours = turn.is_some_and(|turn| turn.jobs.iter().any(|job| tags.contains(&job.tag)));
    let stopping = turn.is_some_and(|turn| turn.stopping.is_some());
    // What background work had to report may have gone into this turn. If it goes on, its next step opens a record.
    if let Some(aside) = p.lanes.lane(lane).warm.as_mut().filter(|_| ours).and_then(|warm| warm.aside.take()) {
        p.desk.history.end_turn(aside, "", false)?;
    }
    match outcome {
        Ok(reply) if ours => succeed(p, lane, tags, &reply),
        Err(failure) if ours || stopping => fail(p, lane, failure),
        _ if !tags.is_empty() => {
            take_answer(p, lane);
            Ok(())
        }
        outcome => unprompted(p, lane, conversation, outcome),
    }
}

fn take_answer(p: &mut Processor, lane: &LaneId) -> Answer {
    std::mem::take(&mut p.lanes.lane(lane).answer)
}

fn succeed(p: &mut Processor, lane: &LaneId, tags: &[Tag], last_passage: &str) -> Result<()> {
    let answer = take_answer(p, lane).finished(last_passage);
    let Some(mut turn) = p.lanes.lane(lane).turn.take() else { return Ok(()) };
    hold::end(p, &turn.profile)?;
    handover::caught_up(&p.desk.history, turn.conversation)?;
    if turn.usage.is_none_or(|usage| usage.cost.is_none()) {
        let (history, unpriced) = (&p.desk.history, Spent { unpriced: 1, ..Spent::default() });
        history.without_sync(|| history.add_spending(p.desk.settings().now().date(), turn.payer.key(), unpriced))?;
    }
    let done: Vec<_> = turn.jobs.extract_if(.., |job| tags.contains(&job.tag)).collect();
    let footer =
        turn.usage.take().filter(|_| p.desk.settings().agent.footer).map(|usage| footer(usage, turn.began.elapsed()));
    let is_nothing = answer.is_all_clear();
    let [reply, whole] = [answer.reply(), answer.whole()]
        .map(|text| if text.is_empty() { "(Done, with nothing to say.)".into() } else { without_prompt_mark(&text) });
    for (index, Job { filed, .. }) in done.iter().enumerate() {
        // Messages that were answered together share one reply, which each chat gets once.
        let follows = done[index + 1..].iter().any(|later| later.filed.message.from == filed.message.from);
        let quiet = (follows && !filed.message.from.abilities.fleeting) || (filed.message.background && is_nothing);
        let reply = filed.message.respond(Kind::Reply, &reply);
        p.desk.answer_and_record(&filed.name, Outgoing { footer: footer.clone(), quiet, ..reply }, Some(&whole))?;
    }
    turn.preview.withdraw();
    jobs::seen(&p.desk, lane, &turn.caught_up_on)?;
    release_if_spent(p, lane, &done)?;
    tracing::info!("answered in {lane} after {:.1?}", turn.began.elapsed());
    if let Some(next) = turn.jobs.first() {
        // A message that came too late to steer runs as a turn of its own.
        (turn.preview, turn.began) = (super::Preview::new(&p.desk.home, next, true), tokio::time::Instant::now());
        p.lanes.lane(lane).turn = Some(turn);
    }
    Ok(())
}

/// A turn that cannot have changed anything yet is simply run again.
pub fn agent_died(p: &mut Processor, lane: &LaneId, cause: String) -> Result<()> {
    let Some(turn) = &p.lanes.lane(lane).turn else { return fail(p, lane, Failure::Other(cause)) };
    let profile = p.desk.settings().profile_named(&turn.profile).unwrap_or_default();
    let receipt = match turn.jobs.as_slice() {
        [only] if turn.stopping.is_none() && !turn.used_tools => p.desk.history.receipt_for_file(&only.filed.name)?,
        _ => None,
    };
    let Some(receipt) = receipt.filter(|receipt| attempt::may_run_again(receipt, &profile)) else {
        return fail(p, lane, Failure::Other(cause));
    };
    // One more, as lining up again forgives an attempt, and this one counts.
    p.desk.history.update_receipt(&Receipt { attempts: receipt.attempts + 1, ..receipt })?;
    let turn = p.lanes.lane(lane).turn.take();
    turn.map_or(Ok(()), |turn| line_up_again(p, lane, turn, ReceiptState::Waiting, FIRST))
}

/// Ends the lane's turn, if it has one, without an answer.
pub fn fail(p: &mut Processor, lane: &LaneId, failure: Failure) -> Result<()> {
    let answer = take_answer(p, lane);
    let Some(turn) = p.lanes.lane(lane).turn.take() else { return Ok(()) };
    turn.preview.withdraw();
    // An interrupt leaves detached and background commands running, and an error leaves steered messages queued.
    if turn.jobs.len() > 1 || (turn.stopping.is_some() && turn.used_tools) {
        release(p, lane)?;
    }
    let profile = p.desk.settings().profile_named(&turn.profile).unwrap_or_default();
    let profile_has_model = profile.has_model();
    let fallback_takes_over = matches!(failure, Failure::Down(_)) && stands_in(p, lane, &turn, &profile)?;
    let can_wait = !turn.jobs.iter().any(|job| outage::cannot_wait(&job.waiting.from));
    let failure = match failure {
        // Something in the session may be the cause, as when the model refuses it.
        Failure::Down(reason)
            if turn.failures() + 1 >= outage::MAX_FAILURES && !p.holds.contains_key(&profile.name) =>
        {
            Failure::Rejected(reason)
        }
        other => other,
    };
    let reason = match (&turn.stopping, failure) {
        (Some((stop, _)), _) => stop.why.clone(),
        (None, Failure::Outage(outage)) if turn.is_probe() => {
            end_probe(p, lane, &turn, "The model is unavailable.")?;
            return hold::begin(p, lane, profile, outage, Tell::Owner);
        }
        (None, Failure::Outage(outage)) => {
            send_written(&p.desk, &turn, &answer)?;
            return suspend(p, lane, turn, profile, outage);
        }
        (None, Failure::Down(reason)) if can_wait || fallback_takes_over => {
            send_written(&p.desk, &turn, &answer)?;
            return outage::hold_on(p, lane, turn, profile, &reason);
        }
        (None, Failure::Rejected(reason)) => {
            let conversation = p.desk.history.conversation(turn.conversation)?;
            let rejections = conversation.map_or(0, |it| it.rejections) + 1;
            p.desk.history.set_rejections(turn.conversation, rejections)?;
            if rejections >= MAX_REJECTIONS {
                restart_session(p, lane, turn.conversation)?;
            }
            // If a fresh session is refused too, the message itself is the cause.
            if rejections == MAX_REJECTIONS {
                return line_up_again(p, lane, turn, ReceiptState::Waiting, FIRST);
            }
            reason
        }
        (None, Failure::Down(reason) | Failure::Other(reason)) => reason,
        (None, Failure::Interrupted) => "The agent broke off this turn.".into(),
    };
    let is_known = turn.stopping.as_ref().is_some_and(|(stop, _)| stop.is_known);
    if is_known {
        tracing::info!("a turn in {lane} was stopped: {}", text::excerpt(&reason, 200));
    } else {
        tracing::warn!("a turn in {lane} failed: {}", text::excerpt(&reason, 200));
    }
    if turn.is_probe() {
        // It has failed in another way, so the waiting messages must find out for themselves.
        hold::retry_now(p);
    }
    let answer = answer.cut_short();
    let whole = with_written(&reason, &answer.whole());
    for Job { filed, .. } in &turn.jobs {
        if turn.stopping.is_some() && !turn.was_heard && profile_has_model && !filed.message.background {
            unheard::add(&p.desk.history, turn.conversation, &filed.message)?;
        }
        let mut error = match turn.stopping {
            Some(_) => filed.message.respond(Kind::Error, &reason),
            None => p.desk.failure(filed, &reason)?,
        };
        error.message = with_written(&error.message, &answer.without_remarks());
        let quiet = (filed.message.background && is_known) || p.desk.roster.bars(&filed.message);
        p.desk.answer_and_record(&filed.name, Outgoing { quiet, ..error }, Some(&whole))?;
    }
    release_if_spent(p, lane, &turn.jobs)
}

/// The model will go on from what it has written, so the reader needs that now.
fn send_written(desk: &Desk, turn: &Turn, answer: &Answer) -> Result<()> {
    let written = without_prompt_mark(&answer.without_remarks());
    let reader = turn.jobs.last().map(|job| &job.filed.message).filter(|it| !it.background && !written.is_empty());
    reader.map_or(Ok(()), |message| desk.notify(message, written))
}

pub fn end_probe(p: &mut Processor, lane: &LaneId, turn: &Turn, reason: &str) -> Result<()> {
    for Job { filed, .. } in &turn.jobs {
        p.desk.answer(&filed.name, filed.message.respond(Kind::Error, reason).quietly())?;
    }
    release(p, lane)
}

fn with_written(reason: &str, written: &str) -> String {
    if written.is_empty() {
        return reason.to_owned();
    }
    format!("{reason}\n\nSo far I had written:\n\n{}", without_prompt_mark(written.trim_start_matches('\n')))
}

/// A fallback's own fallback is not followed.
fn stands_in(p: &Processor, lane: &LaneId, turn: &Turn, failed: &Profile) -> Result<bool> {
    let chosen = p.desk.history.conversation(turn.conversation)?.map(|it| p.desk.profile(&it).name);
    Ok(chosen.as_ref() == Some(&failed.name) && hold::fallback(p, lane, failed).is_some())
}

/// A run's own conversation gets no second message, so its agent would stay warm for nothing.
fn release_if_spent(p: &mut Processor, lane: &LaneId, ended: &[Job]) -> Result<()> {
    let was_fresh = ended.iter().any(|job| job.filed.message.job.as_ref().is_some_and(|job| job.fresh));
    let works_on = p.lanes.lane(lane).warm.as_ref().is_some_and(|warm| warm.activity == Activity::Background);
    if was_fresh && !works_on { release(p, lane) } else { Ok(()) }
}

/// Puts the turn's messages back in line until the outage is over.
pub fn suspend(p: &mut Processor, lane: &LaneId, turn: Turn, profile: Profile, outage: Outage) -> Result<()> {
    if outage == Outage::Login {
        // Only a new process is sure to read a new login.
        release(p, lane)?;
    }
    let sender = turn.jobs.first().map(|job| &job.waiting).filter(|waiting| !waiting.background);
    let state = if matches!(outage, Outage::Outdated(_)) { ReceiptState::Waiting } else { ReceiptState::Held };
    let whom = sender.map_or(Tell::Owner, |waiting| Tell::OwnerAndSender(&waiting.from, &waiting.message_id));
    hold::begin(p, lane, profile, outage, whom)?;
    line_up_again(p, lane, turn, state, FIRST)
}

/// Drops a session that is missing or that the API refuses. The next attempt is given the recent history instead.
pub fn restart_session(p: &mut Processor, lane: &LaneId, conversation: ConversationId) -> Result<()> {
    tracing::warn!("conversation {conversation} goes on in a fresh session");
    release(p, lane)?;
    p.desk.history.set_session(conversation, None, false)?;
    let turn = p.lanes.lane(lane).turn.take();
    turn.map_or(Ok(()), |turn| line_up_again(p, lane, turn, ReceiptState::Waiting, FIRST))
}

/// `sent` is their new place in line.
pub fn line_up_again(p: &mut Processor, lane: &LaneId, turn: Turn, state: ReceiptState, sent: Millis) -> Result<()> {
    turn.preview.withdraw();
    for job in turn.jobs {
        forgive_attempt(&p.desk, &job, Some(state))?;
        p.desk.put_back(&job.filed.name)?;
        let mut waiting = job.waiting;
        waiting.place.sent = sent;
        p.lanes.line_up(lane, waiting);
    }
    Ok(())
}

/// An attempt that ended through no fault of the message does not count against it.
fn forgive_attempt(desk: &Desk, job: &Job, state: Option<ReceiptState>) -> Result<()> {
    let Some(receipt) = desk.history.receipt_for_file(&job.filed.name)? else { return Ok(()) };
    let state = state.filter(|_| receipt.state != ReceiptState::Steered).unwrap_or(receipt.state);
    desk.history.update_receipt(&Receipt { state, attempts: receipt.attempts.saturating_sub(1), ..receipt })
}

/// The agent finished a turn that it began by itself, as it does when background work ends.
fn unprompted(
    p: &mut Processor,
    lane: &LaneId,
    conversation: ConversationId,
    outcome: Result<String, Failure>,
) -> Result<()> {
    let answer = take_answer(p, lane);
    let failed = |reason: &str| format!("While following up on background work: {reason}");
    let (answer, trouble) = match &outcome {
        Ok(last_passage) => (answer.finished(last_passage), None),
        Err(Failure::Interrupted) => (answer.cut_short(), None),
        Err(Failure::Outage(_)) => {
            (answer.cut_short(), Some(failed("the model is unavailable. Ask me about it later.")))
        }
        Err(Failure::Rejected(reason) | Failure::Down(reason) | Failure::Other(reason)) => {
            (answer.cut_short(), Some(failed(reason)))
        }
    };
    let [said, whole] = [answer.reply(), answer.whole()]
        .map(|written| trouble.as_ref().map_or_else(|| without_prompt_mark(&written), |it| with_written(it, &written)));
    trouble.iter().for_each(|trouble| tracing::warn!("in {lane}: {trouble}"));
    let running = p.lanes.lane(lane).turn.take();
    let (record, _) = events::account(p, lane, conversation)?;
    if trouble.is_some() || !answer.is_all_clear() {
        let chat = approvals::audience(p, lane)?.chat;
        p.desk.tell(chat, &said)?;
    }
    let state = p.lanes.lane(lane);
    state.turn = running;
    state.warm.iter_mut().for_each(|warm| warm.aside = None);
    p.desk.history.end_turn(record, &whole, outcome.is_err())
}

/// Ends every agent. Running messages stay in `processing/`, and are taken up as after a crash.
pub async fn shut_down(p: &mut Processor) -> Result<()> {
    let mut leaving = Vec::new();
    for lane in p.lanes.ids() {
        release(p, &lane)?;
        let state = p.lanes.lane(&lane);
        leaving.extend(state.take_leaving());
        if let Some(turn) = state.turn.take() {
            turn.preview.withdraw();
            // If it used tools, the agent itself may be what restarts TinyClaw, and that must not go on for ever.
            turn.jobs.iter().filter(|_| !turn.used_tools).try_for_each(|job| forgive_attempt(&p.desk, job, None))?;
        }
    }
    for agent in leaving {
        agent.await?;
    }
    Ok(())
}

fn footer(usage: Usage, took: Duration) -> String {
    let [sent, cached, written] = [usage.input + usage.cache_write, usage.cache_read, usage.output].map(text::tokens);
    format!("↑{sent} ⚡{cached} ↓{written} · {} · {}", text::money(usage.cost), clock::span(took))
}
