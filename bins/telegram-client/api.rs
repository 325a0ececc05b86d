//! The Bot API, through teloxide.
//!
//! Calls and answers are raw JSON: teloxide 0.17 lacks the newer methods, and reads a message with one entity that it
//! does not know as a message with no text.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;
use shared::channel::http::{self, TRANSFER_TIMEOUT};
use shared::channel::{SendError, Sent};
use shared::config::channels::telegram::Telegram;
use teloxide_core::payloads::{SendDocument, SendPhoto, SendVoice};
use teloxide_core::requests::{JsonRequest, MultipartPayload, MultipartRequest, Payload};
use teloxide_core::types::{ChatId, InputFile, MessageId, ThreadId};
use teloxide_core::{ApiError, Bot, RequestError};

use crate::chat::{CHANNEL, Chat};

pub const POLL_SECONDS: u64 = 50;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub enum FileKind {
    Document,
    Photo,
    Voice { seconds: u32 },
}

pub trait Method: Payload<Output = Value> + Serialize + Send + 'static {}

macro_rules! methods {
    ($($name:ident)*) => {$(
        #[derive(Serialize)]
        pub struct $name(pub Value);

        impl Payload for $name {
            type Output = Value;
            const NAME: &'static str = stringify!($name);
        }

        impl Method for $name {}
    )*};
}

methods! {
    AnswerCallbackQuery DeleteMessage EditMessageReplyMarkup EditMessageText GetFile GetMe GetUpdates SendChatAction
    SendMessage SendMessageDraft SendRichMessage SetMessageReaction SetMyCommands
}

/// An upload whose answer stays raw JSON too. Reading it as teloxide's `Message` would add a fifth to the program.
#[derive(Serialize)]
#[serde(transparent)]
struct Upload<P>(P);

impl<P: Payload> Payload for Upload<P> {
    type Output = Value;
    const NAME: &'static str = P::NAME;
}

impl<P: MultipartPayload> MultipartPayload for Upload<P> {
    fn copy_files(&self, into: &mut dyn FnMut(InputFile)) {
        self.0.copy_files(into);
    }

    fn move_files(&mut self, into: &mut dyn FnMut(InputFile)) {
        self.0.move_files(into);
    }
}

#[derive(Debug, PartialEq)]
pub enum Error {
    /// A bad token, or a method that this server lacks: teloxide cannot tell the two apart.
    Unknown,
    /// Something else takes this bot's updates.
    Conflict {
        webhook: bool,
    },
    Moved(i64),
    Send(SendError),
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        match error {
            Error::Send(error) => error,
            // Replies wait for the token to be put right.
            Error::Unknown | Error::Conflict { .. } => Self::Transient("Telegram does not accept the token".into()),
            Error::Moved(_) => Self::RetryAfter(Duration::ZERO),
        }
    }
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        let said = match error {
            RequestError::Api(ApiError::InvalidToken) => return Self::Unknown,
            RequestError::MigrateToChatId(chat) => return Self::Moved(chat.0),
            RequestError::RetryAfter(seconds) => return Self::Send(SendError::RetryAfter(seconds.duration())),
            RequestError::Api(ApiError::TerminatedByOtherGetUpdates) => return Self::Conflict { webhook: false },
            RequestError::Api(ApiError::CantGetUpdates) => return Self::Conflict { webhook: true },
            // A server of one's own says "Not Found: method not found".
            RequestError::Api(ApiError::Unknown(said)) if said.starts_with("Not Found") => return Self::Unknown,
            RequestError::Api(ApiError::Unknown(said)) => said,
            RequestError::Api(known) => {
                format!("Bad Request: {}", known.to_string().trim_start_matches("Bad Request: "))
            }
            RequestError::Network(error) => return transient(&anyhow::Error::new(error).root_cause()),
            RequestError::InvalidJson { .. } => {
                return transient(&"the server that answered is not a Telegram Bot API server");
            }
            RequestError::Io(error) => return transient(&error),
        };
        let mentions = |words: &[&str]| words.iter().any(|word| said.to_lowercase().contains(word));
        if said.starts_with("Conflict") {
            return Self::Conflict { webhook: mentions(&["webhook"]) };
        }
        let reason = said.trim_start_matches("Bad Request: ").to_owned();
        Self::Send(match said.starts_with("Bad Request") || said.starts_with("Forbidden") {
            true if mentions(&["entit", "url"]) => SendError::Markup(reason),
            true => SendError::Refused(reason),
            false => SendError::Transient(reason),
        })
    }
}

