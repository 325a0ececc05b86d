//! `/skills` and `/search`.

use anyhow::{Context, Result, ensure};
use shared::base::text;
use shared::protocol::commands::{self, Parsed};
use shared::store::skills::{command_name, named};

use super::{Call, Reply, Response};
use crate::prepare::skills;
use crate::prompts::Picker;

const HITS: u32 = 8;
/// In the place of a skill's arguments: ask for them, and there are none.
const ASK: &str = "?";
const NONE: &str = "nothing";

pub fn skills(call: &Call) -> Result<Response> {
    let conversation = call.conversation()?;
    let mut all =
        skills::runnable(&skills::find(call.store(), &conversation, true), &call.store().profile(&conversation));
    // `/new` is the command, whatever skills there are.
    all.retain(|skill| !matches!(commands::parse(&format!("/{}", skill.name)), Parsed::Command(..)));
    if call.arguments.is_empty() {
        let entries = all.iter().map(|it| {
            let label = Picker::label(&format!("{}: {}", it.name, it.description), false);
            (label, format!("/skills {} {}", command_name(&it.name), if it.takes_arguments() { ASK } else { NONE }))
        });
        return Ok(if all.is_empty() {
            "There are no skills yet. Ask me to write one.".into()
        } else {
            Response::from(Picker::new("Skills", entries))
        });
    }
    // A name may have spaces in it.
    let is_name = all.iter().any(|skill| skill.answers_to(call.arguments));
    let (name, arguments) = if is_name { (call.arguments.to_owned(), "") } else { call.subcommand() };
    let skill = named(all, &name).context("There is no such skill. /skills lists them.")?;
    let (name, shown) = (command_name(&skill.name), text::code(&skill.name));
    if arguments == ASK {
        let hint = skill.argument_hint.map(|hint| format!(" It takes {}.", text::code(&hint))).unwrap_or_default();
        let question = format!("What shall I give {shown}?{hint} You can also answer `{NONE}`.");
        return Ok(Picker::asking(&question, format!("/skills {name}")).into());
    }
    let message = format!("/{name} {}", if arguments == NONE { "" } else { arguments }).trim_end().to_owned();
    let instead = shared::protocol::message::Incoming { message, answer: None, ..call.message.clone() };
    Ok(Reply::Turn(Box::new(instead), format!("Running {shown}.")).into())
}

pub fn search(call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    let hits = call.store().history.search(call.arguments, Some(&call.lane).filter(|_| !call.is_private()), HITS)?;
    let zone = &call.store().settings().timezone;
    let shown: Vec<_> = hits
        .iter()
        .map(|hit| format!("**{}**\n{}", text::literal(&hit.heading(zone)), text::literal(&hit.snippet)))
        .collect();
    Ok(if shown.is_empty() {
        "Nothing in the history has all of those words.".into()
    } else {
        shown.join("\n\n").into()
    })
}
