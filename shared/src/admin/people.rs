//! Who may write. It changes `config.toml`, which the channels follow at once.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::channel::strangers::{Stranger, Strangers};
use crate::config::home::Home;
use crate::config::settings::{self, Settings, WhatsAppId};
use crate::protocol::message::Role;

const CHANNELS: [&str; 2] = ["telegram", "whatsapp"];
const LISTS: [&str; 3] = ["owner", "guests", "groups"];

pub struct Person {
    pub role: &'static str,
    /// With its channel, as `add` and `remove` take it.
    pub id: String,
    pub stranger: Option<Stranger>,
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

/// As a guest, a group or an owner. Says what was done.
pub fn add(home: &Home, id: &str, as_owner: bool) -> Result<String> {
    match parse(id)? {
        group if group.is_group && as_owner => bail!("a group cannot be the owner"),
        group if group.is_group => place(home, group, Some("groups")),
        person => place(home, person, Some(if as_owner { "owner" } else { "guests" })),
    }
}

pub fn remove(home: &Home, id: &str) -> Result<String> {
    place(home, parse(id)?, None)
}

fn place(home: &Home, Somebody { channel, id, .. }: Somebody, wanted: Option<&str>) -> Result<String> {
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
    Ok(wanted.map_or(format!("Removed {who}."), |list| format!("Added {who} to `{channel}.{list}`.")))
}

/// Everybody on a list, by `<channel>:<id>`. A group counts as a guest.
pub fn roles(settings: &Settings) -> BTreeMap<String, Role> {
    let of_channel = |channel: &'static str| {
        let [owners, guests, groups] = lists(settings, channel);
        let all = [(guests, Role::Guest), (groups, Role::Guest), (owners, Role::Owner)].into_iter();
        all.flat_map(move |(ids, role)| ids.into_iter().map(move |id| (format!("{channel}:{}", shown(&id)), role)))
    };
    CHANNELS.into_iter().flat_map(of_channel).collect()
}

/// Those who may write, and the strangers who tried.
pub fn list(home: &Home, settings: &Settings) -> Vec<Person> {
    let mut all = Vec::new();
    for channel in CHANNELS {
        let lists = lists(settings, channel).map(|ids| ids.iter().map(shown).collect::<Vec<_>>());
        let person = |role, id: &str, stranger| Person { role, id: format!("{channel}:{id}"), stranger };
        for (name, ids) in LISTS.iter().zip(&lists) {
            all.extend(ids.iter().map(|id| person(name.trim_end_matches('s'), id, None)));
        }
        let strangers = Strangers::read(home, channel).seen.into_iter().filter(|it| !lists.concat().contains(&it.id));
        all.extend(strangers.map(|it| person("stranger", &it.id.clone(), Some(it))));
    }
    all
}
