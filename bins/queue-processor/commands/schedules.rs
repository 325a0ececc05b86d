//! `/schedules` and `/cron`.

use anyhow::Result;
use shared::base::text;
use shared::store::schedule::{Schedule, Schedules};

use super::{Call, Response};
use crate::prompts::Picker;

const LISTED: usize = 50;
const NONE: &str = "Nothing is scheduled. Just ask, as in “remind me to call mom in 20 minutes”.";

pub fn pick(call: &Call) -> Result<Response> {
    let schedules = call.store().schedules();
    let names = schedules.names();
    let entries = names.iter().map(|name| (Picker::label(name, false), format!("/cron show {name}")));
    Ok(if names.is_empty() { NONE.into() } else { Response::from(Picker::new("Schedules", entries)) })
}

pub fn cron(call: &Call) -> Result<Response> {
    let (schedules, settings) = (call.store().schedules(), call.store().settings());
    let (verb, name) = call.subcommand();
    Ok(match (verb.as_str(), call.arguments.split_once('|')) {
        ("" | "list", _) => list(&schedules).into(),
        ("show", _) => {
            let entry = schedules.read(name);
            let toggle = if entry.as_ref().is_ok_and(|it| it.progress.was_paused) {
                ("Resume", "enable")
            } else {
                ("Pause", "disable")
            };
            let actions = [toggle, ("Run now", "run"), ("Delete", "rm")]
                .map(|(label, verb)| (label.to_owned(), format!("/cron {verb} {name}")));
            Response::from(Picker::new(
                entry.map_or_else(|problem| format!("{problem:#}"), |it| it.describe(settings)),
                actions,
            ))
        }
        ("enable" | "disable", _) => schedules.set_paused(name, verb == "disable")?.describe(settings).into(),
        ("run", _) => schedules.run_now(name).map(|()| format!("Running {} now.", text::code(name)))?.into(),
        ("rm", _) => schedules.remove(name).map(|()| format!("Deleted {}.", text::code(name)))?.into(),
        (_, Some((expression, prompt))) => {
            let (cron, prompt) = (Some(expression.trim().to_owned()), Some(prompt.trim().to_owned()));
            let mut schedule = Schedule { cron, prompt, project: call.conversation()?.project, ..Schedule::default() };
            schedule.set_lane(&call.lane);
            schedule.deliver_in(&call.message.from);
            schedules.add(None, schedule)?.describe(settings).into()
        }
        _ => return Err(call.misuse()),
    })
}

fn list(schedules: &Schedules) -> String {
    let names = schedules.names();
    let line = |name: &String| {
        schedules.read(name).map_or_else(|problem| format!("⚠️ {problem:#}"), |it| it.describe(schedules.settings))
    };
    let lines: String = names.iter().take(LISTED).map(|name| format!("- {}\n", line(name))).collect();
    match names.len() {
        0 => NONE.into(),
        1..=LISTED => lines,
        all => format!("{lines}\n{} more are in /schedules.", all - LISTED),
    }
}
