//! What Discord holds, and the events that a change of it sends.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use axum::extract::ws::{CloseFrame, Message};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::Discord;

const EPOCH: i64 = 1_420_070_400_000;
const GUILD_MESSAGES: u64 = 1 << 9;
const DIRECT_MESSAGES: u64 = 1 << 12;
pub const MESSAGE_CONTENT: u64 = 1 << 15;

#[derive(Default)]
pub struct Channel {
    pub recipient: Option<u64>,
    pub parent: Option<u64>,
    pub is_archived: bool,
    pub messages: BTreeMap<u64, Value>,
    /// When its rate limit's window began, and how many messages it has had.
    pub window: Option<(Instant, u32)>,
}

pub struct Session {
    pub intents: u64,
    pub events: Vec<Value>,
    pub socket: UnboundedSender<Message>,
}

impl Session {
    pub fn dispatch(&mut self, name: &str, body: Value) {
        let event = json!({ "op": 0, "s": self.events.len() + 1, "t": name, "d": body });
        let _ = self.socket.send(event.to_string().into());
        self.events.push(event);
    }
}

#[derive(Default)]
pub struct World {
    pub url: String,
    pub last_id: u64,
    pub channels: BTreeMap<u64, Channel>,
    pub sessions: HashMap<String, Session>,
    pub files: HashMap<u64, Vec<u8>>,
    /// A link to a file works while it has this number.
    pub signature: u32,
    pub nonces: HashMap<String, Value>,
    pub commands: Vec<Value>,
    pub interactions: HashMap<u64, Instant>,
    pub acknowledged: HashSet<u64>,
    pub reactions: HashMap<u64, String>,
    pub arrivals: Vec<Instant>,
    pub violations: Vec<String>,
    pub identifies: usize,
    pub blocked_by: Option<u64>,
    pub allows_content: bool,
    pub has_rates: bool,
    pub hangs: bool,
}

pub fn id(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

pub fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string()
}

pub fn user(id: u64) -> Value {
    let name = if id == Discord::BOT { "claw".to_owned() } else { format!("user{}", id % 1000) };
    json!({ "id": id.to_string(), "username": name, "global_name": null, "discriminator": "0", "avatar": null, "bot": id == Discord::BOT })
}

pub fn close_frame(code: u16) -> Message {
    Message::Close(Some(CloseFrame { code, reason: "".into() }))
}

fn overlay(base: &mut Value, fields: &Value) {
    fields.as_object().into_iter().flatten().for_each(|(name, value)| base[name] = value.clone());
}

impl World {
    pub fn next_id(&mut self) -> u64 {
        self.last_id = (self.last_id + 1).max((Timestamp::now().as_millisecond() - EPOCH).unsigned_abs() << 22);
        self.last_id
    }

