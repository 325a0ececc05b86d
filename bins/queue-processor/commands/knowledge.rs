//! `/skills` and `/search`.

use anyhow::{Context, Result, ensure};
use shared::base::text;
use shared::protocol::commands::{self, Parsed};

use super::{Call, Reply, Response};
use crate::prepare::skills;
use crate::prompts::Picker;

const HITS: u32 = 8;

pub fn skills(call: &Call) -> Result<Response> {
    let mut found = skills::find(call.store(), &call.conversation()?, true);
    // `/new` is the command, whatever skills there are.
    found.retain(|skill| !matches!(commands::parse(&format!("/{}", skill.name)), Parsed::Command(..)));
    if call.arguments.is_empty() {
        let all = shared::store::skills::load_all(&found);
        let entries = all.iter().map(|it| {
            (Picker::label(&format!("{}: {}", it.name, it.description), false), format!("/skills {}", it.name))
        });
        return Ok(if all.is_empty() {
            "There are no skills yet. Ask me to write one.".into()
        } else {
            Response::from(Picker::new("Skills", entries))
        });
    }
    let message = format!("/{}", shared::store::skills::command_name(call.arguments));
    let (skill, _) = skills::called(&found, &message).context("There is no such skill. /skills lists them.")?;
    let instead = shared::protocol::message::Incoming { message, answer: None, ..call.message.clone() };
    Ok(Reply::Turn(Box::new(instead), format!("Running {}.", text::code(&skill.name))).into())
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
