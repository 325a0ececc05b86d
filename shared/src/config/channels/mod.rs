//! One descriptor for each chat service. Set-up, `doctor`, `user`, `logs`, backups, redaction and the console loop over
//! these, and never name a channel.

pub mod discord;
pub mod slack;
pub mod telegram;
pub mod whatsapp;

use crate::protocol::message::Address;
use std::fmt;

use anyhow::{Context, Result};
use serde_json::Value;

use super::settings::Settings;

/// The first is the one that `tinyclaw pair` means.
pub const ALL: &[&ChannelDescriptor] = &[&telegram::CHANNEL, &whatsapp::CHANNEL, &discord::CHANNEL, &slack::CHANNEL];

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
    /// The flag of `tinyclaw setup`: for a bot it names a file with the tokens, and for a device it is a switch.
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

/// Tokens in the settings name a bot, and whoever brings it a one-time code becomes its owner.
///
/// Its program, run with `--check`, tries the tokens and prints the bot's name.
pub struct BotPairing {
    /// Who gives out tokens.
    pub token_source: &'static str,
    pub manifest: Option<Manifest>,
    pub tokens: &'static [Token],
    /// The id that the client will announce for the tokens in the settings.
    pub bot_id: fn(&Settings) -> Option<String>,
    /// Leads to the bot. From its id, its name and the one-time code.
    pub link: fn(&str, &str, &str) -> String,
    /// Ends the sentence "Open this in <the service> and …".
    pub after_opening: &'static str,
    /// If not, the owner sends the code as a private message.
    pub link_has_code: bool,
}

/// A description of the bot, from which the service makes it.
pub struct Manifest {
    pub where_to_paste: &'static str,
    pub text: &'static str,
}

pub struct Token {
    /// In the channel's section of the settings.
    pub key: &'static str,
    /// Tells it from the bot's other tokens. May be empty.
    pub prefix: &'static str,
    /// How to get it, such as "send /newbot to @BotFather".
    pub request: &'static str,
}

impl BotPairing {
    /// Each token by its key, from a text that has them in any order.
    pub fn find_tokens<'a>(&self, given: &'a str) -> Result<Vec<(&'static str, &'a str)>> {
        let find = |Token { key, prefix, request }: &Token| {
            let found = given.split_whitespace().find(|word| word.starts_with(prefix));
            Ok((*key, found.with_context(|| format!("the token {prefix}… is missing. To get it, {request}"))?))
        };
        self.tokens.iter().map(find).collect()
    }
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

/// A chat as people write it, such as `telegram:42`. `own_channel` is the one whose replies would come back to itself.
pub fn parse_chat(text: &str, own_channel: &str) -> Result<Address> {
    let parts = text.split_once(':').map(|(channel, chat)| (channel.trim(), chat.trim()));
    let Some((channel, chat)) =
        parts.filter(|(channel, _)| (1..=48).contains(&channel.len()) && *channel != own_channel)
    else {
        anyhow::bail!("`{text}` is not a chat such as `{}`", example_chat());
    };
    Ok(Address::new(named(channel).map_or(channel, |built_in| built_in.name), chat))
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
