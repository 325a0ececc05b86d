//! How often each guest has made the owner's phone ring with a request for approval.

use std::collections::HashMap;
use std::time::Duration;

use shared::store::guests::REQUESTS_AN_HOUR;
use tokio::time::Instant;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct GuestRequests(HashMap<String, Vec<Instant>>);

impl GuestRequests {
    /// Counts one more request, unless the guest has had their share.
    pub fn admit(&mut self, guest: &str, now: Instant) -> bool {
        let recent = self.0.entry(guest.to_owned()).or_default();
        recent.retain(|at| now < *at + HOUR);
        let has_room = recent.len() < REQUESTS_AN_HOUR;
        if has_room {
            recent.push(now);
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_guest_has_a_share_for_each_hour() {
        let (mut requests, now) = (GuestRequests::default(), Instant::now());
        assert_eq!((0..30).filter(|_| requests.admit("a", now)).count(), REQUESTS_AN_HOUR);
        assert!(requests.admit("b", now) && requests.admit("a", now + HOUR));
    }
}
