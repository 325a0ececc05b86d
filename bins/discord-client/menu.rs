//! Discord's slash commands: TinyClaw's own, and as many skills as it takes.

use std::collections::HashSet;

use serde_json::{Value, json};
use shared::base::text;
use shared::protocol::commands::{self, Parsed};
use shared::store::skills::{self, Skill};

const MOST_COMMANDS: usize = 100;
const LONGEST_DESCRIPTION: usize = 100;

pub fn with_skills(skills: &[Skill]) -> Value {
    let own = commands::TABLE.iter().map(|spec| (spec.name().to_owned(), spec.about));
    let shown = skills.iter().filter(|skill| !skill.is_hidden);
    let named = shown.map(|skill| (skills::command_name(&skill.name), skill.description.as_str()));
    let free = named.filter(|(name, _)| !matches!(commands::parse(&format!("/{name}")), Parsed::Command(..)));
    // One unfit or repeated name would have the whole list refused.
    let mut seen = HashSet::new();
    let fit =
        own.chain(free).filter(|(name, about)| is_fit(name) && !about.trim().is_empty() && seen.insert(name.clone()));
    let command = |(name, about): (String, &str)| {
        let rest = json!({ "type": 3, "name": "text", "description": "What follows the command" });
        json!({ "name": name, "description": text::excerpt(about, LONGEST_DESCRIPTION - 1), "options": [rest], "contexts": [0, 1] })
    };
    fit.take(MOST_COMMANDS).map(command).collect()
}

fn is_fit(name: &str) -> bool {
    (1..=32).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
}
