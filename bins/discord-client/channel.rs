//! Discord's send operations and its table of capabilities.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use shared::base::clock;
use shared::channel::marks::{Place, Position};
use shared::channel::troubles::{Trouble, Troubles};
use shared::channel::{Capabilities, Channel, Post, Rate, RemoteId, SendError, Sent, VoiceNote, http};
use shared::config::channels::discord;
use shared::config::home::Home;
use shared::protocol::message::ChatId;

use crate::access::{self, Access};
use crate::api::{Api, Error};
use crate::attempts::Attempts;
use crate::content::{self, File, items, string};
use crate::{CHANNEL, SERVICE, format, history};

const RATES: &[Rate] = &[Rate(5, Duration::from_secs(5))];
const NONCES_KEPT: usize = 200;
/// More than our clock can be off without `Api` noticing, in milliseconds.
const CLOCK_MARGIN: i64 = 3000;
const MISSING_ACCESS: u64 = 50001;
const MISSING_PERMISSIONS: u64 = 50013;
const CLOSED_TO_BOT: u64 = 50007;
const NO_SHARED_SERVER: u64 = 50278;

#[derive(Clone, Copy)]
struct Upload<'a> {
    file: &'a Path,
    name: &'a str,
    /// Makes it a voice note.
    spoken_seconds: Option<u32>,
}

pub struct Discord {
    pub api: Api,
    pub access: RefCell<Access>,
    pub troubles: Troubles,
    pub attempts: Attempts,
    /// The id of each person's private channel.
    pub private_channels: RefCell<HashMap<String, String>>,
    /// Of the latest messages, by which another program's are told from ours.
    nonces: RefCell<VecDeque<String>>,
}

impl Discord {
    pub fn new(home: &Home, api: Api, settings: &discord::Discord) -> Self {
        Self {
            api,
            access: Access(settings.clone()).into(),
            troubles: Troubles::new(home, SERVICE),
            attempts: Attempts::open(home),
            private_channels: RefCell::default(),
            nonces: RefCell::default(),
        }
    }

    pub fn has_sent(&self, message: &Value) -> bool {
        self.nonces.borrow().iter().any(|nonce| message["nonce"] == **nonce)
    }

    /// The id that Discord's calls take. A bot cannot list its private channels, but opening one gives the same again.
    pub async fn channel_of(&self, Place { chat, thread }: &Place) -> Result<String, Error> {
        if self.access.borrow().is_group(chat) || thread.is_some() {
            return Ok(thread.as_ref().unwrap_or(chat).clone());
        }
        if let Some(known) = self.private_channels.borrow().get(chat) {
            return Ok(known.clone());
        }
        let opened = self.api.call(Method::POST, "users/@me/channels", &json!({ "recipient_id": chat })).await?;
        self.private_channels.borrow_mut().insert(chat.clone(), string(&opened["id"]).to_owned());
        Ok(string(&opened["id"]).to_owned())
    }

    async fn call(&self, chat: &ChatId, method: Method, path: &str, body: &Value) -> Sent {
        let channel = self.channel_of(&locate(chat)?).await?;
        Ok(self.api.call(method, &format!("channels/{channel}/{path}"), body).await.map(drop)?)
    }

    async fn post(&self, chat: &ChatId, post: &Post, file: Option<Upload<'_>>) -> Sent<RemoteId> {
        let place = locate(chat)?;
        let outcome = self.post_once(&place, post, file).await;
        if matches!(outcome, Ok(_) | Err(Error::Refused(..))) {
            self.attempts.end(&post.key);
        }
        let trouble = Trouble::Unwritable(place.chat.clone());
        let problem = match outcome {
            Ok(id) => {
                self.troubles.clear(&trouble);
                return Ok(id);
            }
            Err(Error::Refused(CLOSED_TO_BOT | NO_SHARED_SERVER, _)) => format!(
                "Discord does not let the bot write to the person {chat}. They must share a server with it, allow direct \
                 messages from that server, and not have blocked it"
            ),
            Err(Error::Refused(MISSING_ACCESS | MISSING_PERMISSIONS, _)) => format!(
                "The bot lacks a permission in the channel {chat}. Let it view the channel, send messages, also in \
                 threads, and attach files"
            ),
            Err(other) => return Err(other.into()),
        };
        self.troubles.raise(trouble, &format!("{problem}."));
        Err(SendError::Refused(problem))
    }

