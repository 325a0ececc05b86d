//! The API's endpoints.

use std::time::UNIX_EPOCH;

use axum::extract;
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{head, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::answer::Answer;
use super::conversation::{self, Exchange};
use super::failure::Failure;
use super::script::{Action, Step};
use super::{Model, State};
use crate::server::Shared;

pub fn routes(state: Shared<State>) -> Router {
    Router::new()
        .route("/", head(async || ()))
        .route("/v1/messages", post(messages))
        .route(
            "/v1/messages/count_tokens",
            post(async |_: Json<Value>| Json(json!({"input_tokens": Model::INPUT_TOKENS}))),
        )
        .merge(super::openai::routes())
        .fallback(async || Failure::Status(404))
        .with_state(state)
}

async fn messages(
    extract::State(state): extract::State<Shared<State>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Result<Response, Failure> {
    let Step { action, thinking, preface, is_cut_off, gate } = choose_step(&mut state.lock(), &headers, &request)?;
    let streamed = request["stream"] == true;
    match action {
        Action::Reply(reply) => {
            let answer = Answer { model: request["model"].clone(), thinking, preface, reply, is_cut_off, gate };
            let response = if streamed { answer.streamed() } else { answer.whole().await };
            let limits = state.lock().subscription_used.map(subscription_headers).unwrap_or_default();
            Ok((AppendHeaders(limits), response).into_response())
        }
        Action::Fail(status) => {
            if let Some(gate) = gate {
                gate.pass().await;
            }
            Err(Failure::Status(status))
        }
    }
}

fn subscription_headers(five_hour_share: f64) -> Vec<(String, String)> {
    // The CLI passes over a window that ends later than it could.
    let resets_at = (UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 3600 + 2) * 3600;
    let resets_at = resets_at.to_string();
    let share = five_hour_share.to_string();
    let headers = [
        ("status", "allowed"),
        ("5h-utilization", &share),
        ("5h-reset", &resets_at),
        ("7d-utilization", "0.1"),
        ("7d-reset", &resets_at),
    ];
    headers.map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.to_owned())).into()
}

fn choose_step(state: &mut State, headers: &HeaderMap, request: &Value) -> Result<Step, Failure> {
    state.admit(headers, request)?;
    let messages = request["messages"].as_array().map(Vec::as_slice).unwrap_or_default();
    conversation::validate(messages).map_err(Failure::Invalid)?;
    Ok(state.script.step(&Exchange::latest(messages)))
}
