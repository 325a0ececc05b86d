//! Flood limits.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::refusal::{Outcome, Refusal};

/// Calls that count against the same limits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Traffic {
    /// Sends and edits.
    Messages,
    /// Chat actions and drafts.
    Activity,
}

#[derive(Default)]
pub struct Rates {
    pub enforced: bool,
    admitted: HashMap<(i64, Traffic), Vec<Instant>>,
}

impl Rates {
    /// Counts a call, or refuses it with the time until it would fit.
    pub fn admit(&mut self, chat: i64, traffic: Traffic, now: Instant) -> Outcome<()> {
        if !self.enforced {
            return Ok(());
        }
        let calls_per_seconds: &[(usize, u64)] = match traffic {
            Traffic::Messages if chat < 0 => &[(3, 3), (20, 60)],
            Traffic::Messages => &[(3, 3)],
            Traffic::Activity => &[(20, 5)],
        };
        let admitted = self.admitted.entry((chat, traffic)).or_default();
        let free_at = calls_per_seconds
            .iter()
            .filter_map(|&(calls, seconds)| Some(*admitted.iter().nth_back(calls - 1)? + Duration::from_secs(seconds)))
            .max();
        if let Some(free_at) = free_at.filter(|free_at| *free_at > now) {
            return Err(Refusal::retry_after((free_at - now).as_secs_f64().ceil() as u64));
        }
        admitted.push(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_a_second_suits_a_private_chat_but_not_a_group() {
        let mut rates = Rates { enforced: true, ..Rates::default() };
        let start = Instant::now();
        let mut send = |chat, second| rates.admit(chat, Traffic::Messages, start + Duration::from_secs(second));
        for second in 0..20 {
            assert_eq!((send(1, second), send(-1, second)), (Ok(()), Ok(())));
        }
        assert_eq!((send(1, 20), send(-1, 20)), (Ok(()), Err(Refusal::retry_after(40))));
        assert_eq!(send(1, 20), Err(Refusal::retry_after(1)));
    }
}
