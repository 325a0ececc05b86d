//! The Bot API's error responses. Clients match on their wording, so it is Telegram's own.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::merged;

pub type Outcome<T = Value> = Result<T, Refusal>;

#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub status: u16,
    pub description: String,
    parameters: Value,
}

impl Refusal {
    pub fn new(status: u16, description: impl Into<String>) -> Self {
        Self { status, description: description.into(), parameters: Value::Null }
    }

    pub fn bad_request(reason: impl std::fmt::Display) -> Self {
        Self::new(400, format!("Bad Request: {reason}"))
    }

    pub fn not_found() -> Self {
        Self::new(404, "Not Found")
    }

    pub fn retry_after(seconds: u64) -> Self {
        let refusal = Self::new(429, format!("Too Many Requests: retry after {seconds}"));
        Self { parameters: json!({"retry_after": seconds}), ..refusal }
    }

    pub fn migrated(new_chat: i64) -> Self {
        let refusal = Self::bad_request("group chat was upgraded to a supergroup chat");
        Self { parameters: json!({"migrate_to_chat_id": new_chat}), ..refusal }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = json!({"ok": false, "error_code": self.status, "description": self.description});
        let body = merged(body, json!({"parameters": self.parameters}));
        (StatusCode::from_u16(self.status).expect("an HTTP status"), Json(body)).into_response()
    }
}

/// Refuses the call as a bad request unless `condition` holds.
pub fn ensure(condition: bool, reason: &str) -> Outcome<()> {
    if condition { Ok(()) } else { Err(Refusal::bad_request(reason)) }
}
