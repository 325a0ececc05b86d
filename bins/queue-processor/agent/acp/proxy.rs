//! A forward on loopback between an agent and the model's endpoint.
//!
//! OpenCode and Codex both let commands see their key, so it is added here. OpenCode also retries failures in silence
//! for ever, and counts only a turn's last call: its tokens are counted here, and a failure that lasts is made final.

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
use shared::config::providers::Provider;
use shared::config::settings::Profile;
use shared::protocol::usage::Usage;
use shared::store::history::Model;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::failure;
use crate::agent::process::MAX_OUTPUT_BYTES;
use crate::agent::{Event, Failure, Outage, Reporter};

/// OpenCode waits two seconds before the second.
const ATTEMPTS: usize = 2;

pub struct ModelProxy {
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
    most_calls: Option<u32>,
    turn: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    calls: u32,
    /// For OpenCode, since the last call that ended well.
    failures: Vec<Failure>,
}

impl Requests {
    fn may_call(&mut self, most: Option<u32>) -> bool {
        if self.failures.len() >= ATTEMPTS {
            return false;
        }
        self.calls += 1;
        let is_one_too_many = most.is_some_and(|most| self.calls > most);
        self.failures.extend(is_one_too_many.then(Failure::too_many_steps));
        !is_one_too_many
    }
}

impl ModelProxy {
    pub async fn start(profile: &Profile, most_calls: Option<u32>, reporter: &Reporter) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(key) = profile.key() {
            let bearer = format!("Bearer {key}")
                .parse()
                .context("the profile's API key contains invalid characters; copy it again")?;
            headers.insert(header::AUTHORIZATION, bearer);
        }
        let client =
            reqwest::Client::builder().default_headers(headers).connect_timeout(Duration::from_secs(10)).build()?;
        let (url, turn) = (profile.endpoint().unwrap_or_default(), Mutex::default());
        let endpoint =
            Arc::new(Endpoint { profile: profile.clone(), url, client, reporter: reporter.clone(), most_calls, turn });

        let (listener, secret) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, shared::base::secrets::token());
        shared::base::secrets::remember(&secret);
        let url = format!("http://{}/{secret}", listener.local_addr()?);
        let routes = Router::new()
            .route("/chat/completions", routing::post(complete))
            .route("/responses", routing::post(respond));
        let routes = Router::new().nest(&format!("/{secret}"), routes);
        let routes = routes.layer(DefaultBodyLimit::max(MAX_OUTPUT_BYTES as usize)).with_state(endpoint.clone());
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let mut tasks = JoinSet::new();
        tasks.spawn(async { drop(axum::serve(listener, routes).await) });
        if profile.provider == Provider::OpenAi {
            tasks.spawn(report_models(endpoint.clone()));
        }
        Ok(Self { url, endpoint, _tasks: tasks })
    }

    /// Why the turn failed, if the endpoint is the cause.
    pub fn end_turn(&self) -> Option<Failure> {
        std::mem::take(&mut *self.endpoint.turn()).failures.pop()
    }
}

impl Endpoint {
    fn turn(&self) -> MutexGuard<'_, Requests> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A failure is noted, and comes with the endpoint's own error.
    async fn call(&self, path: &str, request: &Map<String, Value>) -> Result<reqwest::Response, (Failure, Value)> {
        let (status, body) = match self.client.post(format!("{}/{path}", self.url)).json(request).send().await {
            Ok(answer) if answer.status().is_success() && is_stream(answer.headers()) => return Ok(answer),
            // A page, where an API should be.
            Ok(answer) if answer.status().is_success() => {
                (Some(404), "it did not answer with a stream of events".into())
            }
            Ok(answer) => (Some(answer.status().as_u16()), answer.text().await.unwrap_or_default()),
            Err(error) => (None, anyhow::Error::from(error.without_url()).root_cause().to_string()),
        };
        let body = shared::base::secrets::redact(&body);
        let error = serde_json::from_str::<Value>(&body)
            .ok()
            .map(|body| body["error"].clone())
            .filter(|it| it["message"].is_string());
        let error = error.unwrap_or_else(|| json!({ "message": shared::base::text::excerpt(&body, 300) }));
        let code = error["code"].as_str().map(|code| format!(" [{code}]")).unwrap_or_default();
        Err((self.fail(status, &format!("{}{code}", error["message"].as_str().unwrap_or_default())), error))
    }

