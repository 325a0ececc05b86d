//! `/skills` and `/search`.

use anyhow::{Context, Result, ensure};
use shared::base::clock;
use shared::base::text;
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::{Offer, without_prompt_mark};
use shared::store::history::TurnId;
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
        let question = format!("What input should {shown} get?{hint} Answer `{NONE}` to run it without any.");
        return Ok(Picker::asking(&question, format!("/skills {name}")).into());
    }
    let message = format!("/{name} {}", if arguments == NONE { "" } else { arguments }).trim_end().to_owned();
    let instead = shared::protocol::message::Incoming { message, answer: None, ..call.message.clone() };
    Ok(Reply::Turn(Box::new(instead), format!("Running {shown}.")).into())
}

pub fn search(call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    if let Some(turn) = call.arguments.strip_prefix("turn:").and_then(|number| number.parse().ok()) {
        return open(call, TurnId(turn));
    }
    let hits = call.store().history.search(call.arguments, Some(&call.lane).filter(|_| !call.is_private()), HITS)?;
    if hits.is_empty() {
        return Ok("Nothing in the history has all of those words.".into());
    }
    let (zone, mut shown, mut offers) = (&call.store().settings().timezone, Vec::new(), Vec::new());
    for (hit, number) in hits.iter().zip(1..) {
        shown.push(format!(
            "**{} ({number})**\n{}",
            text::literal(hit.heading(zone).trim_end()),
            text::literal(&hit.snippet)
        ));
        offers.push(Offer::new(format!("Open {number}"), format!("/search turn:{}", hit.turn)));
    }
    Ok(Reply::Offering(shown.join("\n\n"), offers).into())
}

/// One exchange, whole.
fn open(call: &Call, turn: TurnId) -> Result<Response> {
    let history = &call.store().history;
    let conversation = history.conversation_of(turn)?.filter(|it| call.is_private() || it.lane == call.lane);
    let (conversation, turn) =
        conversation.zip(history.turn(turn)?).context("That message is no longer in the history.")?;
    let time = clock::local(turn.started_at, &call.store().settings().timezone);
    let asked = text::literal(&text::excerpt(&turn.prompt.unwrap_or_default(), 1000));
    let shown = format!(
        "**{time}** in {}\n\n> {asked}\n\n{}",
        text::code(&conversation.title()),
        turn.reply.unwrap_or_default()
    );
    let go_on =
        (conversation.lane == call.lane).then(|| Offer::new("Continue there", format!("/resume {}", conversation.id)));
    Ok(Reply::Offering(without_prompt_mark(&shown), go_on.into_iter().collect()).into())
}
