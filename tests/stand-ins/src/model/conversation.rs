//! Reads a request's messages: whether the real API would take them, and what the user last typed.

use serde_json::{Value, json};

/// How the text blocks begin that the CLI adds in the user's name.
const CLI_NOTES: [&str; 4] = ["[Request interrupted", "[Image: ", "<local-command-", "<command-"];

/// How the CLI has the model go on after a text. Each moves a script on as a result does.
const NUDGES: [&str; 2] = ["Output token limit hit", "Stop hook feedback"];

/// The latest text that the user typed, and the tool results since.
#[derive(Debug, Default, PartialEq)]
pub struct Exchange {
    pub typed: String,
    pub results: Vec<String>,
}

impl Exchange {
    pub fn latest(messages: &[Value]) -> Self {
        let mut turn = Self::default();
        for message in messages.iter().filter(|message| message["role"] == "user") {
            turn.results.extend(blocks(message, "tool_result").iter().map(result_text));
            turn.results
                .extend(texts(message).into_iter().filter(|text| NUDGES.iter().any(|nudge| text.contains(nudge))));
            if let Some(typed) = last_typed(message) {
                turn = Self { typed, results: Vec::new() };
            }
        }
        turn
    }
}

/// Gives the real API's objection to `messages`, if it has one.
pub fn validate(messages: &[Value]) -> Result<(), String> {
    if messages.is_empty() {
        return Err("messages: at least one message is required".to_owned());
    }
    for (index, message) in messages.iter().enumerate() {
        if blocks(message, "text").iter().any(|block| block["text"] == "") {
            return Err("messages: text content blocks must be non-empty".to_owned());
        }
        let results = messages.get(index + 1).map(|next| blocks(next, "tool_result")).unwrap_or_default();
        for call in blocks(message, "tool_use") {
            if !results.iter().any(|result| result["tool_use_id"] == call["id"]) {
                return Err(format!(
                    "messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately after: {}",
                    call["id"]
                ));
            }
        }
    }
    Ok(())
}

/// The content blocks of one type in a message or tool result. A bare string stands for one text block.
fn blocks(holder: &Value, kind: &str) -> Vec<Value> {
    match &holder["content"] {
        Value::String(text) if kind == "text" => vec![json!({"type": "text", "text": text})],
        Value::Array(blocks) => blocks.iter().filter(|block| block["type"] == kind).cloned().collect(),
        _ => Vec::new(),
    }
}

fn texts(holder: &Value) -> Vec<String> {
    blocks(holder, "text").iter().filter_map(|block| block["text"].as_str()).map(str::to_owned).collect()
}

fn result_text(result: &Value) -> String {
    without_reminders(&texts(result).join("\n"))
}

/// What the user typed last in `message`, if anything.
///
/// The CLI joins a message that got no answer to the next one, and ends the block before the seam with a line break.
/// Only the last such part counts, or the cue of a failed or interrupted turn would decide the next turn too.
fn last_typed(message: &Value) -> Option<String> {
    texts(message).split_inclusive(|text| text.ends_with('\n')).rev().find_map(|part| {
        let mut typed: Vec<_> = part.iter().map(|text| without_reminders(text)).collect();
        typed.retain(|text| !text.is_empty() && !CLI_NOTES.iter().any(|note| text.starts_with(note)));
        (!typed.is_empty()).then(|| typed.join("\n"))
    })
}

pub fn without_reminders(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some((before, rest)) = text.split_once("<system-reminder>")
        && let Some((_, after)) = rest.split_once("</system-reminder>")
    {
        kept.push_str(before);
        text = after;
    }
    (kept + text).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(texts: &[&str]) -> Value {
        let blocks: Vec<_> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
        json!({"role": "user", "content": blocks})
    }

    fn call() -> Value {
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "Bash", "input": {}}]})
    }

    fn result(text: &str) -> Value {
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": text}]})
    }

    #[test]
    fn only_typed_text_starts_a_turn() {
        let messages = [
            user(&["first"]),
            call(),
            result("old"),
            user(&["<system-reminder>date</system-reminder>\nsecond", "[Image: source: a.png]"]),
            call(),
            result("new<system-reminder>be careful</system-reminder>"),
            user(&["[Request interrupted by user]", "<system-reminder>todo</system-reminder>"]),
        ];
        assert_eq!(Exchange::latest(&messages), Exchange { typed: "second".into(), results: vec!["new".into()] });
    }

    #[test]
    fn an_unanswered_message_is_not_part_of_the_next() {
        assert_eq!(Exchange::latest(&[user(&["failed\n", "look at", "this"])]).typed, "look at\nthis");
    }

    #[test]
    fn malformed_conversations_are_refused() {
        assert_eq!(validate(&[user(&["hi"]), call(), result("")]), Ok(()));
        assert!(validate(&[]).is_err());
        assert!(validate(&[user(&[""])]).is_err());
        assert!(validate(&[user(&["hi"]), call(), user(&["well?"])]).is_err());
    }
}
