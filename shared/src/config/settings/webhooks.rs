//! `[webhook]` and `[webhooks.NAME]`: addresses at which other programs wake the assistant.

use anyhow::{Context, Result, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Settings, values};
use crate::base::secrets::{self, Secret};
use crate::config::channels;
use crate::protocol::message::{Address, LaneId};

/// The channel through which calls enter the queue. A call's chat is its webhook's name.
pub const CHANNEL: &str = "webhook";

/// `[webhook]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Receiver {
    /// 0 picks a free one.
    #[serde(deserialize_with = "values::whole")]
    pub port: u16,
}

impl Default for Receiver {
    fn default() -> Self {
        Self { port: 8086 }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Webhook {
    pub secret: Secret,
    #[serde(deserialize_with = "values::word")]
    pub prompt: Option<String>,
    #[serde(deserialize_with = "values::word")]
    pub text: Option<String>,
    /// By default, the owner's last chat.
    #[serde(deserialize_with = "chat")]
    pub to: Option<Address>,
    #[serde(deserialize_with = "values::word")]
    pub agent: Option<String>,
    #[serde(deserialize_with = "values::rules")]
    pub allow: Vec<String>,
    /// Values of `X-GitHub-Event`. With none, every call counts.
    #[serde(deserialize_with = "values::items")]
    pub events: Vec<String>,
}

impl Webhook {
    /// The owner's lane that its runs work for.
    pub fn lane(&self) -> LaneId {
        LaneId::main().with_agent(self.agent.as_deref())
    }

    fn check(&self, name: &str, settings: &Settings) -> Result<()> {
        check_name(name)?;
        ensure!(
            self.secret.get().is_some_and(|secret| secret.len() >= secrets::SHORTEST),
            "it needs a `secret` of at least {} characters; `tinyclaw webhook add` makes a good one",
            secrets::SHORTEST
        );
        ensure!(self.prompt.is_some() != self.text.is_some(), "it needs exactly one of `text` and `prompt`");
        self.lane().agent().map(|agent| settings.named_agent(agent)).transpose().map(drop)
    }
}

/// The name is part of an address.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && (1..=32).contains(&name.len()),
        "A webhook's name is one short word of the letters a to z, digits, `-` and `_`, such as `ci`."
    );
    Ok(())
}

/// Has their secrets blanked from now on, and refuses a webhook that cannot work. `place` says where a key is set.
pub(super) fn adopt(settings: &Settings, place: impl Fn(&str) -> String) -> Result<()> {
    settings.webhooks.values().filter_map(|webhook| webhook.secret.get()).for_each(secrets::remember);
    for (name, webhook) in &settings.webhooks {
        let table = format!("webhooks.{name}");
        webhook.check(name, settings).with_context(|| format!("{}: `{table}`", place(&table)))?;
    }
    Ok(())
}

fn chat<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Address>, D::Error> {
    values::word(input)?.map(|to| channels::parse_chat(&to, CHANNEL).map_err(Error::custom)).transpose()
}
