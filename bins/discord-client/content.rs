//! A Discord message as text and files for the agent.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shared::base::clock::Millis;
use shared::base::text;
use shared::channel::Attachment;
use shared::channel::marks::Position;

const QUOTED_CHARACTERS: usize = 1000;
pub const VOICE_MESSAGE: u64 = 1 << 13;
/// An id holds the milliseconds since this time, above 22 other bits.
const EPOCH: Millis = 1_420_070_400_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub channel: String,
    pub message: String,
    pub id: String,
    pub url: String,
    pub size: u64,
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn position(id: &Value) -> Position {
    Position(string(id).parse().unwrap_or(0))
}

pub fn position_at(time: Millis) -> Position {
    Position(u64::try_from(time - EPOCH).unwrap_or(0) << 22)
}

pub fn time_of(position: Position) -> Millis {
    (position.0 >> 22).cast_signed() + EPOCH
}

pub fn time(written: &Value) -> Option<Millis> {
    string(written).parse().ok().map(jiff::Timestamp::as_millisecond)
}

pub fn name_of(user: &Value) -> &str {
    user["global_name"].as_str().unwrap_or(string(&user["username"]))
}

pub fn forwarded(message: &Value) -> Option<&Value> {
    message["message_snapshots"][0].get("message")
}

pub fn quoted(message: &Value) -> Option<&Value> {
    message.get("referenced_message").filter(|earlier| earlier.is_object())
}

/// What was typed, with people's names in place of their ids. At the start, the bot's only says whom this is for.
pub fn words(message: &Value, bot: &str) -> String {
    let typed = string(&message["content"]).replace("<@!", "<@");
    let bare = typed.trim_start().strip_prefix(&format!("<@{bot}>")).map(str::trim_start);
    let bare = bare.filter(|bare| !bare.is_empty()).unwrap_or(&typed).to_owned();
    let named = |text: String, user: &Value| {
        text.replace(&format!("<@{}>", string(&user["id"])), &format!("@{}", name_of(user)))
    };
    items(&message["mentions"]).iter().fold(bare, named)
}

/// `words` with what is around them: stickers, a poll, what is forwarded, and the message that they answer.
pub fn in_context(message: &Value, own_words: String, bot: &str) -> String {
    let passed_on = forwarded(message).map(|it| text::forwarded("another chat", &described(it, words(it, bot))));
    let body = passed_on.unwrap_or_else(|| described(message, own_words));
    let Some(earlier) = quoted(message) else { return body };
    let whose = match &earlier["author"]["id"] {
        id if *id == bot => "your message",
        id if *id == message["author"]["id"] && forwarded(earlier).is_none() => "their own message",
        _ => "somebody else's words",
    };
    let files = attachments(earlier).into_iter().map(|file| format!("[{}]", file.name));
    let shown = forwarded(earlier).unwrap_or(earlier);
    let quoted = files.chain([described(shown, words(shown, bot))]).collect::<Vec<_>>().join(" ");
    text::in_reply(whose, text::head(quoted.trim(), QUOTED_CHARACTERS), &body)
}

fn described(message: &Value, words: String) -> String {
    let stickers = items(&message["sticker_items"]).iter().map(|it| format!("[Sticker {}]", string(&it["name"])));
    let poll = message["poll"]["question"]["text"].as_str().map(|question| {
        let answers: Vec<_> =
            items(&message["poll"]["answers"]).iter().map(|it| string(&it["poll_media"]["text"])).collect();
        format!("[A poll: {question} {}]", answers.join(" / "))
    });
    stickers.chain(poll).chain([words]).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn attachments(message: &Value) -> Vec<Attachment<File>> {
    let bearer = forwarded(message).unwrap_or(message);
    let attachment = |file: &Value| Attachment {
        name: string(&file["filename"]).to_owned(),
        source: File {
            channel: string(&message["channel_id"]).to_owned(),
            message: string(&message["id"]).to_owned(),
            id: string(&file["id"]).to_owned(),
            url: string(&file["url"]).to_owned(),
            size: file["size"].as_u64().unwrap_or(0),
        },
        is_voice: bearer["flags"].as_u64().unwrap_or(0) & VOICE_MESSAGE != 0,
    };
    items(&bearer["attachments"]).iter().map(attachment).collect()
}