    /// Sends those of the post's messages that no earlier try has left in the chat.
    async fn post_once(&self, place: &Place, post: &Post, file: Option<Upload<'_>>) -> Result<RemoteId, Error> {
        let local = |error: anyhow::Error| Error::Passing(SendError::Transient(format!("{error:#}")));
        let channel = self.channel_of(place).await?;
        let a_while_ago = content::position_at(self.api.clock.at(clock::now()) - CLOCK_MARGIN);
        let mut arrived = match self.attempts.begin(&post.key, a_while_ago).map_err(local)? {
            Some(after) => self.own_messages(&channel, after).await?,
            None => Vec::new(),
        };
        let (path, messages, mut sent) = (format!("channels/{channel}/messages"), format::messages(post), Value::Null);
        let last = messages.len() - 1;
        for (index, mut message) in messages.into_iter().enumerate() {
            let file = file.filter(|_| index == last);
            let is_it = |it: &Value| {
                it["content"] == message["content"] && items(&it["attachments"]).len() == file.iter().len()
            };
            if let Some(found) = arrived.iter().position(is_it) {
                sent = arrived.remove(found);
                continue;
            }
            (message["nonce"], message["enforce_nonce"]) = (self.nonce(&channel, post, index).into(), true.into());
            sent = match file {
                None => self.api.call(Method::POST, &path, &message).await?,
                Some(Upload { file, name, spoken_seconds }) => {
                    let bytes = tokio::fs::read(file)
                        .await
                        .map_err(|error| Error::Passing(SendError::Refused(error.to_string())))?;
                    message["attachments"] = json!([{ "id": 0, "filename": name }]);
                    if let Some(seconds) = spoken_seconds {
                        format::make_voice_note(&mut message, seconds);
                    }
                    self.api.upload(&path, &message, name, bytes).await?
                }
            };
        }
        self.attempts.saw(content::position(&sent["id"]));
        Ok(RemoteId(string(&sent["id"]).to_owned()))
    }

    async fn own_messages(&self, channel: &str, after: Position) -> Result<Vec<Value>, Error> {
        let messages = match history::page(&self.api, channel, after).await {
            Err(Error::Refused(..)) => Vec::new(),
            page => page?.messages,
        };
        Ok(messages.into_iter().rev().map(|(_, it)| it).filter(|it| it["author"]["id"] == *self.api.bot_id).collect())
    }

    /// Has 24 characters, of the 25 that Discord takes.
    fn nonce(&self, channel: &str, post: &Post, index: usize) -> String {
        let hash = Sha256::digest(format!("{channel} {} {index} {}", post.key, post.text.text));
        let nonce = hex::encode(&hash[..12]);
        let mut nonces = self.nonces.borrow_mut();
        nonces.push_front(nonce.clone());
        nonces.truncate(NONCES_KEPT);
        nonce
    }
}

fn locate(chat: &ChatId) -> Sent<Place> {
    access::place(chat).ok_or_else(|| SendError::Refused(format!("`{chat}` is not a Discord chat")))
}

impl Channel for Discord {
    const NAME: &str = CHANNEL;
    type Source = File;

    fn capabilities(&self, chat: &ChatId) -> Capabilities {
        Capabilities {
            text: format::TEXT,
            caption: format::TEXT,
            file_bytes: 10 << 20,
            buttons: true,
            preview_after: Duration::from_secs(2),
            preview_every: Duration::from_secs(2),
            pool: chat.to_string(),
            rates: RATES,
        }
    }

    fn admits(&self, chat: &ChatId) -> bool {
        access::place(chat).is_some_and(|place| self.access.borrow().admits(&place))
    }

    async fn send(&self, chat: &ChatId, post: &Post) -> Sent<RemoteId> {
        self.post(chat, post, None).await
    }

    async fn send_file(&self, chat: &ChatId, file: &Path, post: &Post) -> Sent {
        let name = &file.file_name().unwrap_or_default().to_string_lossy();
        self.post(chat, post, Some(Upload { file, name, spoken_seconds: None })).await.map(drop)
    }

    async fn send_voice(&self, chat: &ChatId, note: &VoiceNote) -> Sent {
        let post = Post { key: note.key.clone(), silent: true, ..Post::default() };
        let as_file = Upload { file: &note.file, name: "voice-message.ogg", spoken_seconds: None };
        match self.post(chat, &post, Some(Upload { spoken_seconds: Some(note.seconds), ..as_file })).await {
            // In a server, voice notes take a permission of their own.
            Err(SendError::Refused(_)) => self.post(chat, &post, Some(as_file)).await.map(drop),
            outcome => outcome.map(drop),
        }
    }

    async fn edit(&self, chat: &ChatId, id: &RemoteId, post: &Post) -> Sent {
        let Ok([message]) = <[Value; 1]>::try_from(format::messages(post)) else {
            return Err(SendError::Refused("it does not fit one message".into()));
        };
        self.call(chat, Method::PATCH, &format!("messages/{}", id.0), &message).await
    }

    async fn remove_buttons(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        let change = json!({ "components": [], "allowed_mentions": { "parse": [] } });
        self.call(chat, Method::PATCH, &format!("messages/{}", id.0), &change).await
    }

    async fn delete(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        self.call(chat, Method::DELETE, &format!("messages/{}", id.0), &Value::Null).await
    }

    async fn show_typing(&self, chat: &ChatId) -> Sent {
        self.call(chat, Method::POST, "typing", &Value::Null).await
    }

    async fn fetch(&self, file: &File) -> Sent<Vec<u8>> {
        http::check_size(file.size)?;
        if let Some(bytes) = self.api.download(&file.url).await? {
            return Ok(bytes);
        }
        // Fetching its message renews a link that has expired.
        let message = self.api.get(&format!("channels/{}/messages/{}", file.channel, file.message)).await?;
        let gone = || SendError::Refused("it is no longer on Discord".into());
        let renewed = content::attachments(&message).into_iter().find(|it| it.source.id == file.id).ok_or_else(gone)?;
        self.api.download(&renewed.source.url).await?.ok_or_else(gone)
    }
}
