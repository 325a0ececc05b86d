//! Slack's send operations, its table of capabilities, and reading a chat.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use shared::base::clock::{self, Millis};
use shared::channel::markup::Limits;
use shared::channel::troubles::{Trouble, Troubles};
use shared::channel::{Capabilities, Channel, Post, Rate, RemoteId, SendError, Sent, VoiceNote, insist};
use shared::config::channels::slack::Slack as Settings;
use shared::config::home::Home;
use shared::protocol::message::ChatId;
use shared::store::queue::Folder;
use tokio::time::sleep;

use crate::api::Api;
use crate::chat::{CHANNEL, Chat, timestamp};
use crate::content::{File, string};
use crate::{SERVICE, blocks};

const RATES: &[Rate] = &[Rate(3, Duration::from_secs(3))];
const TEXT: Limits = Limits { length: 3900, spans: 90 };
const PAGE: usize = 200;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// How much earlier than by our clock a post may be dated.
const CLOCK_MARGIN: Millis = 5000;

pub struct Slack {
    pub api: Api,
    pub settings: RefCell<Settings>,
    pub troubles: Troubles,
    /// The threads whose first message the agent has been shown since the start.
    pub introduced: RefCell<HashSet<String>>,
    /// Slack's own id for the private chat with each person.
    private_chats: RefCell<HashMap<String, String>>,
    names: RefCell<HashMap<String, String>>,
    /// Outgoing files of which a part may have arrived without our knowing, and since when.
    in_doubt: RefCell<HashMap<String, Millis>>,
}

impl Slack {
    pub fn new(home: &Home, api: Api, settings: &Settings) -> Result<Self> {
        let queue = home.queue();
        let left_over = queue.names(Folder::Outgoing)?.into_iter().filter_map(|name| {
            let written = queue.path(Folder::Outgoing, &name).metadata().and_then(|it| it.modified()).ok()?;
            Some((name.into_string().ok()?, jiff::Timestamp::try_from(written).ok()?.as_millisecond()))
        });
        Ok(Self {
            api,
            settings: settings.clone().into(),
            troubles: Troubles::new(home, SERVICE),
            introduced: RefCell::default(),
            private_chats: RefCell::default(),
            names: RefCell::default(),
            in_doubt: RefCell::new(left_over.collect()),
        })
    }

    /// The chat of a message, given the conversation in which `user` has acted.
    pub fn chat_of(&self, conversation: &str, user: &str, message: &Value) -> Chat {
        Chat::of(if conversation.starts_with('D') { user } else { conversation }, message)
    }

    async fn conversation(&self, chat: &Chat) -> Sent<String> {
        let known =
            if chat.is_group() { Some(chat.id.clone()) } else { self.private_chats.borrow().get(&chat.id).cloned() };
        if let Some(known) = known {
            return Ok(known);
        }
        let opened = self.api.call("conversations.open", json!({ "users": chat.id })).await?;
        let id = string(&opened["channel"]["id"]).to_owned();
        self.private_chats.borrow_mut().insert(chat.id.clone(), id.clone());
        Ok(id)
    }

    pub async fn call(&self, chat: &Chat, method: &'static str, mut fields: Value) -> Sent<Value> {
        fields["channel"] = self.conversation(chat).await?.into();
        self.api.call(method, fields).await
    }

    pub async fn name_of(&self, user: &str) -> Option<String> {
        if let Some(known) = self.names.borrow().get(user) {
            return Some(known.clone());
        }
        let about = self.api.call("users.info", json!({ "user": user })).await.ok()?;
        let name = about["user"]["real_name"].as_str().or(about["user"]["name"].as_str())?.to_owned();
        self.names.borrow_mut().insert(user.to_owned(), name.clone());
        Some(name)
    }

