//! Who has tried to write, for the owner to see. What they wrote is kept nowhere.

use crate::config::channels::{self, Pairing};
use crate::protocol::message::{Kind, Offer, Outgoing};
use crate::service::owner;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};
use crate::base::text;
use crate::config::home::Home;
use crate::config::state;

const KEPT: usize = 50;
const TOLD_A_DAY: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stranger {
    pub id: String,
    pub name: String,
    pub last_at: Millis,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Strangers {
    /// The latest first.
    pub seen: Vec<Stranger>,
    /// When the owner was last told of some, the earliest first.
    #[serde(default)]
    told_at: Vec<Millis>,
}

impl Strangers {
    pub fn read(home: &Home, channel: &str) -> Self {
        state::read(&path(home, channel)).unwrap_or_default()
    }

    pub fn note(home: &Home, channel: &str, id: &str, name: &str) -> Result<()> {
        let Self { mut seen, mut told_at } = Self::read(home, channel);
        // A flood from one stranger is neither a flood of writes nor one of log lines.
        if seen.iter().any(|known| known.id == id && clock::since(known.last_at).as_secs() < 60) {
            return Ok(());
        }
        tracing::info!("ignoring {id}, who is not in the settings");
        told_at.retain(|at| clock::since(*at).as_secs() < 86_400);
        if told_at.len() < TOLD_A_DAY && seen.iter().all(|known| known.id != id) && tell_owner(home, channel, id, name)?
        {
            told_at.push(clock::now());
        }
        seen.retain(|known| known.id != id);
        seen.insert(0, Stranger { id: id.to_owned(), name: text::excerpt(name, 40), last_at: clock::now() });
        seen.truncate(KEPT);
        state::snapshot(home, &path(home, channel), &Self { seen, told_at })
    }
}

fn path(home: &Home, channel: &str) -> PathBuf {
    home.state(&format!("{channel}.strangers.json"))
}

/// Only for a bot, and only of a person: on the owner's own account, every friend would count. Returns whether it did.
fn tell_owner(home: &Home, channel: &str, id: &str, name: &str) -> Result<bool> {
    let bot = channels::named(channel).filter(|it| matches!(it.pairing, Pairing::Bot(_)));
    let (is_person, chat) =
        (bot.is_some_and(|bot| (bot.parse_id)(id).is_ok_and(|it| !it.is_group)), owner::any_chat(home));
    if !is_person || chat.abilities.fleeting {
        return Ok(false);
    }
    let news = format!("{} ({id}) has written to your bot, and got no answer.", text::code(&text::excerpt(name, 40)));
    let offers = vec![Offer::new("Add as guest", format!("/guests add {channel}:{id}"))];
    home.queue().publish(Outgoing { offers, silent: true, ..Outgoing::new(chat, Kind::Notice, news) }).map(|()| true)
}
