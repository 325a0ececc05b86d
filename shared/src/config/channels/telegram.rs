//! Telegram's descriptor, and `[telegram]`.

use anyhow::Context;
use serde::Deserialize;
use url::Url;

use super::{BotPairing, ChannelDescriptor, MemberId, Members, Pairing, Token};
use crate::base::secrets::Secret;
use crate::config::settings::values;

pub const CHANNEL: ChannelDescriptor = ChannelDescriptor {
    name: "telegram",
    title: "Telegram",
    program: "telegram-client",
    is_built_later: false,
    private_folders: &[],
    is_on: |settings| settings.telegram.token().is_some(),
    secrets: |settings| settings.telegram.secrets().collect(),
    members: |settings| {
        let Telegram { owner, guests, groups, .. } = &settings.telegram;
        let [owner, guests, groups] = [owner, guests, groups].map(|ids| ids.iter().map(|id| (*id).into()).collect());
        Members { owner, guests, groups }
    },
    id_form: "a numeric Telegram id",
    // Its ids have at most 52 bits. Longer numbers are another service's.
    claims_id: |id| !id.starts_with('+') && id.parse::<i64>().is_ok_and(|id| id.unsigned_abs() < 1 << 52),
    parse_id: |given| {
        let id: i64 = given.parse().ok().with_context(|| format!("`{given}` is not a numeric Telegram id"))?;
        Ok(MemberId { id: id.into(), is_group: id < 0 })
    },
    setup_flag: "telegram-token-file",
    pairing: Pairing::Bot(BotPairing {
        token_source: "@BotFather",
        manifest: None,
        tokens: &[Token { key: "token", prefix: "", request: "send /newbot to @BotFather" }],
        bot_id: |settings| Some(settings.telegram.token()?.split_once(':')?.0.parse::<i64>().ok()?.to_string()),
        link: |_, name, code| format!("https://t.me/{name}?start={code}"),
        after_opening: "press Start",
        link_has_code: true,
    }),
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Telegram {
    token: Secret,
    #[serde(deserialize_with = "values::ids")]
    pub owner: Vec<i64>,
    #[serde(deserialize_with = "values::ids")]
    pub guests: Vec<i64>,
    #[serde(deserialize_with = "values::ids")]
    pub groups: Vec<i64>,
    #[serde(deserialize_with = "values::url")]
    pub api_url: Option<Url>,
    #[serde(deserialize_with = "values::url")]
    pub proxy: Option<Url>,
    /// Keeps the commonest commands under the text field.
    pub keyboard: bool,
    pub rich_messages: bool,
    pub drafts: bool,
}

impl Telegram {
    pub fn token(&self) -> Option<&str> {
        self.token.get()
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        // The bot's id, before the colon, is public. In a URL the colon may be escaped.
        let key = self.token().and_then(|token| token.split_once(':')).map(|(_, key)| key);
        let passwords = [&self.proxy, &self.api_url].map(|url| url.as_ref()?.password());
        [self.token(), key].into_iter().chain(passwords).flatten()
    }
}
