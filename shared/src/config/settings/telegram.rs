//! `[telegram]`.

use serde::Deserialize;
use url::Url;

use super::values;
use crate::base::secrets::Secret;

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

    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        // The bot's id, before the colon, is public. In a URL the colon may be escaped.
        let key = self.token().and_then(|token| token.split_once(':')).map(|(_, key)| key);
        [self.token(), key, self.proxy.as_ref().and_then(Url::password)].into_iter().flatten()
    }
}
