//! A Slack workspace with one app in it: the Web API, Socket Mode, and the people who write.
//!
//! A chat is named by a channel's id, or by a person's for their private chat with the bot, with `:<ts>` added for a
//! thread. As in Slack, an event that finds no socket is gone, and the history lists neither replies nor all at once.

mod blocks;
mod http;
mod methods;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::server::{Server, Shared};

pub struct Slack {
    server: Server,
    state: Shared<State>,
}

/// What happens to the next call of a method.
#[derive(Clone, Copy, Debug)]
pub enum SlackFault {
    /// It is limited for so many seconds.
    Limit(u64),
    /// It takes effect, and is answered with status 500.
    LoseAnswer,
    Refuse(&'static str),
}

/// One of the bot's messages, as a reader sees it.
#[derive(Clone, Debug)]
pub struct SlackPost {
    pub ts: String,
    pub text: String,
    pub buttons: Vec<String>,
    /// Names and contents.
    pub files: Vec<(String, Vec<u8>)>,
    pub raw: Value,
}

#[derive(Default)]
struct State {
    url: String,
    last_micros: u128,
    /// By conversation, oldest first.
    messages: BTreeMap<String, Vec<Value>>,
    files: BTreeMap<String, (Value, Option<Vec<u8>>)>,
    tickets: BTreeSet<String>,
    sockets: Vec<UnboundedSender<Value>>,
    unacknowledged: BTreeSet<String>,
    withheld_scope: String,
    faults: Vec<(String, SlackFault)>,
    limited_until: BTreeMap<String, Instant>,
    calls: Vec<(String, Instant)>,
    offences: Vec<String>,
}

impl State {
    fn timestamp(&mut self) -> String {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        self.last_micros = now.max(self.last_micros + 1);
        format!("{}.{:06}", self.last_micros / 1_000_000, self.last_micros % 1_000_000)
    }

    fn find(&mut self, conversation: &str, ts: &str) -> Option<&mut Value> {
        self.messages.get_mut(conversation)?.iter_mut().find(|message| message["ts"] == ts)
    }

    fn post(&mut self, conversation: &str, thread: Option<&str>, mut message: Value) -> Value {
        let ts = self.timestamp();
        (message["type"], message["ts"]) = (json!("message"), json!(ts));
        if let Some(parent) = thread.and_then(|thread| self.find(conversation, thread)) {
            (parent["thread_ts"], parent["latest_reply"]) = (json!(thread), json!(ts));
            (message["thread_ts"], message["parent_user_id"]) = (json!(thread), parent["user"].clone());
        }
        self.messages.entry(conversation.to_owned()).or_default().push(message.clone());
        self.announce(conversation, message.clone());
        message
    }

    fn announce(&mut self, conversation: &str, mut event: Value) {
        event["channel"] = json!(conversation);
        event["channel_type"] = json!(if conversation.starts_with('D') { "im" } else { "channel" });
        self.deliver("events_api", json!({ "type": "event_callback", "api_app_id": "A0APP", "event": event }));
    }

    fn deliver(&mut self, kind: &str, payload: Value) {
        let id = self.timestamp();
        let envelope =
            json!({ "envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": false });
        if self.sockets.iter().rev().any(|socket| socket.send(envelope.clone()).is_ok()) {
            self.unacknowledged.insert(id);
        }
    }

