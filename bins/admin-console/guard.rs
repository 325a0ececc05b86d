//! What every request passes first, whatever its route.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use sha2::{Digest, Sha256};
use shared::console;
use shared::home::Home;

const ON_EVERY_RESPONSE: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // `no-referrer` would also blank the origin of our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

const COOKIE_SECONDS: u32 = 30 * 86_400;

pub async fn guard(State(home): State<Home>, request: Request, next: Next) -> Response {
    let mut response = match judge(&home, &request) {
        Some(answer) => answer,
        None => next.run(request).await,
    };
    response.headers_mut().extend(ON_EVERY_RESPONSE.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// `None` lets the request through.
fn judge(home: &Home, request: &Request) -> Option<Response> {
    let headers = request.headers();
    // A page elsewhere can point its own name at this machine. Any port will do, as a tunnel may have another.
    let host = text(headers, header::HOST).unwrap_or_default();
    let (name, port) = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).unwrap_or((host, "80"));
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|ours| ours.eq_ignore_ascii_case(name)) {
        return Some(
            (StatusCode::FORBIDDEN, "The console answers only as localhost. Use an SSH tunnel.").into_response(),
        );
    }
    let Ok(key) = console::key(home) else {
        return Some(
            (StatusCode::INTERNAL_SERVER_ERROR, "The key cannot be read; see `tinyclaw doctor`.").into_response(),
        );
    };
    // Browsers share cookies between ports, so two consoles need two names.
    let cookie = format!("tinyclaw{port}={}", digest(&format!("cookie {key}")));
    let same = |given: &str, expected: &str| digest(given.trim()) == digest(expected);
    if request.uri().path() == "/login" {
        let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        if query.any(|(name, given)| name == "key" && (same(&given, &key) || console::redeem_ticket(home, &given))) {
            let cookie = format!("{cookie}; HttpOnly; SameSite=Strict; Path=/; Max-Age={COOKIE_SECONDS}");
            return Some(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response());
        }
    }
    let bearer = text(headers, header::AUTHORIZATION).is_some_and(|given| same(given, &format!("Bearer {key}")));
    let browser = text(headers, header::COOKIE).is_some_and(|all| all.split(';').any(|given| same(given, &cookie)));
    if !(bearer || browser) || request.uri().path() == "/login" {
        return Some((StatusCode::UNAUTHORIZED, Html(include_str!("assets/sign-in.html"))).into_response());
    }
    let is_ours = text(headers, header::ORIGIN).map_or(bearer, |origin| origin == format!("http://{host}"));
    let only_reads = [Method::GET, Method::HEAD].contains(request.method());
    (!only_reads && !is_ours).then(|| (StatusCode::FORBIDDEN, "That came from another site.").into_response())
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Comparing these takes a time that says nothing of the texts.
pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
