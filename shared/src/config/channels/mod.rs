//! One descriptor for each chat service. Set-up, `doctor`, `user`, `logs`, backups, redaction and the console loop over
//! these, and never name a channel.

pub mod telegram;
pub mod whatsapp;

use std::fmt;

use anyhow::Result;
use serde_json::Value;

use super::settings::Settings;

/// The first is the one that `tinyclaw pair` means.
pub const ALL: &[&ChannelDescriptor] = &[&telegram::CHANNEL, &whatsapp::CHANNEL];

pub struct ChannelDescriptor {
    /// In queue files, in ids, and as its section of the settings and its log.
    pub name: &'static str,
    /// As people write it.
    pub title: &'static str,
    pub program: &'static str,
    /// A checkout builds its program only once it is needed.
    pub is_built_later: bool,
    /// Folders in the home. They are backed up, and closed to the agent.
    pub private_folders: &'static [&'static str],
    pub is_on: fn(&Settings) -> bool,
    /// Whatever in its settings must reach no log, chat or agent.
    pub secrets: fn(&Settings) -> Vec<&str>,
    pub members: fn(&Settings) -> Members,
    /// What its ids look like, such as "a numeric Telegram id".
    pub id_form: &'static str,
    /// Whether an id that is given without a channel is meant for this one.
    pub claims_id: fn(&str) -> bool,
    pub parse_id: fn(&str) -> Result<MemberId>,
    /// The flag of `tinyclaw setup`: for a bot it names a file with the token, and for a device it is a switch.
    pub setup_flag: &'static str,
    pub pairing: Pairing,
}

/// Who may write. Each id is as the settings hold it.
pub struct Members {
    pub owner: Vec<Value>,
    pub guests: Vec<Value>,
    pub groups: Vec<Value>,
}

pub struct MemberId {
    pub id: Value,
    pub is_group: bool,
}

/// How the owner connects their own account.
pub enum Pairing {
    Bot(BotPairing),
    Device(DevicePairing),
}

/// The setting `token` names a bot, and whoever opens a one-time link becomes its owner.
pub struct BotPairing {
    /// Who gives out tokens, and how to ask.
    pub token_source: &'static str,
    pub token_request: &'static str,
    pub bot_id: fn(&Settings) -> Option<i64>,
    /// From the bot's name and the one-time code.
    pub link: fn(&str, &str) -> String,
}

/// The setting `enabled` turns it on, and it becomes a linked device of the owner's own account.
pub struct DevicePairing {
    pub warning: &'static str,
    pub where_to_scan: &'static str,
    pub parse_phone: fn(&str) -> Result<String>,
}

/// In any letter case.
pub fn named(name: &str) -> Option<&'static ChannelDescriptor> {
    ALL.iter().copied().find(|channel| channel.name.eq_ignore_ascii_case(name))
}

pub fn private_folders() -> impl Iterator<Item = &'static str> {
    ALL.iter().flat_map(|channel| channel.private_folders).copied()
}

/// For help texts.
pub fn example_chat() -> String {
    format!("{}:42", ALL[0].name)
}

impl PartialEq for ChannelDescriptor {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for ChannelDescriptor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}
