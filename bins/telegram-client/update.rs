//! What an update means for TinyClaw. Nothing here touches the network or the disk.

use serde_json::Value;
use shared::channel::markup::utf16_len;
use shared::channel::{Gather, Received, Tap};
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::Incoming;

use crate::access::Access;
use crate::channel::{File, KEYBOARD};
use crate::chat::{Bot, Chat};
use crate::content::{self, string};

/// Always asked for by name, as the list sticks to the token and whatever it leaves out is lost.
pub const KINDS: [&str; 4] = ["message", "edited_message", "callback_query", "stopped_message_generation"];

/// Apps cut a paste at 4096 units or at a break before. Telegram Desktop takes the best one past 2048, and trims the part.
const PROBABLY_CUT: usize = 2000;

pub enum Meaning {
    Message(Box<Received<File>>, Acknowledge),
    /// `/start` with a code, from anybody.
    Pairing {
        user: i64,
        code: String,
    },
    Stranger {
        id: i64,
        name: String,
    },
    Moved {
        from: i64,
        to: i64,
    },
    Nothing,
}

pub enum Acknowledge {
    React(Chat, i64),
    Query(String),
    No,
}

pub fn read(update: &Value, access: &Access, bot: &Bot) -> Meaning {
    let Some((kind, body)) = KINDS.iter().find_map(|kind| Some((*kind, update.get(kind)?))) else {
        return Meaning::Nothing;
    };
    let message = if kind == "callback_query" { &body["message"] } else { body };
    let Some(chat) = Chat::of(message) else { return Meaning::Nothing };
    match (message["migrate_to_chat_id"].as_i64(), message["migrate_from_chat_id"].as_i64()) {
        (Some(to), _) => return Meaning::Moved { from: chat.id, to },
        (_, Some(from)) => return Meaning::Moved { from, to: chat.id },
        _ => {}
    }
    // Anonymous admins and channels all write under one made-up sender.
    let user =
        body["from"]["id"].as_i64().or((!chat.is_group()).then_some(chat.id)).filter(|_| body["sender_chat"].is_null());
    let Some(user) = user else { return Meaning::Nothing };
    if let Some(code) = string(&body["text"]).strip_prefix("/start ").filter(|_| kind == "message" && !chat.is_group())
    {
        return Meaning::Pairing { user, code: code.trim().to_owned() };
    }
    let role = match (access.admits(chat), access.role(user)) {
        (true, Some(role)) => role,
        (false, _) if chat.is_group() => {
            return Meaning::Stranger { id: chat.id, name: string(&message["chat"]["title"]).into() };
        }
        _ => return Meaning::Stranger { id: user, name: content::name_of(&body["from"]) },
    };

    let id_of = |what: &dyn std::fmt::Display| format!("{}:{what}", bot.id).into();
    let (sender, sender_id, lane) = (content::name_of(&body["from"]), user.to_string(), access.lane(chat, role));
    // Update ids may start again after a silent week, so what has no message id goes by its update's id and more.
    let more = ["id", "edit_date", "draft_id"]
        .iter()
        .find_map(|field| body.get(field))
        .map(Value::to_string)
        .unwrap_or_default();
    let message_id = id_of(&format_args!("u{}-{}", update["update_id"], more.trim_matches('"')));
    let mut incoming = Incoming {
        sender,
        sender_id,
        lane,
        role,
        group: chat.is_group(),
        message_id,
        ..Incoming::new(chat.address(), "")
    };
    let (mut attachments, mut gather, mut acknowledge) = (Vec::new(), None, Acknowledge::No);
    let mut is_addressed = true;
    match kind {
        "callback_query" => {
            let Some(tap) = Tap::decode(string(&body["data"])) else { return Meaning::Nothing };
            tap.apply_to(&mut incoming);
            acknowledge = Acknowledge::Query(string(&body["id"]).to_owned());
        }
        "stopped_message_generation" => incoming.message = "/stop".into(),
        _ => {
            let own_words;
            (own_words, is_addressed) = addressed(message, chat, bot);
            let is_command = message["forward_origin"].is_null() && commands::parse(&own_words) != Parsed::Text;
            incoming.message = if is_command { own_words } else { content::in_context(message, own_words, bot) };
            let id = &message["message_id"];
            if kind == "edited_message" {
                // A shared live location arrives as edit after edit.
                if content::typed(message).is_empty() || is_command {
                    return Meaning::Nothing;
                }
                incoming.edits = Some(id_of(id));
            } else {
                (incoming.message_id, attachments, gather) =
                    (id_of(id), content::attachments(message), gathering(message));
                acknowledge = id
                    .as_i64()
                    .filter(|_| is_addressed && !is_command)
                    .map_or(Acknowledge::No, |id| Acknowledge::React(chat, id));
            }
            if incoming.message.is_empty() && attachments.is_empty() {
                return Meaning::Nothing;
            }
        }
    }
    // A tap has no date: the message under it is the bot's, and may be old.
    let sent_second = body["edit_date"].as_i64().or(body["date"].as_i64()).unwrap_or(0);
    let is_forwarded = body["forward_origin"].is_object();
    let received = Received { message: incoming, attachments, gather, is_addressed, is_forwarded, sent_second };
    Meaning::Message(Box::new(received), acknowledge)
}

/// What the sender wrote, without the bot's name. And whether it is meant for the bot, as talk in a group is not.
fn addressed(message: &Value, chat: Chat, bot: &Bot) -> (String, bool) {
    let text = content::text(message);
    if let Some((_, command)) = KEYBOARD.iter().find(|(label, _)| *label == text) {
        return ((*command).to_owned(), true);
    }
    let handle = format!("@{}", bot.username.to_ascii_lowercase());
    let ends_there =
        |at: &usize| !text[at + handle.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let mention = text.to_ascii_lowercase().match_indices(&handle).map(|(at, _)| at).find(ends_there);
    // At the start, or after a command's name, the handle only says whom this is for.
    let is_address = |at: &usize| *at == 0 || (text.starts_with('/') && !text[..*at].contains(char::is_whitespace));
    let bare =
        mention.filter(is_address).map(|at| format!("{}{}", &text[..at], &text[at + handle.len()..]).trim().to_owned());
    let is_for_bot = !chat.is_group()
        || mention.is_some()
        || content::replied_to(message).is_some_and(|earlier| earlier["from"]["id"] == bot.id)
        || (text.starts_with('/') && matches!(commands::parse(&text), Parsed::Command(..)));
    (bare.filter(|bare| !bare.is_empty()).unwrap_or(text), is_for_bot)
}

fn gathering(message: &Value) -> Option<Gather> {
    match (message["media_group_id"].as_str(), utf16_len(string(&message["text"]))) {
        (Some(album), _) => Some(Gather::Album(album.to_owned())),
        _ if message["forward_origin"].is_object() => None,
        // A cut at the very limit may be in the middle of a word.
        (None, 4096..) => Some(Gather::Paste(String::new())),
        (None, PROBABLY_CUT..) => Some(Gather::Paste("\n".into())),
        (None, _) => None,
    }
}
