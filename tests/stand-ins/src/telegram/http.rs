//! The Bot API over HTTP: decodes a call, logs it, and lets a fault or the method answer.

use std::time::Instant;
use std::{future, io};

use axum::body::{Body, Bytes};
use axum::extract::{self, FromRequest, Multipart, Path, Query, Request};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures_util::stream;
use serde_json::{Map, Value, json};

use super::files::{Part, Parts};
use super::refusal::{Outcome, Refusal};
use super::{Call, Fault, State, Telegram, integer, updates};
use crate::server::Shared;

/// Parameters that are text even when they look like JSON.
const TEXTUAL: [&str; 4] = ["text", "caption", "file_id", "callback_query_id"];

pub fn routes(state: Shared<State>) -> Router {
    Router::new()
        .route("/bot{token}/{method}", any(call_method))
        .route("/file/bot{token}/{*path}", get(download))
        .fallback(async || Refusal::not_found())
        .with_state(state)
}

async fn call_method(
    extract::State(state): extract::State<Shared<State>>,
    Path((token, method)): Path<(String, String)>,
    request: Request,
) -> Outcome<Response> {
    let method = method.to_lowercase();
    let (params, parts) = decode(request).await.map_err(Refusal::bad_request)?;
    let work = async {
        let result = match method.as_str() {
            "getupdates" => updates::long_poll(&state, &params).await?,
            _ => state.lock().run(&method, &params, &parts)?,
        };
        Ok(Json(json!({"ok": true, "result": result})))
    };
    Ok(attend(&state, &token, &method, &params, work).await)
}

async fn download(
    extract::State(state): extract::State<Shared<State>>,
    Path((token, path)): Path<(String, String)>,
) -> Response {
    attend(&state, &token, "file", &json!({"file_path": path}), async { state.lock().files.download(&path) }).await
}

/// Logs a call and answers it with `work`, unless the token or a fault stands in the way.
async fn attend(
    state: &Shared<State>,
    token: &str,
    method: &str,
    params: &Value,
    work: impl Future<Output = Outcome<impl IntoResponse>>,
) -> Response {
    let (entry, fault) = {
        let mut state = state.lock();
        state.calls.push(Call { method: method.to_owned(), params: params.clone(), status: 0, at: Instant::now() });
        let fault = match token {
            Telegram::TOKEN => state.faults.take(integer(&params["chat_id"]), method),
            _ => Some(Fault::Status(401, "Unauthorized")),
        };
        (state.calls.len() - 1, fault)
    };
    let response = match fault {
        None => work.await.into_response(),
        Some(Fault::Status(status, description)) => Refusal::new(status, description).into_response(),
        Some(Fault::RetryAfter(seconds)) => Refusal::retry_after(seconds).into_response(),
        Some(Fault::Migrated(new_chat)) => {
            state.lock().open_chat(new_chat);
            Refusal::migrated(new_chat).into_response()
        }
        Some(Fault::Disconnect) => return disconnect(),
        Some(Fault::Hang) => future::pending().await,
    };
    state.lock().calls[entry].status = response.status().as_u16();
    response
}

/// A body that fails at once makes the server drop the connection before it has sent the head.
fn disconnect() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset))])).into_response()
}

/// Gathers the parameters from the query string and from a JSON or multipart body.
async fn decode(request: Request) -> Result<(Value, Parts), axum::BoxError> {
    let mut params = Map::new();
    let mut parts = Parts::new();
    let Query(query) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())?;
    params.extend(query.into_iter().map(|(name, text)| form_field(name, text)));

    let content_type = request.headers().get(CONTENT_TYPE).map(|value| value.as_bytes()).unwrap_or_default();
    if content_type.starts_with(b"application/json") {
        let Json(body) = Json::<Map<String, Value>>::from_request(request, &()).await?;
        params.extend(body);
    } else if content_type.starts_with(b"multipart/form-data") {
        let mut form = Multipart::from_request(request, &()).await?;
        while let Some(field) = form.next_field().await? {
            let name = field.name().unwrap_or_default().to_owned();
            if let Some(file_name) = field.file_name().map(str::to_owned) {
                parts.insert(name, Part { file_name, bytes: field.bytes().await? });
            } else {
                params.extend([form_field(name, field.text().await?)]);
            }
        }
    }
    Ok((params.into(), parts))
}

/// In a form every value is text, so numbers, flags and objects have to be recognised.
fn form_field(name: String, text: String) -> (String, Value) {
    let parsed = serde_json::from_str(&text).ok().filter(|_| !TEXTUAL.contains(&name.as_str()));
    (name, parsed.unwrap_or(Value::String(text)))
}
