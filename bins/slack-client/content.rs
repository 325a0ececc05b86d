//! What a Slack message says and holds. Nothing here touches the network or the disk.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shared::base::text;
use shared::channel::Attachment;

const QUOTED_CHARACTERS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub url: String,
    pub size: u64,
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// False for bots, this one included, and for notices such as "has joined".
pub fn is_from_person(message: &Value) -> bool {
    message["bot_id"].is_null()
        && message["user"].as_str().is_some_and(|user| user != "USLACKBOT")
        && matches!(string(&message["subtype"]), "" | "file_share" | "thread_broadcast" | "me_message")
}

/// What the sender typed. A mention of the bot at the start only says whom it is for.
pub fn words(message: &Value, bot: &str) -> String {
    let text = string(&message["text"]).trim();
    let bare = text.strip_prefix(&format!("<@{bot}>")).map(|rest| rest.trim_start_matches([',', ':']).trim());
    decode(bare.filter(|bare| !bare.is_empty()).unwrap_or(text))
}

/// Slack puts links and mentions in angle brackets, and escapes three characters.
fn decode(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, after) = piece.split_once('>').unwrap_or((piece, ""));
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        let name = if label.is_empty() { target.get(1..).unwrap_or_default() } else { label.trim_start_matches('@') };
        plain += &match target.chars().next() {
            Some('@' | '!') => format!("@{name}"),
            Some('#') => format!("#{name}"),
            _ if label.is_empty() => target.to_owned(),
            // Slack itself has made a link of something like main.rs.
            _ if target.split_once(':').is_some_and(|(_, rest)| rest.trim_start_matches('/') == label) => label.into(),
            _ if target == label => label.to_owned(),
            _ => format!("{label} ({target})"),
        };
        plain += after;
    }
    plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// The message that this one forwards or links to.
pub fn shared(message: &Value) -> Option<&Value> {
    message["attachments"].as_array()?.iter().find(|it| it["is_share"] == true || it["is_msg_unfurl"] == true)
}

/// `words` with the message that they quote, and whose that is.
pub fn in_context(message: &Value, words: &str, quoted: Option<&Value>, bot: &str) -> String {
    let Some(quoted) = quoted else { return words.to_owned() };
    let files = attachments(quoted).into_iter().map(|file| format!("[{}]", file.name));
    let earlier = files.chain([decode(string(&quoted["text"]))]).collect::<Vec<_>>().join(" ");
    let whose = match quoted.get("author_id").unwrap_or(&quoted["user"]) {
        author if author == bot => "your message",
        author if *author == message["user"] => "their own message",
        _ if quoted["is_share"] == true => {
            return format!("{words}\n\n{}", text::forwarded(string(&quoted["author_name"]), &earlier)).trim().into();
        }
        _ => "somebody else's words",
    };
    text::in_reply(whose, text::head(earlier.trim(), QUOTED_CHARACTERS), words)
}

pub fn attachments(message: &Value) -> Vec<Attachment<File>> {
    let attachment = |file: &Value| Attachment {
        name: file["name"].as_str().unwrap_or("file").to_owned(),
        source: File {
            url: string(file.get("url_private_download").unwrap_or(&file["url_private"])).to_owned(),
            size: file["size"].as_u64().unwrap_or(0),
        },
        is_voice: file["subtype"] == "slack_audio",
    };
    message["files"].as_array().into_iter().flatten().map(attachment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slacks_encoding_is_undone() {
        let sent = "a &lt;b&gt; &amp;lt; <http://main.rs|main.rs> <https://e.org?a=1&amp;b|it> <@U1> <#C1|dev> <!here>";
        assert_eq!(decode(sent), "a <b> &lt; main.rs it (https://e.org?a=1&b) @U1 #dev @here");
    }
}
