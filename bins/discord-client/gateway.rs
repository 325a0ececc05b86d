//! The socket. twilight speaks the protocol, but each connection gets a new shard, so that it is decided here when
//! another session may begin, and to which host the token goes.

use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use serde_json::Value;
use shared::base::clock;
use shared::channel::SendError;
use shared::channel::troubles::Trouble;
use shared::config::home::Home;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};
use twilight_gateway::{ConfigBuilder, Intents, Message, Session, Shard, ShardId};
use url::Url;

use crate::api::Error;
use crate::channel::Discord;
use crate::content::string;
use crate::cures;
use crate::identifies::Identifies;
use crate::tunnel::Tunnel;

/// The application's flags that say that the Message Content intent is switched on.
const MAY_READ_CONTENT: u64 = 1 << 18 | 1 << 19;
/// These are left of a day's sessions, whichever program has used up the others.
const SPARE_SESSIONS: u64 = 50;
const LOGIN_PATIENCE: Duration = Duration::from_secs(30);
/// Discord answers a heartbeat about every 41 seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(180);
/// A connection that lasts this long ends a run of failures.
const STEADY: Duration = Duration::from_secs(60);
const DISPATCH: u64 = 0;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;

pub enum Event {
    /// Discord has accepted the token, and described the application.
    Application(Value),
    Dispatch(String, Value),
}

enum End {
    /// Discord has asked for another connection, or the old one broke.
    Dropped,
    Failed(String, Duration),
    Halted(&'static str, String),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        match error {
            Error::BadToken => Self::Halted("bad token", cures::BAD_TOKEN.into()),
            Error::Passing(SendError::RetryAfter(wait)) => Self::Failed(
                format!("Discord has asked the bot to slow down. It will try again in {}.", clock::span(wait)),
                wait,
            ),
            other => Self::unreachable(SendError::from(other)),
        }
    }
}

impl End {
    fn unreachable(cause: impl std::fmt::Display) -> Self {
        Self::Failed(format!("{cause}. {}", cures::CHECK_NETWORK), Duration::ZERO)
    }
}

#[derive(Clone)]
struct Login {
    url: String,
    intents: Intents,
    session: Option<Session>,
}

struct Gateway<'a> {
    home: &'a Home,
    discord: &'a Discord,
    events: UnboundedSender<Event>,
    resumable: Option<Login>,
}

/// It ends only with an error of the disk.
pub async fn run(home: &Home, discord: &Discord, events: UnboundedSender<Event>) -> Result<()> {
    let (mut gateway, mut failures) = (Gateway { home, discord, events, resumable: None }, 0);
    loop {
        let began = Instant::now();
        let login = match gateway.resumable.take() {
            Some(login) => Ok(login),
            None => gateway.new_login().await,
        };
        let end = match login {
            Ok(login) => gateway.listen(login).await?,
            Err(end) => end,
        };
        failures = if began.elapsed() > STEADY { 1 } else { failures + 1 };
        let pause = clock::backoff(failures, Duration::from_millis(250), Duration::from_secs(30));
        match end {
            End::Dropped if failures < 4 => sleep(pause).await,
            End::Dropped => {
                let problem = format!("The connection to Discord keeps breaking. {}", cures::CHECK_NETWORK);
                discord.troubles.raise(Trouble::Connection, &problem);
                sleep(pause).await;
            }
            End::Failed(problem, asked) => {
                discord.troubles.raise(Trouble::Connection, &problem);
                sleep(pause.max(asked)).await;
            }
            End::Halted(name, problem) => {
                discord.troubles.halt(name, &problem);
                return std::future::pending().await;
            }
        }
    }
}

