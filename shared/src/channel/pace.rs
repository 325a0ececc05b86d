//! Staying within a chat's rates. Replies come first, and previews get what is left.

use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::Capabilities;

const REMEMBERED: usize = 64;
/// How long after a "too many requests" even the first part of a reply is paced.
const WARY: Duration = Duration::from_secs(600);
/// The service counts from when a call arrived, which is a little later.
const MARGIN: Duration = Duration::from_millis(100);

/// At most this many calls in this time.
#[derive(Clone, Copy)]
pub struct Rate(pub usize, pub Duration);

#[derive(Default)]
pub struct Pace {
    /// The newest first.
    calls: VecDeque<Instant>,
    throttled_at: Option<Instant>,
    previews_from: Option<Instant>,
}

impl Pace {
    /// Services put up with short bursts, so an answer waits only where this one has objected.
    pub fn reply_may_go(&self, rates: &[Rate], is_first_part: bool, now: Instant) -> Instant {
        let wary = self.throttled_at.is_some_and(|at| now < at + WARY);
        if is_first_part && !wary { now } else { self.room_at(rates, |calls| calls, now) }
    }

    /// A third of each rate is left for replies.
    pub fn preview_may_go(&self, rates: &[Rate], now: Instant) -> Instant {
        self.room_at(rates, |calls| calls - calls / 3, now).max(self.previews_from.unwrap_or(now))
    }

    fn room_at(&self, rates: &[Rate], share: fn(usize) -> usize, now: Instant) -> Instant {
        let free_at =
            |Rate(calls, window): &Rate| Some(*self.calls.get(share(*calls).saturating_sub(1))? + *window + MARGIN);
        rates.iter().filter_map(free_at).fold(now, Instant::max)
    }

    pub fn count_call(&mut self, now: Instant) {
        self.calls.push_front(now);
        self.calls.truncate(REMEMBERED);
    }

    pub fn throttled(&mut self, now: Instant) {
        self.throttled_at = Some(now);
    }

    pub fn hold_previews(&mut self, until: Instant) {
        self.previews_from = self.previews_from.max(Some(until));
    }
}

#[derive(Default)]
pub struct Paces(RefCell<HashMap<String, Pace>>);

impl Paces {
    pub fn of(&self, chat: &Capabilities) -> RefMut<'_, Pace> {
        RefMut::map(self.0.borrow_mut(), |all| all.entry(chat.pool.clone()).or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn previews_leave_room_for_the_reply() {
        let (rates, now, mut pace) = ([Rate(3, Duration::from_secs(3))], Instant::now(), Pace::default());
        let later = now + Duration::from_secs(3) + MARGIN;
        (0..2).for_each(|_| pace.count_call(now));
        assert_eq!((pace.preview_may_go(&rates, now), pace.reply_may_go(&rates, false, now)), (later, now));
        pace.count_call(now);
        assert_eq!((pace.reply_may_go(&rates, true, now), pace.reply_may_go(&rates, false, now)), (now, later));
        pace.throttled(now);
        assert_eq!(pace.reply_may_go(&rates, true, now), later);
    }
}
