//! Schedules on disk. What has run is kept apart in `state/`, so that a run never undoes an edit.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Rules, Schedule, Timing};
use crate::base::paths::file_name;
use crate::base::{clock, durable, fields, text, text_file};
use crate::config::home::Home;
use crate::config::lock::Lock;
use crate::config::settings::Settings;
use crate::config::state;
use crate::protocol::message::MessageId;

const VERSION: u64 = 1;
const MAX_BYTES: u64 = text_file::HANDWRITTEN_BYTES;
const SET_ASIDE: &str = "removed-schedules";
/// Fields for people's own use.
const IGNORED: [&str; 4] = ["name", "comment", "description", "$schema"];

/// What has become of a schedule. Only the `heartbeat` service writes this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The timing that the rest is about. A new one starts afresh.
    pub timing: String,
    pub start: Timestamp,
    /// All that was due until then has been enqueued or passed over.
    pub handled_until: Timestamp,
    pub was_paused: bool,
    /// The queue file of the latest run.
    pub in_queue: Option<String>,
    pub was_answered: bool,
    /// The latest run was enqueued well after it was due.
    pub was_late: bool,
    pub failures: u32,
    /// Why the latest of them failed.
    pub cause: String,
    /// The last run that was counted, so that a crash does not count it twice.
    pub last_outcome: MessageId,
    /// It failed too often, and rests until its file is no longer the one of this time.
    pub suspended_at: Option<Timestamp>,
}

/// A schedule that makes sense, as it stands now.
pub struct Entry {
    pub name: String,
    pub schedule: Schedule,
    pub rules: Rules,
    pub changed_at: Timestamp,
    pub progress: Progress,
}

impl Entry {
    /// Brings `stored` into line with an edit, so that neither a new timing nor a pause counts as missed runs.
    fn new(name: &str, schedule: Schedule, rules: Rules, changed_at: Timestamp, stored: Progress) -> Self {
        let timing = format!("{:?}", (&schedule.at, &schedule.every, &schedule.cron, &schedule.tz, schedule.since));
        let mut progress = stored;
        if progress.timing != timing {
            let start = schedule.since.unwrap_or(changed_at);
            let handled_until = match rules.timing {
                Timing::At(_) => Timestamp::UNIX_EPOCH,
                _ => start.max(changed_at),
            };
            progress = Progress { timing, start, handled_until, in_queue: progress.in_queue, ..Progress::default() };
        }
        if progress.suspended_at.take_if(|at| *at != changed_at).is_some() {
            progress.failures = 0;
        }
        let is_paused = schedule.paused || progress.suspended_at.is_some();
        let resumed = (std::mem::replace(&mut progress.was_paused, is_paused) && !is_paused).then_some(changed_at);
        if let (Some(resumed), None) = (resumed.max(schedule.resumed), &schedule.at) {
            progress.handled_until = progress.handled_until.max(resumed);
        }
        Self { name: name.to_owned(), schedule, rules, changed_at, progress }
    }

    /// It lies in the past if a run has been missed.
    pub fn next_due(&self) -> Option<Timestamp> {
        let Progress { start, handled_until, was_paused, .. } = self.progress;
        let next = self.rules.timing.next(handled_until, start, &self.rules.zone).filter(|_| !was_paused)?;
        self.rules.expires.is_none_or(|end| next.max(Timestamp::now()) <= end).then_some(next)
    }

    /// Such as `At 09:00, on Monday; next on Mon 4 Jan 09:00`.
    pub fn when(&self, settings: &Settings) -> String {
        let zone = &self.rules.zone;
        let elsewhere = zone
            .iana_name()
            .filter(|_| *zone != settings.timezone)
            .map(|name| format!(" ({name})"))
            .unwrap_or_default();
        let next = match self.next_due() {
            Some(next) => format!("next run {}", clock::local(next.as_millisecond(), zone)),
            None if self.progress.suspended_at.is_some() => {
                format!("paused because it kept failing, most recently with {}", text::code(&self.progress.cause))
            }
            None if self.schedule.paused => "paused".into(),
            None => "it will not run again".into(),
        };
        format!("{}{elsewhere}; {next}", self.rules.timing.describe())
    }

