//! Slack's descriptor, and `[slack]`.

use anyhow::{Result, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::{BotPairing, ChannelDescriptor, Manifest, MemberId, Members, Pairing, Token};
use crate::base::secrets::Secret;
use crate::config::settings::values;

pub const MANIFEST: &str = r#"{
  "display_information": { "name": "TinyClaw" },
  "features": {
    "bot_user": { "display_name": "tinyclaw", "always_online": true },
    "app_home": { "messages_tab_enabled": true, "messages_tab_read_only_enabled": false }
  },
  "oauth_config": { "scopes": { "bot": [
    "channels:history", "chat:write", "files:read", "files:write", "groups:history",
    "im:history", "im:write", "reactions:write", "users:read"
  ] } },
  "settings": {
    "event_subscriptions": { "bot_events": ["message.channels", "message.groups", "message.im"] },
    "interactivity": { "is_enabled": true },
    "socket_mode_enabled": true
  }
}"#;

pub const CHANNEL: ChannelDescriptor = ChannelDescriptor {
    name: "slack",
    title: "Slack",
    program: "slack-client",
    is_built_later: true,
    private_folders: &[],
    is_on: |settings| settings.slack.tokens().iter().any(Option::is_some),
    secrets: |settings| {
        let passwords = [&settings.slack.proxy, &settings.slack.api_url].map(|url| url.as_ref()?.password());
        settings.slack.tokens().into_iter().chain(passwords).flatten().collect()
    },
    members: |settings| {
        let Slack { owner, guests, groups, .. } = &settings.slack;
        let [owner, guests, groups] =
            [owner, guests, groups].map(|ids| ids.iter().map(|id| id.as_str().into()).collect());
        Members { owner, guests, groups }
    },
    id_form: "a Slack id such as U012AB3CD",
    claims_id: |id| parse_id(id).is_ok_and(|parsed| parsed == id),
    parse_id: |given| parse_id(given).map(|id| MemberId { is_group: is_group(&id), id: id.into() }),
    setup_flag: "slack-token-file",
    pairing: Pairing::Bot(BotPairing {
        token_source: "api.slack.com/apps",
        manifest: Some(Manifest {
            where_to_paste: "At https://api.slack.com/apps, choose Create New App > From a manifest, and paste this.",
            text: MANIFEST,
        }),
        tokens: &[
            Token {
                key: "bot_token",
                prefix: "xoxb-",
                request: "install the app under Install App, which shows the Bot User OAuth Token",
            },
            Token {
                key: "app_token",
                prefix: "xapp-",
                request: "generate an App-Level Token with connections:write under Basic Information",
            },
        ],
        bot_id: |settings| settings.slack.app_id().map(str::to_owned),
        link: |app, _, _| format!("https://slack.com/app_redirect?app={app}"),
        after_opening: "go to the Messages tab",
        link_has_code: false,
    }),
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Slack {
    bot_token: Secret,
    app_token: Secret,
    #[serde(deserialize_with = "people")]
    pub owner: Vec<String>,
    #[serde(deserialize_with = "people")]
    pub guests: Vec<String>,
    #[serde(deserialize_with = "groups")]
    pub groups: Vec<String>,
    #[serde(deserialize_with = "values::url")]
    pub api_url: Option<Url>,
    #[serde(deserialize_with = "values::url")]
    pub proxy: Option<Url>,
}

impl Slack {
    /// The bot's and the app's.
    pub fn tokens(&self) -> [Option<&str>; 2] {
        [self.bot_token.get(), self.app_token.get()]
    }

    /// An app's token reads `xapp-1-<app id>-…`. For one of another form this is empty.
    pub fn app_id(&self) -> Option<&str> {
        Some(self.app_token.get()?.split('-').nth(2).filter(|id| id.starts_with('A')).unwrap_or_default())
    }
}

/// Whether this is the id of one of a workspace's channels, and not of a person.
pub fn is_group(id: &str) -> bool {
    id.starts_with(['C', 'G'])
}

fn parse_id(given: &str) -> Result<String> {
    let id = given.trim().to_ascii_uppercase();
    let is_id = id.starts_with(['U', 'W', 'C', 'G']) && id.chars().all(|c| c.is_ascii_alphanumeric());
    ensure!(
        is_id && id.contains(|c: char| c.is_ascii_digit()),
        "`{given}` is not a Slack id such as U012AB3CD; `tinyclaw pair slack` finds yours"
    );
    Ok(id)
}

fn people<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    ids(input, false)
}

fn groups<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    ids(input, true)
}

fn ids<'de, D: Deserializer<'de>>(input: D, of_groups: bool) -> Result<Vec<String>, D::Error> {
    let parse = |given: &String| {
        let id = parse_id(given)?;
        ensure!(
            is_group(&id) == of_groups,
            "`{id}` is in the wrong list: channels belong in `groups`, and people in `owner` or `guests`"
        );
        Ok(id)
    };
    values::items(input)?.iter().map(parse).collect::<Result<_>>().map_err(Error::custom)
}
