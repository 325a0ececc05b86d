//! Discord's HTTP API. Calls and answers are raw JSON, so a field that Discord adds or changes costs no message.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::multipart::{Form, Part};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use serde_json::Value;
use shared::channel::http::{self, ServiceClock, TRANSFER_TIMEOUT};
use shared::channel::{SendError, Sent};
use shared::config::channels::discord::Discord;
use url::Url;

use crate::CHANNEL;
use crate::limits::{Limits, Route};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Discord's firewall refuses agents of any other form.
const USER_AGENT: &str = concat!("DiscordBot (tinyclaw, ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Debug)]
pub enum Error {
    BadToken,
    /// With Discord's own code and words.
    Refused(u64, String),
    Passing(SendError),
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        match error {
            // Replies wait for the token to be put right.
            Error::BadToken => Self::Transient("Discord does not accept the token".into()),
            Error::Refused(code, words) => Self::Refused(format!("{words} (Discord's error {code})")),
            Error::Passing(error) => error,
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        // The address is left out, as that of an interaction holds a token.
        transient(anyhow::Error::new(error.without_url()).root_cause())
    }
}

fn transient(cause: impl std::fmt::Display) -> Error {
    Error::Passing(SendError::Transient(format!("cannot reach Discord: {cause}")))
}

pub struct Api {
    pub http: Client,
    pub bot_id: String,
    pub made_from: Discord,
    base: String,
    authorization: HeaderValue,
    limits: Limits,
    /// Once set, nothing more is asked: too many refusals would get this machine's address blocked.
    is_token_refused: Cell<bool>,
    pub clock: ServiceClock,
}

impl Api {
    pub fn new(settings: &Discord) -> Result<Self> {
        const CURE: &str = "`discord.token` is not a bot token. Copy the whole one from the Bot page of your \
                            application at https://discord.com/developers/applications";
        let mut authorization =
            HeaderValue::from_str(&format!("Bot {}", settings.token().context(CURE)?)).context(CURE)?;
        authorization.set_sensitive(true);
        let http =
            http::client(CHANNEL, settings.proxy.as_ref())?.user_agent(USER_AGENT).redirect(redirect::Policy::none());
        let root = settings.api_url.as_ref().map_or("https://discord.com", Url::as_str);
        let root = root.trim_end_matches('/').trim_end_matches("/v10").trim_end_matches("/api");
        Ok(Self {
            http: http.build()?,
            bot_id: settings.bot_id().context(CURE)?,
            made_from: settings.clone(),
            base: format!("{root}/api/v10"),
            authorization,
            limits: Limits::default(),
            is_token_refused: false.into(),
            clock: ServiceClock::default(),
        })
    }

    pub fn suits(&self, settings: &Discord) -> bool {
        let made_from = &self.made_from;
        (made_from.token(), &made_from.api_url, &made_from.proxy)
            == (settings.token(), &settings.api_url, &settings.proxy)
    }

    /// Whether an address that Discord has named is encrypted and under one of these domains, or on the host of `api_url`.
    pub fn is_own(&self, url: &Url, domains: &[&str]) -> bool {
        let host = format!(".{}", url.host_str().unwrap_or_default());
        let is_under = |domain: &&str| host.ends_with(&format!(".{domain}"));
        (matches!(url.scheme(), "https" | "wss") && domains.iter().any(is_under))
            || self.made_from.api_url.as_ref().is_some_and(|api| api.host() == url.host())
    }

    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        self.request(Method::GET, path, |request| request).await
    }

    /// A null `body` is none.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Error> {
        let with_body = |request: RequestBuilder| match body {
            Value::Null => request.header(reqwest::header::CONTENT_LENGTH, 0),
            body => request.json(body),
        };
        self.request(method, path, with_body).await
    }

    pub async fn upload(&self, path: &str, message: &Value, name: &str, bytes: Vec<u8>) -> Result<Value, Error> {
        // A voice note is taken only if it is declared as audio.
        let kind = if name.ends_with(".ogg") { "audio/ogg" } else { "application/octet-stream" };
        let file = Part::bytes(bytes).file_name(name.replace(['"', '\\', '\r', '\n'], "_")).mime_str(kind)?;
        let form = Form::new().percent_encode_noop().text("payload_json", message.to_string()).part("files[0]", file);
        self.request(Method::POST, path, |request| request.multipart(form).timeout(TRANSFER_TIMEOUT)).await
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value, Error> {
        if self.is_token_refused.get() {
            return Err(Error::BadToken);
        }
        let route = Route::of(method.as_str(), path);
        self.limits.admit(&route).await.map_err(|wait| Error::Passing(SendError::RetryAfter(wait)))?;
        let request = self.http.request(method, format!("{}/{path}", self.base)).timeout(CALL_TIMEOUT);
        let answer = fill(request.header(AUTHORIZATION, self.authorization.clone())).send().await?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        self.limits.note(&route, &headers);
        self.clock.learn_from(&headers);
        let body: Value = serde_json::from_slice(&answer.bytes().await?).unwrap_or_default();
        match (status, body["code"].as_u64()) {
            (StatusCode::NO_CONTENT, _) => Ok(body),
            _ if status.is_success() && !body.is_null() => Ok(body),
            (StatusCode::TOO_MANY_REQUESTS, _) => {
                Err(Error::Passing(SendError::RetryAfter(self.limits.throttled(&route, &headers, &body))))
            }
            (StatusCode::UNAUTHORIZED, Some(0)) if !path.starts_with("interactions/") => {
                self.is_token_refused.set(true);
                Err(Error::BadToken)
            }
            (StatusCode::PAYLOAD_TOO_LARGE, code) => Err(Error::Refused(code.unwrap_or(40005), "it is too big".into())),
            // Without a code, the answer is from something on the way.
            (_, Some(code)) if status.is_client_error() => {
                Err(Error::Refused(code, body["message"].as_str().unwrap_or_default().to_owned()))
            }
            _ => Err(transient(format_args!("the answer was {status}"))),
        }
    }

    /// Links are signed, so no token goes along. `None` if this one has expired.
    pub async fn download(&self, link: &str) -> Sent<Option<Vec<u8>>> {
        let url = Url::parse(link).ok().filter(|url| self.is_own(url, &["discordapp.com", "discordapp.net"]));
        let url = url.ok_or_else(|| SendError::Refused("it is not on Discord's servers".into()))?;
        let answer = self.http.get(url).timeout(TRANSFER_TIMEOUT).send().await.map_err(Error::from)?;
        match answer.status() {
            StatusCode::OK => http::download(answer, |error| Error::from(error).into()).await.map(Some),
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
            status => Err(transient(format_args!("the answer was {status}")).into()),
        }
    }
}
