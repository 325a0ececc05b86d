//! When things are due. These are pure functions of a time and a zone.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime};

#[derive(Clone, Debug)]
pub enum Timing {
    At(Timestamp),
    /// Days and weeks are those of the calendar, so the time of day holds across a clock change.
    Every(Span),
    Cron(Box<Cron>),
}

impl Timing {
    pub fn cron(expression: &str) -> Result<Self> {
        // A job for every hour goes by real time. Any other runs once in an hour that is skipped or doubled.
        let every_hour = expression.split_whitespace().nth(1).is_none_or(|hours| hours == "*");
        let rule = if every_hour { FixedTimeRule::NoWildcard } else { FixedTimeRule::All };
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).fixed_time_rule(rule).build();
        let cron = parser.parse(expression.trim()).ok().with_context(|| {
            format!(
                "`{expression}` is not a valid cron expression. It needs five fields: minute (0-59), hour (0-23), \
                 day (1-31), month (1-12) and weekday (0-7). For example, `0 9 * * 1-5` is 09:00 on weekdays"
            )
        })?;
        Ok(Self::Cron(Box::new(cron)))
    }

    pub fn every(text: &str) -> Result<Self> {
        let span = span(text).filter(|span| length(*span) >= Some(Duration::from_secs(1)));
        span.map(Self::Every)
            .with_context(|| format!("`{text}` is not an interval such as `90s`, `2h` or `1d`; for months, use cron"))
    }

    /// The first due time after `after`. An interval counts from `start`.
    pub fn next(&self, after: Timestamp, start: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::At(at) => Some(*at).filter(|at| *at > after),
            Self::Cron(cron) => {
                let after = Timestamp::from_second(after.as_second()).ok()?.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&after, false).ok().map(|next| next.timestamp())
            }
            Self::Every(step) => {
                let (start, elapsed) =
                    (start.to_zoned_datetime(zone.clone()), after.duration_since(start).as_secs_f64());
                let nearly = (elapsed / length(*step)?.as_secs_f64()) as i64 - 1;
                let mut times =
                    (nearly.max(1)..).map_while(|count| start.checked_add(step.checked_mul(count).ok()?).ok());
                times.find(|time| time.timestamp() > after).map(|time| time.timestamp())
            }
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::At(_) => "Once".into(),
            Self::Every(step) => format!("Every {step:#}"),
            Self::Cron(cron) => cron.describe().trim_end_matches('.').to_owned(),
        }
    }
}

fn span(text: &str) -> Option<Span> {
    text.trim().to_lowercase().parse().ok()
}

