//! What every request passes first, whatever its route.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use shared::admin::console;
use shared::config::home::Home;

use crate::digest::digest;
use crate::session::Session;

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

/// These need no key.
const FOR_SIGNING_IN: [(&str, &str, &str); 2] = [
    ("/sign-in.js", "text/javascript", include_str!("assets/sign-in.js")),
    ("/sign-in.css", "text/css", include_str!("assets/console.css")),
];

enum Verdict {
    Answer(Response),
    /// It has the key.
    Script,
    /// With the address that it means.
    Browser(Session, Uri),
}

pub async fn guard(State(home): State<Home>, mut request: Request, next: Next) -> Response {
    let mut response = match judge(&home, &request) {
        Verdict::Answer(answer) => answer,
        Verdict::Script => next.run(request).await,
        Verdict::Browser(session, address) => {
            *request.uri_mut() = address;
            session.prefixed(next.run(request).await).await
        }
    };
    response.headers_mut().extend(ON_EVERY_RESPONSE.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn judge(home: &Home, request: &Request) -> Verdict {
    let refuse = |status: StatusCode, reason: &'static str| Verdict::Answer((status, reason).into_response());
    let headers = request.headers();
    // A page elsewhere can point its own name at this machine. Any port will do, as a tunnel may have another.
    let host = text(headers, header::HOST).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|ours| ours.eq_ignore_ascii_case(name)) {
        return refuse(
            StatusCode::FORBIDDEN,
            "Open the console at 127.0.0.1 or localhost. From another computer, use an SSH tunnel.",
        );
    }
    let Ok(key) = console::key(home) else {
        return refuse(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The console's key cannot be read. Run `tinyclaw doctor` to see why.",
        );
    };
    let (session, path) = (Session::of(&key), request.uri().path());
    let same = |given: &str, expected: &str| digest(given.trim()) == digest(expected);
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    if path == "/login"
        && query.any(|(name, it)| name == "key" && (same(&it, &key) || console::redeem_ticket(home, &it)))
    {
        return Verdict::Answer(session.begin());
    }
    if let Some((_, kind, content)) = FOR_SIGNING_IN.into_iter().find(|(address, ..)| *address == path) {
        return Verdict::Answer(([(header::CONTENT_TYPE, kind)], content).into_response());
    }
    let bearer = text(headers, header::AUTHORIZATION).is_some_and(|given| same(given, &format!("Bearer {key}")));
    let cookie = text(headers, header::COOKIE).is_some_and(|all| all.split(';').any(|it| same(it, &session.cookie)));
    let verdict = match session.plain(request.uri()) {
        Some(address) if cookie => Verdict::Browser(session, address),
        _ if bearer && path != "/login" => Verdict::Script,
        _ => {
            return Verdict::Answer(
                (StatusCode::UNAUTHORIZED, Html(include_str!("assets/sign-in.html"))).into_response(),
            );
        }
    };
    let is_ours = text(headers, header::ORIGIN).map_or(bearer, |origin| origin == format!("http://{host}"));
    let only_reads = [Method::GET, Method::HEAD].contains(request.method());
    if only_reads || is_ours {
        verdict
    } else {
        refuse(StatusCode::FORBIDDEN, "That request came from another site, so nothing was changed.")
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
