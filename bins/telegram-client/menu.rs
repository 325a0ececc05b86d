//! The menu of commands: TinyClaw's own, and as many skills as Telegram takes.

use serde_json::{Value, json};
use shared::base::text;
use shared::protocol::commands::{self, Parsed};
use shared::store::skills::{self, Skill};

use crate::api::SetMyCommands;

const MOST_ENTRIES: usize = 100;
/// Of all names and descriptions. The limit is undocumented, and menus are reported to be refused from about 4,000.
const MOST_BYTES: usize = 3900;
/// A skill's description is cut to the first of these lengths at which the menu fits.
const DESCRIPTION_CHARACTERS: [usize; 7] = [120, 90, 60, 45, 30, 20, 12];

struct Entry {
    name: String,
    about: String,
}

pub fn with_skills(skills: &[Skill]) -> SetMyCommands {
    let mut menu = Vec::new();
    for length in DESCRIPTION_CHARACTERS {
        let own = commands::TABLE.iter().map(|spec| Entry { name: spec.name().into(), about: spec.about.into() });
        menu = own.chain(skills.iter().filter_map(|skill| entry(skill, length))).take(MOST_ENTRIES).collect();
        if bytes(&menu) <= MOST_BYTES {
            break;
        }
    }
    while bytes(&menu) > MOST_BYTES {
        menu.pop();
    }
    let menu: Value = menu.iter().map(|it| json!({ "command": it.name, "description": it.about })).collect();
    SetMyCommands(json!({ "commands": menu }))
}

fn entry(skill: &Skill, length: usize) -> Option<Entry> {
    let (name, about) = (skills::command_name(&skill.name), text::excerpt(&skill.description, length));
    let is_taken = matches!(commands::parse(&format!("/{name}")), Parsed::Command(..));
    let is_fit = name.is_ascii() && (1..=32).contains(&name.len()) && !about.is_empty();
    (is_fit && !is_taken && !skill.is_hidden).then_some(Entry { name, about })
}

fn bytes(menu: &[Entry]) -> usize {
    menu.iter().map(|entry| entry.name.len() + entry.about.len()).sum()
}
