//! `/stop`, `/queue` and `/drop`: the running turn and the messages behind it.

use anyhow::{Context, Result, ensure};
use shared::base::{clock, text};
use shared::protocol::message::{Kind, LaneId, Outgoing, Role};

use super::{Call, Response};
use crate::agent::Activity;
use crate::lanes::{Lane, Waiting};
use crate::turn::{self, Stop};
use crate::{Processor, hold, jobs, waiting};

const LISTED: usize = 20;

pub fn stop(p: &mut Processor, call: &Call) -> Result<Response> {
    let is_named = |lane: &LaneId| ["all", lane.name()].iter().any(|name| name.eq_ignore_ascii_case(call.arguments));
    let named: Vec<_> =
        p.lanes.all().filter(|(id, lane)| lane.turn.is_some() && is_named(id)).map(|it| it.0.clone()).collect();
    if call.is_private() && !named.is_empty() {
        return stop_in(p, &named);
    }
    let held = hold::on(p, &call.lane).is_some();
    let lane = p.lanes.lane(&call.lane);
    if let Some(turn) = &lane.turn {
        ensure!(turn.may_be_ended_by(call.message), "That is somebody else's turn, so I let it run.");
        let chat = &call.message.from;
        let told_here =
            !chat.abilities.fleeting && turn.jobs.iter().any(|job| job.filed.message.from.is_same_chat(chat));
        turn::interrupt(p, &call.lane, Stop::asked("⏹ Stopped."))?;
        return Ok(if told_here { Response::Quiet("Stopped.".into()) } else { "Stopped.".into() });
    }
    // Between two tries of a held message nothing runs, but it is the one that the sender means.
    if let Some(first) = lane.waiting.values().next().filter(|_| held).cloned() {
        return discard(p, call, &[first]);
    }
    if lane.warm.as_ref().is_some_and(|warm| warm.activity == Activity::Background || warm.aside.is_some()) {
        turn::release(p, &call.lane)?;
        return Ok("Stopped the work in the background.".into());
    }
    if !call.is_private() {
        return Ok("Nothing is running.".into());
    }
    let scheduled = jobs::running(p, false);
    scheduled.iter().try_for_each(|lane| turn::interrupt(p, lane, Stop::asked("⏹ Stopped.")))?;
    let others: Vec<_> = p.lanes.all().filter(|(_, lane)| lane.turn.is_some()).map(|(id, _)| id.clone()).collect();
    match (scheduled.is_empty(), others.is_empty()) {
        (false, _) => Ok("Stopped the scheduled work that was running.".into()),
        (true, true) => Ok("Nothing is running.".into()),
        (true, false) if others.iter().all(LaneId::is_confined) => stop_in(p, &others),
        (true, false) => Ok(format!("Nothing is running here.\n{}", elsewhere(p, &call.lane).join("\n")).into()),
    }
}

fn stop_in(p: &mut Processor, lanes: &[LaneId]) -> Result<Response> {
    lanes.iter().try_for_each(|lane| turn::interrupt(p, lane, Stop::asked("⏹ The owner stopped this.")))?;
    let names: Vec<_> = lanes.iter().map(|lane| text::code(lane.name())).collect();
    Ok(format!("Stopped what was running in {}.", names.join(", ")).into())
}

/// A line for each turn outside this lane, with the command that ends it.
pub fn elsewhere(p: &Processor, here: &LaneId) -> Vec<String> {
    let line = |(id, lane): (&LaneId, &Lane)| {
        let turn = lane.turn.as_ref().filter(|_| id != here)?;
        let message = &turn.jobs.first()?.filed.message;
        let whose = match message.role {
            Role::Guest => format!("a turn of the guest {}", text::code(&text::excerpt(&message.sender, 40))),
            Role::Owner if message.background => "scheduled work".into(),
            Role::Owner => "a turn of yours".into(),
        };
        let (age, command) = (clock::span(turn.began.elapsed()), text::code(&format!("/stop {}", id.name())));
        Some(format!("Running meanwhile: {whose}, for {age}. {command} ends it."))
    };
    p.lanes.all().filter_map(line).collect()
}

pub fn queue(p: &mut Processor, call: &Call) -> Result<Response> {
    let cause = waiting::cause(p, &call.lane);
    let lane = p.lanes.lane(&call.lane);
    let shown = |message: &str| text::code(&text::excerpt(message, 60));
    let running = lane.turn.iter().flat_map(|turn| &turn.jobs);
    let mut answer: String = running.map(|job| format!("Running: {}\n\n", shown(&job.filed.message.message))).collect();
    if lane.waiting.is_empty() {
        return Ok((answer + "No message waits.").into());
    }
    answer += &format!("{} waiting for {cause}:\n", text::count(lane.waiting.len(), "message"));
    for (place, number) in lane.waiting.keys().take(LISTED).zip(1..) {
        answer +=
            &format!("\n{number}. {}", p.desk.read(&place.name).map_or("…".into(), |it| shown(&it.message.message)));
    }
    Ok((answer + "\n\n`/drop NUMBER` drops one, and `/drop all` all.").into())
}

pub fn drop_waiting(p: &mut Processor, call: &Call) -> Result<Response> {
    let lane = p.lanes.lane(&call.lane);
    // A Stop button and Ctrl-C name their message, so that they cannot hit a later one.
    if let Some(id) = call.arguments.strip_prefix("id:") {
        if lane.turn.iter().flat_map(|turn| &turn.jobs).any(|job| job.filed.message.message_id.as_str() == id) {
            return stop(p, call);
        }
        let named: Vec<_> = lane.waiting.values().filter(|it| it.message_id.as_str() == id).cloned().collect();
        return if named.is_empty() {
            Ok(Response::Quiet("That has ended already.".into()))
        } else {
            discard(p, call, &named)
        };
    }
    let mut waiting = lane.waiting.values().cloned();
    let chosen: Vec<_> = match call.subcommand().0.as_str() {
        "" => waiting.next_back().into_iter().collect(),
        "all" => waiting.collect(),
        number => {
            let index =
                number.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).ok_or_else(|| call.misuse())?;
            vec![waiting.nth(index).context("No waiting message has that number. /queue lists them.")?]
        }
    };
    if chosen.is_empty() {
        Ok("No message waits. /stop ends a running turn.".into())
    } else {
        discard(p, call, &chosen)
    }
}

fn discard(p: &mut Processor, call: &Call, chosen: &[Waiting]) -> Result<Response> {
    let mut dropped = 0;
    for name in chosen.iter().map(|waiting| &waiting.place.name) {
        if let Ok(filed) = p.desk.read(name)
            && call.message.may_cancel(&filed.message)
            && p.desk.claim(name)?
        {
            p.lanes.step_out(name);
            dropped += 1;
            let quiet = filed.message.from.is_same_chat(&call.message.from) || filed.message.background;
            let error = filed.message.respond(Kind::Error, "That message was dropped before it was answered.");
            p.desk.answer(name, Outgoing { quiet, ..error })?;
        }
    }
    Ok(format!("Dropped {}.", text::count(dropped, "message")).into())
}
