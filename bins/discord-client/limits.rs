//! Discord's rate limits, as its answers announce them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::time::{Instant, sleep};

/// Discord's ceiling is 50.
const CALLS_A_SECOND: u32 = 40;
/// A longer wait is left to the caller, who may have something better to do.
const PATIENCE: Duration = Duration::from_secs(6);

pub struct Route {
    /// The method and the path, without ids.
    shape: String,
    /// The channel or server, each of which has limits of its own.
    subject: String,
}

impl Route {
    pub fn of(method: &str, path: &str) -> Self {
        let parts: Vec<_> = path.split('?').next().unwrap_or_default().split('/').collect();
        let is_id = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
        match parts[..] {
            ["interactions", ..] => Self { shape: "interactions".into(), subject: String::new() },
            _ => Self {
                shape: parts
                    .iter()
                    .filter(|part| !is_id(part))
                    .fold(method.to_owned(), |shape, part| shape + "/" + part),
                subject: parts.iter().copied().find(is_id).unwrap_or_default().to_owned(),
            },
        }
    }
}

#[derive(Clone, Copy)]
struct Window {
    remaining: u32,
    ends: Instant,
}

#[derive(Default)]
struct Known {
    /// Several routes can share a bucket.
    buckets: HashMap<String, String>,
    /// By bucket and subject.
    windows: HashMap<(String, String), Window>,
    global: Option<Window>,
}

impl Known {
    fn key(&self, route: &Route) -> (String, String) {
        (self.buckets.get(&route.shape).unwrap_or(&route.shape).clone(), route.subject.clone())
    }

    /// Counts a call, or says how long it must wait.
    fn take(&mut self, route: &Route, now: Instant) -> Option<Duration> {
        self.windows.retain(|_, window| window.ends > now);
        self.global.take_if(|window| window.ends <= now);
        let key = self.key(route);
        let global =
            self.global.get_or_insert(Window { remaining: CALLS_A_SECOND, ends: now + Duration::from_secs(1) });
        let mut windows = [Some(global), self.windows.get_mut(&key)];
        let wait = windows.iter().flatten().filter(|it| it.remaining == 0).map(|it| it.ends - now).max();
        if wait.is_none() {
            windows.iter_mut().flatten().for_each(|window| window.remaining -= 1);
        }
        wait
    }
}

#[derive(Default)]
pub struct Limits(RefCell<Known>);

impl Limits {
    /// Waits until a call may go, or gives the wait if it is long.
    pub async fn admit(&self, route: &Route) -> Result<(), Duration> {
        loop {
            let wait = self.0.borrow_mut().take(route, Instant::now());
            match wait {
                None => return Ok(()),
                Some(wait) if wait > PATIENCE => return Err(wait),
                Some(wait) => sleep(wait).await,
            }
        }
    }

    pub fn note(&self, route: &Route, headers: &HeaderMap) {
        let mut known = self.0.borrow_mut();
        if let Some(bucket) = header(headers, "x-ratelimit-bucket") {
            known.buckets.insert(route.shape.clone(), bucket);
        }
        let lasts = header(headers, "x-ratelimit-reset-after").and_then(seconds);
        if let (Some(remaining), Some(lasts)) = (header(headers, "x-ratelimit-remaining"), lasts) {
            let key = known.key(route);
            known.windows.insert(key, Window { remaining, ends: Instant::now() + lasts });
        }
    }

    /// Takes in a "too many requests", and gives the wait that it asks for.
    pub fn throttled(&self, route: &Route, headers: &HeaderMap, body: &Value) -> Duration {
        let asked = body["retry_after"].as_f64().or_else(|| header(headers, "retry-after"));
        let wait = asked.and_then(seconds).unwrap_or(Duration::from_secs(5));
        let (mut known, window) = (self.0.borrow_mut(), Window { remaining: 0, ends: Instant::now() + wait });
        // An answer that is not JSON is the firewall's, which blocks every route.
        if body["global"] == true || body.is_null() {
            known.global = Some(window);
        } else {
            let key = known.key(route);
            known.windows.insert(key, window);
        }
        wait
    }
}

fn header<T: std::str::FromStr>(headers: &HeaderMap, name: &str) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

fn seconds(given: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(given.min(86_400.0)).ok()
}
