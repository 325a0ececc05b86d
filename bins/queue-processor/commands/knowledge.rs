//! `/skills` and `/search`.

use anyhow::{Context, Result, ensure};
use shared::base::text;
use shared::protocol::commands::{self, Parsed};

use super::picker::Picker;
use super::{Call, Response};
use crate::{Processor, skills};

const HITS: u32 = 8;

pub fn skills(p: &mut Processor, call: &Call) -> Result<Response> {
    let mut found = skills::find(&p.desk, &call.conversation(p)?, true);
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
            Response::Picker(Picker::new("Skills", entries))
        });
    }
    let message = format!("/{}", shared::store::skills::command_name(call.arguments));
    let (skill, _) = skills::called(&found, &message).context("There is no such skill. /skills lists them.")?;
    let instead = shared::protocol::message::Incoming { message, answer: None, ..call.message.clone() };
    Ok(Response::Turn(Box::new(instead), format!("Running {}.", text::code(&skill.name))))
}

pub fn search(p: &mut Processor, call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    let hits = p.desk.history.search(call.arguments, Some(&call.lane).filter(|_| !call.is_private()), HITS)?;
    let zone = &p.desk.settings().timezone;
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
