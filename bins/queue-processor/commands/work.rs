//! `/stop`, `/queue` and `/drop`: the running turn and the messages behind it.

use anyhow::{Context, Result};
use shared::message::{Kind, Outgoing};
use shared::text;

use super::{Call, Response};
use crate::agent::Activity;
use crate::lanes::Waiting;
use crate::turn::{self, Stop};
use crate::{Processor, hold, jobs, waiting};

const LISTED: usize = 20;

pub fn stop(p: &mut Processor, call: &Call) -> Result<Response> {
    let held = hold::on(p, &call.lane).is_some();
    let lane = p.lanes.lane(&call.lane);
    if let Some(turn) = &lane.turn {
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
    let scheduled = if call.is_private() { jobs::running(p, false) } else { Vec::new() };
    scheduled.iter().try_for_each(|lane| turn::interrupt(p, lane, Stop::asked("⏹ Stopped.")))?;
    Ok(if scheduled.is_empty() { "Nothing is running." } else { "Stopped the scheduled work that was running." }.into())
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
    for name in chosen.iter().map(|waiting| &waiting.place.name) {
        if let Ok(filed) = p.desk.read(name)
            && p.desk.claim(name)?
        {
            p.lanes.step_out(name);
            let quiet = filed.message.from.is_same_chat(&call.message.from) || filed.message.background;
            let error = filed.message.respond(Kind::Error, "That message was dropped before it was answered.");
            p.desk.answer(name, Outgoing { quiet, ..error })?;
        }
    }
    Ok(format!("Dropped {}.", text::count(chosen.len(), "message")).into())
}