    pub fn describe(&self, settings: &Settings) -> String {
        let kind = if self.schedule.prompt.is_some() { "Runs" } else { "Reminds you of" };
        let words = text::code(&text::excerpt(self.schedule.words(), 80));
        let agent = self
            .schedule
            .agent
            .as_ref()
            .map(|name| format!(" with the agent {}", text::code(name)))
            .unwrap_or_default();
        let rules: Vec<_> = self.schedule.allow.iter().map(|rule| text::code(rule)).collect();
        let allowed =
            if rules.is_empty() { String::new() } else { format!(" It may use {} without asking.", rules.join(", ")) };
        format!("{}: {kind} {words}{agent}. {}.{allowed}", text::code(&self.name), self.when(settings))
    }
}

#[derive(Clone)]
pub struct Schedules<'a> {
    pub home: &'a Home,
    pub settings: &'a Settings,
}

impl Schedules<'_> {
    pub fn folder(home: &Home) -> PathBuf {
        home.root().join("schedules")
    }

    pub fn name_of(file: &std::ffi::OsStr) -> Option<&str> {
        file.to_str()?.strip_suffix(".json").filter(|name| !name.starts_with('.') && !name.is_empty())
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        ensure!(
            !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0']),
            "{} is not a valid name for a schedule",
            text::code(name)
        );
        Ok(Self::folder(self.home).join(format!("{name}.json")))
    }

    fn progress_path(&self, name: &str) -> PathBuf {
        let name = file_name(name);
        self.home.state("schedules").join(format!("{}.json", &name[name.len().saturating_sub(240)..]))
    }

    pub fn names(&self) -> Vec<String> {
        let files = Self::folder(self.home).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = files.filter_map(|file| Some(Self::name_of(&file.file_name())?.to_owned())).collect();
        names.sort_by(|a, b| natord::compare_ignore_case(a, b));
        names
    }

    /// Renaming counts, or a renamed file would seem to have missed every run since it was made.
    pub fn changed_at(&self, name: &str) -> Option<Timestamp> {
        let file = self.path(name).ok()?.metadata().ok()?;
        Timestamp::new(file.ctime(), file.ctime_nsec().try_into().ok()?).ok()
    }

    /// Whether or not it makes sense.
    pub fn as_written(&self, name: &str) -> Result<Schedule> {
        read_file(&self.path(name)?)
    }

    pub fn read(&self, name: &str) -> Result<Entry> {
        self.path(name)?;
        let changed_at = self.changed_at(name).with_context(|| format!("there is no schedule {}", text::code(name)))?;
        let read =
            self.as_written(name).and_then(|schedule| schedule.rules(self.settings).map(|rules| (schedule, rules)));
        let (schedule, rules) = read.with_context(|| format!("schedules/{name}.json"))?;
        Ok(Entry::new(name, schedule, rules, changed_at, self.progress(name)))
    }

    /// Without a name, it takes a free one from its words.
    pub fn add(&self, name: Option<&str>, mut schedule: Schedule) -> Result<Entry> {
        schedule.anchor(self.settings)?;
        let only_writer = Lock::named(self.home, "schedules").open()?;
        only_writer.lock()?;
        let is_free = |name: &String| self.changed_at(name).is_none();
        let name = match name.map(|name| name.trim().to_owned()) {
            Some(name) => name,
            None => {
                let words = schedule.words().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
                let stem = text::head(&words.take(3).collect::<Vec<_>>().join("-").to_lowercase(), 20).to_owned();
                let stem = if stem.is_empty() { "reminder".into() } else { stem };
                [stem.clone()]
                    .into_iter()
                    .chain((2..).map(|number| format!("{stem}-{number}")))
                    .find(is_free)
                    .unwrap_or(stem)
            }
        };
        let is_plain = name.len() <= 64 && name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
        ensure!(
            is_plain,
            "a schedule's name can have only letters, digits, spaces, `-`, `_` and `.`, and be at most 64 bytes long"
        );
        ensure!(is_free(&name), "there is a schedule {} already; delete it or choose another name", text::code(&name));
        self.write(&name, &schedule)
    }

    pub fn write(&self, name: &str, schedule: &Schedule) -> Result<Entry> {
        schedule.rules(self.settings)?;
        let path = self.path(name)?;
        let before =
            fs::read_to_string(&path).ok().and_then(|text| serde_json::from_str(text_file::without_bom(&text)).ok());
        let mut fields: Map<String, Value> = before.unwrap_or_default();
        fields.retain(|key, _| IGNORED.contains(&key.to_lowercase().as_str()));
        fields.extend(serde_json::from_value::<Map<_, _>>(serde_json::to_value(schedule)?)?);
        fields.insert("version".into(), VERSION.into());
        let json = format!("{:#}\n", Value::Object(fields));
        parse(&json)?;
        ensure!(json.len() as u64 <= MAX_BYTES, "a schedule can be at most 256 KiB long; shorten its text");
        self.home.write(&path, json.as_bytes())?;
        self.read(name)
    }

    /// Pins down whatever times have changed. A change of words alone does not move an interval.
    pub fn change(&self, name: &str, before: &Schedule, mut after: Schedule) -> Result<Entry> {
        let is_retimed = (&before.at, &before.every, &before.cron) != (&after.at, &after.every, &after.cron);
        if is_retimed || (&before.tz, &before.expires) != (&after.tz, &after.expires) {
            after.anchor(self.settings)?;
        }
        if !is_retimed {
            after.since = before.since;
        }
        if before.paused && !after.paused {
            after.resumed = Some(Timestamp::now());
        }
        self.write(name, &after)
    }

    pub fn set_paused(&self, name: &str, paused: bool) -> Result<Entry> {
        let Entry { schedule, progress, .. } = self.read(name)?;
        // The service may never have seen the pause, and would take what fell into it for missed.
        let resumed = (progress.was_paused && !paused).then(Timestamp::now).or(schedule.resumed);
        self.write(name, &Schedule { paused, resumed, ..schedule })
    }

    /// Adds a rule for its runs, unless the schedule has gone, or has another prompt than the run that asked.
    pub fn allow(&self, name: &str, run: &str, rule: &str) -> Result<()> {
        let Some(Entry { mut schedule, .. }) = self.read(name).ok().filter(|it| run.starts_with(it.schedule.words()))
        else {
            return Ok(());
        };
        schedule.allow.push(rule.to_owned());
        self.write(name, &schedule).map(drop)
    }

    /// Enqueues a run at once, whatever its timing and its `check` say.
    pub fn run_now(&self, name: &str) -> Result<()> {
        let message = self.read(name)?.schedule.message(name, MessageId::random().as_str(), "")?;
        self.home.queue().enqueue(&message).map(drop)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        ensure!(self.changed_at(name).is_some(), "there is no schedule {}", text::code(name));
        durable::remove(&self.path(name)?)
    }

    /// Keeps it where it does not run, until `bring_back`.
    pub fn set_aside(&self, name: &str) -> Result<()> {
        fs::create_dir_all(self.home.state(SET_ASIDE))?;
        durable::rename(&self.path(name)?, &self.home.state(SET_ASIDE).join(format!("{name}.json")))
    }

    /// One whose name has been taken meanwhile stays where it is.
    pub fn bring_back(&self, is_wanted: impl Fn(&Schedule) -> bool) -> Result<()> {
        for file in self.home.state(SET_ASIDE).read_dir().into_iter().flatten().flatten() {
            let (kept, place) = (file.path(), Self::folder(self.home).join(file.file_name()));
            if !place.exists() && read_file(&kept).is_ok_and(|schedule| is_wanted(&schedule)) {
                durable::rename(&kept, &place)?;
            }
        }
        Ok(())
    }

    pub fn progress(&self, name: &str) -> Progress {
        state::read(&self.progress_path(name)).unwrap_or_default()
    }

    /// `None` forgets it.
    pub fn set_progress(&self, name: &str, progress: Option<&Progress>) -> Result<()> {
        match progress {
            Some(progress) if *progress == self.progress(name) => Ok(()),
            Some(progress) => state::write(self.home, &self.progress_path(name), progress),
            None => durable::remove(&self.progress_path(name)),
        }
    }
}

