//! `/btw`, `/bg` and `/jobs`: several things at once.

use anyhow::{Context, Result, ensure};
use shared::base::{clock, text};
use shared::protocol::message::Incoming;

use super::{Call, Effect, Reply, Response};
use crate::lanes::Stop;
use crate::prompts::Picker;

pub fn side_question(call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    Ok(Reply::SideQuestion(call.arguments.to_owned()).into())
}

pub fn in_background(call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    let task = Incoming { message: call.arguments.to_owned(), alongside: true, answer: None, ..call.message.clone() };
    Ok(Reply::Turn(Box::new(task), "I am doing that in the background. Use /jobs to check on it.".into()).into())
}

struct Job {
    /// Never reused, so that an old button cannot hit a later job.
    id: String,
    about: String,
    stop: Effect,
}

pub fn list(call: &Call) -> Result<Response> {
    let jobs = all(call)?;
    match call.subcommand() {
        (word, _) if word.is_empty() && jobs.is_empty() => Ok("Nothing is running.".into()),
        (word, _) if word.is_empty() => {
            let lines: String =
                jobs.iter().zip(1..).map(|(job, number)| format!("\n{number}. {}", job.about)).collect();
            let stops =
                jobs.iter().zip(1..).map(|(job, number)| (format!("Stop {number}"), format!("/jobs stop {}", job.id)));
            Ok(Picker::new(format!("Running now:\n{lines}"), stops).into())
        }
        (word, wanted) if word == "stop" => {
            let is_meant = |(job, number): &(Job, usize)| job.id == wanted || number.to_string() == wanted;
            let (job, _) = jobs
                .into_iter()
                .zip(1..)
                .find(is_meant)
                .context("That job has ended. /jobs lists the ones that are still running.")?;
            Ok(Response::from(format!("Stopped {}.", job.about)).with([job.stop]))
        }
        _ => Err(call.misuse()),
    }
}

fn all(call: &Call) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for (id, worker) in call.state.lanes.all() {
        if let Some((turn, record)) = worker.turn().zip(worker.record()) {
            let asks = if call.state.prompts.holds_up(id) { ", waiting for an answer" } else { "" };
            let about = format!("{} ({}{asks})", call.state.describe(id)?, clock::span(turn.age()));
            jobs.push(Job {
                id: format!("turn-{record}"),
                about,
                stop: Effect::Interrupt(id.clone(), Stop::asked("⏹ Stopped.")),
            });
        }
        for (task, began) in worker.agent().into_iter().flat_map(|agent| agent.tasks()) {
            let place = call.state.origin(id)?.map(|origin| format!(" of {origin}")).unwrap_or_default();
            let (what, age) = (text::code(&text::excerpt(&task.description, 60)), clock::span(began.elapsed()));
            let about = format!("{what}{place}, in the background ({age})");
            jobs.push(Job {
                id: format!("task-{}", task.id),
                about,
                stop: Effect::StopTask(id.clone(), task.id.clone()),
            });
        }
    }
    Ok(jobs)
}
