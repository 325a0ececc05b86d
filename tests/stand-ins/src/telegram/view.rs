//! What a test can see: the chats as people would, and the calls that the bot made.

use std::time::Instant;

use serde_json::Value;

use super::Telegram;
use super::chat::Message;
use super::content::Body;

/// A message from the bot, as it stands now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shown {
    /// The message's id, which is unique only within its chat.
    pub id: i64,
    /// The topic that it is in.
    pub thread: Option<i64>,
    /// The text or caption without its markup, or the source of a rich message.
    pub text: String,
    /// The formatting, in the order of the text.
    pub entities: Vec<Entity>,
    /// The inline keyboard, row after row.
    pub buttons: Vec<Button>,
    /// Whether it came without a notification.
    pub silent: bool,
    /// How often it was edited.
    pub edits: u32,
    /// The id of the message that it replies to.
    pub reply_to: Option<i64>,
    /// The file that it carries.
    pub file: Option<Upload>,
    /// Whether it is a rich message.
    pub rich: bool,
}

/// A formatted stretch of text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entity {
    /// The Bot API's name for it, such as `bold`, `pre` or `text_link`.
    pub kind: String,
    /// The text that it covers.
    pub text: String,
    /// A link's URL or a code block's language.
    pub detail: Option<String>,
}

/// A button under a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Button {
    /// What it says.
    pub label: String,
    /// Its callback data; empty for a button that does something else, such as opening a link.
    pub data: String,
}

/// A file that the bot sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upload {
    /// `document`, `photo` or `voice`.
    pub kind: String,
    /// The file name.
    pub name: String,
    /// The contents.
    pub bytes: Vec<u8>,
}

/// A request from the bot.
#[derive(Clone, Debug)]
pub struct Call {
    /// The method, in lower case.
    pub method: String,
    /// The parameters, without uploaded files.
    pub params: Value,
    /// The HTTP status of the answer. It is 0 while there is none, and stays so if either side hangs up.
    pub status: u16,
    /// When it arrived.
    pub at: Instant,
}

impl Telegram {
    /// The bot's messages in `chat`, oldest first, without the deleted ones.
    pub fn messages(&self, chat: i64) -> Vec<Shown> {
        let state = self.state.lock();
        state.chats.get(&chat).into_iter().flat_map(|chat| chat.messages.values()).filter_map(shown).collect()
    }

    /// The text of all the bot's messages in `chat`, joined by line breaks.
    pub fn text(&self, chat: i64) -> String {
        self.messages(chat).into_iter().map(|message| message.text).collect::<Vec<_>>().join("\n")
    }

    /// The labels of all buttons in `chat`.
    pub fn buttons(&self, chat: i64) -> Vec<String> {
        self.messages(chat).into_iter().flat_map(|message| message.buttons).map(|button| button.label).collect()
    }

    /// The bot's reaction to a message.
    pub fn reaction(&self, chat: i64, message_id: i64) -> Option<String> {
        self.state.lock().chats.get(&chat)?.messages.get(&message_id)?.reaction.clone()
    }

    /// The text of the chat's newest draft, which lasts 30 seconds or until the bot sends a message in its place.
    pub fn draft(&self, chat: i64) -> Option<String> {
        Some(self.state.lock().chats.get(&chat)?.live_draft()?.text.clone())
    }

    /// The calls of `method`, or all for an empty string, oldest first. Refused ones are included.
    pub fn calls(&self, method: &str) -> Vec<Call> {
        let wanted = |call: &&Call| method.is_empty() || call.method.eq_ignore_ascii_case(method);
        self.state.lock().calls.iter().filter(wanted).cloned().collect()
    }

    /// How many updates the bot has yet to confirm by polling with a higher offset.
    pub fn unconfirmed(&self) -> usize {
        self.state.lock().updates.unconfirmed.len()
    }

    /// The command names from the last `setMyCommands`, without slashes.
    pub fn commands(&self) -> Vec<String> {
        self.state.lock().commands.clone()
    }
}

fn shown(message: &Message) -> Option<Shown> {
    let sent = message.from_bot.as_ref()?;
    let (entities, file) = match &sent.body {
        Body::Text(text) => (text.entities(), None),
        Body::Rich(_) => (Vec::new(), None),
        Body::File { upload, caption, .. } => (caption.entities(), Some(upload.clone())),
    };
    Some(Shown {
        id: message.id(),
        thread: message.fields["message_thread_id"].as_i64(),
        text: sent.body.visible_text().to_owned(),
        entities,
        buttons: sent.keyboard.buttons(),
        silent: sent.silent,
        edits: sent.edits,
        reply_to: message.fields["reply_to_message"]["message_id"].as_i64(),
        file,
        rich: matches!(sent.body, Body::Rich(_)),
    })
}
