//! `/remind`: a reminder with no model call, and the buttons that come with it.

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use shared::base::{clock, text};
use shared::store::schedule::{Schedule, timing};

use super::{Call, Response};
use crate::limits::schedules;
use crate::prompts::Picker;
use crate::store::reminders::{self, Sent};

/// As in "on friday at 9:30 am".
const MOST_WORDS_OF_TIME: usize = 5;

#[derive(Debug, PartialEq)]
enum Reading {
    Clear(Timestamp, String),
    /// What to remind of, with the day if one was named, and the times to offer.
    Unclear {
        what: String,
        day: String,
        times: Vec<String>,
    },
}

pub fn remind(call: &Call) -> Result<Response> {
    let (words, number) = match call.arguments.rsplit_once(" id:") {
        Some((words, number)) if number.parse::<u64>().is_ok() => (words, number.parse().ok()),
        _ => (call.arguments, None),
    };
    let now = call.store().settings().now();
    let (first, rest) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    let sent = || {
        reminders::find(call.store(), &call.message.from, number)?
            .context("I no longer have that reminder. /remind sets a new one.")
    };
    match (first.to_lowercase().as_str(), rest.trim()) {
        ("", _) => {
            return Ok(Picker::asking("What should I remind you of, and when? For example: 20m tea", "/remind").into());
        }
        ("done", "") => return done(call, &sent()?),
        ("again", "tomorrow") => {
            let sent = sent()?;
            let time = Timestamp::from_millisecond(sent.at)?.to_zoned_datetime(now.time_zone().clone()).time();
            let at = now.date().checked_add(1.day())?.to_datetime(time).to_zoned_datetime(now.time_zone().clone())?;
            return again(call, &sent, at.timestamp());
        }
        ("again", when) if let Ok(at) = timing::moment(when, &now, None) => return again(call, &sent()?, at),
        _ => {}
    }
    // From when it was asked for, so that a crash cannot set it twice.
    let asked = Timestamp::from_millisecond(call.message.timestamp)
        .ok()
        .filter(|_| clock::since(call.message.timestamp).as_secs() < 5);
    match read(words, &asked.map_or(now.clone(), |at| at.to_zoned_datetime(now.time_zone().clone()))) {
        Reading::Clear(at, what) => set(call, None, &what, at),
        Reading::Unclear { what, .. } if what.is_empty() => {
            Ok(Picker::asking("What should I remind you of?", format!("/remind {words}")).into())
        }
        Reading::Unclear { what, day, times } => {
            let question =
                format!("When should I remind you of {}? Pick a time, or write one such as 17:30.", text::code(&what));
            Ok(Picker::completing(&question, format!("/remind {what} {day}").trim_end(), times).into())
        }
    }
}

/// The time may come first or last.
fn read(text: &str, now: &ZonedDateTime) -> Reading {
    let is_one_of = |word: &&str, fillers: &[&str]| fillers.iter().any(|it| it.eq_ignore_ascii_case(word));
    let words: Vec<_> = text.split_whitespace().skip_while(|word| is_one_of(word, &["me"])).collect();
    let subject = |words: &[&str]| {
        words.iter().copied().skip_while(|it| is_one_of(it, &["to", "about", "of"])).collect::<Vec<_>>().join(" ")
    };
    let lengths = || (1..=MOST_WORDS_OF_TIME.min(words.len())).rev();
    let first = lengths().map(|length| words.split_at(length));
    let last = lengths().map(|length| words.split_at(words.len() - length)).map(|(what, when)| (when, what));
    let splits: Vec<_> = first
        .chain(last)
        .map(|(when, what)| (when.join(" ").trim_end_matches([',', '.', ':']).to_lowercase(), subject(what)))
        .collect();
    if let Some((at, what)) =
        splits.iter().find_map(|(when, what)| Some((timing::moment(when, now, None).ok()?, what.clone())))
    {
        // "tomorrow call Ada at 9am" has its day at one end, and its time at the other.
        let lower = what.to_lowercase();
        let (days, _) = timing::day_in(&lower, now.date());
        let (day, rest) = what.split_once(' ').filter(|_| days.is_some()).unwrap_or(("", &what));
        let time = at.to_zoned_datetime(now.time_zone().clone()).strftime("%H:%M").to_string();
        let (at, what) = match timing::moment(&format!("{day} {time}"), now, None).ok().filter(|_| !day.is_empty()) {
            Some(on_day) => (on_day, subject(&rest.split(' ').collect::<Vec<_>>())),
            None => (at, what.clone()),
        };
        return match what.is_empty() {
            true => Reading::Unclear { what, day: String::new(), times: Vec::new() },
            false => Reading::Clear(at, what),
        };
    }
    let partial = splits.into_iter().find_map(|(when, what)| {
        let (days, rest) = timing::day_in(&when, now.date());
        let hour = rest
            .trim_start_matches("at ")
            .parse::<u8>()
            .ok()
            .filter(|hour| (1..=23).contains(hour) && (days.is_some() || rest.starts_with("at ")));
        let day = when.strip_suffix(rest)?.trim().to_owned();
        ((days.is_some() && rest.is_empty()) || hour.is_some()).then_some((what, day, hour))
    });
    let (what, day, hour) = partial.unwrap_or((subject(&words), String::new(), None));
    let mut times = match (hour, day.is_empty()) {
        (Some(hour @ ..=12), _) => vec![format!("{hour}am"), format!("{hour}pm")],
        (Some(hour), _) => vec![format!("{hour}:00")],
        (None, false) => ["9:00", "12:00", "18:00"].map(String::from).into(),
        (None, true) => Vec::new(),
    };
    times.retain(|time| timing::moment(&format!("{day} {time}"), now, None).is_ok());
    if times.is_empty() {
        let times = ["in 10 minutes", "in 1 hour", "tomorrow 9:00"].map(String::from).into();
        return Reading::Unclear { what, day: String::new(), times };
    }
    Reading::Unclear { what, day, times }
}

