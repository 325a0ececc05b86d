//! Discord's descriptor, and `[discord]`.

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::{BotPairing, ChannelDescriptor, MemberId, Members, Pairing, Token};
use crate::base::secrets::Secret;
use crate::config::settings::values;

/// Add Reactions, View Channels, Send Messages, Attach Files, Read Message History, and Send Messages in Threads.
const PERMISSIONS: u64 = 1 << 6 | 1 << 10 | 1 << 11 | 1 << 15 | 1 << 16 | 1 << 38;

pub const CHANNEL: ChannelDescriptor = ChannelDescriptor {
    name: "discord",
    title: "Discord",
    program: "discord-client",
    is_built_later: true,
    private_folders: &[],
    is_on: |settings| settings.discord.token().is_some(),
    secrets: |settings| settings.discord.secrets().collect(),
    members: |settings| {
        let Discord { owner, guests, groups, .. } = &settings.discord;
        let [owner, guests, groups] =
            [owner, guests, groups].map(|ids| ids.iter().map(|id| id.as_str().into()).collect());
        Members { owner, guests, groups }
    },
    id_form: "a numeric Discord id",
    claims_id: |id| id.trim_start_matches('#').parse::<u64>().is_ok_and(|id| id >= 1 << 52),
    // People's and channels' ids look alike, so a channel's is given with a `#`.
    parse_id: |given| {
        let id = given.trim_start_matches('#');
        ensure!(is_id(id), "`{given}` is not a numeric Discord id. Write a channel's id as discord:#ID");
        Ok(MemberId { id: id.into(), is_group: id != given })
    },
    setup_flag: "discord-token-file",
    pairing: Pairing::Bot(BotPairing {
        token_source: "Discord's developer portal",
        manifest: None,
        tokens: &[Token {
            key: "token",
            prefix: "",
            request: "make an application at https://discord.com/developers/applications, and press Reset Token on its Bot page",
        }],
        bot_id: |settings| settings.discord.bot_id(),
        // A bot has the id of its application.
        link: |id, _, _| {
            format!(
                "https://discord.com/oauth2/authorize?client_id={id}&scope=bot+applications.commands&permissions={PERMISSIONS}"
            )
        },
        after_opening: "add the bot to a server of yours",
        link_has_code: false,
    }),
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Discord {
    token: Secret,
    #[serde(deserialize_with = "ids")]
    pub owner: Vec<String>,
    #[serde(deserialize_with = "ids")]
    pub guests: Vec<String>,
    /// Channels of servers.
    #[serde(deserialize_with = "ids")]
    pub groups: Vec<String>,
    #[serde(deserialize_with = "values::url")]
    pub api_url: Option<Url>,
    #[serde(deserialize_with = "values::url")]
    pub proxy: Option<Url>,
}

impl Discord {
    pub fn token(&self) -> Option<&str> {
        self.token.get().map(|token| token.trim_start_matches("Bot "))
    }

    /// A token begins with its bot's id, in Base64.
    pub fn bot_id(&self) -> Option<String> {
        let encoded = self.token()?.split_once('.')?.0.trim_end_matches('=');
        String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok().filter(|id| is_id(id))
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        let passwords = [&self.proxy, &self.api_url].map(|url| url.as_ref()?.password());
        [self.token()].into_iter().chain(passwords).flatten()
    }
}

fn is_id(text: &str) -> bool {
    text.parse::<u64>().is_ok_and(|id| id.to_string() == text)
}

fn ids<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let id = |given: &String| match given.trim_start_matches('#') {
        id if is_id(id) => Ok(id.to_owned()),
        _ => Err(Error::custom(format!("`{given}` is not a numeric Discord id; `tinyclaw pair discord` finds yours"))),
    };
    values::items(input)?.iter().map(id).collect()
}
