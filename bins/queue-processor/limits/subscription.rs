//! How much of a subscription's limits is used, as its agent last reported.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::clock::{self, Millis};
use shared::store::history::Note;

use crate::agent::{Period, Window};
use crate::store::Store;

const NEARLY_USED: f64 = 0.9;

#[derive(Default, Serialize, Deserialize)]
struct Reported {
    windows: Vec<Window>,
    at: Millis,
    /// The windows of which the owner has been warned, each by its end.
    warned: Vec<(Period, Millis)>,
}

impl Note for Reported {
    const TOPIC: &str = "subscription";
}

fn describe(store: &Store, Window { period, used, resets_at }: &Window) -> String {
    let name = match period {
        Period::FiveHours => "five-hour",
        Period::Week => "weekly",
    };
    match *resets_at > clock::now() {
        true => format!(
            "{:.0}% of the {name} limit is used. It resets at {}.",
            used * 100.0,
            clock::local(*resets_at, &store.settings().timezone)
        ),
        false => format!("The {name} limit has been reset since the last report."),
    }
}

/// Gives the warnings for the owner: one for each window that is nearly used up.
pub fn record(store: &Store, profile: &str, windows: Vec<Window>) -> Result<Vec<String>> {
    let Reported { mut warned, .. } = store.history.note(profile)?.unwrap_or_default();
    warned.retain(|(_, end)| *end > clock::now());
    let is_news = |it: &&Window| {
        (NEARLY_USED..1.0).contains(&it.used)
            && it.resets_at > clock::now()
            && !warned.iter().any(|(period, _)| *period == it.period)
    };
    let news: Vec<_> = windows.iter().filter(is_news).collect();
    warned.extend(news.iter().map(|window| (window.period, window.resets_at)));
    let warnings = news
        .iter()
        .map(|window| format!("⚠️ {} Messages will wait once it is reached.", describe(store, window)))
        .collect();
    store.history.without_sync(|| store.history.set_note(profile, &Reported { windows, at: clock::now(), warned }))?;
    Ok(warnings)
}

pub fn summary(store: &Store, profile: &str) -> Result<Option<String>> {
    Ok(store.history.note(profile)?.map(|Reported { windows, at, .. }| {
        let lines: String = windows.iter().map(|window| describe(store, window) + "\n").collect();
        format!(
            "{lines}That is as of {}, and includes what you use elsewhere.",
            clock::local(at, &store.settings().timezone)
        )
    }))
}
