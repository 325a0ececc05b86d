//! The one-time code that makes whoever brings it the owner of a bot. A front end issues it, and the client redeems it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::people;
use crate::base::clock::{self, Millis};
use crate::base::{durable, secrets};
use crate::config::channels::{BotPairing, ChannelDescriptor};
use crate::config::home::Home;
use crate::config::settings::Settings;
use crate::config::state;

pub const LIFETIME: Duration = Duration::from_secs(10 * 60);

/// Who the token belongs to, as the client has learnt from its service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bot {
    pub id: String,
    pub username: String,
}

impl Bot {
    fn path(home: &Home, channel: &ChannelDescriptor) -> PathBuf {
        home.state(&format!("{}.bot.json", channel.name))
    }

    pub fn announce(&self, home: &Home, channel: &ChannelDescriptor) -> Result<()> {
        state::snapshot(home, &Self::path(home, channel), self)
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    #[serde(default)]
    pub link: String,
    pub code: String,
    pub expires_at: Millis,
}

impl Invitation {
    fn path(home: &Home, channel: &ChannelDescriptor) -> PathBuf {
        home.state(&format!("{}.invitation.json", channel.name))
    }

    /// Replaces any earlier one. `None` until the client has reached its service with the token in the settings.
    pub fn issue(
        home: &Home,
        channel: &ChannelDescriptor,
        pairing: &BotPairing,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let bot = state::read::<Bot>(&Bot::path(home, channel));
        let Some(bot) = bot.filter(|bot| Some(&bot.id) == (pairing.bot_id)(settings).as_ref()) else { return Ok(None) };
        let (code, expires_at) = (secrets::token(), clock::now() + LIFETIME.as_millis() as Millis);
        let invitation = Self { link: (pairing.link)(&bot.id, &bot.username, &code), code, expires_at };
        state::write(home, &Self::path(home, channel), &invitation).map(|()| Some(invitation))
    }

    pub fn current(home: &Home, channel: &ChannelDescriptor) -> Option<Self> {
        state::read::<Self>(&Self::path(home, channel)).filter(|it| clock::now() < it.expires_at)
    }

    pub fn is_open(home: &Home, channel: &ChannelDescriptor) -> bool {
        Self::path(home, channel).exists()
    }

    /// If `code` is the open invitation's, uses it up and returns true.
    pub fn redeem(home: &Home, channel: &ChannelDescriptor, code: &str) -> Result<bool> {
        let is_valid = Self::current(home, channel).is_some_and(|it| it.code == code);
        if is_valid {
            durable::remove(&Self::path(home, channel))?;
        }
        Ok(is_valid)
    }

    /// If a private message's `text` is the open invitation's code, makes `user` an owner, and gives the reply to that.
    pub fn accept(home: &Home, channel: &ChannelDescriptor, user: &str, text: &str) -> Result<Option<String>> {
        // A code that is copied from a page may bring its formatting along.
        if !Self::redeem(home, channel, text.trim().trim_matches(['`', '*']))? {
            return Ok(None);
        }
        let name = channel.name;
        Ok(Some(match people::add(home, &format!("{name}:{user}"), true) {
            Ok(_) => "✅ Paired: you are the owner. Write anything, or see `!help`.".into(),
            Err(cause) => {
                format!("I could not save you as the owner: {cause:#}. Fix that, and run `tinyclaw pair {name}` again.")
            }
        }))
    }
}
