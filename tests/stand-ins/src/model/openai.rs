//! The same scripted model behind OpenAI's two APIs: chat completions for OpenCode, and responses for Codex.

use std::convert::Infallible;

use axum::extract;
use axum::http::HeaderMap;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::answer::{fresh_id, words};
use super::conversation::{Exchange, without_reminders};
use super::failure::Failure;
use super::script::{Action, Gate, Reply, Step};
use super::{Model, State};
use crate::server::Shared;

const PROMPT_TOKENS: u64 = Model::INPUT_TOKENS + Model::CACHE_READ_TOKENS;

pub fn routes() -> Router<Shared<State>> {
    let models = async || Json(json!({ "data": [{ "id": "small" }, { "id": "large" }] }));
    Router::new()
        .route("/v1/models", get(models))
        .route(
            "/v1/chat/completions",
            post(async |state, headers, request| answer(state, headers, request, chunks).await),
        )
        .route("/v1/responses", post(async |state, headers, request| answer(state, headers, request, events).await))
}

async fn answer(
    extract::State(state): extract::State<Shared<State>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
    encode: fn(&[Reply]) -> Vec<Value>,
) -> Result<Response, Failure> {
    let step = if request["text"]["format"]["type"] == "json_schema" {
        Step::say(r#"{"title":"Codex names each session in a request of its own"}"#)
    } else {
        let mut state = state.lock();
        state.admit(&headers, &request)?;
        state.script.step(&latest_turn(&request)?)
    };
    match step.action {
        Action::Reply(reply) => {
            let replies: Vec<_> = step.preface.map(Reply::Text).into_iter().chain([reply]).collect();
            Ok(streamed(encode(&replies), step.gate))
        }
        // A stream that breaks off after its first word.
        Action::Fail(200) => Ok(streamed(encode(&[Reply::Text("Well".into())])[..3].to_vec(), None)),
        Action::Fail(status) => Err(Failure::Status(status)),
    }
}

fn latest_turn(request: &Value) -> Result<Exchange, Failure> {
    let (mut turn, mut unanswered) = (Exchange::default(), Vec::new());
    for item in request["messages"].as_array().or(request["input"].as_array()).into_iter().flatten() {
        let kind = item["type"].as_str().unwrap_or_default();
        unanswered.extend(item["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
        if kind.ends_with("_call") {
            unanswered.push(&item["call_id"]);
        } else if kind.ends_with("_call_output") || item["role"] == "tool" {
            unanswered.retain(|id| ![&item["call_id"], &item["tool_call_id"]].contains(id));
            turn.results.push(text(item.get("output").unwrap_or(&item["content"])));
        } else if item["role"] == "user" {
            turn = Exchange { typed: text(&item["content"]), results: Vec::new() };
        }
    }
    unanswered.first().map_or(Ok(turn), |id| Err(Failure::Invalid(format!("No tool output found for the call {id}."))))
}

fn text(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    without_reminders(&parts.chain(content.as_str()).collect::<String>())
}

/// Both kinds of stream have their first word in the third event.
fn streamed(events: Vec<Value>, gate: Option<Gate>) -> Response {
    let events = stream::iter(events).enumerate().then(move |(position, event)| {
        let gate = gate.clone().filter(|_| position == 3);
        async move {
            if let Some(gate) = gate {
                gate.pass().await;
            }
            Ok::<_, Infallible>(Event::default().data(event.as_str().map_or_else(|| event.to_string(), str::to_owned)))
        }
    });
    Sse::new(events).into_response()
}

fn chunks(replies: &[Reply]) -> Vec<Value> {
    let deltas = replies.iter().flat_map(|reply| match reply {
        Reply::Text(text) => words(text).map(|word| json!({ "content": word })).collect(),
        Reply::Tool { name, input } => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": fresh_id("call"), "type": "function", "function": function });
            vec![json!({ "tool_calls": [call] })]
        }
    });
    let reason = if matches!(replies.last(), Some(Reply::Tool { .. })) { "tool_calls" } else { "stop" };
    let deltas = [json!({ "role": "assistant" }), json!({})].into_iter().chain(deltas);
    let usage = json!({
        "prompt_tokens": PROMPT_TOKENS, "completion_tokens": Model::OUTPUT_TOKENS,
        "prompt_tokens_details": { "cached_tokens": Model::CACHE_READ_TOKENS },
    });
    let end = [
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] }),
        json!({ "choices": [], "usage": usage }),
        json!("[DONE]"),
    ];
    deltas.map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] })).chain(end).collect()
}

fn events(replies: &[Reply]) -> Vec<Value> {
    let id = fresh_id("response");
    let usage = json!({
        "input_tokens": PROMPT_TOKENS, "input_tokens_details": { "cached_tokens": Model::CACHE_READ_TOKENS },
        "output_tokens": Model::OUTPUT_TOKENS, "total_tokens": PROMPT_TOKENS + Model::OUTPUT_TOKENS,
    });
    let created = json!({ "type": "response.created", "response": { "id": id } });
    let completed = json!({ "type": "response.completed", "response": { "id": id, "usage": usage } });
    [created].into_iter().chain(replies.iter().flat_map(item_events)).chain([completed]).collect()
}

/// A tool `space/name` is one of a namespace, and one whose input is a string takes free text.
fn item_events(reply: &Reply) -> Vec<Value> {
    let (id, mut events) = (fresh_id("item"), Vec::new());
    let item = match reply {
        Reply::Text(text) => {
            let message = |content| json!({ "type": "message", "id": id, "role": "assistant", "content": content });
            events.push(json!({ "type": "response.output_item.added", "item": message(json!([])) }));
            events.extend(words(text).map(|word| json!({ "type": "response.output_text.delta", "delta": word })));
            message(json!([{ "type": "output_text", "text": text }]))
        }
        Reply::Tool { name, input: Value::String(input) } => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        Reply::Tool { name, input } => {
            let (namespace, name) =
                name.split_once('/').map_or((None, name.as_str()), |(space, name)| (Some(space), name));
            json!({ "type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": input.to_string() })
        }
    };
    events.push(json!({ "type": "response.output_item.done", "item": item }));
    events
}
