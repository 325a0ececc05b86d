//! Schedules, and the heartbeat's checklist.

use anyhow::ensure;
use askama::Template;
use axum::Form;
use serde::Deserialize;
use shared::base::{clock, text};
use shared::config::settings::Settings;
use shared::store::history::{History, ReceiptState};
use shared::store::schedule::{self, Entry, Schedule, Schedules};

use crate::editable::{self, Editable};
use crate::page::{Reply, Tab, Visit, done};

const PAGE: usize = 40;

#[derive(Template)]
#[template(path = "schedules.html")]
struct List<'a> {
    visit: &'a Visit,
    rows: Vec<Row>,
    more: Option<usize>,
    checklist: anyhow::Result<Editable>,
}

struct Row {
    name: String,
    entry: Result<Entry, String>,
    last_run: String,
}

fn store(visit: &Visit) -> Schedules<'_> {
    Schedules { home: &visit.home, settings: visit.settings() }
}

fn list(visit: &Visit, checklist: anyhow::Result<Editable>) -> anyhow::Result<List<'_>> {
    let (names, history, skipped) = (store(visit).names(), visit.history()?, visit.given("skip").parse().unwrap_or(0));
    let row = |name: &String| {
        let entry = store(visit).read(name).map_err(|problem| format!("{problem:#}"));
        let since = entry.as_ref().map_or(0, |entry| entry.progress.start.as_millisecond());
        Ok(Row { name: name.clone(), entry, last_run: last_run(visit, &history, name, since)? })
    };
    let rows = names.iter().skip(skipped).take(PAGE).map(row).collect::<anyhow::Result<_>>()?;
    Ok(List { visit, rows, more: Some(skipped.saturating_add(PAGE)).filter(|next| *next < names.len()), checklist })
}

/// An earlier run than `since` may be that of a deleted namesake.
fn last_run(visit: &Visit, history: &History, name: &str, since: clock::Millis) -> anyhow::Result<String> {
    let run = history.latest_receipt_in(&schedule::chat_of(name))?.filter(|run| run.received_at >= since);
    let Some(run) = run else { return Ok("It has not run since it was scheduled".into()) };
    let outcome = match run.state {
        ReceiptState::Answered => "",
        ReceiptState::Failed | ReceiptState::SetAside => " (failed)",
        _ => " (not finished yet)",
    };
    Ok(format!("Last run {}{outcome}", visit.time(run.received_at)))
}

pub async fn show(visit: Visit) -> Reply {
    visit.show(Tab::Schedules, list(&visit, editable::read(&visit.home.checklist()).map(|text| Editable::of(&text)))?)
}

pub async fn save_checklist(visit: Visit, Form(form): Form<Editable>) -> Reply {
    let path = shared::base::paths::resolve(&visit.home.checklist());
    let save = || {
        let text = form.replacing(&editable::read(&path)?)?;
        ensure!(
            text.len() as u64 <= shared::base::text_file::HANDWRITTEN_BYTES,
            "the checklist is longer than 256 KiB, so it was not saved. Shorten it"
        );
        shared::base::durable::write(path.parent().unwrap_or(visit.home.root()), &path, text.as_bytes())
    };
    match save() {
        Ok(()) => done(Tab::Schedules, "Saved the checklist."),
        Err(problem) => visit.refuse(Tab::Schedules, &problem, list(&visit, Ok(form))?),
    }
}

#[derive(Deserialize)]
pub struct Action {
    name: String,
    verb: Verb,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Pause,
    Resume,
    Run,
    Delete,
}

pub async fn act(visit: Visit, Form(Action { name, verb }): Form<Action>) -> Reply {
    let store = store(&visit);
    let did = match verb {
        Verb::Pause => store.set_paused(&name, true).map(|_| "Paused")?,
        Verb::Resume => store.set_paused(&name, false).map(|_| "Resumed")?,
        Verb::Run => store.run_now(&name).map(|()| "Running")?,
        Verb::Delete => store.remove(&name).map(|()| "Deleted")?,
    };
    done(Tab::Schedules, &format!("{did} “{name}”."))
}

#[derive(Default, Deserialize, Template)]
#[serde(default)]
#[template(path = "schedule.html")]
pub struct Draft {
    name: String,
    /// Empty for a new one.
    version: String,
    timing: String,
    when: String,
    kind: String,
    words: String,
    tz: String,
    to: String,
    expires: String,
    check: String,
    profile: String,
    agent: String,
}