    pub fn private(&mut self, user: u64) -> u64 {
        let known = self.channels.iter().find(|(_, channel)| channel.recipient == Some(user)).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| self.next_id());
        self.channels.entry(id).or_default().recipient = Some(user);
        id
    }

    pub fn describe(&self, id: u64) -> Value {
        let (channel, server) = (&self.channels[&id], Discord::SERVER.to_string());
        let mut described = match (channel.recipient, channel.parent) {
            (Some(recipient), _) => json!({ "type": 1, "recipients": [user(recipient)] }),
            (_, Some(parent)) => json!({
                "type": 11, "guild_id": server, "parent_id": parent.to_string(), "name": "thread", "owner_id": "1",
                "message_count": 0, "member_count": 1,
                "thread_metadata": { "archived": channel.is_archived, "archive_timestamp": now(), "auto_archive_duration": 60 },
            }),
            // Its parent is the heading that it is listed under.
            _ => json!({ "type": 0, "guild_id": server, "parent_id": "7", "name": "general", "position": 0 }),
        };
        described["id"] = id.to_string().into();
        described["last_message_id"] = channel.messages.keys().next_back().map(u64::to_string).into();
        described
    }

    pub fn attach(&mut self, name: &str, bytes: Vec<u8>) -> Value {
        let (id, size) = (self.next_id(), bytes.len());
        self.files.insert(id, bytes);
        json!({ "id": id.to_string(), "filename": name, "size": size, "url": self.link(id), "proxy_url": self.link(id) })
    }

    pub fn link(&self, file: u64) -> String {
        format!("{}/attachments/{file}?hm={}", self.url, self.signature)
    }

    pub fn create(&mut self, author: u64, channel: u64, fields: &Value) -> Value {
        let (id, content) = (self.next_id(), fields["content"].as_str().unwrap_or_default());
        let mentions: Vec<_> =
            content.split("<@").skip(1).filter_map(|it| it.split_once('>')?.0.parse().ok()).map(user).collect();
        let mut message = json!({
            "id": id.to_string(), "channel_id": channel.to_string(), "author": user(author), "content": "", "type": 0,
            "timestamp": now(), "edited_timestamp": null, "mentions": mentions, "mention_roles": [], "attachments": [],
            "embeds": [], "components": [], "mention_everyone": false, "pinned": false, "tts": false, "flags": 0,
        });
        overlay(&mut message, fields);
        // The history has no nonces.
        let mut kept = message.clone();
        kept.as_object_mut().map(|fields| fields.remove("nonce"));
        self.channels.entry(channel).or_default().messages.insert(id, kept);
        self.announce("MESSAGE_CREATE", channel, &message);
        message
    }

    pub fn update(&mut self, channel: u64, id: u64, fields: &Value) -> Option<Value> {
        let message = self.channels.get_mut(&channel)?.messages.get_mut(&id)?;
        overlay(message, fields);
        let message = message.clone();
        self.announce("MESSAGE_UPDATE", channel, &message);
        Some(message)
    }

    /// Without the intent, a server's message has its content only if it is the bot's or mentions it.
    pub fn as_seen(message: &Value, sees_all: bool) -> Value {
        let mut people = message["mentions"].as_array().into_iter().flatten().chain([&message["author"]]);
        let mut seen = message.clone();
        if !sees_all && !people.any(|user| id(&user["id"]) == Discord::BOT) {
            overlay(&mut seen, &json!({ "content": "", "attachments": [] }));
        }
        seen
    }

    fn announce(&mut self, name: &str, channel: u64, message: &Value) {
        let is_private = self.channels[&channel].recipient.is_some();
        let intent = if is_private { DIRECT_MESSAGES } else { GUILD_MESSAGES };
        for session in self.sessions.values_mut().filter(|session| session.intents & intent != 0) {
            let mut seen = Self::as_seen(message, is_private || session.intents & MESSAGE_CONTENT != 0);
            if !is_private {
                seen["guild_id"] = Discord::SERVER.to_string().into();
            }
            session.dispatch(name, seen);
        }
    }

    pub fn interact(&mut self, who: u64, channel: u64, mut interaction: Value) -> u64 {
        let id = self.next_id();
        let common = json!({
            "id": id.to_string(), "token": format!("token-{id}"), "application_id": Discord::BOT.to_string(), "version": 1,
            "channel_id": channel.to_string(), "channel": self.describe(channel), "attachment_size_limit": 10 << 20,
        });
        let sender = match self.channels[&channel].recipient {
            Some(_) => json!({ "user": user(who) }),
            None => {
                json!({ "guild_id": Discord::SERVER.to_string(), "member": { "user": user(who), "roles": [], "flags": 0 } })
            }
        };
        [common, sender].iter().for_each(|fields| overlay(&mut interaction, fields));
        self.interactions.insert(id, Instant::now());
        self.sessions.values_mut().for_each(|session| session.dispatch("INTERACTION_CREATE", interaction.clone()));
        id
    }

    pub fn close(&mut self, code: u16) {
        self.sessions.values().for_each(|session| drop(session.socket.send(close_frame(code))));
        if code != 4000 {
            self.sessions.clear();
        }
    }
}
