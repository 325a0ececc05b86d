//! A scripted stand-in for the Anthropic Messages API, and for OpenAI's APIs.

mod answer;
mod conversation;
mod failure;
mod http;
mod openai;
mod script;

use axum::http::HeaderMap;
use failure::Failure;
use serde_json::Value;

use crate::server::{Server, Shared};
use script::Script;
pub use script::{Gate, Step};

/// The model behind the Claude Code CLI: give the CLI [`Model::url`] as `ANTHROPIC_BASE_URL`.
///
/// It replies `echo: <what the user typed>` unless a rule says otherwise.
///
/// ```
/// use serde_json::json;
/// use stand_ins::{Model, Step};
///
/// let model = Model::start();
/// model.on("tidy up", [Step::tool("Bash", json!({"command": "rm *.tmp"})), Step::say("Done.")]);
/// ```
pub struct Model {
    state: Shared<State>,
    server: Server,
}

#[derive(Default)]
struct State {
    script: Script,
    requests: Vec<Value>,
    outage: Option<u16>,
    limited_until: Option<i64>,
    is_at_spending_limit: bool,
    subscription_used: Option<f64>,
    last_key: String,
    key_was_bearer: bool,
}

impl State {
    fn admit(&mut self, headers: &HeaderMap, request: &Value) -> Result<(), Failure> {
        self.requests.push(request.clone());
        let key = ["x-api-key", "authorization"].iter().find_map(|name| headers.get(*name)?.to_str().ok());
        self.last_key = key.unwrap_or_default().trim_start_matches("Bearer ").to_owned();
        self.key_was_bearer = !headers.contains_key("x-api-key");
        match (self.outage.or(key.is_none().then_some(401)), self.limited_until) {
            (Some(status), _) => Err(Failure::Status(status)),
            (None, Some(resets_at)) => Err(Failure::UsageLimit { resets_at }),
            (None, None) if self.is_at_spending_limit => Err(Failure::Invalid(
                "You have reached your specified API usage limits. You will regain access on 2099-01-01 at 00:00 UTC."
                    .into(),
            )),
            (None, None) => Ok(()),
        }
    }
}

impl Model {
    /// Uncached input tokens that every answer reports.
    pub const INPUT_TOKENS: u64 = 100;
    /// Tokens read from the prompt cache that every answer reports.
    pub const CACHE_READ_TOKENS: u64 = 1000;
    /// Tokens written to the prompt cache that every answer reports.
    pub const CACHE_CREATION_TOKENS: u64 = 0;
    /// Output tokens that every answer reports.
    pub const OUTPUT_TOKENS: u64 = 50;

    /// Starts serving on a free loopback port.
    pub fn start() -> Self {
        let state = Shared::default();
        Self { server: Server::start(http::routes(state.clone())), state }
    }

    /// The base URL, without a trailing slash.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Answers by `steps` whenever the latest text that the user typed contains `cue`.
    ///
    /// Each tool result moves on one step; past the last step, the reply is the last tool result. Of several cues,
    /// the one latest in the text wins, as earlier ones may be quoted history. A cue given again is replaced.
    pub fn on(&self, cue: &str, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().script.set(cue, steps.into_iter().collect());
    }

    /// While `Some`, fails every request with that HTTP status.
    pub fn outage(&self, status: Option<u16>) {
        self.state.lock().outage = status;
    }

    /// While `Some`, refuses every request as a used-up subscription does, until that Unix time by its own account.
    pub fn usage_limit(&self, resets_at: Option<i64>) {
        self.state.lock().limited_until = resets_at;
    }

    /// While true, refuses every request as an account does that has reached its spending limit.
    pub fn spending_limit(&self, is_reached: bool) {
        self.state.lock().is_at_spending_limit = is_reached;
    }

    /// From now on, answers say that this share of a subscription's five-hour limit is used, and a tenth of the weekly one.
    pub fn subscription_used(&self, share: f64) {
        self.state.lock().subscription_used = Some(share);
    }

    /// The body of every request for an answer, refused ones included, oldest first.
    pub fn requests(&self) -> Vec<Value> {
        self.state.lock().requests.clone()
    }

    /// Forgets the requests so far. Each holds its whole conversation, so a long run could not keep them all.
    pub fn forget_requests(&self) {
        self.state.lock().requests.clear();
    }

    /// How many times an answer was requested.
    pub fn calls(&self) -> usize {
        self.state.lock().requests.len()
    }

    /// Whether `text` occurs in the messages of any request. The system prompt does not count.
    pub fn saw(&self, text: &str) -> bool {
        self.state
            .lock()
            .requests
            .iter()
            .any(|request| mentions(request.get("messages").unwrap_or(&request["input"]), text))
    }

    /// The credential of the newest request.
    pub fn last_key(&self) -> String {
        self.state.lock().last_key.clone()
    }

    /// Whether that credential came only as a bearer token, as a subscription's must.
    pub fn key_was_bearer(&self) -> bool {
        self.state.lock().key_was_bearer
    }

    /// The newest request as JSON text, or an empty string before the first.
    pub fn last(&self) -> String {
        self.state.lock().requests.last().map(Value::to_string).unwrap_or_default()
    }
}

/// Searches the strings themselves, since JSON text would escape quotes and line breaks.
fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, text)),
        _ => false,
    }
}
