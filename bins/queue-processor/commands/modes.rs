//! `/approve`, `/plan`, `/mode` and `/prompt`: how a lane behaves.

use anyhow::{Result, ensure};
use shared::base::text;
use shared::config::settings::{Approvals, WhenBusy};
use shared::protocol::message::Incoming;

use super::{Call, Reply, Response};
use crate::approvals::rules::Rule;
use crate::prompts::Picker;

const MAX_INSTRUCTION_BYTES: usize = 16 << 10;

const APPROVALS: [(Approvals, &str); 3] = [
    (Approvals::Ask, "I ask before reaching outside the folder"),
    (Approvals::Plan, "nothing changes until you approve a plan"),
    (Approvals::Auto, "everything is allowed without asking"),
];

const WHEN_BUSY: [(WhenBusy, &str); 3] = [
    (WhenBusy::Queue, "a new message waits until I have finished"),
    (WhenBusy::Steer, "a new message joins the running turn"),
    (WhenBusy::Interrupt, "a new message stops what I am working on"),
];

pub fn approve(call: &Call) -> Result<Response> {
    let history = &call.store().history;
    let rules = history.notes::<Rule>()?;
    match call.subcommand() {
        (word, _) if word == "list" && rules.is_empty() => {
            Ok("You have no “always allow” rules. Add one with `/approve add RULE`.".into())
        }
        (word, _) if word == "list" => {
            let lines: String =
                rules.iter().zip(1..).map(|(rule, number)| format!("\n{number}. {}", rule.describe())).collect();
            Ok(format!("Always allowed:\n{lines}\n\nRemove one with `/approve clear NUMBER`, or all of them with `/approve clear`.")
                .into())
        }
        (word, "" | "all") if word == "clear" => {
            history.with_sync(|| rules.iter().try_for_each(|rule| rule.remove_from(history)))?;
            Ok(format!("Removed {}.", text::count(rules.len(), "rule")).into())
        }
        (word, which) if word == "clear" => {
            let is_meant = |(rule, number): &(&Rule, usize)| number.to_string() == which || rule.is_about(which);
            let meant: Vec<_> = rules.iter().zip(1..).filter(is_meant).map(|(rule, _)| rule).collect();
            ensure!(!meant.is_empty(), "No rule has that number or is about that tool. `/approve list` lists them.");
            history.with_sync(|| meant.iter().try_for_each(|rule| rule.remove_from(history)))?;
            let removed: Vec<_> = meant.iter().map(|rule| rule.describe()).collect();
            Ok(format!("No longer always allowed: {}", removed.join("; ")).into())
        }
        (word, written) if word == "add" => {
            ensure!(
                !written.is_empty(),
                "Give the rule too, as in `/approve add git push *` or `/approve add WebSearch`."
            );
            let rule = Rule::parse(written, &call.store().folder(&call.conversation()?))?;
            rule.add_to(history)?;
            Ok(format!("Always allowed from now on: {}", rule.describe()).into())
        }
        _ => choose(call, "Approvals", &APPROVALS, call.store().approvals(&call.lane)?, |mode| {
            // Choosing what the settings say lets the lane follow them again.
            let own = Some(mode).filter(|mode| *mode != call.store().settings().agent_of(&call.lane).approvals);
            history.change_lane(&call.lane, |lane| lane.approvals = own)
        }),
    }
}

pub fn plan(call: &Call) -> Result<Response> {
    ensure!(!call.arguments.is_empty(), call.misuse());
    let can_be_held_back = call.store().profile(&call.conversation()?).descriptor().reports_tools;
    ensure!(can_be_held_back, "This profile cannot wait for you to approve a plan. Pick another with /models.");
    let task = Incoming { message: call.arguments.to_owned(), plan: true, answer: None, ..call.message.clone() };
    Ok(Reply::Turn(Box::new(task), "I will plan this first, and change nothing until you allow it.".into()).into())
}

pub fn when_busy(call: &Call) -> Result<Response> {
    choose(call, "When busy", &WHEN_BUSY, call.store().when_busy(&call.lane)?, |mode| {
        let own = Some(mode).filter(|mode| *mode != call.store().settings().agent_of(&call.lane).when_busy);
        call.store().history.change_lane(&call.lane, |lane| lane.when_busy = own)
    })
}

/// Sets the mode that the call names, or offers them all.
fn choose<T: Copy + PartialEq + std::fmt::Display>(
    call: &Call,
    title: &str,
    modes: &[(T, &str)],
    current: T,
    set: impl FnOnce(T) -> Result<()>,
) -> Result<Response> {
    if call.arguments.is_empty() {
        let entry = |(mode, about): &(T, &str)| {
            (Picker::label(&format!("{mode}: {about}"), *mode == current), format!("/{} {mode}", call.spec.name()))
        };
        return Ok(Response::from(Picker::new(format!("{title}: {current}"), modes.iter().map(entry))));
    }
    let named = modes.iter().find(|(mode, _)| mode.to_string().eq_ignore_ascii_case(call.arguments));
    let (mode, about) = named.ok_or_else(|| call.misuse())?;
    set(*mode)?;
    Ok(format!("{title}: **{mode}**. From now on, {about}.").into())
}

pub fn instructions(call: &Call) -> Result<Response> {
    let set = |text: &str| call.store().history.change_lane(&call.lane, |lane| text.clone_into(&mut lane.instructions));
    match call.arguments {
        "" => Ok(match call.store().history.lane(&call.lane)?.instructions.as_str() {
            "" => "This chat has no standing instructions. To set instructions for every message, send `/prompt TEXT`."
                .into(),
            standing => {
                format!("Standing instructions:\n{}\n`/prompt clear` removes them.", text::code_block("", standing))
                    .into()
            }
        }),
        word if word.eq_ignore_ascii_case("clear") => set("").map(|()| "Removed the standing instructions.".into()),
        text => {
            ensure!(
                text.len() <= MAX_INSTRUCTION_BYTES,
                "Standing instructions can be at most 16 KiB long. Put longer ones in CLAUDE.md."
            );
            set(text).map(|()| "I will follow those instructions from the next message on.".into())
        }
    }
}
