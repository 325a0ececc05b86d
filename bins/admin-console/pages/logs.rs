//! The end of the logs, the newest first.

use askama::Template;
use shared::service::logging::tail::{self, Line, Tails};

use crate::page::{Reply, Tab, Visit};

const SHOWN: usize = 300;
const LEVELS: [&str; 5] = ["ERROR", "WARN", "INFO", "DEBUG", "TRACE"];

#[derive(Template)]
#[template(path = "logs.html")]
struct Logs<'a> {
    visit: &'a Visit,
    names: Vec<&'static str>,
    lines: Vec<Line>,
}

pub async fn show(visit: Visit) -> Reply {
    let rank = |level: &str| LEVELS.iter().position(|known| known.eq_ignore_ascii_case(level));
    let least = rank(visit.given("level")).unwrap_or(LEVELS.len());
    let wanted = Some(visit.given("service")).filter(|name| !name.is_empty());
    // Warnings are rare, so all of each log is searched for them.
    let lines_read = if Some(least) < rank("info") { u32::MAX } else { SHOWN as u32 };
    let mut lines = Tails::open(&visit.home, wanted, lines_read)?.news();
    lines.retain(|line| rank(&line.level).or(rank("info")) <= Some(least));
    lines.reverse();
    lines.truncate(SHOWN);
    visit.show(Tab::Logs, Logs { visit: &visit, names: tail::names(), lines })
}
