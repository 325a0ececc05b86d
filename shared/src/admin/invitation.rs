//! The one-time link that makes whoever opens it the owner of a bot. A front end issues it, and the client redeems it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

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
    pub id: i64,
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
    bot: String,
    code: String,
    expires_at: Millis,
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
        let Some(bot) = bot.filter(|bot| Some(bot.id) == (pairing.bot_id)(settings)) else { return Ok(None) };
        let (code, expires_at) = (secrets::token(), clock::now() + LIFETIME.as_millis() as Millis);
        let invitation = Self { bot: bot.username, code, expires_at };
        state::write(home, &Self::path(home, channel), &invitation).map(|()| Some(invitation))
    }

    pub fn current(home: &Home, channel: &ChannelDescriptor) -> Option<Self> {
        state::read::<Self>(&Self::path(home, channel)).filter(|it| clock::now() < it.expires_at)
    }

    pub fn link(&self, pairing: &BotPairing) -> String {
        (pairing.link)(&self.bot, &self.code)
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
}
