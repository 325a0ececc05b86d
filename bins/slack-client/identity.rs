//! Whose tokens these are, and whether their app can do all that is needed.

use serde_json::{Value, json};
use shared::config::channels::slack::MANIFEST;

use crate::api::{self, Api, Error};
use crate::content::string;

pub struct Identity {
    /// The bot's id as a user, by which it is mentioned.
    pub user: String,
    pub name: String,
}

impl Identity {
    pub async fn learn(api: &Api) -> Result<Self, Error> {
        let (me, headers) = api.exchange("auth.test", json!({})).await?;
        if let Some(granted) = headers.get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok()) {
            let manifest: Value = serde_json::from_str(MANIFEST).unwrap_or_default();
            let needed = manifest["oauth_config"]["scopes"]["bot"].as_array().into_iter().flatten().map(string);
            let lacking: Vec<_> = needed.filter(|scope| !granted.split(',').any(|it| it.trim() == *scope)).collect();
            if !lacking.is_empty() {
                return Err(Error::Setup(api::lacking_scopes(&lacking.join(", "))));
            }
        }
        // With tokens of two apps every call works, and no message ever arrives.
        let about = api.call("bots.info", json!({ "bot": me["bot_id"] })).await.unwrap_or_default();
        if let (Some(bots), Some(apps)) = (about["bot"]["app_id"].as_str(), api.made_from.app_id())
            && !apps.is_empty()
            && bots != apps
        {
            return Err(Error::Setup("The two Slack tokens are of different apps. Copy both from one app.".into()));
        }
        Ok(Self { user: string(&me["user_id"]).into(), name: string(&me["user"]).into() })
    }
}