fn transient(cause: &impl std::fmt::Display) -> Error {
    Error::Send(SendError::Transient(format!("cannot reach Telegram: {cause}")))
}

async fn within<T>(limit: Duration, call: impl IntoFuture<Output = Result<T, RequestError>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(limit, call).await.map_err(|_| transient(&"it did not answer in time"))??)
}

pub struct Api {
    bot: Bot,
    pub bot_id: i64,
    made_from: Telegram,
}

impl Api {
    pub fn new(settings: &Telegram) -> Result<Self> {
        const CURE: &str =
            "`telegram.token` is not a bot token. Copy the whole one from @BotFather, such as 123456:AbC…";
        let token = settings.token().context(CURE)?;
        let (id, key) = token.split_once(':').context(CURE)?;
        ensure!(key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_'), CURE);
        // teloxide's own client gives up after 17 seconds, which is too soon for a long poll or a large file.
        let mut bot = Bot::with_client(token, http::client(CHANNEL, settings.proxy.as_ref())?.build()?);
        if let Some(url) = &settings.api_url {
            bot = bot.set_api_url(url.clone());
        }
        Ok(Self { bot, bot_id: id.parse().ok().context(CURE)?, made_from: settings.clone() })
    }

    pub fn suits(&self, settings: &Telegram) -> bool {
        let made_from = &self.made_from;
        (made_from.token(), &made_from.api_url, &made_from.proxy)
            == (settings.token(), &settings.api_url, &settings.proxy)
    }

    pub async fn call(&self, method: impl Method) -> Result<Value, Error> {
        within(CALL_TIMEOUT, JsonRequest::new(self.bot.clone(), method)).await
    }

    pub async fn poll(&self, poll: GetUpdates) -> Result<Value, Error> {
        within(Duration::from_secs(POLL_SECONDS + 15), JsonRequest::new(self.bot.clone(), poll)).await
    }

    /// `fields` are those of a text message, whose text becomes the caption.
    pub async fn upload(&self, chat: Chat, file: &Path, kind: FileKind, fields: &Value) -> Result<(), Error> {
        macro_rules! upload {
            ($method:ident $(, $field:ident = $value:expr)?) => {{
                let mut upload = $method::new(ChatId(chat.id), InputFile::file(file));
                upload.message_thread_id = chat.topic.map(|topic| ThreadId(MessageId(topic)));
                $(upload.$field = $value;)?
                upload.caption = fields["text"].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
                upload.caption_entities = serde_json::from_value(fields["entities"].clone()).ok();
                upload.disable_notification = fields["disable_notification"].as_bool();
                within(TRANSFER_TIMEOUT, MultipartRequest::new(self.bot.clone(), Upload(upload))).await.map(drop)
            }};
        }
        match kind {
            FileKind::Document => upload!(SendDocument),
            FileKind::Photo => upload!(SendPhoto),
            FileKind::Voice { seconds } => upload!(SendVoice, duration = Some(seconds)),
        }
    }

    /// `path` is what `getFile` has given.
    pub async fn download(&self, path: &str) -> Sent<Vec<u8>> {
        if let Some(file) = self.on_this_machine(path) {
            // The path holds the token, so it stays out of the error.
            let unreadable = |error| SendError::Refused(format!("the Bot API server's copy cannot be read: {error}"));
            return tokio::fs::read(file).await.map_err(unreadable);
        }
        let failure = match self.made_from.api_url {
            Some(_) => {
                "the download from Telegram failed. A Bot API server of your own must run with `--local`, and \
                TinyClaw must be able to read its folder"
            }
            None => "the download from Telegram failed",
        };
        // The error's own words could hold the address, and with it the token.
        let failed = |_| SendError::Transient(failure.into());
        let mut url = self.bot.api_url();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(["file", &format!("bot{}", self.bot.token()), path]);
        }
        let answer = self.bot.client().get(url).timeout(TRANSFER_TIMEOUT / 5).send().await;
        http::download(answer.and_then(reqwest::Response::error_for_status).map_err(failed)?, failed).await
    }

    /// A server of one's own serves no downloads. It names a file on its disk, in a folder that is named after the token.
    fn on_this_machine(&self, path: &str) -> Option<PathBuf> {
        let (_, key) = self.bot.token().split_once(':')?;
        let file = Some(Path::new(path)).filter(|path| path.is_absolute())?.canonicalize().ok()?;
        let is_the_bots = file.parent()?.iter().any(|folder| folder.to_string_lossy().ends_with(key));
        (self.made_from.api_url.is_some() && is_the_bots && file.is_file()).then_some(file)
    }
}
