//! The API's error responses.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub enum Failure {
    /// The usual error for this HTTP status.
    Status(u16),
    /// A request that breaks the stated rule.
    Invalid(String),
    /// A subscription that has used up its five-hour window.
    UsageLimit { resets_at: i64 },
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::Status(status) => error(status, None),
            Self::Invalid(objection) => error(400, Some(&objection)),
            Self::UsageLimit { resets_at } => {
                let resets_at = resets_at.to_string();
                let headers = [
                    ("anthropic-ratelimit-unified-status", "rejected"),
                    ("anthropic-ratelimit-unified-reset", &resets_at),
                    ("anthropic-ratelimit-unified-representative-claim", "five_hour"),
                ];
                (headers, error(429, None)).into_response()
            }
        }
    }
}

fn error(status: u16, message: Option<&str>) -> Response {
    let (kind, usual) = match status {
        401 => ("authentication_error", "invalid x-api-key"),
        403 => ("permission_error", "Permission denied"),
        404 => ("not_found_error", "Not found"),
        429 => ("rate_limit_error", "Rate limited"),
        529 => ("overloaded_error", "Overloaded"),
        500.. => ("api_error", "Internal server error"),
        _ => ("invalid_request_error", "Invalid request"),
    };
    let body = json!({"type": "error", "error": {"type": kind, "message": message.unwrap_or(usual)}});
    (StatusCode::from_u16(status).expect("an HTTP status"), Json(body)).into_response()
}
