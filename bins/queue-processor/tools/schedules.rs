//! The agent's tools for schedules. Those of other lanes do not exist for it.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use shared::config::settings::Settings;
use shared::protocol::message::LaneId;
use shared::store::schedule::{Entry, Schedule, Schedules};

use super::Caller;
use crate::Processor;

/// How many a lane may have, and how close their runs may be. A model in a loop, or a guest, must not flood a chat.
fn limits(lane: &LaneId) -> (usize, SignedDuration) {
    if lane.is_confined() { (10, SignedDuration::from_hours(1)) } else { (200, SignedDuration::from_mins(1)) }
}

fn check_pace(schedule: &Schedule, settings: &Settings) -> Result<()> {
    let (now, shortest) = (Timestamp::now(), limits(&schedule.lane()).1);
    let Some(rules) = schedule.at.is_none().then(|| schedule.rules(settings).ok()).flatten() else { return Ok(()) };
    let next = |after: &Timestamp| rules.timing.next(*after, now, &rules.zone);
    let runs: Vec<_> = std::iter::successors(next(&now), next).take(4).collect();
    ensure!(
        runs.windows(2).all(|pair| pair[1].duration_since(pair[0]) >= shortest),
        "runs must be at least {shortest:#} apart"
    );
    Ok(())
}

/// Setting one of a group takes the place of the others.
const RIVALS: [&[&str]; 2] = [&["at", "every", "cron"], &["text", "prompt"]];

pub fn create(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    let (schedules, lane) = (p.desk.schedules(), &caller.for_lane);
    ensure!(own(&schedules, lane).count() < limits(lane).0, "this lane has {} schedules; cancel some", limits(lane).0);
    let mut schedule = overlay(&Schedule::default(), &arguments)?;
    schedule.deliver_in(&caller.chat);
    schedule.lane = Some(lane.clone()).filter(|lane| *lane != LaneId::main());
    schedule.project = caller.conversation.project.clone().filter(|_| schedule.prompt.is_some() && !schedule.continues);
    check_pace(&schedule, schedules.settings)?;
    // A guest who could choose a name would learn which ones the owner has.
    let name = arguments["name"].as_str().filter(|name| !name.is_empty() && !lane.is_confined());
    let tagged = lane.is_confined().then(|| format!("guest-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]));
    Ok(schedules.add(name.or(tagged.as_deref()), schedule)?.describe(schedules.settings))
}

pub fn list(p: &mut Processor, caller: &Caller, _: Value) -> Result<String> {
    let schedules = p.desk.schedules();
    let lines: Vec<_> = own(&schedules, &caller.for_lane).map(|entry| entry.describe(schedules.settings)).collect();
    Ok(if lines.is_empty() { "There are none.".into() } else { lines.join("\n") })
}

pub fn change(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    let schedules = p.desk.schedules();
    let Entry { name, schedule, .. } = named(&schedules, caller, &arguments)?;
    let mut changed = overlay(&schedule, &arguments)?;
    changed.check_sandbox.take_if(|_| changed.check != schedule.check);
    ensure!(
        schedule.check.is_none() || arguments.get("check").is_some(),
        "this one has a `check`: give that again, for the owner to approve"
    );
    check_pace(&changed, schedules.settings)?;
    Ok(schedules.change(&name, &schedule, changed)?.describe(schedules.settings))
}

pub fn cancel(p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
    let schedules = p.desk.schedules();
    schedules.remove(&named(&schedules, caller, &arguments)?.name).map(|()| "Cancelled.".into())
}

fn own(schedules: &Schedules, lane: &LaneId) -> impl Iterator<Item = Entry> {
    schedules
        .names()
        .into_iter()
        .filter_map(|name| schedules.read(&name).ok())
        .filter(move |it| it.schedule.lane() == *lane)
}

fn named(schedules: &Schedules, caller: &Caller, arguments: &Value) -> Result<Entry> {
    let entry = schedules.read(arguments["name"].as_str().unwrap_or_default()).ok();
    entry
        .filter(|it| it.schedule.lane() == caller.for_lane)
        .context("there is no such schedule; list_schedules has the names")
}

fn overlay(schedule: &Schedule, arguments: &Value) -> Result<Schedule> {
    let mut fields = serde_json::to_value(schedule)?;
    let given = || arguments.as_object().into_iter().flatten();
    for rivals in
        RIVALS.iter().filter(|group| given().any(|(name, value)| group.contains(&name.as_str()) && value != ""))
    {
        rivals.iter().for_each(|rival| fields[rival] = Value::Null);
    }
    given().for_each(|(name, value)| fields[name] = if value == "" { Value::Null } else { value.clone() });
    Ok(serde_json::from_value(fields)?)
}