    fn fail(&self, status: Option<u16>, said: &str) -> Failure {
        let failure = failure::of_status(&self.profile, status, said);
        self.turn().failures.push(failure.clone());
        failure
    }
}

async fn report_models(endpoint: Arc<Endpoint>) {
    let list = async { endpoint.client.get(format!("{}/models", endpoint.url)).send().await?.json::<Value>().await };
    let Ok(Some(list)) = list.await.map(|list| list["data"].as_array().cloned()) else { return };
    let models = list.iter().filter_map(|it| it["id"].as_str()).map(|id| Model { id: id.into(), name: id.into() });
    endpoint.reporter.send(Event::Models(models.collect()));
}

async fn complete(State(endpoint): State<Arc<Endpoint>>, Json(mut request): Json<Map<String, Value>>) -> Response {
    if !endpoint.turn().may_call(endpoint.most_calls) {
        return refusal(StatusCode::BAD_REQUEST, json!({ "message": "given up" }));
    }
    // OpenCode's own figure is more than many models take, and OpenAI's newer ones refuse the name.
    request.remove("max_tokens");
    let name = if endpoint.url.starts_with("https://api.openai.com/") { "max_completion_tokens" } else { "max_tokens" };
    request.extend(endpoint.profile.max_tokens.map(|most| (name.to_owned(), most.get().into())));
    let (failure, error) = match endpoint.call("chat/completions", &request).await {
        Ok(answer) => {
            // Until its last event says otherwise.
            endpoint.fail(Some(502), "the answer broke off");
            let mut reader = Reader::default();
            return events(Body::from_stream(
                answer.bytes_stream().inspect_ok(move |bytes| reader.read(bytes, &endpoint)),
            ));
        }
        Err(refused) => refused,
    };
    match failure {
        // It may be about the context's length, which OpenCode mends by compacting.
        Failure::Rejected(_) => refusal(StatusCode::BAD_REQUEST, error),
        Failure::Down(_) | Failure::Outage(Outage::Limit { .. }) if endpoint.turn().failures.len() < ATTEMPTS => {
            refusal(StatusCode::SERVICE_UNAVAILABLE, error)
        }
        // OpenCode also retries by the words.
        _ => refusal(StatusCode::BAD_REQUEST, json!({ "message": "given up" })),
    }
}

async fn respond(State(endpoint): State<Arc<Endpoint>>, Json(request): Json<Map<String, Value>>) -> Response {
    match endpoint.call("responses", &request).await {
        Ok(answer) => events(Body::from_stream(answer.bytes_stream())),
        Err((Failure::Down(_), error)) => refusal(StatusCode::BAD_GATEWAY, error),
        Err((_, error)) => refusal(StatusCode::BAD_REQUEST, error),
    }
}

fn events(body: Body) -> Response {
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn refusal(status: StatusCode, error: Value) -> Response {
    (status, Json(json!({ "error": error }))).into_response()
}

fn is_stream(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

/// Reads along in one answer's events.
#[derive(Default)]
struct Reader {
    line: Vec<u8>,
    /// Some servers repeat the usage, growing, in each event.
    reported: Usage,
}

impl Reader {
    fn read(&mut self, bytes: &[u8], endpoint: &Endpoint) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            let line = piece.ends_with(b"\n").then(|| std::mem::take(&mut self.line));
            let Some(event) = line.and_then(|it| serde_json::from_slice::<Value>(it.strip_prefix(b"data:")?).ok())
            else {
                continue;
            };
            if let Some(said) = event["error"]["message"].as_str() {
                endpoint.turn().failures.pop();
                endpoint.fail(Some(502), said);
            } else if event["choices"][0]["finish_reason"].is_string() {
                endpoint.turn().failures.clear();
            }
            if let Some(so_far) = usage(&event["usage"]) {
                endpoint.reporter.send(Event::Usage(so_far.minus(std::mem::replace(&mut self.reported, so_far))));
                endpoint.reporter.send(Event::Context { used: so_far.tokens(), size: None });
            }
        }
    }
}

fn usage(usage: &Value) -> Option<Usage> {
    let cache_read = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
    let (input, output) =
        (usage["prompt_tokens"].as_u64()?.saturating_sub(cache_read), usage["completion_tokens"].as_u64()?);
    Some(Usage { input, cache_read, output, ..Usage::default() })
}
