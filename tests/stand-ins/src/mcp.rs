//! A remote MCP server that wants an OAuth sign-in, and is its own authorisation server.

use axum::extract::Json;
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};

use crate::server::Server;

const TOKEN: &str = "stand-in-access-token";

pub struct McpServer(Server);

impl McpServer {
    /// The one code that it takes.
    pub const CODE: &str = "code-of-a-good-sign-in";

    pub fn start() -> Self {
        let routes = axum::Router::new()
            .route("/.well-known/oauth-authorization-server", get(metadata))
            .route("/register", post(register))
            .route("/token", post(token))
            .route("/mcp", post(serve));
        Self(Server::start(routes))
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.0.url())
    }
}

async fn metadata(headers: HeaderMap) -> Json<Value> {
    let base = format!("http://{}", headers[HOST].to_str().unwrap_or_default());
    Json(json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "registration_endpoint": format!("{base}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

async fn register(Json(mut client): Json<Value>) -> Response {
    client["client_id"] = "client".into();
    (StatusCode::CREATED, Json(client)).into_response()
}

async fn token(form: String) -> Response {
    if form.split('&').any(|pair| pair.strip_prefix("code=") == Some(McpServer::CODE)) {
        Json(json!({ "access_token": TOKEN, "token_type": "Bearer" })).into_response()
    } else {
        (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response()
    }
}

async fn serve(headers: HeaderMap, Json(request): Json<Value>) -> Response {
    if headers.get(AUTHORIZATION).is_none_or(|given| *given != format!("Bearer {TOKEN}")) {
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")]).into_response();
    }
    let (key, value) = match request["method"].as_str() {
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        Some("initialize") => (
            "result",
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} },
                    "serverInfo": { "name": "remote", "version": "1" } }),
        ),
        Some("tools/list") => ("result", json!({ "tools": [{ "name": "look", "inputSchema": { "type": "object" } }] })),
        _ => ("error", json!({ "code": -32601, "message": "Method not found" })),
    };
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], key: value })).into_response()
}
