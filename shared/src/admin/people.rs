//! Who may write. It changes `config.toml`, which the channels follow at once.

use crate::base::text;
use crate::config::state;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::channel::strangers::{Stranger, Strangers};
use crate::config::channels::{self, ChannelDescriptor, MemberId, Members};
use crate::config::home::Home;
use crate::config::settings::{self, Settings};
use crate::protocol::message::Role;

const LISTS: [&str; 3] = ["owner", "guests", "groups"];

pub struct Person {
    pub role: &'static str,
    /// With its channel, as `add` and `remove` take it.
    pub id: String,
    pub name: Option<String>,
    pub stranger: Option<Stranger>,
}

/// What guests have called themselves, by `<channel>:<id>`. Only the processor writes it.
#[derive(Default, Serialize, Deserialize)]
struct Names {
    names: BTreeMap<String, String>,
}

const NAMES: &str = "names.json";

pub fn note_name(home: &Home, id: String, name: &str) -> Result<()> {
    let (mut all, name) = (state::read::<Names>(&home.state(NAMES)).unwrap_or_default(), text::excerpt(name, 40));
    let is_known = name.is_empty() || all.names.insert(id, name.clone()) == Some(name);
    if is_known { Ok(()) } else { state::snapshot(home, &home.state(NAMES), &all) }
}

/// As they last wrote it, as a guest or before that as a stranger.
pub fn name_of(home: &Home, id: &str) -> Option<String> {
    let (channel, own_id) = id.split_once(':')?;
    let as_stranger = || {
        Strangers::read(home, channels::named(channel)?.name)
            .seen
            .into_iter()
            .find(|it| it.id == own_id)
            .map(|it| it.name)
    };
    state::read::<Names>(&home.state(NAMES)).and_then(|mut all| all.names.remove(id)).or_else(as_stranger)
}

/// Gives the channel that an id belongs to, whether or not it names one.
fn parse(given: &str) -> Result<(&'static ChannelDescriptor, MemberId)> {
    let given = given.trim();
    let named = given.split_once(':').and_then(|(name, id)| Some((channels::named(name)?, id)));
    let claimed = || Some((*channels::ALL.iter().find(|channel| (channel.claims_id)(given))?, given));
    let (channel, id) = named.or_else(claimed).with_context(|| {
        let forms: Vec<_> = channels::ALL.iter().map(|channel| channel.id_form).collect();
        format!(
            "`{given}` is not {}. Ask them to write to the assistant, and then find their id in `tinyclaw user list`",
            forms.join(", nor ")
        )
    })?;
    Ok((channel, (channel.parse_id)(id)?))
}

/// The channel's lists, in the order of `LISTS`.
fn lists(settings: &Settings, channel: &ChannelDescriptor) -> [Vec<Value>; 3] {
    let Members { owner, guests, groups } = (channel.members)(settings);
    [owner, guests, groups]
}

fn shown(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned)
}

/// As a guest, a group or an owner. Says what was done.
pub fn add(home: &Home, id: &str, as_owner: bool) -> Result<String> {
    let (channel, MemberId { id, is_group }) = parse(id)?;
    let list = match (is_group, as_owner) {
        (true, true) => bail!("a group cannot be the owner"),
        (true, false) => "groups",
        (false, true) => "owner",
        (false, false) => "guests",
    };
    place(home, channel, &id, Some(list))
}

pub fn remove(home: &Home, id: &str) -> Result<String> {
    let (channel, member) = parse(id)?;
    place(home, channel, &member.id, None)
}

fn place(home: &Home, channel: &ChannelDescriptor, id: &Value, wanted: Option<&str>) -> Result<String> {
    let listed_in = || -> Result<Vec<&str>> {
        let lists = lists(&settings::check(home)?.settings, channel);
        Ok(LISTS.into_iter().zip(lists).filter(|(_, ids)| ids.contains(id)).map(|(name, _)| name).collect())
    };
    let (before, who) = (listed_in()?, shown(id));
    ensure!(
        wanted.is_some() || !before.is_empty(),
        "{who} is not an owner, a guest or an allowed group; see `tinyclaw user list`"
    );
    ensure!(
        wanted != Some("guests") || !before.contains(&"owner"),
        "{who} is an owner; remove them first with `tinyclaw user del`"
    );
    for (index, name) in
        LISTS.into_iter().enumerate().filter(|(_, name)| before.contains(name) != (wanted == Some(name)))
    {
        settings::edit(home, (channel.name, name), |settings| {
            let others = lists(&settings, channel)[index].clone().into_iter().filter(|other| other != id);
            others.chain((wanted == Some(name)).then(|| id.clone())).collect::<Vec<_>>()
        })?;
    }
    ensure!(
        listed_in()? == Vec::from_iter(wanted),
        "a TINYCLAW_ environment variable overrides that list; change that variable instead"
    );
    Ok(wanted.map_or(format!("Removed {who}."), |list| format!("Added {who} to `{}.{list}`.", channel.name)))
}

/// Everybody on a list, by `<channel>:<id>`. A group counts as a guest.
pub fn roles(settings: &Settings) -> BTreeMap<String, Role> {
    let of_channel = |channel: &'static ChannelDescriptor| {
        let [owners, guests, groups] = lists(settings, channel);
        let all = [(guests, Role::Guest), (groups, Role::Guest), (owners, Role::Owner)].into_iter();
        all.flat_map(move |(ids, role)| {
            ids.into_iter().map(move |id| (format!("{}:{}", channel.name, shown(&id)), role))
        })
    };
    channels::ALL.iter().copied().flat_map(of_channel).collect()
}

/// Those who may write, and the strangers who tried.
pub fn list(home: &Home, settings: &Settings) -> Vec<Person> {
    let mut all = Vec::new();
    for channel in channels::ALL {
        let lists = lists(settings, channel).map(|ids| ids.iter().map(shown).collect::<Vec<_>>());
        let person = |role, id: &str, stranger| {
            let id = format!("{}:{id}", channel.name);
            Person { role, name: name_of(home, &id), id, stranger }
        };
        for (name, ids) in LISTS.iter().zip(&lists) {
            all.extend(ids.iter().map(|id| person(name.trim_end_matches('s'), id, None)));
        }
        let strangers =
            Strangers::read(home, channel.name).seen.into_iter().filter(|it| !lists.concat().contains(&it.id));
        all.extend(strangers.map(|it| person("stranger", &it.id.clone(), Some(it))));
    }
    all
}
