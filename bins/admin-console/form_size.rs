//! Refuses a form that is too long, with a page that says so.

use anyhow::anyhow;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use futures_util::TryStreamExt;
use shared::protocol::message::MAX_TEXT_BYTES;

use crate::page::{Problem, Reply};

/// A percent sign and two digits for each byte of the longest text.
const MOST_BYTES: usize = 3 * MAX_TEXT_BYTES + 4096;

/// Reads even a long form to its end: a browser that is cut off while it sends shows its own error, not our page.
pub async fn limit(request: Request, next: Next) -> Reply {
    let (head, body) = request.into_parts();
    let (mut chunks, mut form) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        if form.len() <= MOST_BYTES {
            form.extend(chunk);
        }
    }
    if form.len() > MOST_BYTES {
        let problem = anyhow!("That text is too long, so nothing was saved. Go back and shorten it.");
        return Err(Problem(StatusCode::PAYLOAD_TOO_LARGE, problem));
    }
    Ok(next.run(Request::from_parts(head, form.into())).await)
}
