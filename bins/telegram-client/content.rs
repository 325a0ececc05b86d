//! A Telegram message as text and files for the agent.

use serde_json::Value;
use shared::base::text;
use shared::channel::Attachment;

use crate::channel::File;
use crate::chat::Bot;

const QUOTED_CHARACTERS: usize = 1000;

/// Fields that hold a file, each with the name for one that comes without. An animation also comes as a document.
const FILES: [(&str, &str); 8] = [
    ("photo", "photo.jpg"),
    ("animation", "animation.mp4"),
    ("document", "document"),
    ("video", "video.mp4"),
    ("video_note", "video-note.mp4"),
    ("voice", "voice.ogg"),
    ("audio", "audio.mp3"),
    ("sticker", "sticker.webp"),
];

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Of a person or a chat.
pub fn name_of(who: &Value) -> String {
    ["first_name", "last_name", "title"].iter().filter_map(|field| who[field].as_str()).collect::<Vec<_>>().join(" ")
}

pub fn typed(message: &Value) -> &str {
    message["text"].as_str().or(message["caption"].as_str()).unwrap_or_default()
}

/// The text as Markdown. Styles that carry meaning are kept: code, and the addresses behind links.
pub fn text(message: &Value) -> String {
    if message["rich_message"].is_object() && typed(message).is_empty() {
        return flatten(&message["rich_message"]["blocks"], "\n").trim().to_owned();
    }
    let units: Vec<_> = typed(message).encode_utf16().collect();
    let slice = |from: usize, to: usize| String::from_utf16_lossy(units.get(from..to).unwrap_or_default());
    let (mut out, mut done) = (String::new(), 0);
    for entity in ["entities", "caption_entities"].iter().filter_map(|field| message[field].as_array()).flatten() {
        let number =
            |field: &str| entity[field].as_u64().and_then(|it| usize::try_from(it).ok()).unwrap_or(0).min(units.len());
        let (start, end) = (number("offset"), (number("offset") + number("length")).min(units.len()));
        let marked = match string(&entity["type"]) {
            _ if start < done => continue,
            "code" if !slice(start, end).contains('\n') => text::code(&slice(start, end)),
            "code" | "pre" => format!("\n{}\n", text::code_block(string(&entity["language"]), &slice(start, end))),
            "text_link" => format!("[{}]({})", slice(start, end), string(&entity["url"])),
            _ => continue,
        };
        out += &(slice(done, start) + &marked);
        done = end;
    }
    out + &slice(done, units.len())
}

/// Every word of a rich message, whatever kinds of block it has.
fn flatten(value: &Value, seam: &str) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items
            .iter()
            .map(|item| flatten(item, if item.is_array() { " | " } else { "" }))
            .collect::<Vec<_>>()
            .join(seam),
        Value::Object(fields) => {
            let is_content =
                |field: &str| !["type", "language", "align", "valign"].contains(&field) && !field.ends_with("_id");
            let parts = fields
                .iter()
                .filter(|(field, _)| is_content(field))
                .map(|(field, value)| flatten(value, if field == "text" { "" } else { "\n" }));
            parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
        }
        _ => String::new(),
    }
}

/// In a topic, every message seems to reply to the one that opened it.
pub fn replied_to(message: &Value) -> Option<&Value> {
    message.get("reply_to_message").filter(|earlier| earlier["forum_topic_created"].is_null())
}

/// The message that this one answers, which may be in another chat.
pub fn quoted(message: &Value) -> Option<&Value> {
    replied_to(message).or(message.get("external_reply"))
}

/// `words` with what is around them: a place or a contact, the message that they answer, and whose words they are.
pub fn in_context(message: &Value, words: String, bot: &Bot) -> String {
    let mut body = [described(message).unwrap_or_default(), words].join("\n").trim_matches('\n').to_owned();
    let origin = &message["forward_origin"];
    if origin.is_object() {
        let names = ["sender_user", "sender_chat", "chat"].map(|field| name_of(&origin[field])).concat();
        body = text::forwarded(&(names + string(&origin["sender_user_name"])), &body);
    }
    let Some(earlier) = quoted(message) else { return body };
    let whose = match &earlier["from"]["id"] {
        id if *id == bot.id => "your message".to_owned(),
        id if *id == message["from"]["id"] && earlier["forward_origin"].is_null() => "their own message".into(),
        _ => "somebody else's words".into(),
    };
    let quoted = message["quote"]["text"].as_str().map_or_else(|| text(earlier), str::to_owned);
    let files = attachments(earlier).into_iter().map(|file| format!("[{}]", file.name));
    let quoted = files.chain(described(earlier)).chain([quoted]).collect::<Vec<_>>().join(" ");
    text::in_reply(&whose, text::head(quoted.trim(), QUOTED_CHARACTERS), &body)
}

/// What a message holds that is neither text nor a file.
fn described(message: &Value) -> Option<String> {
    let words = |of: &Value, fields: &[&str]| {
        fields.iter().filter_map(|field| of[field].as_str()).collect::<Vec<_>>().join(", ")
    };
    if let Some(place) = message.get("location").or(message["venue"].get("location")) {
        let venue = words(&message["venue"], &["title", "address"]);
        return Some(
            format!("[Location: {}, {}] {venue}", place["latitude"], place["longitude"]).trim_end().to_owned(),
        );
    }
    if let Some(contact) = message.get("contact") {
        return Some(format!("[Contact: {}, {}]", name_of(contact), string(&contact["phone_number"])));
    }
    if let Some(sticker) = message.get("sticker") {
        return Some(format!("[Sticker {}]", string(&sticker["emoji"])));
    }
    let kind = ["poll", "dice", "story", "checklist", "game", "paid_media"]
        .into_iter()
        .find(|kind| message[kind].is_object())?;
    Some(format!("[A {kind}: {}]", text::excerpt(&flatten(&message[kind], "\n"), QUOTED_CHARACTERS)))
}

pub fn attachments(message: &Value) -> Vec<Attachment<File>> {
    let found = FILES.iter().find_map(|(field, usual_name)| {
        // A photo comes in several sizes, the largest last.
        let file = message[field].as_array().map_or(message.get(field), |sizes| sizes.last())?;
        // The model cannot see a moving sticker, and its emoji says enough.
        let id =
            file["file_id"].as_str().filter(|_| file["is_animated"] != true && file["is_video"] != true)?.to_owned();
        Some(Attachment {
            name: file["file_name"].as_str().unwrap_or(usual_name).to_owned(),
            source: File { id, size: file["file_size"].as_u64() },
            is_voice: matches!(*field, "voice" | "video_note"),
        })
    });
    found.into_iter().collect()
}
