//! The Telegram client, against a stand-in that refuses what Telegram refuses.

mod access;
mod connection;
mod delivery;
mod gathering;
mod incoming;
mod progress;
mod prompts;
mod quirks;
mod quoting;

use serde_json::{Value, json};
use stand_ins::Shown;

use crate::rig::*;

/// One transparent pixel.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDATx\xdac\xfc\xcf\xc0P\x0f\0\x04\x85\x01\x80\x84\xa9\x8c!\0\0\0\0IEND\xaeB`\x82";

const GROUP: i64 = -100;

fn parrot(settings: &str) -> Rig {
    Rig::parrot(settings).with_telegram().started()
}

impl Rig {
    /// Waits for a message of the bot's that has `text` in it, and that is no preview.
    #[track_caller]
    pub fn shown(&self, chat: i64, text: &str) -> Shown {
        let is_it =
            |it: &Shown| it.text.contains(text) && !it.buttons.iter().any(|button| button.label.contains("Stop"));
        wait_for(&format!("{text:?} in chat {chat}"), || self.telegram.messages(chat).into_iter().find(is_it))
    }

    /// The owner writes, and the answer has the same words in it.
    #[track_caller]
    pub fn echo(&self, text: &str) -> Shown {
        self.telegram.say(OWNER, text);
        self.shown(OWNER, text)
    }

    #[track_caller]
    fn tap(&self, user: i64, chat: i64, label: &str) {
        let label = wait_for(label, || self.telegram.buttons(chat).into_iter().find(|it| it.contains(label)));
        self.telegram.tap(user, chat, &label);
    }

    /// Puts a file into `outgoing/`, as a script of the owner's may.
    fn queue_reply(&self, name: &str, chat: i64, mut fields: Value) {
        self.telegram.open_chat(chat);
        (fields["channel"], fields["chatId"], fields["kind"]) = (json!("telegram"), json!(chat), json!("reply"));
        self.write(self.folder("outgoing").join(format!("telegram_{name}.json")), &fields.to_string());
    }

    fn delivered(&self) {
        wait_until("an empty outgoing/", || self.files("outgoing").is_empty());
    }
}
