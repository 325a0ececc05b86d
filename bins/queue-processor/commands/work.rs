//! `/stop`, `/queue` and `/drop`: the running turn and the messages behind it.

use crate::prompts::Picker;
use crate::view::Wait;
use crate::worker_id::WorkerId;
use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use shared::base::{clock, text};
use shared::protocol::message::{Incoming, Role};

use super::{Call, Effect, Reply, Response};
use crate::lanes::{Stop, Turn, Waiting};

const LISTED: usize = 20;

pub fn stop(call: &Call) -> Result<Response> {
    let lanes = call.state.lanes;
    let running: Vec<_> = lanes.turns().map(|(id, _)| id.clone()).collect();
    let is_named = |id: &&WorkerId| ["all", stop_name(id)].iter().any(|name| name.eq_ignore_ascii_case(call.arguments));
    let named: Vec<_> = running.iter().filter(is_named).cloned().collect();
    if call.is_private() && !named.is_empty() {
        return Ok(stop_in(&named));
    }
    if let Some((worker, turn)) = call.turn()? {
        return stop_turn(call, worker, turn);
    }
    // Between two tries of a held message nothing runs, but it is the one that the sender means.
    if let Some(first) = lanes.waiting_in_lane(&call.lane).first()
        && call.state.hold_on(&WorkerId { lane: call.lane.clone(), conversation: first.conversation })?.is_some()
    {
        return Ok(discard(call, &[first]));
    }
    let worker = WorkerId::of(&call.conversation()?);
    if lanes.agent(&worker).is_some_and(|agent| agent.works_in_background() || agent.unprompted().is_some()) {
        return Ok(Response::from("Stopped the work in the background.").with([Effect::ReleaseAgent(worker)]));
    }
    let scheduled = lanes.running(|message| message.background);
    Ok(if running.is_empty() || !call.is_private() {
        "Nothing is running.".into()
    } else if !scheduled.is_empty() {
        Response::from("Stopped the scheduled work that was running.").with(scheduled.iter().map(stopped))
    } else if running.iter().all(WorkerId::is_confined) {
        stop_in(&running)
    } else {
        format!("Nothing is running here.\n{}", elsewhere(call)?.join("\n")).into()
    })
}

/// What `/stop NAME` calls it.
fn stop_name(worker: &WorkerId) -> &str {
    worker.lane.agent().unwrap_or(worker.lane.name())
}

fn stopped(worker: &WorkerId) -> Effect {
    Effect::Interrupt(worker.clone(), Stop::asked("⏹ Stopped."))
}

fn stop_turn(call: &Call, worker: &WorkerId, turn: &Turn) -> Result<Response> {
    ensure!(
        turn.may_be_ended_by(call.message),
        "I am working on somebody else's message, and you can only stop your own."
    );
    let chat = &call.message.from;
    let is_told_here = !chat.abilities.fleeting && turn.messages().any(|message| message.from.is_same_chat(chat));
    let reply = if is_told_here { Reply::Quiet } else { Reply::Text };
    Ok(Response::from(reply("Stopped.".into())).with([stopped(worker)]))
}

fn stop_in(workers: &[WorkerId]) -> Response {
    let names: BTreeSet<_> = workers.iter().map(|worker| text::code(stop_name(worker))).collect();
    let stop = |worker: &WorkerId| Effect::Interrupt(worker.clone(), Stop::asked("⏹ The owner stopped this."));
    Response::from(format!("Stopped what was running in {}.", Vec::from_iter(names).join(", ")))
        .with(workers.iter().map(stop))
}

/// A line for each turn but the caller's own, with the command that ends it.
pub fn elsewhere(call: &Call) -> Result<Vec<String>> {
    let own = call.turn()?.map(|(id, _)| id);
    let line = |(id, turn): (&WorkerId, &Turn)| {
        let command =
            if id.lane == call.lane { "/jobs".into() } else { text::code(&format!("/stop {}", stop_name(id))) };
        Ok(format!(
            "Also running: {}, for {}. Use {command} to stop it.",
            call.state.describe(id)?,
            clock::span(turn.age())
        ))
    };
    call.state.lanes.turns().filter(|(id, _)| Some(*id) != own).map(line).collect()
}

