//! Telegram's send operations and its table of capabilities.

use shared::channel::VoiceNote;
use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shared::channel::markup::{Limits, Span, Style, Styled, utf16_len};
use shared::channel::{Capabilities, Channel, Post, Rate, RemoteId, SendError, Sent};
use shared::config::channels::telegram;
use shared::config::home::Home;
use shared::config::state;
use shared::protocol::message::ChatId;
use shared::store::files;

use crate::access::Access;
use crate::api::{self, Api, Error};
use crate::chat::{CHANNEL, Chat};
use crate::rich;

/// The optional keyboard: each label with the command that it stands for.
pub const KEYBOARD: [(&str, &str); 6] = [
    ("🆕 New", "/new"),
    ("⏹ Stop", "/stop"),
    ("📋 Queue", "/queue"),
    ("🗂 Tasks", "/tasks"),
    ("📁 Projects", "/projects"),
    ("💻 Sessions", "/sessions"),
];

const PRIVATE_RATES: &[Rate] = &[Rate(3, Duration::from_secs(3))];
const GROUP_RATES: &[Rate] = &[Rate(3, Duration::from_secs(3)), Rate(20, Duration::from_secs(60))];
const PHOTO_BYTES: u64 = 10 << 20;
const DOWNLOAD_BYTES: u64 = 20 << 20;
const TOO_BIG: &str = "it is too big, as Telegram lets bots download only 20 MB, or 100 MB from a server of your own";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub id: String,
    pub size: Option<u64>,
}

pub struct Telegram {
    home: Home,
    pub api: Api,
    pub access: RefCell<Access>,
    /// An older server has said that it has no such methods.
    lacks_rich: Cell<bool>,
    lacks_drafts: Cell<bool>,
}

fn moves_path(home: &Home) -> PathBuf {
    home.state("telegram.moves.json")
}

impl Telegram {
    pub fn new(home: &Home, api: Api, settings: &telegram::Telegram) -> Self {
        let access = Access { settings: settings.clone(), moves: state::read(&moves_path(home)).unwrap_or_default() };
        Self { home: home.clone(), api, access: access.into(), lacks_rich: false.into(), lacks_drafts: false.into() }
    }

    /// Follows a listed group to its new id.
    pub fn moved(&self, from: i64, to: i64) -> Result<()> {
        let mut access = self.access.borrow_mut();
        if from >= 0
            || to >= 0
            || !(access.admits(Chat { id: from, topic: None }) || access.admits(Chat { id: to, topic: None }))
        {
            return Ok(());
        }
        tracing::info!("the group {from} is now {to}");
        access.moves.groups.insert(from.to_string(), to);
        state::write(&self.home, &moves_path(&self.home), &access.moves)
    }

    fn locate(&self, chat: &ChatId) -> Sent<Chat> {
        let chat = Chat::parse(chat).ok_or_else(|| SendError::Refused(format!("`{chat}` is not a Telegram chat")))?;
        Ok(Chat { id: self.access.borrow().current_id(chat.id), ..chat })
    }

    fn understood<T>(&self, chat: Chat, outcome: Result<T, Error>) -> Sent<T> {
        if let Err(Error::Moved(to)) = outcome {
            self.moved(chat.id, to).map_err(|error| SendError::Transient(format!("{error:#}")))?;
        }
        Ok(outcome?)
    }

    async fn call<M: api::Method>(&self, chat: &ChatId, method: fn(Value) -> M, fields: Value) -> Sent<Value> {
        let chat = self.locate(chat)?;
        self.understood(chat, self.api.call(method(chat.with(fields))).await)
    }

    /// Calls a method that an older server may lack, and then sets `lacking`.
    async fn call_new<M: api::Method>(
        &self,
        chat: &ChatId,
        method: fn(Value) -> M,
        fields: Value,
        lacking: &Cell<bool>,
    ) -> Sent {
        let chat = self.locate(chat)?;
        let outcome = self.api.call(method(chat.with(fields))).await.map(drop);
        lacking.set(outcome == Err(Error::Unknown));
        if lacking.get() {
            Err(SendError::Refused("this Bot API server does not support that".into()))
        } else {
            self.understood(chat, outcome)
        }
    }

