//! Tokens, scopes, faults, files and the socket.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Query, State as With};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Slack, SlackFault, State, methods, string};
use crate::server::Shared;

const SCOPES: &str =
    "channels:history,chat:write,files:read,files:write,groups:history,im:history,im:write,reactions:write,users:read";

pub fn routes(state: Shared<State>) -> Router {
    Router::new()
        .route("/api/{method}", any(call))
        .route("/files/{id}", get(download))
        .route("/upload/{id}", post(upload))
        .route("/link/{ticket}", get(link))
        .with_state(state)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn token(headers: &HeaderMap) -> &str {
    header(headers, "authorization").strip_prefix("Bearer ").unwrap_or_default()
}

/// Every field as text. Only the methods that write take JSON.
fn fields(method: &str, uri: &Uri, headers: &HeaderMap, body: &str) -> methods::Fields {
    let form = |text: &str| {
        let uri = format!("/?{text}").parse().ok()?;
        Query::<methods::Fields>::try_from_uri(&uri).ok().map(|it| it.0)
    };
    let mut fields = form(uri.query().unwrap_or_default()).unwrap_or_default();
    if !header(headers, "content-type").starts_with("application/json") {
        fields.extend(body.split('&').filter_map(form).flatten());
    } else if method.starts_with("chat.") || ["conversations.open", "reactions.add"].contains(&method) {
        let given = serde_json::from_str::<BTreeMap<String, Value>>(body).unwrap_or_default().into_iter();
        fields.extend(given.map(|(name, value)| (name, value.as_str().map_or_else(|| value.to_string(), Into::into))));
    }
    fields
}

async fn call(
    state: With<Shared<State>>,
    Path(method): Path<String>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut state = state.lock();
    state.calls.push((method.clone(), Instant::now()));
    let limited = |seconds: u64| {
        let answer = Json(json!({ "ok": false, "error": "ratelimited" }));
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())], answer).into_response()
    };
    if state.limited_until.get(&method).is_some_and(|until| Instant::now() < *until) {
        state.offences.push(format!("{method} was called during its limit"));
        return limited(1);
    }
    let fault = state.faults.iter().position(|(of, _)| *of == method).map(|index| state.faults.remove(index).1);
    let wanted = if method == "apps.connections.open" { Slack::APP_TOKEN } else { Slack::BOT_TOKEN };
    let outcome = match (fault, token(&headers)) {
        (Some(SlackFault::Limit(seconds)), _) => {
            state.limited_until.insert(method, Instant::now() + Duration::from_secs(seconds));
            return limited(seconds);
        }
        (Some(SlackFault::Refuse(code)), _) => Err(code),
        (_, given) if given == wanted => methods::call(&mut state, &method, &fields(&method, &uri, &headers, &body)),
        (_, "") => Err("not_authed"),
        (_, Slack::APP_TOKEN | Slack::BOT_TOKEN) => Err("not_allowed_token_type"),
        _ => Err("invalid_auth"),
    };
    if matches!(fault, Some(SlackFault::LoseAnswer)) {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    let mut answer = outcome.clone().unwrap_or_else(|code| json!({ "error": code }));
    answer["ok"] = outcome.is_ok().into();
    let scopes: Vec<_> = SCOPES.split(',').filter(|scope| *scope != state.withheld_scope).collect();
    ([("x-oauth-scopes", scopes.join(","))], Json(answer)).into_response()
}

async fn download(state: With<Shared<State>>, Path(id): Path<String>, headers: HeaderMap) -> Response {
    match state.lock().files.get(&id) {
        _ if token(&headers) != Slack::BOT_TOKEN => Html("<title>Sign in</title>").into_response(),
        Some((_, Some(bytes))) => bytes.clone().into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn upload(state: With<Shared<State>>, Path(id): Path<String>, body: Bytes) -> Response {
    match state.lock().files.get_mut(&id) {
        Some((file, bytes @ None)) if file["size"] == body.len() => {
            *bytes = Some(body.to_vec());
            format!("OK - {}", body.len()).into_response()
        }
        _ => StatusCode::BAD_REQUEST.into_response(),
    }
}

async fn link(With(state): With<Shared<State>>, Path(ticket): Path<String>, upgrade: WebSocketUpgrade) -> Response {
    if !state.lock().tickets.remove(&ticket) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    upgrade.on_upgrade(|socket| carry(state, socket))
}

async fn carry(state: Shared<State>, mut socket: WebSocket) {
    let (sender, mut frames) = tokio::sync::mpsc::unbounded_channel();
    {
        let sockets = &mut state.lock().sockets;
        sockets.retain(|other| !other.is_closed());
        let _ = sender.send(json!({ "type": "hello", "num_connections": sockets.len() + 1 }));
        sockets.push(sender);
    }
    loop {
        tokio::select! {
            Some(frame) = frames.recv() => drop(socket.send(Message::text(frame.to_string())).await),
            received = socket.recv() => match received {
                Some(Ok(Message::Text(text))) => {
                    let answer: Value = serde_json::from_str(&text).unwrap_or_default();
                    state.lock().unacknowledged.remove(string(&answer["envelope_id"]));
                }
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}
