//! The Web API: calls, their errors with each one's cure, and the transfer of files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use shared::base::clock::{self, Millis};
use shared::channel::http::{self, ServiceClock, TRANSFER_TIMEOUT};
use shared::channel::marks::Position;
use shared::channel::{SendError, Sent};
use shared::config::channels::slack::Slack as Settings;
use tokio::time::Instant;
use url::Url;

use crate::chat::CHANNEL;
use crate::content::{File, string};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The one method that takes the app's token.
const OPEN_SOCKET: &str = "apps.connections.open";

#[derive(Debug)]
pub enum Error {
    /// No call will work until the owner has done what this says.
    Setup(String),
    Send(SendError),
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Setup(cure) => out.write_str(cure),
            Self::Send(SendError::RetryAfter(pause)) => {
                write!(out, "Slack has asked the bot to slow down. It will try again in {}.", clock::span(*pause))
            }
            Self::Send(other) => write!(out, "{other}. Check the network, `slack.api_url` and `slack.proxy`."),
        }
    }
}

impl std::error::Error for Error {}

impl From<SendError> for Error {
    fn from(error: SendError) -> Self {
        Self::Send(error)
    }
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        match error {
            // Replies wait for the cure.
            Error::Setup(cure) => Self::Transient(cure),
            Error::Send(error) => error,
        }
    }
}

pub struct Api {
    pub client: Client,
    base: Url,
    bot_token: String,
    app_token: String,
    pub made_from: Settings,
    /// Slack limits each method by itself.
    limited_until: RefCell<HashMap<&'static str, Instant>>,
    clock: ServiceClock,
}

impl Api {
    pub fn new(settings: &Settings) -> Result<Self> {
        let checked = |token: Option<&str>, key: &str, prefix: &str| {
            let token = token.filter(|it| it.starts_with(prefix) && it.chars().all(|c| c.is_ascii_graphic()));
            token.map(str::to_owned).with_context(|| {
                format!("`slack.{key}` must be a token that begins with {prefix}. `tinyclaw setup` asks for it.")
            })
        };
        let [bot_token, app_token] = settings.tokens();
        Ok(Self {
            bot_token: checked(bot_token, "bot_token", "xoxb-")?,
            app_token: checked(app_token, "app_token", "xapp-")?,
            client: http::client(CHANNEL, settings.proxy.as_ref())?.http1_only().build()?,
            base: settings.api_url.clone().map_or_else(|| Url::parse("https://slack.com"), Ok)?,
            made_from: settings.clone(),
            limited_until: RefCell::default(),
            clock: ServiceClock::default(),
        })
    }

    pub fn suits(&self, settings: &Settings) -> bool {
        let made_from = &self.made_from;
        (made_from.tokens(), &made_from.api_url, &made_from.proxy)
            == (settings.tokens(), &settings.api_url, &settings.proxy)
    }

    /// A time of ours, by Slack's clock.
    pub fn position_at(&self, at: Millis) -> Position {
        Position(u64::try_from(self.clock.at(at)).unwrap_or(0) * 1000)
    }

    pub async fn call(&self, method: &'static str, fields: Value) -> Sent<Value> {
        Ok(self.exchange(method, fields).await?.0)
    }

    /// Sends the fields as a form, as the methods that read take no JSON.
    pub async fn exchange(&self, method: &'static str, fields: Value) -> Result<(Value, HeaderMap), Error> {
        let wait = self.limited_until.borrow().get(method).and_then(|it| it.checked_duration_since(Instant::now()));
        if let Some(wait) = wait {
            return Err(SendError::RetryAfter(wait).into());
        }
        let given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let form: Vec<_> = given
            .map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
            .collect();
        let (key, token) =
            if method == OPEN_SOCKET { ("app_token", &self.app_token) } else { ("bot_token", &self.bot_token) };
        let url = format!("{}/api/{method}", self.base.as_str().trim_end_matches('/').trim_end_matches("/api"));
        let response = send(self.client.post(url).bearer_auth(token).form(&form).timeout(CALL_TIMEOUT)).await;
        if let Err(SendError::RetryAfter(wait)) = response {
            self.limited_until.borrow_mut().insert(method, Instant::now() + wait);
        }
        let response = response?;
        let headers = response.headers().clone();
        self.clock.learn_from(&headers);
        let answer: Value = response.json().await.map_err(unreachable)?;
        if answer["ok"] == true { Ok((answer, headers)) } else { Err(explain(&answer, key)) }
    }