impl Gateway<'_> {
    async fn new_login(&self) -> Result<Login, End> {
        let api = &self.discord.api;
        let (application, gateway) = tokio::try_join!(api.get("applications/@me"), api.get("gateway/bot"))?;
        let mut intents = Intents::DIRECT_MESSAGES | Intents::GUILD_MESSAGES;
        intents.set(Intents::MESSAGE_CONTENT, application["flags"].as_u64().unwrap_or(0) & MAY_READ_CONTENT != 0);
        let _ = self.events.send(Event::Application(application));

        let too_often = |wait| {
            let wait = clock::span(wait);
            format!(
                "This bot has connected so often that Discord might reset its token, so it will wait {wait}. `tinyclaw logs discord` shows why it kept reconnecting."
            )
        };
        let limit = &gateway["session_start_limit"];
        if limit["remaining"].as_u64().is_some_and(|remaining| remaining < SPARE_SESSIONS) {
            let wait = Duration::from_millis(limit["reset_after"].as_u64().unwrap_or(0).min(86_400_000));
            return Err(End::Failed(too_often(wait), wait));
        }
        let wait = Identifies::wait(self.home);
        if !wait.is_zero() {
            self.discord.troubles.raise(Trouble::Connection, &too_often(wait));
            sleep(wait).await;
        }
        Ok(Login { url: string(&gateway["url"]).to_owned(), intents, session: None })
    }

    async fn listen(&mut self, login: Login) -> Result<End> {
        let api = &self.discord.api;
        let is_socket = |url: &Url| matches!(url.scheme(), "ws" | "wss") && api.is_own(url, &["discord.gg"]);
        let Some(url) = Url::parse(&login.url).ok().filter(is_socket) else {
            return Ok(End::unreachable(
                "The server named an address that is not Discord's, so TinyClaw did not connect to it",
            ));
        };
        let tunnel = match api.made_from.proxy {
            Some(_) => Some(Tunnel::open(api.http.clone(), url.clone()).await?),
            None => None,
        };
        let near_end = tunnel.as_ref().map_or(url.as_str().trim_end_matches('/'), |tunnel| &tunnel.url);
        let token = api.made_from.token().unwrap_or_default().to_owned();
        let mut config = ConfigBuilder::new(token, login.intents).proxy_url(near_end.to_owned());
        if let Some(session) = login.session.clone() {
            config = config.session(session);
        }
        let (mut shard, mut patience) = (Shard::with_config(ShardId::ONE, config.build()), LOGIN_PATIENCE);
        let mut is_counted = login.session.is_some();
        let close_code = loop {
            let mut frame: Value = match timeout(patience, shard.next()).await {
                Ok(Some(Ok(Message::Text(text)))) => serde_json::from_str(&text).unwrap_or_default(),
                Ok(Some(Ok(Message::Close(frame)))) => break frame.map(|frame| frame.code),
                // Its own words may quote a message, so only the cause is told.
                Ok(Some(Err(error))) => {
                    let cause = error.into_source().map(|cause| cause.to_string()).unwrap_or_default();
                    return Ok(End::unreachable(format_args!("The connection to Discord failed: {cause}")));
                }
                Ok(None) | Err(_) => return Ok(End::unreachable("Discord has stopped answering")),
            };
            match frame["op"].as_u64() {
                // The shard sends its identify when it is next polled.
                Some(HELLO) if !std::mem::replace(&mut is_counted, true) => Identifies::count(self.home)?,
                Some(HELLO) if login.session.is_none() => break None,
                Some(RECONNECT | INVALID_SESSION) => break None,
                Some(DISPATCH) => {
                    if frame["t"] == "READY" || frame["t"] == "RESUMED" {
                        patience = LONGEST_SILENCE;
                        self.discord.troubles.clear(&Trouble::Connection);
                    }
                    let _ = self.events.send(Event::Dispatch(string(&frame["t"]).to_owned(), frame["d"].take()));
                }
                _ => {}
            }
        };
        Ok(match close_code {
            Some(4004) => Error::BadToken.into(),
            Some(4014) => End::Halted("missing intent", cures::MISSING_INTENT.into()),
            Some(code @ 4010..=4013) => End::Halted(
                "refused",
                format!("Discord refuses this client, with code {code}. Run `tinyclaw upgrade`."),
            ),
            // The session is gone.
            Some(4003 | 4007 | 4009) => End::Dropped,
            _ => {
                let url = shard.resume_url().map_or(login.url, str::to_owned);
                let resume = |session: &Session| Login { url, intents: login.intents, session: Some(session.clone()) };
                self.resumable = shard.session().map(resume);
                End::Dropped
            }
        })
    }
}