fn set(call: &Call, name: Option<&str>, what: &str, at: Timestamp) -> Result<Response> {
    let (all, zone) = (call.store().schedules(), &call.store().settings().timezone);
    let mut schedule = Schedule { at: Some(at.to_string()), text: Some(what.to_owned()), ..Schedule::default() };
    schedule.deliver_in(&call.message.from);
    schedule.set_lane(&call.lane);
    let is_twin = |other: &Schedule| {
        (&other.text, &other.to) == (&schedule.text, &schedule.to)
            && other.at.as_ref().is_some_and(|it| it.parse().ok() == Some(at))
    };
    if !schedules::of_lane(&all, &call.lane).any(|entry| is_twin(&entry.schedule)) {
        schedules::add(&all, name, schedule)?;
    }
    let (at, today) = (at.to_zoned_datetime(zone.clone()), call.store().settings().now().date());
    let day = match at.date().since(today)?.get_days() {
        0 => "today".to_owned(),
        1 => "tomorrow".to_owned(),
        _ if at.year() == today.year() => at.strftime("on %A %-d %B").to_string(),
        _ => at.strftime("on %A %-d %B %Y").to_string(),
    };
    Ok(format!("I will remind you {day} at {}: {}", at.strftime("%H:%M"), text::literal(&text::excerpt(what, 200)))
        .into())
}

/// A reminder is put off once, however often its buttons are tapped.
fn snoozed_name(sent: &Sent) -> String {
    format!("reminder-{}-again", sent.number)
}

fn cancel_snooze(call: &Call, sent: &Sent) -> Result<()> {
    let (all, name) = (call.store().schedules(), snoozed_name(sent));
    all.changed_at(&name).map_or(Ok(()), |_| all.remove(&name))
}

fn again(call: &Call, sent: &Sent, at: Timestamp) -> Result<Response> {
    ensure!(at > Timestamp::now(), "That time has passed. Give a time in the future.");
    cancel_snooze(call, sent)?;
    set(call, Some(&snoozed_name(sent)), &sent.text, at)
}

fn done(call: &Call, sent: &Sent) -> Result<Response> {
    cancel_snooze(call, sent)?;
    Ok(format!("✅ Done: {}", text::literal(&text::excerpt(&sent.text, 200))).into())
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_may_come_first_or_last_and_an_unclear_one_is_asked_about() {
        let now: ZonedDateTime = "2027-03-24T12:00+00:00[UTC]".parse().unwrap();
        for (words, expected) in [
            ("20m tea", "Wed 12:20 tea"),
            ("1h 30m 5 eggs", "Wed 13:30 5 eggs"),
            ("tomorrow 9am call the bank", "Thu 09:00 call the bank"),
            ("me on Friday at 9:30 pm to call Ada", "Fri 21:30 call Ada"),
            ("me to stretch in 20 minutes", "Wed 12:20 stretch"),
            ("tomorrow call Ada at 3pm", "Thu 15:00 call Ada"),
            ("wednesday 9am bins", "Wed 09:00 bins"),
            ("tomorrow call Ada", "call Ada? tomorrow 9:00, 12:00, 18:00"),
            ("tomorrow at 9 call Ada", "call Ada? tomorrow 9am, 9pm"),
            ("buy 5 eggs", "buy 5 eggs?  in 10 minutes, in 1 hour, tomorrow 9:00"),
            ("20m", "?  "),
        ] {
            let shown = match read(words, &now) {
                Reading::Clear(at, what) => format!("{} {what}", at.strftime("%a %H:%M")),
                Reading::Unclear { what, day, times } => format!("{what}? {day} {}", times.join(", ")),
            };
            assert_eq!(shown, expected);
        }
    }
}