    /// As the HTTP address at which the socket's handshake begins.
    pub async fn socket_address(&self) -> Result<Url, Error> {
        let (opened, _) = self.exchange(OPEN_SOCKET, json!({})).await?;
        Ok(self.own_address(&string(&opened["url"]).replacen("ws", "http", 1))?)
    }

    /// A message can name a file on any host, which must never see the token.
    fn own_address(&self, address: &str) -> Sent<Url> {
        let is_slacks =
            |url: &Url| url.scheme() == "https" && url.domain().is_some_and(|it| it.ends_with(".slack.com"));
        let url = Url::parse(address).ok().filter(|url| url.origin() == self.base.origin() || is_slacks(url));
        url.ok_or_else(|| SendError::Refused("it is not kept on Slack's own servers".into()))
    }

    pub async fn download(&self, file: &File) -> Sent<Vec<u8>> {
        http::check_size(file.size)?;
        let request = self.client.get(self.own_address(&file.url)?).bearer_auth(&self.bot_token);
        let response = send(request.timeout(TRANSFER_TIMEOUT)).await?;
        let is_page = response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        let bytes = http::download(response, unreachable).await?;
        if is_page && bytes.len() as u64 != file.size {
            return Err(SendError::Refused(
                "Slack sent its sign-in page instead of the file; give the app the scope `files:read`".into(),
            ));
        }
        Ok(bytes)
    }

    /// Gives the file's id. Nobody sees it until it is shared.
    pub async fn upload(&self, path: &Path, name: &str, size: u64) -> Sent<Value> {
        let file = tokio::fs::File::open(path).await.map_err(|error| SendError::Refused(error.to_string()))?;
        let slot = self.call("files.getUploadURLExternal", json!({ "filename": name, "length": size })).await?;
        let request = self.client.post(self.own_address(string(&slot["upload_url"]))?).header(CONTENT_LENGTH, size);
        send(request.body(file).timeout(TRANSFER_TIMEOUT)).await?;
        Ok(slot["file_id"].clone())
    }
}

pub async fn send(request: RequestBuilder) -> Sent<Response> {
    let response = request.send().await.map_err(unreachable)?;
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => {
            let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
            Err(SendError::RetryAfter(Duration::from_secs(seconds.unwrap_or(30).into())))
        }
        status if status.is_server_error() => Err(SendError::Transient(format!("Slack answered {status}"))),
        status if status.is_client_error() => Err(SendError::Refused(format!("Slack answered {status}"))),
        _ => Ok(response),
    }
}

/// The address is left out, as that of a socket or an upload is a secret.
pub fn unreachable(error: reqwest::Error) -> SendError {
    SendError::Transient(format!("Slack cannot be reached: {:#}", anyhow::Error::from(error.without_url())))
}

pub fn lacking_scopes(scopes: &str) -> String {
    format!("The Slack app lacks the scope {scopes}. Add that under OAuth & Permissions, and reinstall the app.")
}

/// `key` names the token with which the call was made.
fn explain(answer: &Value, key: &str) -> Error {
    let code = string(&answer["error"]);
    let refused = |why: &str| SendError::Refused(format!("{why} ({code})")).into();
    match code {
        "invalid_auth"
        | "not_authed"
        | "account_inactive"
        | "token_revoked"
        | "token_expired"
        | "not_allowed_token_type" => Error::Setup(format!(
            "Slack does not accept the token `slack.{key}` ({code}). Copy it again from api.slack.com/apps."
        )),
        "missing_scope" if key == "app_token" => Error::Setup(
            "`slack.app_token` lacks the scope connections:write. Generate one with it under Basic Information.".into(),
        ),
        "missing_scope" => refused(lacking_scopes(string(&answer["needed"])).trim_end_matches('.')),
        "not_in_channel" | "channel_not_found" => refused("the bot is not in that channel; /invite it there"),
        "user_not_found" | "user_disabled" | "user_not_visible" | "cannot_dm_bot" => refused(
            "that person is not an active member of the bot's workspace; check the id with `tinyclaw user list`",
        ),
        "messages_tab_disabled" => refused("the app's Messages tab is off; turn it on under App Home"),
        "invalid_blocks" | "invalid_blocks_format" => SendError::Markup(code.into()).into(),
        "invalid_cursor" => SendError::Transient("Slack has lost its place in the history".into()).into(),
        "ratelimited"
        | "rate_limited"
        | "internal_error"
        | "fatal_error"
        | "service_unavailable"
        | "request_timeout" => SendError::Transient(format!("Slack has a temporary problem ({code})")).into(),
        _ => refused("Slack refused it"),
    }
}