fn read_file(path: &Path) -> Result<Schedule> {
    parse(&text_file::read(path, MAX_BYTES)?.context("it is gone")?)
}

/// An unknown field is refused: a misspelt `expires` or `paused` must not be passed over.
fn parse(source: &str) -> Result<Schedule> {
    let given: Map<String, Value> = serde_json::from_str(text_file::without_bom(source))
        .map_err(|error| anyhow!("it is not a JSON object: {error}"))?;
    let given = fields::in_lower_case(given).filter(|(key, value)| value != "" && !IGNORED.contains(&key.as_str()));
    let mut fields = fields::collect_once(given.map(|(key, value)| (key.replace("timezone", "tz"), value)))?;
    if let Some(version) = fields.remove("version") {
        let is_known = version.to_string().trim_matches('"').parse() == Ok(VERSION);
        ensure!(is_known, "its `version` is {version}, but this TinyClaw reads only version {VERSION}");
    }
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| unknown = Some(path.to_string());
    let schedule = Schedule::deserialize(serde_ignored::Deserializer::new(
        config::Value::deserialize(Value::Object(fields))?,
        &mut note,
    ))?;
    if let Some(key) = unknown {
        bail!("`{key}` is not a field of a schedule; see docs/schedules.md");
    }
    Ok(schedule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse(r#"{"cron": "0 9 * * *", "tz": "UTC", "text": "42", "paused": true}"#).unwrap();
        let untidy = "\u{feff}{\r\n\"Cron\": \"0 9 * * *\", \"timezone\": \"UTC\", \"TEXT\": 42, \"paused\": \"True\",\r\n\
                      \"to\": \"\", \"at\": null, \"version\": \"1\", \"comment\": \"mine\"}\r\n\r\n";
        assert_eq!(parse(untidy).unwrap(), clean);
        assert!(parse(r#"{"pasued": true}"#).unwrap_err().to_string().contains("`pasued` is not a field"));
    }

    #[test]
    fn downtime_is_a_missed_run_but_a_pause_or_a_new_timing_is_not() {
        let time = |hour: &str| format!("2020-01-01T{hour}:30Z").parse::<Timestamp>().unwrap();
        let next = |cron: &str, paused, changed: &str, stored: Progress| {
            let schedule = Schedule {
                cron: Some(cron.into()),
                text: Some("x".into()),
                tz: Some("UTC".into()),
                paused,
                ..Schedule::default()
            };
            let rules = schedule.rules(&Settings::default()).unwrap();
            let entry = Entry::new("n", schedule, rules, time(changed), stored);
            (entry.next_due().map(|due| due.strftime("%H:%M").to_string()).unwrap_or_default(), entry.progress)
        };
        let (due, seen) = next("0 * * * *", false, "01", Progress::default());
        assert_eq!(due, "02:00");
        assert_eq!(next("0 * * * *", false, "05", seen.clone()).0, "02:00");
        assert_eq!(next("15 * * * *", false, "05", seen.clone()).0, "06:15");
        let (due, paused) = next("0 * * * *", true, "02", seen);
        assert_eq!((due, next("0 * * * *", false, "07", paused).0), (String::new(), "08:00".into()));
    }
}
