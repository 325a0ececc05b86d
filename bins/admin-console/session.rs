//! A browser's sign-in.
//!
//! Browsers send a cookie to every port of a host, so any server on 127.0.0.1 could receive ours. The cookie therefore
//! counts only under a path that nobody can guess, and is only sent there. Pages are written for the plain paths, and
//! get that prefix on their way out.

use std::sync::LazyLock;

use axum::body::Body;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use regex_lite::Regex;

use crate::digest::digest;

const COOKIE_SECONDS: u32 = 30 * 86_400;

/// A `<` in text is always escaped, so this finds only real links to ourselves.
static OWN_LINK: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(<[a-z]+\s[^>]*?\b(?:href|action|src)=")/([^/])"#).ok());

pub struct Session {
    prefix: String,
    pub cookie: String,
}

impl Session {
    pub fn of(key: &str) -> Self {
        let [prefix, cookie] = ["path", "session"].map(|purpose| digest(&format!("{purpose} {key}")));
        Self { prefix: format!("/s/{}", &prefix[..32]), cookie: format!("tinyclaw={cookie}") }
    }

    pub fn begin(&self) -> Response {
        let cookie =
            format!("{}; HttpOnly; SameSite=Strict; Path={}/; Max-Age={COOKIE_SECONDS}", self.cookie, self.prefix);
        ([(header::SET_COOKIE, cookie)], Redirect::to(&format!("{}/", self.prefix))).into_response()
    }

    /// The address without the prefix, if it has ours.
    pub fn plain(&self, address: &Uri) -> Option<Uri> {
        let (prefix, rest) = address.path_and_query()?.as_str().split_at_checked(self.prefix.len())?;
        (digest(prefix) == digest(&self.prefix)).then(|| rest.parse().ok()).flatten()
    }

    /// Keeps the browser under the prefix.
    pub async fn prefixed(&self, response: Response) -> Response {
        let (mut head, body) = response.into_parts();
        let location = head
            .headers
            .get(header::LOCATION)
            .and_then(|it| format!("{}{}", self.prefix, it.to_str().ok()?).parse().ok());
        if let Some(location) = location {
            head.headers.insert(header::LOCATION, location);
        }
        if !head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
            return Response::from_parts(head, body);
        }
        let (Ok(page), Some(link)) = (axum::body::to_bytes(body, usize::MAX).await, &*OWN_LINK) else {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        };
        let page = link.replace_all(&String::from_utf8_lossy(&page), format!("${{1}}{}/$2", self.prefix)).into_owned();
        head.headers.remove(header::CONTENT_LENGTH);
        Response::from_parts(head, Body::from(page))
    }
}
