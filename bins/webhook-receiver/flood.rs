//! How many calls a webhook takes. Each has its own allowance, so that a noisy one silences no other.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

pub const WINDOW: Duration = Duration::from_secs(60);
const MOST_IN_WINDOW: usize = 30;
/// Calls may also come steadily, and yet faster than the agent works.
pub const MOST_WAITING: usize = 100;

#[derive(Default)]
pub struct Rates(HashMap<String, Recent>);

#[derive(Default)]
struct Recent {
    admitted: VecDeque<Instant>,
    /// A flood gets one line in the log.
    is_refusing: bool,
}

impl Rates {
    pub fn admit(&mut self, name: &str, now: Instant) -> bool {
        let recent = self.0.entry(name.to_owned()).or_default();
        recent.admitted.retain(|at| now.duration_since(*at) < WINDOW);
        let is_full = recent.admitted.len() >= MOST_IN_WINDOW;
        if !is_full {
            recent.admitted.push_back(now);
        } else if !recent.is_refusing {
            tracing::warn!("refusing calls of {name}, as it has had {MOST_IN_WINDOW} within a minute");
        }
        recent.is_refusing = is_full;
        !is_full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_calls_do_not_prolong_the_wait() {
        let (mut rates, start) = (Rates::default(), Instant::now());
        let mut admitted = |at| (0..100).filter(|_| rates.admit("ci", at)).count();
        assert_eq!([start, start + WINDOW / 2, start + WINDOW].map(&mut admitted), [30, 0, 30]);
    }
}
