//! Property tests of the words of a reminder.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::fuzz_inputs::{seeded, soup_of_at_most};

const WORDS: &str = "me ¦to ¦about ¦tea ¦İ ¦in ¦on ¦at ¦today ¦tomorrow ¦Friday ¦sun ¦9 ¦9am ¦17:30 ¦noon ¦20m ¦-1h ¦2 days ¦\
    9999999h ¦2027-03-28 ¦29.03.2027 ¦, ¦ago ";

/// Any minute of a week in which the clocks change.
fn now() -> impl Strategy<Value = ZonedDateTime> {
    let monday: ZonedDateTime = "2027-03-22T00:00+01:00[Europe/Berlin]".parse().unwrap();
    (0..7 * 24 * 60_i64).prop_map(move |minutes| monday.checked_add(minutes.minutes()).unwrap())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_reminder_lies_ahead_and_is_about_something(words in soup_of_at_most(7, WORDS), now in now()) {
        if let Reading::Clear(at, what) = read(&words, &now) {
            prop_assert!(at > now.timestamp() && !what.is_empty(), "{what:?} at {at}");
            prop_assert!(what.split(' ').all(|word| words.contains(word)));
        }
    }

    #[test]
    fn every_time_that_is_offered_sets_the_reminder_on_its_day(
        named in select(&["", "today", "tomorrow", "on friday", "sun"][..]),
        hour in select(&["", "at 9", "at 12", "at 15"][..]),
        now in now(),
    ) {
        let Reading::Unclear { what, day, times } = read(&format!("{named} {hour} call Ada"), &now) else {
            return Err(TestCaseError::fail("it was not asked about"));
        };
        prop_assert!(!times.is_empty());
        for time in times {
            let reading = read(&format!("{what} {day} {time}"), &now);
            let Reading::Clear(at, what) = &reading else { return Err(TestCaseError::fail(format!("{time}: {reading:?}"))) };
            prop_assert_eq!(what, "call Ada", "{}", time);
            prop_assert!(day != "today" || at.to_zoned_datetime(now.time_zone().clone()).date() == now.date());
        }
    }
}