fn length(span: Span) -> Option<Duration> {
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// RFC 3339, or a date and time in `zone`. A date alone has the time `otherwise`.
pub fn absolute(text: &str, zone: &TimeZone, otherwise: Option<Time>) -> Result<Timestamp> {
    let text = text.trim();
    if let Ok(exact) = text.parse() {
        return Ok(exact);
    }
    let local = match text.contains(':') {
        true => text.parse::<DateTime>().ok().or(spelt_otherwise(text)?),
        false => text.parse::<Date>().ok().zip(otherwise).map(|(date, time)| DateTime::from_parts(date, time)),
    };
    let local = local.with_context(|| format!("`{text}` is not a date and time such as `2027-03-01 09:00`"))?;
    Ok(local.to_zoned_datetime(zone.clone())?.timestamp())
}

/// A date in another usual spelling, with a time of day. One that can be read in two ways is refused.
fn spelt_otherwise(text: &str) -> Result<Option<DateTime>> {
    const DATES: [&str; 8] =
        ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
    let read = |date: &&str| DateTime::strptime(format!("{date} %H:%M"), text.replace(',', "")).ok();
    let readings: BTreeSet<_> = DATES.iter().filter_map(read).filter(|at| at.year() >= 1000).collect();
    ensure!(
        readings.len() < 2,
        "in `{text}`, it is unclear which number is the day and which the month; write it like `2027-03-01 09:00`"
    );
    Ok(readings.into_iter().next())
}

/// In how many days the day is that `words` begin with, and the rest of them.
pub fn day_in(words: &str, today: Date) -> (Option<i64>, &str) {
    const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let bare = words.trim_start_matches("on ");
    let (first, rest) = bare.split_once(' ').unwrap_or((bare, ""));
    let weekday =
        (0..).zip(WEEKDAYS).find(|(_, name)| *name == first || name.get(..3) == Some(first)).map(|(index, _)| index);
    let days = match first {
        "today" => Some(0),
        "tomorrow" => Some(1),
        _ => weekday.map(|index: i64| (index - i64::from(today.weekday().to_monday_zero_offset())).rem_euclid(7)),
    };
    (days, if days.is_some() { rest.trim() } else { words })
}

/// Also takes a delay such as `20m`, and a time of day or of the week, which means its next coming.
pub fn moment(text: &str, now: &ZonedDateTime, otherwise: Option<Time>) -> Result<Timestamp> {
    let words = text.trim().to_lowercase();
    let (named_day, clock) = day_in(&words, now.date());
    let (day, clock) =
        (named_day.unwrap_or(0), clock.trim_start_matches("at ").replace("noon", "12:00").replace("midnight", "00:00"));
    let compact = clock.replace(' ', "");
    let time_of_day =
        ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I%p"].iter().find_map(|format| Time::strptime(format, &compact).ok());
    let on = |days: i64, time| {
        now.date().checked_add(Span::new().days(days))?.to_datetime(time).to_zoned_datetime(now.time_zone().clone())
    };
    let at = match (time_of_day, span(words.trim_start_matches("in "))) {
        (Some(time), _) if on(day, time)? > *now => on(day, time)?.timestamp(),
        (Some(_), _) if words.starts_with("today") => bail!("`{text}` is in the past"),
        (Some(time), _) => on(if named_day.is_some() { 7 } else { 1 }, time)?.timestamp(),
        (None, Some(delay)) => now.checked_add(delay)?.timestamp(),
        (None, None) => absolute(text, now.time_zone(), otherwise)
            .map_err(|error| anyhow!("{error}. You can also give a time such as `09:00`, or a delay such as `20m`"))?,
    };
    ensure!(at > now.timestamp(), "`{text}` is in the past");
    Ok(at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn times(timing: &Timing, zone: &TimeZone, from: Timestamp) -> impl Iterator<Item = ZonedDateTime> {
        let next = move |after: &Timestamp| timing.next(*after, from, zone);
        std::iter::successors(next(&from), next).map(|time| time.to_zoned_datetime(zone.clone()))
    }

    #[test]
    fn local_time_holds_across_clock_changes() {
        let (spring, autumn) = ("2027-03-27T12:00+01:00", "2027-10-30T12:00+02:00");
        for (timing, from, expected) in [
            (Timing::cron("30 2 * * *"), spring, "28 03:00+02, 29 02:30+02, 30 02:30+02"),
            (Timing::cron("30 2 * * *"), autumn, "31 02:30+02, 01 02:30+01, 02 02:30+01"),
            (Timing::cron("*/30 2 * * *"), autumn, "31 02:00+02, 31 02:30+02, 01 02:00+01"),
            (Timing::cron("0 2,14 * * *"), spring, "27 14:00+01, 28 03:00+02, 28 14:00+02"),
            (Timing::cron("0 * * * *"), "2027-10-31T01:30+02:00", "31 02:00+02, 31 02:00+01, 31 03:00+01"),
            (Timing::cron("0 9 * * MON-fri"), spring, "29 09:00+02, 30 09:00+02, 31 09:00+02"),
            (Timing::every("1d"), spring, "28 12:00+02, 29 12:00+02, 30 12:00+02"),
            (Timing::every("12H"), spring, "28 00:00+01, 28 13:00+02, 29 01:00+02"),
            (Timing::cron("0 0 30 2 *"), spring, ""),
        ] {
            let (timing, zone) = (timing.unwrap(), TimeZone::get("Europe/Berlin").unwrap());
            let found =
                times(&timing, &zone, from.parse().unwrap()).take(3).map(|it| it.strftime("%d %H:%M%:::z").to_string());
            assert_eq!(found.collect::<Vec<_>>().join(", "), expected);
        }
    }

    #[test]
    fn a_moment_may_be_given_in_any_usual_way() {
        let now: ZonedDateTime = "2027-03-27T12:00+01:00[Europe/Berlin]".parse().unwrap();
        let read = |text| moment(text, &now, None).map(|at| at.strftime("%d %H:%M").to_string());
        for (text, expected_in_utc) in [
            ("20m", "27 11:20"),
            ("in 2 hours", "27 13:00"),
            ("13:00", "27 12:00"),
            ("9:00", "28 07:00"),
            ("5 PM", "27 16:00"),
            ("tomorrow 13:00", "28 11:00"),
            ("2027-03-29 09:00", "29 07:00"),
            ("29 Mar 2027 09:00", "29 07:00"),
            ("March 29, 2027 09:00", "29 07:00"),
            ("29.03.2027 09:00", "29 07:00"),
            ("3/29/2027 09:00", "29 07:00"),
            ("2027/03/29 09:00", "29 07:00"),
            ("2027-03-29T09:00:00-04:00", "29 13:00"),
        ] {
            assert_eq!(read(text).unwrap(), expected_in_utc, "{text}");
        }
        for doubtful in ["2027-03-29", "01/04/2027 09:00", "20", "2020-01-01 09:00", "soon"] {
            assert!(read(doubtful).is_err(), "{doubtful}");
        }
        assert!(
            Timing::cron("* * * * * *").is_err() && Timing::every("0s").is_err() && Timing::every("1 month").is_err()
        );
    }

    const ZONES: [&str; 7] = [
        "UTC",
        "Europe/Berlin",
        "America/New_York",
        "America/Santiago",
        "Australia/Lord_Howe",
        "Asia/Kathmandu",
        "Africa/Cairo",
    ];

    proptest! {
        #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_daily_job_runs_once_on_each_day_of_a_year(zone in prop::sample::select(&ZONES[..]), hour in 0..4_i8, minute in 0..60_i8) {
            let (zone, cron) = (TimeZone::get(zone).unwrap(), Timing::cron(&format!("{minute} {hour} * * *")).unwrap());
            let runs: Vec<_> = times(&cron, &zone, "2027-01-01T12:00Z".parse().unwrap()).take(370).collect();
            prop_assert!(runs.windows(2).all(|pair| pair[0].date().tomorrow().unwrap() == pair[1].date()));
            prop_assert!(runs.iter().filter(|run| (run.hour(), run.minute()) != (hour, minute)).count() <= 1);
        }

        #[test]
        fn an_interval_gives_the_same_times_from_wherever_it_is_asked(
            zone in prop::sample::select(&ZONES[..]),
            step in prop::sample::select(&["7h", "1d", "1w", "1d 90m"][..]),
            asked in 0..30_000_000_i64,
        ) {
            let (zone, every, start) = (TimeZone::get(zone).unwrap(), Timing::every(step).unwrap(), "2027-01-01T01:30Z".parse::<Timestamp>().unwrap());
            let asked = Timestamp::from_second(start.as_second() + asked).unwrap();
            prop_assert_eq!(every.next(asked, start, &zone), times(&every, &zone, start).map(|it| it.timestamp()).find(|it| *it > asked));
        }
    }
}