fn version(store: &Schedules, name: &str) -> String {
    store.changed_at(name).map(|at| at.to_string()).unwrap_or_default()
}

/// Without an offset, so that another month or zone keeps the time of day.
fn in_local_time(mut schedule: Schedule, settings: &Settings) -> Schedule {
    let Ok(zone) = schedule::zone(schedule.tz.as_deref(), settings) else { return schedule };
    for text in [&mut schedule.at, &mut schedule.expires].into_iter().flatten() {
        if let Ok(at) = text.parse::<jiff::Timestamp>().map(|at| at.to_zoned_datetime(zone.clone())) {
            *text = at.strftime(if at.second() == 0 { "%Y-%m-%d %H:%M" } else { "%Y-%m-%d %H:%M:%S" }).to_string();
        }
    }
    schedule
}

pub async fn edit(visit: Visit) -> Reply {
    let (store, name) = (store(&visit), visit.given("name").to_owned());
    if name.is_empty() {
        return visit.show(Tab::Schedules, Draft::default());
    }
    let (version, schedule) = (version(&store, &name), in_local_time(store.as_written(&name)?, visit.settings()));
    let (words, kind) = (schedule.words().to_owned(), if schedule.prompt.is_some() { "prompt" } else { "text" }.into());
    let Schedule { at, every, cron, tz, to, expires, check, profile, agent, .. } = schedule;
    let mut timings = [("at", at), ("every", every), ("cron", cron)].into_iter();
    let (timing, when) = timings.find_map(|(timing, when)| Some((timing.to_owned(), when?))).unwrap_or_default();
    let [tz, to, expires, check, profile, agent] =
        [tz, to, expires, check, profile, agent].map(Option::unwrap_or_default);
    visit.show(
        Tab::Schedules,
        Draft { name, version, timing, when, kind, words, tz, to, expires, check, profile, agent },
    )
}

impl Draft {
    /// What the form does not show stays as it is.
    fn over(&self, before: Schedule) -> Schedule {
        let given = |field: &String| Some(field.trim().replace("\r\n", "\n")).filter(|value| !value.is_empty());
        let [at, every, cron] = ["at", "every", "cron"].map(|it| given(&self.when).filter(|_| self.timing == it));
        let [text, prompt] = ["text", "prompt"].map(|it| given(&self.words).filter(|_| self.kind == it));
        let [tz, to, expires, check, profile, agent] =
            [&self.tz, &self.to, &self.expires, &self.check, &self.profile, &self.agent].map(given);
        Schedule { at, every, cron, text, prompt, tz, to, expires, check, profile, agent, ..before }
    }

    fn store_in(&self, store: &Schedules) -> anyhow::Result<Entry> {
        if self.version.is_empty() {
            return store.add(Some(self.name.trim()).filter(|name| !name.is_empty()), self.over(Schedule::default()));
        }
        ensure!(
            self.version == version(store, &self.name),
            "this schedule was changed elsewhere after you opened it, so nothing was saved. Open it again from Schedules"
        );
        let before = store.as_written(&self.name)?;
        let (shown, mut after) = (in_local_time(before.clone(), store.settings), self.over(before.clone()));
        if (&after.at, &after.expires, &after.tz) == (&shown.at, &shown.expires, &shown.tz) {
            (after.at, after.expires) = (before.at.clone(), before.expires.clone());
        }
        store.change(&self.name, &before, after)
    }
}

pub async fn save(visit: Visit, Form(draft): Form<Draft>) -> Reply {
    match draft.store_in(&store(&visit)) {
        Ok(entry) => {
            let has_chat = entry.schedule.to.is_some()
                || shared::service::owner::last_chat(&visit.home, &visit.history()?, |_| true)?.is_some();
            let advice = " No chat app is connected, so it will go to the terminal. To get it here, set “Send to” to `console:main`.";
            let saved = format!("Saved “{}”: {}.", entry.name, entry.when(visit.settings()));
            done(Tab::Schedules, &(saved + if has_chat { "" } else { advice }))
        }
        Err(problem) => visit.refuse(Tab::Schedules, &problem, draft),
    }
}