    /// A call about a message that is there already.
    async fn change<M: api::Method>(
        &self,
        chat: &ChatId,
        id: &RemoteId,
        method: fn(Value) -> M,
        mut fields: Value,
    ) -> Sent {
        fields["message_id"] = id.0.parse::<i64>().unwrap_or(0).into();
        match self.call(chat, method, fields).await {
            Err(SendError::Refused(why)) if why.contains("not modified") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn with_keyboard(&self, chat: &ChatId, mut fields: Value) -> Value {
        if self.access.borrow().settings.keyboard
            && fields["reply_markup"].is_null()
            && Chat::parse(chat).is_some_and(|it| !it.is_group())
        {
            let keys = KEYBOARD.map(|(label, _)| json!({ "text": label }));
            fields["reply_markup"] = json!({ "keyboard": keys.chunks(3).collect::<Vec<_>>(), "resize_keyboard": true });
        }
        fields
    }
}

impl Channel for Telegram {
    const NAME: &str = CHANNEL;
    type Source = File;

    fn capabilities(&self, chat: &ChatId) -> Capabilities {
        let chat = Chat::parse(chat).unwrap_or(Chat { id: 0, topic: None });
        Capabilities {
            // Telegram drops entities past 100, and adds some of its own.
            text: Limits { length: 4096, spans: 90 },
            caption: Limits { length: 1024, spans: 90 },
            file_bytes: 50 << 20,
            buttons: true,
            preview_after: Duration::from_secs(2),
            preview_every: Duration::from_secs(2),
            pool: chat.id.to_string(),
            rates: if chat.is_group() { GROUP_RATES } else { PRIVATE_RATES },
        }
    }

    fn admits(&self, chat: &ChatId) -> bool {
        Chat::parse(chat).is_some_and(|chat| self.access.borrow().admits(chat))
    }

    async fn send(&self, chat: &ChatId, post: &Post) -> Sent<RemoteId> {
        let sent = self.call(chat, api::SendMessage, self.with_keyboard(chat, fields(post))).await?;
        Ok(RemoteId(sent["message_id"].to_string()))
    }

    async fn send_file(&self, chat: &ChatId, file: &Path, post: &Post) -> Sent {
        let (chat, fields) = (self.locate(chat)?, fields(post));
        let is_picture = infer::get_from_path(file)
            .ok()
            .flatten()
            .is_some_and(|it| ["jpg", "png", "webp"].contains(&it.extension()));
        if is_picture && file.metadata().is_ok_and(|about| about.len() <= PHOTO_BYTES) {
            match self.understood(chat, self.api.upload(chat, file, api::FileKind::Photo, &fields).await) {
                // Its shape may be too odd for a photo.
                Err(SendError::Refused(_)) => {}
                outcome => return outcome,
            }
        }
        self.understood(chat, self.api.upload(chat, file, api::FileKind::Document, &fields).await)
    }

    async fn send_voice(&self, chat: &ChatId, note: &VoiceNote) -> Sent {
        let (chat, kind) = (self.locate(chat)?, api::FileKind::Voice { seconds: note.seconds });
        self.understood(chat, self.api.upload(chat, &note.file, kind, &json!({ "disable_notification": true })).await)
    }

    async fn edit(&self, chat: &ChatId, id: &RemoteId, post: &Post) -> Sent {
        self.change(chat, id, api::EditMessageText, fields(post)).await
    }

    async fn remove_buttons(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        self.change(chat, id, api::EditMessageReplyMarkup, json!({})).await
    }

    async fn delete(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        self.change(chat, id, api::DeleteMessage, json!({})).await
    }

    async fn show_typing(&self, chat: &ChatId) -> Sent {
        self.call(chat, api::SendChatAction, json!({ "action": "typing" })).await.map(drop)
    }

    async fn fetch(&self, file: &File) -> Sent<Vec<u8>> {
        if file.size > Some(files::MAX_BYTES) {
            return Err(SendError::Refused(TOO_BIG.into()));
        }
        // Only the server knows whether it is one's own, which allows more.
        let about = match self.api.call(api::GetFile(json!({ "file_id": file.id }))).await {
            Err(Error::Send(SendError::Refused(_))) if file.size > Some(DOWNLOAD_BYTES) => {
                return Err(SendError::Refused(TOO_BIG.into()));
            }
            about => about?,
        };
        self.api.download(about["file_path"].as_str().unwrap_or_default()).await
    }

    fn as_rich(&self, markdown: &str) -> Option<String> {
        (self.access.borrow().settings.rich_messages && !self.lacks_rich.get())
            .then(|| rich::sanitise(markdown))
            .flatten()
    }

    async fn send_rich(&self, chat: &ChatId, rich: &str) -> Sent {
        let fields = self.with_keyboard(chat, json!({ "rich_message": { "markdown": rich } }));
        self.call_new(chat, api::SendRichMessage, fields, &self.lacks_rich).await
    }

    async fn show_draft(&self, chat: &ChatId, draft: u32, text: &Styled) -> Sent<bool> {
        if !self.access.borrow().settings.drafts || self.lacks_drafts.get() || self.locate(chat)?.is_group() {
            return Ok(false);
        }
        let fields = json!({ "draft_id": draft, "text": text.text, "entities": entities(text), "can_stop": true });
        match self.call_new(chat, api::SendMessageDraft, fields, &self.lacks_drafts).await {
            Err(SendError::Refused(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

/// Styles go as entities and not as markup, so no text can be taken for a mark.
fn fields(post: &Post) -> Value {
    // With link previews on, Telegram would fetch any address that a model writes.
    let mut fields = json!({ "text": post.text.text, "link_preview_options": { "is_disabled": true } });
    if !post.text.spans.is_empty() {
        fields["entities"] = entities(&post.text);
    }
    if post.silent {
        fields["disable_notification"] = true.into();
    }
    if !post.buttons.is_empty() {
        let keys: Vec<_> =
            post.buttons.iter().map(|(label, tap)| json!({ "text": label, "callback_data": tap.encode() })).collect();
        let fit_one_row = keys.len() <= 3 && post.buttons.iter().all(|(label, _)| label.chars().count() <= 12);
        fields["reply_markup"] =
            json!({ "inline_keyboard": keys.chunks(if fit_one_row { 3 } else { 1 }).collect::<Vec<_>>() });
    }
    fields
}

fn entities(styled: &Styled) -> Value {
    let entity = |Span { range, style }: &Span| {
        let mut entity = match style {
            Style::Bold => json!({ "type": "bold" }),
            Style::Italic => json!({ "type": "italic" }),
            Style::Strike => json!({ "type": "strikethrough" }),
            Style::Code => json!({ "type": "code" }),
            Style::CodeBlock(language) if language.is_empty() => json!({ "type": "pre" }),
            Style::CodeBlock(language) => json!({ "type": "pre", "language": language }),
            Style::Quote => json!({ "type": "blockquote" }),
            Style::Link(url) => json!({ "type": "text_link", "url": url }),
        };
        entity["offset"] = utf16_len(&styled.text[..range.start]).into();
        entity["length"] = utf16_len(&styled.text[range.clone()]).into();
        entity
    };
    styled.spans.iter().map(entity).collect()
}