    /// Some of a chat's or a thread's messages, and the cursor of the next page. A short page need not be the last.
    async fn page(&self, chat: &Chat, mut fields: Value) -> Sent<(Vec<Value>, Option<String>)> {
        (fields["limit"], fields["ts"], fields["include_all_metadata"]) =
            (PAGE.into(), json!(chat.thread), true.into());
        let method = if chat.thread.is_some() { "conversations.replies" } else { "conversations.history" };
        let mut page = self.call(chat, method, fields).await?;
        let cursor = page["response_metadata"]["next_cursor"].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        Ok((page["messages"].as_array_mut().map(std::mem::take).unwrap_or_default(), cursor))
    }

    pub async fn all(&self, chat: &Chat, bounds: Value) -> Sent<Vec<Value>> {
        self.read_until(chat, bounds, |_| false).await
    }

    /// Pages through the messages within `bounds`, until there are enough or no more.
    ///
    /// A cursor can go stale, so after a failure the reading begins again. A rate limit is waited out in place, or a
    /// long history would never be finished.
    pub async fn read_until(
        &self,
        chat: &Chat,
        bounds: Value,
        is_enough: impl Fn(&[Value]) -> bool,
    ) -> Sent<Vec<Value>> {
        insist(async || {
            let (mut messages, mut bounds) = (Vec::new(), bounds.clone());
            loop {
                match self.page(chat, bounds.clone()).await {
                    Err(SendError::RetryAfter(pause)) => sleep(pause.max(SHORTEST_PAUSE)).await,
                    outcome => {
                        let (page, cursor) = outcome?;
                        messages.extend(page);
                        let Some(cursor) = cursor.filter(|_| !is_enough(&messages)) else { return Ok(messages) };
                        bounds["cursor"] = cursor.into();
                    }
                }
            }
        })
        .await
    }

    pub async fn find(&self, chat: &Chat, id: &str) -> Sent<Option<Value>> {
        let (found, _) = self.page(chat, json!({ "oldest": id, "latest": id, "inclusive": true })).await?;
        Ok(found.into_iter().find(|message| message["ts"] == id))
    }

    /// The message that an earlier try of this post has left. Slack cannot tell a repeat, so the chat is searched.
    async fn earlier_try(&self, chat: &Chat, post: &Post, is_it: impl Fn(&Value) -> bool) -> Sent<Option<Value>> {
        let Some(since) = self.in_doubt.borrow().get(file_of(post)).copied() else { return Ok(None) };
        let bounds = json!({ "oldest": timestamp(self.api.position_at(since - CLOCK_MARGIN)) });
        match self.all(chat, bounds).await {
            Ok(messages) => Ok(messages.into_iter().find(is_it)),
            // A repeat is better than a loss.
            Err(_) => Ok(None),
        }
    }

    fn doubt(&self, post: &Post, since: Millis) {
        self.in_doubt.borrow_mut().entry(file_of(post).to_owned()).or_insert(since);
    }

    async fn share(&self, chat: &Chat, file: &Path, post: &Post) -> Sent {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let size = file.metadata().map_err(|error| SendError::Refused(error.to_string()))?.len();
        // A shared file can have no metadata, so its title stands for that. It is known by its size too.
        let is_it = |message: &Value| {
            let shared = &message["files"][0];
            message["user"] != chat.id && shared["title"] == *name && shared["size"] == size
        };
        if self.earlier_try(chat, post, is_it).await?.is_some() {
            return Ok(());
        }
        let (conversation, id) = (self.conversation(chat).await?, self.api.upload(file, &name, size).await?);
        let fields =
            json!({ "files": [{ "id": id, "title": name }], "channel_id": conversation, "thread_ts": chat.thread });
        self.api.call("files.completeUploadExternal", fields).await.map(drop)
    }
}

/// The name of the queue's file that a post is a part of.
fn file_of(post: &Post) -> &str {
    post.key.rsplit_once('#').map_or(&post.key, |(file, _)| file)
}