    fn add_file(&mut self, name: &str, size: usize, bytes: Option<Vec<u8>>) -> Value {
        let id = format!("F{}", self.files.len());
        let url = format!("{}/files/{id}", self.url);
        let file = json!({ "id": id, "name": name, "title": name, "size": size, "url_private_download": url });
        self.files.insert(id, (file.clone(), bytes));
        file
    }
}

/// The conversation's id, and the thread.
fn locate(chat: &str) -> (String, Option<&str>) {
    let (id, thread) = chat.split_once(':').map_or((chat, None), |(id, thread)| (id, Some(thread)));
    (id.strip_prefix('U').map_or_else(|| id.to_owned(), |rest| format!("D{rest}")), thread)
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Slack {
    pub const BOT_TOKEN: &str = "xoxb-1-2-standinbottoken";
    pub const APP_TOKEN: &str = "xapp-1-A0APP-3-standinapptoken";
    pub const BOT: &str = "U0BOT";

    pub fn start() -> Self {
        let state = Shared::<State>::default();
        let server = Server::start(http::routes(state.clone()));
        state.lock().url = server.url();
        Self { server, state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// `text` is as Slack encodes it. Gives the message's timestamp.
    pub fn say(&self, user: &str, chat: &str, text: &str) -> String {
        self.send(chat, json!({ "user": user, "text": text }))
    }

    /// Any message, by its fields.
    pub fn send(&self, chat: &str, message: Value) -> String {
        let (conversation, thread) = locate(chat);
        string(&self.state.lock().post(&conversation, thread, message)["ts"]).to_owned()
    }

    /// An entry for a message's `files`.
    pub fn file(&self, name: &str, bytes: &[u8]) -> Value {
        self.state.lock().add_file(name, bytes.len(), Some(bytes.to_vec()))
    }

    pub fn edit(&self, chat: &str, ts: &str, text: &str) {
        let (mut state, (conversation, _)) = (self.state.lock(), locate(chat));
        let now = state.timestamp();
        let message = state.find(&conversation, ts).expect("the message to edit");
        let before = message.clone();
        (message["text"], message["edited"]) = (json!(text), json!({ "user": before["user"], "ts": now }));
        let event = json!({
            "type": "message", "subtype": "message_changed", "ts": now, "message": message, "previous_message": before,
        });
        state.announce(&conversation, event);
    }

    /// Presses the latest button that has `label` in it, once there is one.
    #[track_caller]
    pub fn tap(&self, user: &str, chat: &str, label: &str) {
        let (message, mut action) = crate::wait_for(&format!("the button {label:?}"), || {
            self.posts(chat).into_iter().rev().find_map(|post| {
                let button = blocks::buttons(&post.raw).find(|it| string(&it["text"]["text"]).contains(label))?.clone();
                Some((post.raw, button))
            })
        });
        let mut state = self.state.lock();
        action["action_ts"] = json!(state.timestamp());
        let payload = json!({
            "type": "block_actions", "user": { "id": user }, "channel": { "id": locate(chat).0 },
            "message": message, "actions": [action],
        });
        state.deliver("interactive", payload);
    }

    pub fn posts(&self, chat: &str) -> Vec<SlackPost> {
        let (state, (conversation, thread)) = (self.state.lock(), locate(chat));
        let is_here = |it: &&Value| it["thread_ts"].as_str().filter(|parent| it["ts"] != *parent) == thread;
        let file =
            |it: &Value| (string(&it["name"]).into(), state.files[string(&it["id"])].1.clone().unwrap_or_default());
        let post = |message: &Value| SlackPost {
            ts: string(&message["ts"]).into(),
            text: blocks::text(message),
            buttons: blocks::buttons(message).map(|it| string(&it["text"]["text"]).into()).collect(),
            files: list(&message["files"]).iter().map(file).collect(),
            raw: message.clone(),
        };
        let all = state.messages.get(&conversation).into_iter().flatten();
        all.filter(|it| it["user"] == Self::BOT).filter(is_here).map(post).collect()
    }

    pub fn has_reaction(&self, chat: &str, ts: &str, name: &str) -> bool {
        self.state.lock().find(&locate(chat).0, ts).is_some_and(|message| message["reactions"][0]["name"] == name)
    }

    pub fn fail(&self, method: &str, fault: SlackFault) {
        self.state.lock().faults.push((method.to_owned(), fault));
    }

    /// The app has every scope that it needs but this one.
    pub fn withhold_scope(&self, scope: &str) {
        self.state.lock().withheld_scope = scope.to_owned();
    }

    /// Asks every socket to make way for a new one, as Slack does every few hours. Until then events are lost.
    pub fn refresh_sockets(&self) {
        for socket in std::mem::take(&mut self.state.lock().sockets) {
            let _ = socket.send(json!({ "type": "disconnect", "reason": "refresh_requested" }));
        }
    }

    /// Another program is connected to the app until the result is dropped.
    pub fn rival(&self) -> impl Sized + use<> {
        let (socket, events) = tokio::sync::mpsc::unbounded_channel();
        self.state.lock().sockets.push(socket);
        events
    }

    pub fn unacknowledged(&self) -> usize {
        self.state.lock().unacknowledged.len()
    }

    /// When each call of this method arrived.
    pub fn calls(&self, method: &str) -> Vec<Instant> {
        self.state.lock().calls.iter().filter(|(called, _)| called == method).map(|(_, at)| *at).collect()
    }

    /// What Slack would have let pass, but a client must not do: pings, unfurled links, and calls during a limit.
    pub fn offences(&self) -> Vec<String> {
        self.state.lock().offences.clone()
    }
}
