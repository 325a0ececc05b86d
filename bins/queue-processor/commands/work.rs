//! `/stop`, `/queue` and `/drop`: the running turn and the messages behind it.

use anyhow::{Context, Result, ensure};
use shared::base::{clock, text};
use shared::protocol::message::{LaneId, Role};

use super::{Call, Effect, Reply, Response};
use crate::lanes::{Stop, Turn, Waiting};

const LISTED: usize = 20;

pub fn stop(call: &Call) -> Result<Response> {
    let (lanes, lane) = (call.state.lanes, &call.lane);
    let running: Vec<_> = lanes.turns().map(|(id, _)| id.clone()).collect();
    let is_named = |id: &&LaneId| ["all", id.name()].iter().any(|name| name.eq_ignore_ascii_case(call.arguments));
    let named: Vec<_> = running.iter().filter(is_named).cloned().collect();
    if call.is_private() && !named.is_empty() {
        return Ok(stop_in(&named));
    }
    let stopped = |lane: &LaneId| Effect::Interrupt(lane.clone(), Stop::asked("⏹ Stopped."));
    if let Some(turn) = lanes.turn(lane) {
        ensure!(turn.may_be_ended_by(call.message), "That is somebody else's turn, so I let it run.");
        let chat = &call.message.from;
        let is_told_here = !chat.abilities.fleeting && turn.messages().any(|message| message.from.is_same_chat(chat));
        let reply = if is_told_here { Reply::Quiet } else { Reply::Text };
        return Ok(Response::from(reply("Stopped.".into())).with([stopped(lane)]));
    }
    // Between two tries of a held message nothing runs, but it is the one that the sender means.
    if let (Some(first), Some(_)) = (lanes.waiting_in(lane).next(), call.state.hold_on(lane)?) {
        return Ok(discard(call, &[first]));
    }
    if lanes.agent(lane).is_some_and(|agent| agent.works_in_background() || agent.unprompted().is_some()) {
        return Ok(Response::from("Stopped the work in the background.").with([Effect::ReleaseAgent(lane.clone())]));
    }
    let scheduled = lanes.running(|message| message.background);
    Ok(if running.is_empty() || !call.is_private() {
        "Nothing is running.".into()
    } else if !scheduled.is_empty() {
        Response::from("Stopped the scheduled work that was running.").with(scheduled.iter().map(stopped))
    } else if running.iter().all(LaneId::is_confined) {
        stop_in(&running)
    } else {
        format!("Nothing is running here.\n{}", elsewhere(call).join("\n")).into()
    })
}

fn stop_in(lanes: &[LaneId]) -> Response {
    let names: Vec<_> = lanes.iter().map(|lane| text::code(lane.name())).collect();
    let stop = |lane: &LaneId| Effect::Interrupt(lane.clone(), Stop::asked("⏹ The owner stopped this."));
    Response::from(format!("Stopped what was running in {}.", names.join(", "))).with(lanes.iter().map(stop))
}

/// A line for each turn outside the caller's lane, with the command that ends it.
pub fn elsewhere(call: &Call) -> Vec<String> {
    let line = |(id, turn): (&LaneId, &Turn)| {
        let message = turn.messages().next()?;
        let whose = match message.role {
            Role::Guest => format!("a turn of the guest {}", text::code(&text::excerpt(&message.sender, 40))),
            Role::Owner if message.background => "scheduled work".into(),
            Role::Owner => "a turn of yours".into(),
        };
        let (age, command) = (clock::span(turn.age()), text::code(&format!("/stop {}", id.name())));
        Some(format!("Running meanwhile: {whose}, for {age}. {command} ends it."))
    };
    call.state.lanes.turns().filter(|(id, _)| **id != call.lane).filter_map(line).collect()
}

pub fn queue(call: &Call) -> Result<Response> {
    let (lanes, shown) = (call.state.lanes, |message: &str| text::code(&text::excerpt(message, 60)));
    let running = lanes.turn(&call.lane).into_iter().flat_map(Turn::messages);
    let mut answer: String = running.map(|message| format!("Running: {}\n\n", shown(&message.message))).collect();
    let waiting: Vec<_> = lanes.waiting_in(&call.lane).collect();
    if waiting.is_empty() {
        return Ok((answer + "No message waits.").into());
    }
    answer +=
        &format!("{} waiting for {}:\n", text::count(waiting.len(), "message"), call.state.cause_of_wait(&call.lane)?);
    for (waiting, number) in waiting.iter().take(LISTED).zip(1..) {
        let message = call.store().peek(&waiting.place.name);
        answer += &format!("\n{number}. {}", message.map_or("…".into(), |it| shown(&it.message)));
    }
    Ok((answer + "\n\n`/drop NUMBER` drops one, and `/drop all` all.").into())
}

pub fn drop_waiting(call: &Call) -> Result<Response> {
    let mut waiting = call.state.lanes.waiting_in(&call.lane);
    // A Stop button and Ctrl-C name their message, so that they cannot hit a later one.
    if let Some(id) = call.arguments.strip_prefix("id:") {
        if call.state.lanes.running(|message| message.message_id.as_str() == id).contains(&call.lane) {
            return stop(call);
        }
        let named: Vec<_> = waiting.filter(|it| it.message_id.as_str() == id).collect();
        return Ok(if named.is_empty() {
            Reply::Quiet("That has ended already.".into()).into()
        } else {
            discard(call, &named)
        });
    }
    let chosen: Vec<_> = match call.subcommand().0.as_str() {
        "" => waiting.next_back().into_iter().collect(),
        "all" => waiting.collect(),
        number => {
            let index =
                number.parse::<usize>().ok().and_then(|number| number.checked_sub(1)).ok_or_else(|| call.misuse())?;
            vec![waiting.nth(index).context("No waiting message has that number. /queue lists them.")?]
        }
    };
    Ok(if chosen.is_empty() { "No message waits. /stop ends a running turn.".into() } else { discard(call, &chosen) })
}

fn discard(call: &Call, chosen: &[&Waiting]) -> Response {
    let drop_if_allowed = |waiting: &&Waiting| {
        let message = call.store().peek(&waiting.place.name).ok().filter(|it| call.message.may_cancel(it))?;
        let quiet = message.from.is_same_chat(&call.message.from) || message.background;
        Some(Effect::DropWaiting { file: waiting.place.name.clone(), quiet })
    };
    let dropped: Vec<_> = chosen.iter().filter_map(drop_if_allowed).collect();
    Response::from(format!("Dropped {}.", text::count(dropped.len(), "message"))).with(dropped)
}
