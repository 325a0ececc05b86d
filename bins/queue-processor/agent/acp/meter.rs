//! A relay on loopback between OpenCode and the model's endpoint.
//!
//! OpenCode retries failures in silence for ever, counts only a turn's last call, and shows its key to every command.
//! So the key is added here, the tokens are counted here, and a failure that lasts is made final here.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router, routing};
use futures_util::TryStreamExt;
use serde_json::{Map, Value, json};
use shared::agents::Model;
use shared::history::Usage;
use shared::settings::Profile;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::failure;
use crate::agent::process::MAX_OUTPUT_BYTES;
use crate::agent::{Event, Failure, Reporter};

/// OpenCode waits two seconds before the second.
const ATTEMPTS: usize = 2;

pub struct Meter {
    /// Its path is a secret, so that no other user of the machine can spend the key.
    pub url: String,
    endpoint: Arc<Endpoint>,
    _tasks: JoinSet<()>,
}

struct Endpoint {
    profile: Profile,
    url: String,
    client: reqwest::Client,
    reporter: Reporter,
    /// The failures since the last success.
    failures: Mutex<Vec<Failure>>,
}

impl Meter {
    pub async fn start(profile: &Profile, reporter: &Reporter) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(key) = profile.key() {
            let bearer = format!("Bearer {key}").parse().context("the profile's key has characters that no key has")?;
            headers.insert(header::AUTHORIZATION, bearer);
        }
        let client =
            reqwest::Client::builder().default_headers(headers).connect_timeout(Duration::from_secs(10)).build()?;
        let (url, failures) = (profile.endpoint().unwrap_or_default(), Mutex::default());
        let endpoint =
            Arc::new(Endpoint { profile: profile.clone(), url, client, reporter: reporter.clone(), failures });

        let (listener, secret) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, shared::secrets::token());
        let url = format!("http://{}/{secret}", listener.local_addr()?);
        let routes = Router::new().route(&format!("/{secret}/chat/completions"), routing::post(complete));
        let routes = routes.layer(DefaultBodyLimit::max(MAX_OUTPUT_BYTES as usize)).with_state(endpoint.clone());
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let mut tasks = JoinSet::new();
        tasks.spawn(async { drop(axum::serve(listener, routes).await) });
        tasks.spawn(report_models(endpoint.clone()));
        Ok(Self { url, endpoint, _tasks: tasks })
    }

    pub fn take_failure(&self) -> Option<Failure> {
        std::mem::take(&mut *self.endpoint.failures()).pop()
    }
}

impl Endpoint {
    fn failures(&self) -> MutexGuard<'_, Vec<Failure>> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn report_models(endpoint: Arc<Endpoint>) {
    let list = async { endpoint.client.get(format!("{}/models", endpoint.url)).send().await?.json::<Value>().await };
    let Ok(Some(list)) = list.await.map(|list| list["data"].as_array().cloned()) else { return };
    let models = list.iter().filter_map(|it| it["id"].as_str()).map(|id| Model { id: id.into(), name: id.into() });
    endpoint.reporter.send(Event::Models(models.collect()));
}

async fn complete(State(endpoint): State<Arc<Endpoint>>, Json(mut request): Json<Map<String, Value>>) -> Response {
    // OpenCode's own figure is more than many models take, and OpenAI's newer ones refuse the name.
    request.remove("max_tokens");
    let name = if endpoint.url.starts_with("https://api.openai.com/") { "max_completion_tokens" } else { "max_tokens" };
    request.extend(endpoint.profile.max_tokens.map(|most| (name.to_owned(), most.get().into())));
    let (status, body) =
        match endpoint.client.post(format!("{}/chat/completions", endpoint.url)).json(&request).send().await {
            Ok(answer) if answer.status().is_success() && is_stream(answer.headers()) => {
                endpoint.failures().clear();
                let mut count = Count::default();
                let counted = answer.bytes_stream().inspect_ok(move |bytes| count.read(bytes, &endpoint.reporter));
                return ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(counted)).into_response();
            }
            // A page, where an API should be.
            Ok(answer) if answer.status().is_success() => {
                (Some(StatusCode::NOT_FOUND), "its answer is no event stream".into())
            }
            Ok(answer) => (Some(answer.status()), answer.text().await.unwrap_or_default()),
            Err(error) => (None, anyhow::Error::from(error.without_url()).root_cause().to_string()),
        };
    let error = serde_json::from_str::<Value>(&body).ok().filter(|body| body["error"]["message"].is_string());
    let error = error.unwrap_or_else(|| json!({ "error": { "message": shared::text::excerpt(&body, 300) } }));
    let said = error["error"]["message"].as_str().unwrap_or_default();
    let mut failures = endpoint.failures();
    failures.push(failure::of_status(&endpoint.profile, status.map(|status| status.as_u16()), said));
    let may_pass = status.is_none_or(|status| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS);
    match may_pass {
        true if failures.len() < ATTEMPTS => (StatusCode::SERVICE_UNAVAILABLE, Json(error)).into_response(),
        // OpenCode also retries by the words.
        true => (StatusCode::BAD_REQUEST, Json(json!({ "error": { "message": "given up" } }))).into_response(),
        // It may be about the context's length, which OpenCode mends by compacting.
        false => (StatusCode::BAD_REQUEST, Json(error)).into_response(),
    }
}

fn is_stream(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

/// Finds the usage in one answer's events. Some servers repeat it, growing, in each.
#[derive(Default)]
struct Count {
    line: Vec<u8>,
    reported: Usage,
}

impl Count {
    fn read(&mut self, bytes: &[u8], reporter: &Reporter) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if let Some(so_far) = piece.ends_with(b"\n").then(|| usage(&std::mem::take(&mut self.line))).flatten() {
                reporter.send(Event::Usage(so_far.minus(std::mem::replace(&mut self.reported, so_far))));
                reporter.send(Event::Context { used: so_far.tokens(), size: None });
            }
        }
    }
}

fn usage(line: &[u8]) -> Option<Usage> {
    let usage = &serde_json::from_slice::<Value>(line.strip_prefix(b"data:")?).ok()?["usage"];
    let cache_read = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
    let (input, output) =
        (usage["prompt_tokens"].as_u64()?.saturating_sub(cache_read), usage["completion_tokens"].as_u64()?);
    Some(Usage { input, cache_read, output, ..Usage::default() })
}
