//! What the clients of HTTP services have in common: the connection, the service's clock, and downloads.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{DATE, HeaderMap};
use reqwest::{ClientBuilder, Proxy, Response};
use url::Url;

use super::{SendError, Sent};
use crate::base::clock::{self, Millis};
use crate::store::files;

/// For one upload or download.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A `Date` header counts whole seconds, so a smaller difference between the clocks says nothing.
const LEAST_SKEW: Millis = 2000;

/// `proxy` is the setting of that name in the section of `channel`.
pub fn client(channel: &str, proxy: Option<&Url>) -> Result<ClientBuilder> {
    let client = ClientBuilder::new().connect_timeout(CONNECT_TIMEOUT);
    let Some(proxy) = proxy else { return Ok(client) };
    let unusable = || format!("`{channel}.proxy` is not the address of a proxy, such as http://localhost:3128");
    Ok(client.proxy(Proxy::all(proxy.as_str()).with_context(unusable)?))
}

/// A service dates messages by its own clock, which its answers show.
#[derive(Default)]
pub struct ServiceClock {
    ahead_by: Cell<Millis>,
}

impl ServiceClock {
    pub fn learn_from(&self, headers: &HeaderMap) {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let Some(date) = headers.get(DATE).and_then(|date| parser.parse_timestamp(date).ok()) else { return };
        let skew = date.as_millisecond() - clock::now();
        self.ahead_by.set(if skew.abs() > LEAST_SKEW { skew } else { 0 });
    }

    /// What the service's clock showed when ours showed `ours`.
    pub fn at(&self, ours: Millis) -> Millis {
        ours + self.ahead_by.get()
    }
}

/// Refuses a file that is too large to keep.
pub fn check_size(bytes: u64) -> Sent {
    match bytes > files::MAX_BYTES {
        true => Err(SendError::Refused(format!("it is larger than the limit of {} MB", files::MAX_BYTES >> 20))),
        false => Ok(()),
    }
}

/// The body, which is given up as soon as it is too large. `broken` words a connection that breaks.
pub async fn download(mut response: Response, broken: impl Fn(reqwest::Error) -> SendError) -> Sent<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(&broken)? {
        check_size((bytes.len() + chunk.len()) as u64)?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_services_clock_is_taken_from_the_last_answer_that_had_a_date() {
        let (service, mut headers) = (ServiceClock::default(), HeaderMap::new());
        headers.insert(DATE, "Sun, 09 Sep 2001 01:46:40 GMT".parse().unwrap());
        let before = clock::now();
        service.learn_from(&headers);
        service.learn_from(&HeaderMap::new());
        assert!((service.at(before)..=service.at(clock::now())).contains(&1_000_000_000_000));
    }
}
