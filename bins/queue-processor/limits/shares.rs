//! How much of each day's spending went to each named agent, project and schedule. It outlasts their conversations.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use shared::protocol::usage::Usage;
use shared::store::history::{History, Note, Spent};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Share {
    Agent(String),
    Project(String),
    Schedule(String),
    /// The part of an agent's that nobody waited for.
    AgentInBackground(String),
}

/// Each with its tokens and dollars.
#[derive(Default, Serialize, Deserialize)]
struct Day(Vec<(Share, u64, f64)>);

impl Note for Day {
    const TOPIC: &str = "shares";
}

pub fn add(history: &History, day: Date, shares: &[Share], usage: Usage) -> Result<()> {
    if shares.is_empty() {
        return Ok(());
    }
    let mut all = between(history, day, day)?;
    for share in shares {
        add_to(&mut all, share.clone(), usage.tokens(), usage.cost.unwrap_or(0.0));
    }
    history.set_note(&day.to_string(), &Day(all.into_iter().map(|(share, it)| (share, it.tokens, it.cost)).collect()))
}

pub fn between(history: &History, first: Date, last: Date) -> Result<BTreeMap<Share, Spent>> {
    let mut all = BTreeMap::new();
    for day in first.series(1.day()).take_while(|day| *day <= last) {
        let Day(shares) = history.note(&day.to_string())?.unwrap_or_default();
        shares.into_iter().for_each(|(share, tokens, cost)| add_to(&mut all, share, tokens, cost));
    }
    Ok(all)
}

fn add_to(all: &mut BTreeMap<Share, Spent>, share: Share, tokens: u64, cost: f64) {
    let spent = all.entry(share).or_default();
    (spent.tokens, spent.cost) = (spent.tokens.saturating_add(tokens), spent.cost + cost);
}
