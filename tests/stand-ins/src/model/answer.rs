//! A successful answer on the wire: one JSON message, or a stream of server-sent events.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Json;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Model;
use super::script::{Gate, Reply};

/// The CLI hands this back unread with each thinking block.
const SIGNATURE: &str = "c3RhbmQtaW4=";

pub struct Answer {
    pub model: Value,
    pub thinking: Option<String>,
    pub preface: Option<String>,
    pub reply: Reply,
    pub is_cut_off: bool,
    pub gate: Option<Gate>,
}

impl Answer {
    pub async fn whole(self) -> Response {
        if let Some(gate) = &self.gate {
            gate.pass().await;
        }
        let content = self.blocks().into_iter().map(|block| block.whole).collect();
        Json(self.message(content, Some(self.stop_reason()), Model::OUTPUT_TOKENS)).into_response()
    }

    pub fn streamed(self) -> Response {
        let mut events = vec![json!({"type": "message_start", "message": self.message(Vec::new(), None, 1)})];
        let mut reply_start = 0;
        for (index, block) in self.blocks().into_iter().enumerate() {
            reply_start = events.len();
            events.extend(block.events(index));
        }
        let stop = json!({"stop_reason": self.stop_reason(), "stop_sequence": null});
        events.push(json!({"type": "message_delta", "delta": stop, "usage": usage(Model::OUTPUT_TOKENS)}));
        events.push(json!({"type": "message_stop"}));

        let pause = match self.reply {
            Reply::Text(_) => reply_start + 2, // past the block's start and its first word
            Reply::Tool { .. } => reply_start,
        };
        let events = stream::iter(events).enumerate().then(move |(position, event)| {
            let gate = self.gate.clone().filter(|_| position == pause);
            async move {
                if let Some(gate) = gate {
                    gate.pass().await;
                }
                let name = event["type"].as_str().unwrap_or_default();
                Ok::<_, Infallible>(Event::default().event(name).data(event.to_string()))
            }
        });
        Sse::new(events).into_response()
    }

    fn blocks(&self) -> Vec<Block> {
        let reply = match &self.reply {
            Reply::Text(text) => Block::text(text),
            Reply::Tool { name, input } => Block::tool(name, input),
        };
        let before = [self.thinking.as_deref().map(Block::thinking), self.preface.as_deref().map(Block::text)];
        before.into_iter().flatten().chain([reply]).collect()
    }

    fn stop_reason(&self) -> &'static str {
        match self.reply {
            Reply::Text(_) if self.is_cut_off => "max_tokens",
            Reply::Text(_) => "end_turn",
            Reply::Tool { .. } => "tool_use",
        }
    }

    fn message(&self, content: Vec<Value>, stop_reason: Option<&str>, output_tokens: u64) -> Value {
        json!({
            "id": fresh_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": null,
            "usage": usage(output_tokens),
        })
    }
}

/// One content block, both whole and as the pieces that a stream builds it from.
struct Block {
    whole: Value,
    empty: Value,
    deltas: Vec<Value>,
}

impl Block {
    fn text(text: &str) -> Self {
        Self {
            whole: json!({"type": "text", "text": text}),
            empty: json!({"type": "text", "text": ""}),
            deltas: words(text).map(|word| json!({"type": "text_delta", "text": word})).collect(),
        }
    }

    fn thinking(text: &str) -> Self {
        Self {
            whole: json!({"type": "thinking", "thinking": text, "signature": SIGNATURE}),
            empty: json!({"type": "thinking", "thinking": "", "signature": ""}),
            deltas: vec![
                json!({"type": "thinking_delta", "thinking": text}),
                json!({"type": "signature_delta", "signature": SIGNATURE}),
            ],
        }
    }

    fn tool(name: &str, input: &Value) -> Self {
        let id = fresh_id("toolu");
        Self {
            whole: json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            empty: json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            deltas: vec![json!({"type": "input_json_delta", "partial_json": input.to_string()})],
        }
    }

    fn events(self, index: usize) -> Vec<Value> {
        let mut events = vec![json!({"type": "content_block_start", "index": index, "content_block": self.empty})];
        events.extend(self.deltas.iter().map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})));
        events.push(json!({"type": "content_block_stop", "index": index}));
        events
    }
}

/// Cuts `text` into words, each with the white space before it.
pub fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let after = text.trim_start().trim_start_matches(|c: char| !c.is_whitespace());
        let word = &text[..text.len() - after.len()];
        text = after;
        (!word.is_empty()).then_some(word)
    })
}

fn usage(output_tokens: u64) -> Value {
    json!({
        "input_tokens": Model::INPUT_TOKENS,
        "cache_read_input_tokens": Model::CACHE_READ_TOKENS,
        "cache_creation_input_tokens": Model::CACHE_CREATION_TOKENS,
        "output_tokens": output_tokens,
    })
}

/// Unique in the process, since a session may be resumed against another [`Model`].
pub fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{:024}", NEXT.fetch_add(1, Ordering::Relaxed))
}
