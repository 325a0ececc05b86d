//! The port. Anybody may be at the other end of a tunnel, so connections are bounded in number, time and size.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use hyper::body::{Body, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use shared::admin::webhooks;
use shared::config::home::Home;
use shared::service::{Health, Service};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::call::{Call, Outcome};
use crate::flood;

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_HEAD_BYTES: usize = 32 << 10;
const MOST_CONNECTIONS: usize = 128;
/// For a whole connection. GitHub waits no longer for its answer either.
const PATIENCE: Duration = Duration::from_secs(10);
const PORT_RETRY: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Takes each call to the loop that decides on it, with the way back for the outcome.
pub type Calls = mpsc::Sender<(Call, oneshot::Sender<Outcome>)>;

pub async fn serve(home: Home, port: u16, calls: Calls) -> Result<()> {
    let listener = bind(&home, port).await;
    webhooks::announce_port(&home, listener.local_addr()?.port())?;
    Service::Webhooks.report(&home, Health::Running);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => drop(connections.spawn_local(timeout(PATIENCE, converse(stream, calls.clone())))),
                // The caller has hung up already, or no file can be opened just now.
                Err(_) => sleep(ACCEPT_RETRY).await,
            },
        }
    }
}

/// If the port is taken, `status` says so, and this keeps trying.
async fn bind(home: &Home, port: u16) -> TcpListener {
    loop {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Ok(listener) => return listener,
            Err(error) => {
                let problem = format!("Webhooks cannot use port {port}: {error}. Set `webhook.port` to a free port.");
                Service::Webhooks.report(home, Health::degraded(&problem));
            }
        }
        sleep(PORT_RETRY).await;
    }
}

/// Answers one request.
async fn converse(mut stream: TcpStream, calls: Calls) {
    let service = service_fn(|request| {
        let calls = calls.clone();
        async move { Ok::<_, Infallible>(outcome_of(request, calls).await.map_or_else(|_| unavailable(), response)) }
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    let _ = server.serve_connection(TokioIo::new(&mut stream), service).await;
    // Closing with a refused body unread would reset the connection, and the caller would never see why.
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}

/// An error means that the service is ending.
async fn outcome_of(request: Request<Incoming>, calls: Calls) -> Result<Outcome> {
    let call = match read(request).await {
        Ok(call) => call,
        Err(refusal) => return Ok(refusal),
    };
    let (answer, outcome) = oneshot::channel();
    calls.send((call, answer)).await.ok().context("nothing takes calls")?;
    Ok(outcome.await?)
}

async fn read(request: Request<Incoming>) -> Result<Call, Outcome> {
    let (head, body) = request.into_parts();
    let name = head.uri.path().strip_prefix(webhooks::PATH).ok_or(Outcome::NoSuchWebhook)?;
    if head.method != Method::POST {
        return Err(Outcome::NotPost);
    }
    let header = |name: &str| {
        let value = String::from_utf8_lossy(head.headers.get(name)?.as_bytes());
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let bearer = header("authorization").and_then(|value| {
        let (scheme, token) = value.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
    });
    Ok(Call {
        name: name.trim_end_matches('/').to_lowercase(),
        signature: header("x-hub-signature-256"),
        bearer,
        event: header("x-github-event"),
        delivery: header("x-github-delivery").or_else(|| header("idempotency-key")),
        is_form: header("content-type").is_some_and(|it| it.starts_with("application/x-www-form-urlencoded")),
        body: read_body(body).await?,
    })
}

async fn read_body(body: Incoming) -> Result<Vec<u8>, Outcome> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(Outcome::TooBig);
    }
    let (mut chunks, mut bytes) = (axum::body::Body::new(body).into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Outcome::Incomplete)?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(Outcome::TooBig);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn response(outcome: Outcome) -> Response<String> {
    let mut response = match outcome {
        Outcome::Accepted => plain(StatusCode::ACCEPTED, "Accepted."),
        Outcome::Ping => plain(StatusCode::OK, "The webhook works."),
        Outcome::OtherEvent => {
            plain(StatusCode::OK, "Ignored: the event in X-GitHub-Event is not listed in this webhook's `events`.")
        }
        Outcome::NoSuchWebhook => plain(StatusCode::NOT_FOUND, "There is no such webhook."),
        Outcome::NotPost => plain(StatusCode::METHOD_NOT_ALLOWED, "Call a webhook with POST."),
        Outcome::WrongSecret => plain(
            StatusCode::UNAUTHORIZED,
            "The secret is wrong or missing. Send it as a bearer token, or sign with it in X-Hub-Signature-256.",
        ),
        Outcome::TooBig => plain(StatusCode::PAYLOAD_TOO_LARGE, "The body is larger than the limit of 1 MiB."),
        Outcome::Incomplete => plain(StatusCode::BAD_REQUEST, "The body did not arrive whole. Send it again."),
        Outcome::TooMany => plain(StatusCode::TOO_MANY_REQUESTS, "There are too many calls. Try again in a minute."),
    };
    response.headers_mut().extend(match outcome {
        Outcome::NotPost => Some((ALLOW, HeaderValue::from_static("POST"))),
        Outcome::WrongSecret => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        Outcome::TooMany => Some((RETRY_AFTER, HeaderValue::from(flood::WINDOW.as_secs()))),
        _ => None,
    });
    response
}

fn unavailable() -> Response<String> {
    plain(StatusCode::SERVICE_UNAVAILABLE, "That could not be stored. Send it again.")
}

fn plain(status: StatusCode, words: &str) -> Response<String> {
    let mut response = Response::new(format!("{words}\n"));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
