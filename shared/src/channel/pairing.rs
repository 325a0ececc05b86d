//! The one-time link that makes whoever opens it Telegram's owner. `tinyclaw pair` issues it, and the client redeems it.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};
use crate::base::durable;
use crate::config::home::Home;
use crate::config::settings::Telegram;
use crate::config::state;

pub const LIFETIME: Duration = Duration::from_secs(10 * 60);

const BOT: &str = "telegram.bot.json";
const INVITATION: &str = "telegram.invitation.json";

/// Who the token belongs to, as the client has learnt from Telegram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bot {
    pub id: i64,
    pub username: String,
}

impl Bot {
    pub fn announce(&self, home: &Home) -> Result<()> {
        state::snapshot(home, &home.state(BOT), self)
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    bot: String,
    code: String,
    expires_at: Millis,
}

impl Invitation {
    /// Replaces any earlier one. `None` until the client has reached Telegram with this token.
    pub fn issue(home: &Home, settings: &Telegram) -> Result<Option<Self>> {
        let is_current = |bot: &Bot| settings.token().is_some_and(|token| token.starts_with(&format!("{}:", bot.id)));
        let Some(bot) = state::read::<Bot>(&home.state(BOT)).filter(is_current) else { return Ok(None) };
        let (code, expires_at) = (crate::base::secrets::token(), clock::now() + LIFETIME.as_millis() as Millis);
        let invitation = Self { bot: bot.username, code, expires_at };
        state::write(home, &home.state(INVITATION), &invitation).map(|()| Some(invitation))
    }

    pub fn current(home: &Home) -> Option<Self> {
        state::read::<Self>(&home.state(INVITATION)).filter(|it| clock::now() < it.expires_at)
    }

    pub fn link(&self) -> String {
        format!("https://t.me/{}?start={}", self.bot, self.code)
    }

    pub fn is_open(&self, home: &Home) -> bool {
        home.state(INVITATION).exists()
    }

    /// If `code` is the open invitation's, uses it up and returns true.
    pub fn redeem(home: &Home, code: &str) -> Result<bool> {
        let path = home.state(INVITATION);
        let is_valid = Self::current(home).is_some_and(|it| it.code == code);
        if is_valid {
            durable::remove(&path)?;
        }
        Ok(is_valid)
    }
}
