//! A strict stand-in for the Telegram Bot API.

mod chat;
mod content;
mod faults;
mod files;
mod html;
mod http;
mod methods;
mod rates;
mod refusal;
mod text;
mod updates;
mod user;
mod view;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use crate::server::{Server, Shared};
use chat::Chat;
pub use faults::Fault;
use faults::Faults;
use files::Files;
use rates::Rates;
use updates::Updates;
pub use view::{Button, Call, Entity, Shown, Upload};

/// Telegram as one bot sees it. The test plays the people, and looks at what they would see.
///
/// A positive chat id is the private chat with that user, and a negative one is a supergroup. Method names may be
/// written in any letter case, and a file download counts as the method `file`.
///
/// ```
/// let telegram = stand_ins::Telegram::start();
/// telegram.say(42, "hello");
/// assert_eq!(telegram.unconfirmed(), 1);
/// ```
pub struct Telegram {
    state: Shared<State>,
    server: Server,
}

#[derive(Default)]
struct State {
    chats: HashMap<i64, Chat>,
    updates: Updates,
    files: Files,
    commands: Vec<String>,
    taps: u64,
    unanswered_taps: HashSet<String>,
    calls: Vec<Call>,
    faults: Faults,
    rates: Rates,
    outdated: bool,
}

impl Telegram {
    /// The only token that is accepted.
    pub const TOKEN: &str = "123456:stand-in-token-for-loopback-tests-0";
    /// The bot's user id.
    pub const BOT_ID: i64 = 123_456;
    /// The bot's username, without the `@`.
    pub const USERNAME: &str = "stand_in_bot";

    /// Starts serving on a free loopback port.
    pub fn start() -> Self {
        let state = Shared::default();
        Self { server: Server::start(http::routes(state.clone())), state }
    }

    /// The API's base URL, without a trailing slash. It also serves as a proxy for any `http://` base URL.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Answers the next `times` calls of `method` with `fault` instead of carrying them out.
    ///
    /// `usize::MAX` lasts until [`Telegram::mend`], and an empty `method` means all. A poll that is already waiting
    /// is not affected.
    pub fn fail(&self, method: &str, times: usize, fault: Fault) {
        self.state.lock().faults.plan(None, method, times, fault);
    }

    /// Like [`Telegram::fail`], for calls addressed to `chat` only.
    pub fn fail_in(&self, chat: i64, method: &str, times: usize, fault: Fault) {
        self.state.lock().faults.plan(Some(chat), method, times, fault);
    }

    /// Forgets all planned faults. Calls that already hang go on hanging.
    pub fn mend(&self) {
        self.state.lock().faults = Faults::default();
    }

    /// Turns on flood limits, past which a call gets a 429 with `retry_after`.
    ///
    /// A chat takes 3 sends or edits in 3 seconds, and a group also 20 in a minute. Chat actions and drafts share
    /// 20 in 5 seconds.
    pub fn enforce_rates(&self) {
        self.state.lock().rates.enforced = true;
    }

    /// Plays a server of one's own, run with `--local` in `folder`. It serves no downloads, but names files of any size
    /// on its disk, and has its own words for a method that it lacks.
    pub fn as_own_server(&self, folder: &Path) {
        self.state.lock().files.own_folder = Some(folder.join(Self::TOKEN));
    }

    /// Plays a server from before drafts and rich messages, where those methods are a 404.
    pub fn without_modern_methods(&self) {
        self.state.lock().outdated = true;
    }
}

impl State {
    /// The chat with this id, which exists from now on.
    fn open_chat(&mut self, id: i64) -> &mut Chat {
        self.chats.entry(id).or_insert_with(|| Chat::new(id))
    }
}

fn bot_user() -> Value {
    json!({"id": Telegram::BOT_ID, "is_bot": true, "first_name": "Stand-in", "username": Telegram::USERNAME})
}

/// Lays `fields` over `object`. A null removes its key, as Telegram leaves out what is absent.
fn merged(mut object: Value, fields: Value) -> Value {
    if let (Value::Object(object), Value::Object(fields)) = (&mut object, fields) {
        object.extend(fields);
        object.retain(|_, value| !value.is_null());
    }
    object
}

/// The elements of an array, and none for a field that is absent.
fn items(array: &Value) -> &[Value] {
    array.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// The text of a string, and an empty one for a field that is absent.
fn string(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// A number, which the Bot API also takes in quotes.
fn integer(field: &Value) -> Option<i64> {
    field.as_i64().or_else(|| field.as_str()?.parse().ok())
}
