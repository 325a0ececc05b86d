//! The measurements behind `docs/benchmarks.md`. `scripts/bench.sh` runs this on release builds.

#![allow(clippy::unwrap_used)]

mod bare;
mod chats;
mod history;
mod replies;
mod resources;
#[allow(dead_code, unused_imports)]
#[path = "../product/rig/mod.rs"]
mod rig;
mod several;
mod turns;

use std::time::Instant;

const MEASURES: [(&str, fn()); 13] = [
    ("latency", replies::latency),
    ("start", replies::start),
    ("cold", turns::cold),
    ("tools", turns::tools),
    ("skills", turns::skills),
    ("idle", resources::idle),
    ("backlog", resources::backlog),
    ("history", history::history),
    ("schedules", resources::schedules),
    ("agents", several::agents),
    ("snapshots", several::snapshots),
    ("voice", replies::voice),
    ("soak", resources::soak),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    MEASURES
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
        .for_each(|(_, measure)| measure());
}

fn millis(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

fn median(times: impl IntoIterator<Item = f64>) -> f64 {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
