//! The agent's tools for reading the history.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use shared::base::{clock, text};
use shared::store::history::{Hit, TurnId};

use super::Caller;
use crate::Processor;

const HITS: u32 = 20;
const PAGE: u32 = 40;
const CHARACTERS: usize = 600;

pub fn search(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    let only = Some(&caller.lane).filter(|lane| lane.is_confined());
    let hits = p.desk.history.search(arguments["words"].as_str().unwrap_or_default(), only, HITS)?;
    let line = |hit: &Hit| {
        let found = format!("{}: {}", hit.heading(&p.desk.settings().timezone), hit.snippet);
        let is_foreign = hit.lane.is_confined() && hit.lane != caller.lane;
        if is_foreign { text::somebody_elses("From the conversation of a guest or a group", &found) } else { found }
    };
    let lines: Vec<_> = hits.iter().map(line).collect();
    Ok(if lines.is_empty() { "Nothing has all of those words.".into() } else { lines.join("\n") })
}

/// It feeds the owner's memory, so what guests and groups have said is left out.
pub fn recent(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    ensure!(!caller.lane.is_confined(), "this is only for the owner's conversations");
    let period: jiff::Span = arguments["period"]
        .as_str()
        .unwrap_or("7d")
        .to_lowercase()
        .parse()
        .context("`period` is not like 7d or 12h")?;
    let since = p.desk.settings().now().checked_sub(period.abs())?.timestamp().as_millisecond();
    let after = TurnId(arguments["after"].as_str().and_then(|after| after.parse().ok()).unwrap_or(0));
    let turns = p.desk.history.owners_turns(since, after, PAGE)?;
    let said = |words: &Option<String>| text::excerpt(words.as_deref().unwrap_or_default(), CHARACTERS);
    let zone = &p.desk.settings().timezone;
    let page: String = turns
        .iter()
        .map(|it| {
            format!("{}\nUser: {}\nYou: {}\n\n", clock::local(it.started_at, zone), said(&it.prompt), said(&it.reply))
        })
        .collect();
    Ok(match turns.get(PAGE as usize - 1) {
        Some(last) => format!("{page}There may be more: call again with after=\"{}\".", last.id),
        None => page + "That is all.",
    })
}
