//! Makes every form safe to send twice. The page marks each with `once`, and a repeat is led where the first was.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const KEPT: usize = 200;

/// Locked while the form is being acted on.
type Destination = Arc<tokio::sync::Mutex<Option<HeaderValue>>>;

static LATEST: Mutex<VecDeque<(String, Destination)>> = Mutex::new(VecDeque::new());

pub async fn act_once(request: Request, next: Next) -> Response {
    let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let mark = query.find(|(name, _)| name == "once").filter(|_| request.method() == Method::POST);
    let Some(destination) = mark.map(|(_, mark)| destination_of(&mark)) else { return next.run(request).await };
    let mut destination = destination.lock().await;
    if let Some(location) = destination.clone() {
        return (StatusCode::SEE_OTHER, [(header::LOCATION, location)]).into_response();
    }
    // A refusal leads nowhere, so the form may be tried again.
    let response = next.run(request).await;
    *destination = response.headers().get(header::LOCATION).cloned();
    response
}

fn destination_of(mark: &str) -> Destination {
    let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, known)) = latest.iter().find(|(known, _)| known == mark) {
        return Arc::clone(known);
    }
    let destination = Destination::default();
    latest.push_front((mark.to_owned(), Arc::clone(&destination)));
    latest.truncate(KEPT);
    destination
}
