//! Which schedule needs a look, and when. Only names and times are in memory, so idle schedules cost nothing.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use shared::base::watch::Change;
use shared::base::{clock, text};
use shared::protocol::message::{Kind, Outgoing};
use shared::service::next_done;
use shared::store::schedule::{Entry, Schedules, Timing};
use tokio::task::JoinSet;

use crate::check::{self, Check};
use crate::{enqueue, is_in_queue, tell};

/// How long a file that makes no sense may be an edit in progress.
const GRACE: SignedDuration = SignedDuration::from_secs(2);
/// More than a check may take.
const LATE: SignedDuration = SignedDuration::from_secs(65);
/// A clock that was ahead by more than this has been put right, and nothing should wait for it to get there again.
const WRONG_CLOCK: SignedDuration = SignedDuration::from_hours(24);
const MAX_FAILURES: u32 = 3;

pub struct Checked {
    name: String,
    due: Timestamp,
    output: Result<Option<String>>,
}

pub struct Agenda {
    by_time: BTreeSet<(Timestamp, String)>,
    by_name: HashMap<String, Timestamp>,
    checks: JoinSet<Result<Checked>>,
    being_checked: HashSet<String>,
    folder_changed_at: Option<SystemTime>,
    started_at: Timestamp,
}

impl Agenda {
    pub fn new() -> Self {
        let (by_time, by_name, checks, being_checked) = Default::default();
        Self { by_time, by_name, checks, being_checked, folder_changed_at: None, started_at: Timestamp::now() }
    }

