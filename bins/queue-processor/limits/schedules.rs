//! How many schedules a lane may have, and how close their runs may be. A model in a loop, or a guest, must not flood a chat.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use shared::config::settings::Settings;
use shared::protocol::message::LaneId;
use shared::store::schedule::{Entry, Schedule, Schedules};

fn limits(lane: &LaneId) -> (usize, SignedDuration) {
    if lane.is_confined() { (10, SignedDuration::from_hours(1)) } else { (200, SignedDuration::from_mins(1)) }
}

pub fn check_pace(schedule: &Schedule, settings: &Settings) -> Result<()> {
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

pub fn of_lane(schedules: &Schedules, lane: &LaneId) -> impl Iterator<Item = Entry> {
    schedules
        .names()
        .into_iter()
        .filter_map(|name| schedules.read(&name).ok())
        .filter(move |it| it.schedule.lane() == *lane)
}

/// Adds it within the limits of its lane.
pub fn add(schedules: &Schedules, name: Option<&str>, schedule: Schedule) -> Result<Entry> {
    let lane = schedule.lane();
    let (most, _) = limits(&lane);
    ensure!(
        of_lane(schedules, &lane).count() < most,
        "there are {most} schedules already, which is the limit; cancel one first"
    );
    check_pace(&schedule, schedules.settings)?;
    // Words that a guest chooses could tell them which names the owner has.
    let tagged = format!("guest-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
    schedules.add(name.or(lane.is_confined().then_some(&tagged)), schedule)
}
