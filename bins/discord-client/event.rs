//! What a message, an edit or an interaction means for TinyClaw. Nothing here touches the network or the disk.

use serde_json::{Value, json};
use shared::channel::marks::Place;
use shared::channel::{Received, Tap};
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::Incoming;

use crate::access::{self, Access};
use crate::content::{self, File, items, string};
use crate::format::NO_PREVIEWS;

/// The other types of message are Discord's own notes, such as that of a pin.
const WRITTEN: [u64; 2] = [0, 19];
const SLASH_COMMAND: u64 = 2;
const BUTTON: u64 = 3;
const ONLY_FOR_SENDER: u64 = 1 << 6;

pub enum Meaning {
    Message(Box<Received<File>>),
    Stranger { id: String, name: String },
    Nothing,
}

pub struct Reader<'a> {
    pub access: &'a Access,
    pub bot: &'a str,
    pub place: &'a Place,
    pub is_in_server: bool,
}

pub fn is_by_person(message: &Value) -> bool {
    message["author"]["id"].is_string()
        && message["author"]["bot"] != true
        && message["webhook_id"].is_null()
        && message["type"].as_u64().is_some_and(|kind| WRITTEN.contains(&kind))
}

pub fn user_of(interaction: &Value) -> &Value {
    interaction["member"].get("user").unwrap_or(&interaction["user"])
}

/// Discord wants this within three seconds. The answer itself follows as an ordinary message.
pub fn acknowledgement(interaction: &Value) -> Value {
    if interaction["type"] == BUTTON {
        return json!({ "type": 6 });
    }
    let content = format!("👀 /{}", string(&interaction["data"]["name"]));
    json!({ "type": 4, "data": { "content": content, "flags": ONLY_FOR_SENDER | NO_PREVIEWS, "allowed_mentions": { "parse": [] } } })
}

impl Reader<'_> {
    pub fn message(&self, message: &Value, is_edit: bool) -> Meaning {
        let words = content::words(message, self.bot);
        let is_command = commands::parse(&words) != Parsed::Text;
        let is_addressed = !self.is_in_server
            || items(&message["mentions"]).iter().any(|user| user["id"] == self.bot)
            || content::quoted(message).is_some_and(|earlier| earlier["author"]["id"] == self.bot)
            || (words.starts_with(['/', '!']) && matches!(commands::parse(&words), Parsed::Command(..)));
        if !is_addressed || !is_by_person(message) {
            return Meaning::Nothing;
        }
        let mut received = match self.blank(&message["author"], &message["id"]) {
            Ok(received) => received,
            Err(stranger) => return stranger,
        };
        let incoming = &mut received.message;
        incoming.message = if is_command { words } else { content::in_context(message, words, self.bot) };
        if is_edit {
            // A link's preview or a pin comes as an update too, but leaves the time of the last edit as it was.
            let Some(edited_at) = content::time(&message["edited_timestamp"]).filter(|_| !is_command) else {
                return Meaning::Nothing;
            };
            let own_id = format!("{}e{edited_at}", incoming.message_id).into();
            incoming.edits = Some(std::mem::replace(&mut incoming.message_id, own_id));
            received.sent_second = edited_at / 1000;
        } else {
            received.attachments = content::attachments(message);
            received.is_forwarded = content::forwarded(message).is_some();
        }
        let is_empty = received.message.message.is_empty() && received.attachments.is_empty();
        if is_empty { Meaning::Nothing } else { Meaning::Message(received) }
    }

    pub fn interaction(&self, interaction: &Value) -> Meaning {
        let mut received = match self.blank(user_of(interaction), &interaction["id"]) {
            Ok(received) => received,
            Err(stranger) => return stranger,
        };
        let data = &interaction["data"];
        match (interaction["type"].as_u64(), Tap::decode(string(&data["custom_id"]))) {
            (Some(BUTTON), Some(tap)) => tap.apply_to(&mut received.message),
            (Some(SLASH_COMMAND), _) => {
                let typed = format!("/{} {}", string(&data["name"]), string(&data["options"][0]["value"]));
                received.message.message = typed.trim_end().to_owned();
            }
            _ => return Meaning::Nothing,
        }
        Meaning::Message(received)
    }

    /// A message of this person's with nothing in it yet, if they may write here.
    fn blank(&self, user: &Value, id: &Value) -> Result<Box<Received<File>>, Meaning> {
        let (sender, sender_id) = (content::name_of(user).to_owned(), string(&user["id"]).to_owned());
        if self.is_in_server && !self.access.is_group(&self.place.chat) {
            let name = format!("a channel, by {sender}");
            return Err(Meaning::Stranger { id: format!("#{}", self.place.chat), name });
        }
        let Some(role) = self.access.role(&sender_id) else {
            return Err(Meaning::Stranger { id: sender_id, name: sender });
        };
        let message = Incoming {
            sender,
            sender_id,
            lane: self.access.lane(self.place, role),
            role,
            group: self.is_in_server,
            message_id: string(id).into(),
            ..Incoming::new(access::address(self.place), "")
        };
        let sent_second = content::time_of(content::position(id)) / 1000;
        let (attachments, gather) = (Vec::new(), None);
        Ok(Box::new(Received { message, attachments, gather, is_addressed: true, is_forwarded: false, sent_second }))
    }
}
