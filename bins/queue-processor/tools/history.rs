//! The agent's tools for reading the history.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use shared::base::{clock, text};
use shared::store::history::{Hit, TurnId};

use super::{Caller, Done, Tool};

const HITS: u32 = 20;
const PAGE: u32 = 40;
const CHARACTERS: usize = 600;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    words: String,
}

impl Tool for Search {
    const NAME: &str = "search_history";
    const ABOUT: &str = "Finds the turns of earlier conversations that have all the words, best first.";

    fn run(self, caller: &Caller) -> Result<Done> {
        let store = caller.store();
        let hits = match caller.lane.is_confined() {
            true => store.history.search(&self.words, Some(&caller.lane), HITS)?,
            false => store.history.search_as_agent(&self.words, caller.lane.agent(), HITS)?,
        };
        let line = |hit: &Hit| {
            let found = format!("{}: {}", hit.heading(&store.settings().timezone), hit.snippet);
            let is_foreign = hit.lane.is_confined() && hit.lane != caller.lane;
            if is_foreign { text::somebody_elses("From the conversation of a guest or a group", &found) } else { found }
        };
        let lines: Vec<_> = hits.iter().map(line).collect();
        Ok(if lines.is_empty() { "Nothing has all of those words.".into() } else { lines.join("\n").into() })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recent {
    /// Such as 7d
    period: Option<String>,
    /// Where the last page ended
    after: Option<String>,
}

impl Tool for Recent {
    const NAME: &str = "recent_history";
    const ABOUT: &str = "Reads the owner's recent conversations, oldest first.";

    /// It feeds the owner's memory, so what guests and groups have said is left out.
    fn run(self, caller: &Caller) -> Result<Done> {
        ensure!(!caller.lane.is_confined(), "this is only for the owner's conversations");
        let (store, period) = (caller.store(), self.period.as_deref().unwrap_or("7d").to_lowercase());
        let period: jiff::Span = period.parse().context("`period` is not like 7d or 12h")?;
        let since = store.settings().now().checked_sub(period.abs())?.timestamp().as_millisecond();
        let after = TurnId(self.after.and_then(|after| after.parse().ok()).unwrap_or(0));
        let turns = store.history.owners_turns(caller.lane.agent(), since, after, PAGE)?;
        let said = |words: &Option<String>| text::excerpt(words.as_deref().unwrap_or_default(), CHARACTERS);
        let mut page = String::new();
        for turn in &turns {
            let time = clock::local(turn.started_at, &store.settings().timezone);
            page += &format!("{time}\nUser: {}\nYou: {}\n\n", said(&turn.prompt), said(&turn.reply));
        }
        Ok(match turns.get(PAGE as usize - 1) {
            Some(last) => format!("{page}There may be more: call again with after=\"{}\".", last.id).into(),
            None => (page + "That is all.").into(),
        })
    }
}