    pub fn next_at(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub async fn checked(&mut self) -> Result<Checked> {
        next_done(&mut self.checks).await
    }

    fn look_at(&mut self, name: &str, at: Option<Timestamp>) {
        if let Some(before) = self.by_name.remove(name) {
            self.by_time.remove(&(before, name.to_owned()));
        }
        self.by_name.extend(at.map(|at| (name.to_owned(), at)));
        self.by_time.extend(at.map(|at| (at, name.to_owned())));
    }

    pub fn review(&mut self, schedules: &Schedules, change: Change) {
        let changed_at = Schedules::folder(schedules.home).metadata().and_then(|folder| folder.modified()).ok();
        match change {
            Change::Files(files) => {
                files
                    .iter()
                    .filter_map(|file| Schedules::name_of(file))
                    .for_each(|name| self.look_at(name, Some(Timestamp::MIN)));
            }
            // The slow rescan reads no file unless one has come or gone. Each is read again before it runs.
            Change::Unknown if std::mem::replace(&mut self.folder_changed_at, changed_at) != changed_at => {
                self.review_all(schedules)
            }
            Change::Unknown => {}
        }
    }

    pub fn review_all(&mut self, schedules: &Schedules) {
        schedules.names().iter().for_each(|name| self.look_at(name, Some(Timestamp::MIN)));
    }

    pub fn run_due(&mut self, schedules: &Schedules) -> Result<()> {
        let now = Timestamp::now();
        while let Some((at, name)) = self.by_time.first().filter(|(at, _)| *at <= now).cloned() {
            // Everything is read before anything runs, so that missed runs go in the order in which they were due.
            let next = self.visit(schedules, &name, at != Timestamp::MIN)?;
            self.look_at(&name, next);
        }
        Ok(())
    }

    /// Returns when to look again.
    fn visit(&mut self, schedules: &Schedules, name: &str, may_run: bool) -> Result<Option<Timestamp>> {
        let now = Timestamp::now();
        let mut entry = match (schedules.read(name), schedules.changed_at(name)) {
            _ if self.being_checked.contains(name) => return Ok(None),
            (Ok(entry), _) => entry,
            // An editor may be replacing the file, so its record goes only at a second look.
            (Err(_), None) if !may_run => return Ok(Some(now + GRACE)),
            (Err(_), None) => return schedules.set_progress(name, None).map(|()| None),
            (Err(_), Some(changed_at)) if now.duration_since(changed_at).abs() < GRACE => return Ok(Some(now + GRACE)),
            (Err(problem), Some(changed_at)) => {
                tracing::warn!("{problem:#}");
                let warning = format!("⚠️ A schedule will not run until it is fixed: {problem:#}");
                return tell(schedules.home, None, &format!("bad:{name}:{changed_at}"), warning, None).map(|()| None);
            }
        };
        let progress = &mut entry.progress;
        if progress.handled_until > now + WRONG_CLOCK
            && entry.schedule.since.is_none_or(|since| since < progress.handled_until)
        {
            (progress.handled_until, progress.start) = (now, progress.start.min(now));
        }
        match (entry.next_due().filter(|due| may_run && *due <= now), &entry.schedule.check) {
            (None, _) => {}
            (Some(_), _)
                if is_in_queue(schedules.home, entry.progress.in_queue.as_deref()) && entry.schedule.at.is_none() =>
            {
                tracing::info!("{name} is due, but its last run has not ended");
                entry.progress.handled_until = now;
            }
            (Some(due), Some(command)) => {
                let check =
                    Check { command: command.clone(), may_be_sandboxed: entry.schedule.check_sandbox != Some(false) };
                let (output, name) = (check.run(schedules.home, schedules.settings), name.to_owned());
                self.being_checked.insert(name.clone());
                self.checks.spawn_local(async move { Ok(Checked { name, due, output: output.await }) });
                return Ok(None);
            }
            (Some(due), None) => self.run(schedules, &mut entry, due, "")?,
        }
        save(schedules, &entry)
    }

    pub fn after_check(&mut self, schedules: &Schedules, Checked { name, due, output }: Checked) -> Result<()> {
        self.being_checked.remove(&name);
        self.look_at(&name, Some(Timestamp::MIN));
        // It may have been paused or changed meanwhile.
        let Some(mut entry) = schedules.read(&name).ok().filter(|entry| entry.next_due() == Some(due)) else {
            return Ok(());
        };
        entry.progress.handled_until = Timestamp::now().max(due);
        match output {
            Ok(Some(output)) => self.run(schedules, &mut entry, due, &check::quoted(&output))?,
            Ok(None) => entry.progress.failures = 0,
            Err(cause) => failed(schedules, &mut entry, &format!("{name}@{due}"), &format!("{cause:#}"))?,
        }
        save(schedules, &entry).map(drop)
    }

    /// However many runs were missed, this is the one for them all.
    fn run(&self, schedules: &Schedules, entry: &mut Entry, due: Timestamp, addition: &str) -> Result<()> {
        let now = Timestamp::now();
        let is_late = due < self.started_at || now.duration_since(due) > LATE;
        let note = format!("{addition}{}", if is_late { late_note(schedules, due) } else { String::new() });
        let message = entry.schedule.message(&entry.name, &due.to_string(), &note)?;
        tracing::info!("{} is due", entry.name);
        (entry.progress.was_answered, entry.progress.was_late) = (false, is_late);
        (entry.progress.in_queue, entry.progress.handled_until) = (enqueue(schedules.home, &message)?, now.max(due));
        Ok(())
    }

    pub fn answered(&mut self, schedules: &Schedules, name: &str, reply: &Outgoing) -> Result<()> {
        let (id, mut entry) = (format!("{name}@{}", reply.message_id), schedules.read(name).ok());
        if reply.kind == Kind::Reply && !reply.quiet {
            let to = entry.as_ref().and_then(|entry| entry.schedule.address().ok().flatten());
            let was_late = entry.as_ref().is_some_and(|entry| entry.progress.was_late);
            let due = reply.message_id.as_str().parse().ok().filter(|due| was_late || *due < self.started_at);
            let late = due.map(|due| late_note(schedules, due)).unwrap_or_default();
            tell(schedules.home, to, &id, format!("🗓 {}\n\n{}{late}", text::code(name), reply.message), Some(reply))?;
        }
        let Some(entry) = entry.as_mut().filter(|entry| entry.progress.last_outcome != reply.message_id) else {
            return Ok(());
        };
        entry.progress.last_outcome = reply.message_id.clone();
        match reply.kind {
            // A cap, an outage or the owner stopped it, and that is known. Only a one-off has no next run to make up for it.
            Kind::Error if reply.quiet && entry.schedule.at.is_none() => {}
            Kind::Error => failed(schedules, entry, &id, &reply.message)?,
            _ => entry.progress.failures = 0,
        }
        entry.progress.was_answered = reply.kind == Kind::Reply;
        self.look_at(name, save(schedules, entry)?);
        Ok(())
    }
}

fn late_note(schedules: &Schedules, due: Timestamp) -> String {
    format!("\n\n(This was due at {}, and is late.)", clock::local(due.as_millisecond(), &schedules.settings.timezone))
}

/// Returns when to look again. A one-off that has done its job is deleted, unless it has been edited since it was read.
fn save(schedules: &Schedules, entry: &Entry) -> Result<Option<Timestamp>> {
    let Entry { name, schedule, progress, .. } = entry;
    schedules.set_progress(name, Some(progress))?;
    let has_run =
        matches!(entry.rules.timing, Timing::At(at) if at <= progress.handled_until) && progress.failures == 0;
    if has_run
        && (schedule.prompt.is_none() || progress.was_answered)
        && schedules.changed_at(name) == Some(entry.changed_at)
    {
        return schedules.remove(name).map(|()| None);
    }
    Ok(entry.next_due())
}

/// The owner hears of the first failure, and of the one that pauses it.
fn failed(schedules: &Schedules, entry: &mut Entry, id: &str, cause: &str) -> Result<()> {
    let (name, progress) = (text::code(&entry.name), &mut entry.progress);
    progress.failures += 1;
    progress.cause = text::excerpt(cause, 200);
    tracing::warn!("the schedule {} failed: {}", entry.name, text::excerpt(cause, 300));
    let news = match progress.failures {
        1 => format!("⚠️ The schedule {name} failed: {cause}"),
        MAX_FAILURES => {
            (progress.suspended_at, progress.was_paused) = (Some(entry.changed_at), true);
            format!(
                "⚠️ The schedule {name} failed {MAX_FAILURES} times in a row, so I have paused it. You can resume \
                 it in /schedules.\n\n{cause}"
            )
        }
        _ => return Ok(()),
    };
    tell(schedules.home, None, id, news, None)
}
