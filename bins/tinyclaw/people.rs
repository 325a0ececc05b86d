//! `user`: who may write. It changes `config.toml`, which the channels follow at once.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use shared::channel::strangers::Strangers;
use shared::clock;
use shared::home::Home;
use shared::settings::{self, Settings, WhatsAppId};

use crate::services;
use crate::terminal::{harmless, say};

const CHANNELS: [&str; 2] = ["telegram", "whatsapp"];
const LISTS: [&str; 3] = ["owner", "guests", "groups"];

#[derive(clap::Subcommand)]
pub enum User {
    /// List who may write, and the strangers who tried
    List,
    /// Let a person write, as a guest unless you say otherwise, or a group
    Add {
        /// As `user list` shows it: 42, -100123, +491701234567 or whatsapp:123@g.us
        #[arg(allow_hyphen_values = true)]
        id: String,
        /// Give them everything that you have, this computer included
        #[arg(long)]
        owner: bool,
        #[arg(long, conflicts_with = "owner", hide = true)]
        guest: bool,
    },
    /// Make somebody a stranger again
    #[command(alias = "remove")]
    Del {
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
}

struct Somebody {
    channel: &'static str,
    /// As the settings hold it.
    id: Value,
    is_group: bool,
}

fn parse(given: &str) -> Result<Somebody> {
    let given = given.trim();
    if let Some(id) = given
        .strip_prefix("whatsapp:")
        .or(given.contains(['+', '@']).then_some(given).filter(|it| !it.starts_with('@')))
    {
        let id: WhatsAppId = id.parse()?;
        return Ok(Somebody {
            channel: "whatsapp",
            is_group: matches!(id, WhatsAppId::Group(_)),
            id: id.to_string().into(),
        });
    }
    let id: i64 = given.trim_start_matches("telegram:").parse().ok().with_context(|| {
        format!("`{given}` is not a numeric Telegram id, nor a phone number that begins with +. Have them write, and see `tinyclaw user list`")
    })?;
    Ok(Somebody { channel: "telegram", id: id.into(), is_group: id < 0 })
}

/// The channel's lists, in the order of `LISTS`.
fn lists(settings: &Settings, channel: &str) -> [Vec<Value>; 3] {
    let Settings { telegram, whatsapp, .. } = settings;
    match channel {
        "telegram" => {
            [&telegram.owner, &telegram.guests, &telegram.groups].map(|ids| ids.iter().map(|id| (*id).into()).collect())
        }
        _ => [&whatsapp.owner, &whatsapp.guests, &whatsapp.groups]
            .map(|ids| ids.iter().map(|id| id.to_string().into()).collect()),
    }
}

fn shown(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

pub fn user(home: &Home, action: User) -> Result<()> {
    services::furnish(home)?;
    let (Somebody { channel, id, .. }, wanted) = match action {
        User::List => return list(home),
        User::Add { id, owner, .. } => match parse(&id)? {
            group if group.is_group && owner => bail!("a group cannot be the owner"),
            group if group.is_group => (group, Some("groups")),
            person => (person, Some(if owner { "owner" } else { "guests" })),
        },
        User::Del { id } => (parse(&id)?, None),
    };
    let listed_in = || -> Result<Vec<&str>> {
        let lists = lists(&settings::check(home)?.settings, channel);
        Ok(LISTS.into_iter().zip(lists).filter(|(_, ids)| ids.contains(&id)).map(|(name, _)| name).collect())
    };
    let (before, who) = (listed_in()?, shown(&id));
    ensure!(wanted.is_some() || !before.is_empty(), "{who} is in no list; see `tinyclaw user list`");
    ensure!(
        wanted != Some("guests") || !before.contains(&"owner"),
        "{who} is an owner; `tinyclaw user del` comes first"
    );
    for (index, name) in
        LISTS.into_iter().enumerate().filter(|(_, name)| before.contains(name) != (wanted == Some(name)))
    {
        settings::edit(home, (channel, name), |settings| {
            let others = lists(&settings, channel)[index].clone().into_iter().filter(|other| *other != id);
            others.chain((wanted == Some(name)).then(|| id.clone())).collect::<Vec<_>>()
        })?;
    }
    ensure!(listed_in()? == Vec::from_iter(wanted), "a TINYCLAW_ variable overrides that list; change it there");
    say!("{}", wanted.map_or(format!("Removed {who}."), |list| format!("Added {who} to `{channel}.{list}`.")));
    Ok(())
}

fn list(home: &Home) -> Result<()> {
    let settings = settings::load(home)?.settings;
    for channel in CHANNELS {
        let lists = lists(&settings, channel).map(|ids| ids.iter().map(shown).collect::<Vec<_>>());
        for (name, ids) in LISTS.iter().zip(&lists) {
            for id in ids {
                say!("{:<9}{channel}:{id}", name.trim_end_matches('s'));
            }
        }
        for stranger in Strangers::read(home, channel).seen.iter().filter(|it| !lists.concat().contains(&it.id)) {
            let last = clock::local(stranger.last_at, &settings.timezone);
            say!("stranger {channel}:{}  {}, last at {last}", stranger.id, harmless(&stranger.name));
        }
    }
    say!("\n`tinyclaw user add ID` lets somebody in, and `tinyclaw pair` connects you.");
    Ok(())
}