pub fn queue(call: &Call) -> Result<Response> {
    let (chat, old) = (call.message.from.clone(), call.state.backlog.count(&call.message.from));
    match call.subcommand().0.as_str() {
        "" if old > 0 => {
            return Ok(Picker::run_or_skip(format!(
                "I have {} from more than a day ago. Should I still run them?",
                text::count(old, "message")
            ))
            .into());
        }
        "" => {}
        "run" | "skip" if old == 0 => return Ok("No old messages are waiting in this chat.".into()),
        word @ ("run" | "skip") => {
            ensure!(
                call.message.role == Role::Owner || !call.message.group,
                "In a group, only the owner can decide that."
            );
            let (run, count) = (word == "run", text::count(old, "old message"));
            let done = if run { format!("Running {count}.") } else { format!("Skipped {count}.") };
            return Ok(Response::from(done).with([Effect::SettleBacklog { chat, run }]));
        }
        _ => return hurry(call),
    }
    let (lanes, shown) = (call.state.lanes, |message: &str| text::code(&text::excerpt(message, 60)));
    let running = lanes.of_lane(&call.lane).filter_map(|(_, worker)| worker.turn()).flat_map(Turn::messages);
    let mut answer: String = running.map(|message| format!("Running: {}\n\n", shown(&message.message))).collect();
    let waiting = lanes.waiting_in_lane(&call.lane);
    let Some((worker, first)) = waiting.first().and_then(|first| lanes.waiting(&first.place.name)) else {
        return Ok((answer + "No messages are waiting.").into());
    };
    answer += &format!(
        "{} waiting for {}:\n",
        text::count(waiting.len(), "message"),
        call.state.explain_wait(worker, first)?
    );
    for (waiting, number) in waiting.iter().take(LISTED).zip(1..) {
        let message = call.store().peek(&waiting.place.name);
        answer += &format!("\n{number}. {}", message.map_or("…".into(), |it| shown(&it.message)));
    }
    Ok((answer + "\n\nDrop one with `/drop NUMBER`, or all of them with `/drop all`.").into())
}

/// The owner's own messages may be with any of their agents. A button names its message, so that it cannot hit a later one.
fn with_id<'a>(call: &'a Call, id: &'a str) -> impl Iterator<Item = (&'a WorkerId, &'a Waiting)> {
    let all = call.state.lanes.all().flat_map(|(worker, state)| state.waiting().map(move |waiting| (worker, waiting)));
    all.filter(move |(worker, it)| {
        it.message_id.as_str() == id && (worker.lane == call.lane || it.from.is_same_chat(&call.message.from))
    })
}

fn hurry(call: &Call) -> Result<Response> {
    ensure!(call.is_private(), "Only the owner can do that, in a private chat.");
    let (lanes, (way, which)) = (call.state.lanes, call.subcommand());
    let found = match which.strip_prefix("id:") {
        Some(id) => with_id(call, id).next(),
        None => lanes.waiting_in_lane(&call.lane).last().and_then(|last| lanes.waiting(&last.place.name)),
    };
    let (worker, waiting) = found.context("That message is no longer waiting.")?;
    let (text, effect) = match (way.as_str(), call.state.wait_of(worker, waiting)?) {
        ("alongside", _) => (
            "Running it now, alongside the other work.",
            Effect::RunAlongside(worker.clone(), Box::new(waiting.clone())),
        ),
        ("steer", _) if lanes.turn(worker).is_some_and(|turn| turn.may_be_joined_by(waiting)) => {
            ("Adding it to what I am working on.", Effect::Steer(worker.clone(), Box::new(waiting.clone())))
        }
        ("steer", _) => bail!("I am not working on anything that it could be added to."),
        ("interrupt", Wait::Folder(holder)) => {
            ("Stopping the other work in this folder, so that your message can run.", stopped(&holder))
        }
        ("interrupt", _) if lanes.turn(worker).is_some() => {
            ("Stopping the current work, so that your message can run.", stopped(worker))
        }
        ("interrupt", _) => bail!("That message is not waiting for other work, so there is nothing to interrupt."),
        _ => return Err(call.misuse()),
    };
    Ok(Response::from(text).with([effect]))
}

pub fn drop_waiting(call: &Call) -> Result<Response> {
    let mut waiting = call.state.lanes.waiting_in_lane(&call.lane).into_iter();
    if let Some(id) = call.arguments.strip_prefix("id:") {
        let is_meant = |(worker, turn): &(&WorkerId, &Turn)| {
            let is_here =
                |message: &Incoming| worker.lane == call.lane || message.from.is_same_chat(&call.message.from);
            turn.messages().any(|message| message.message_id.as_str() == id && is_here(message))
        };
        if let Some((worker, turn)) = call.state.lanes.turns().find(is_meant) {
            return stop_turn(call, worker, turn);
        }
        let named: Vec<_> = with_id(call, id).map(|(_, waiting)| waiting).collect();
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
    Ok(if chosen.is_empty() {
        "No messages are waiting. To stop what I am working on, use /stop.".into()
    } else {
        discard(call, &chosen)
    })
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
