//! What the driver has yet to pass on: lines for the CLI, events for the processor, and calls for the sandbox's support.

use crate::agent::sandbox::HookCall;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::agent::{Block, Event, Failure, Gate, RequestId, Tag};

#[derive(Default)]
pub struct Output {
    pub lines: Vec<Value>,
    pub events: Vec<Event>,
    pub hook_calls: Vec<HookCall>,
    /// The messages that no result has answered yet.
    pub unanswered: Vec<Tag>,
    ids_given: u64,
}

impl Output {
    pub fn new_id(&mut self, purpose: &str) -> RequestId {
        self.ids_given += 1;
        RequestId(format!("{purpose}-{}", self.ids_given))
    }

    /// Gives the id that its answer will have.
    pub fn request(&mut self, purpose: &str, request: Value) -> RequestId {
        let id = self.new_id(purpose);
        self.lines.push(self::request(&id.0, &request));
        id
    }

    pub fn respond(&mut self, request: &RequestId, answer: &Value) {
        self.lines.push(response(request, answer));
    }

    /// Answers the hook that a tool call waits for.
    pub fn gate(&mut self, request: &RequestId, gate: &Gate) {
        let decide = |decision: &str, reason: &str| {
            json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason,
            }})
        };
        let answer = match gate {
            Gate::Pass => json!({}),
            Gate::Ask => decide("ask", "The owner decides."),
            Gate::Deny(reason) => decide("deny", reason),
        };
        self.respond(request, &answer);
    }

    pub fn message(&mut self, tag: Tag, blocks: &[Block], kind: MessageKind) {
        let content: Vec<_> = blocks.iter().map(content_block).collect();
        let mut line = json!({
            "type": "user", "uuid": tag.0, "message": { "role": "user", "content": content },
            "priority": if kind == MessageKind::Steering { "next" } else { "later" },
        });
        if kind != MessageKind::Command {
            line["client_composed"] = true.into();
        }
        if kind == MessageKind::Context {
            line["shouldQuery"] = false.into();
        }
        self.lines.push(line);
        self.unanswered.push(tag);
    }

    /// Ends the turn of a message that the CLI has not been given.
    pub fn fail(&mut self, tag: Tag, failure: Failure) {
        self.events.push(Event::End { tags: vec![tag], outcome: Err(failure), spent: None });
    }
}

pub fn request(id: &str, request: &Value) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": request })
}

pub fn response(request: &RequestId, answer: &Value) -> Value {
    json!({ "type": "control_response", "response": { "subtype": "success", "request_id": request.0, "response": answer } })
}

#[derive(Clone, Copy, PartialEq)]
pub enum MessageKind {
    Text,
    /// Text that joins the running turn.
    Steering,
    /// Text that the session keeps, with no model call.
    Context,
    /// The CLI interprets its last block: `/clear` would run, and `@/any/path` would inline that file.
    Command,
}

/// Puts a zero-width space after each `@` that could name a file. One inside a word, as in an e-mail address, cannot.
pub fn without_mentions(text: &str) -> String {
    let mut pieces = text.split('@');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |done, rest| {
        let is_in_word = done.ends_with(|c: char| c.is_ascii_alphanumeric());
        done + if is_in_word { "@" } else { "@\u{200b}" } + rest
    })
}

fn content_block(block: &Block) -> Value {
    match block {
        Block::Note(note) => json!({ "type": "text", "text": super::note(note) }),
        Block::Text(text) => json!({ "type": "text", "text": text }),
        Block::Media { media_type, bytes } => json!({
            "type": if media_type.starts_with("image/") { "image" } else { "document" },
            "source": { "type": "base64", "media_type": media_type, "data": BASE64_STANDARD.encode(bytes) },
        }),
    }
}