impl Channel for Slack {
    const NAME: &str = CHANNEL;
    type Source = File;

    fn capabilities(&self, chat: &ChatId) -> Capabilities {
        Capabilities {
            text: TEXT,
            caption: TEXT,
            file_bytes: 1 << 30,
            buttons: true,
            preview_after: Duration::from_secs(2),
            preview_every: Duration::from_secs(3),
            pool: Chat::parse(chat).id,
            rates: RATES,
        }
    }

    fn admits(&self, chat: &ChatId) -> bool {
        Chat::parse(chat).is_listed(&self.settings.borrow())
    }

    async fn send(&self, chat: &ChatId, post: &Post) -> Sent<RemoteId> {
        let (chat, began) = (Chat::parse(chat), clock::now());
        let is_it = |message: &Value| message["metadata"]["event_payload"]["key"] == post.key;
        if let Some(earlier) = self.earlier_try(&chat, post, is_it).await? {
            return Ok(RemoteId(string(&earlier["ts"]).into()));
        }
        let mut fields = blocks::fields(post);
        fields["metadata"] = json!({ "event_type": "tinyclaw_post", "event_payload": { "key": post.key } });
        fields["thread_ts"] = json!(chat.thread);
        // With previews on, Slack would fetch any address that a model writes.
        for switch in ["unfurl_links", "unfurl_media", "mrkdwn"] {
            fields[switch] = false.into();
        }
        let sent = self.call(&chat, "chat.postMessage", fields).await;
        let unwritable = Trouble::Unwritable(chat.id.clone());
        match &sent {
            Ok(_) => self.troubles.clear(&unwritable),
            Err(SendError::Transient(_)) => self.doubt(post, began),
            Err(SendError::Refused(why)) => {
                self.troubles.raise(unwritable, &format!("The bot cannot write to the Slack chat {}: {why}.", chat.id));
            }
            Err(SendError::RetryAfter(_) | SendError::Markup(_)) => {}
        }
        Ok(RemoteId(string(&sent?["ts"]).into()))
    }

    /// The caption is a message of its own, as links in a file's comment cannot be kept from unfurling.
    async fn send_file(&self, chat: &ChatId, file: &Path, post: &Post) -> Sent {
        let began = clock::now();
        let sending = async {
            self.share(&Chat::parse(chat), file, post).await?;
            if post.text.text.is_empty() { Ok(()) } else { self.send(chat, post).await.map(drop) }
        };
        sending.await.inspect_err(|_| self.doubt(post, began))
    }

    /// An app cannot record a clip, so this is a file that Slack can play.
    async fn send_voice(&self, chat: &ChatId, note: &VoiceNote) -> Sent {
        self.send_file(chat, &note.file, &Post { key: note.key.clone(), ..Post::default() }).await
    }

    async fn edit(&self, chat: &ChatId, id: &RemoteId, post: &Post) -> Sent {
        let mut fields = blocks::fields(post);
        fields["ts"] = json!(id.0);
        self.call(&Chat::parse(chat), "chat.update", fields).await.map(drop)
    }

    async fn remove_buttons(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        let chat = Chat::parse(chat);
        let Some(message) = self.find(&chat, &id.0).await? else { return Ok(()) };
        let kept: Vec<_> =
            message["blocks"].as_array().into_iter().flatten().filter(|it| it["type"] != "actions").collect();
        let fields = json!({ "ts": id.0, "blocks": kept, "text": message["text"], "parse": "none" });
        self.call(&chat, "chat.update", fields).await.map(drop)
    }

    async fn delete(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        self.call(&Chat::parse(chat), "chat.delete", json!({ "ts": id.0 })).await.map(drop)
    }

    /// Slack shows no typing for an app.
    async fn show_typing(&self, _chat: &ChatId) -> Sent {
        Ok(())
    }

    async fn fetch(&self, file: &File) -> Sent<Vec<u8>> {
        self.api.download(file).await
    }
}
