//! The end of the logs, the newest first.

use askama::Template;
use shared::service::logging::tail::{self, Line, Tails};

use crate::page::{Reply, Tab, Visit};

const SHOWN: usize = 300;
/// Of each log. A rare level needs more of it to be searched.
const LINES_READ: u32 = 400;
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
    let mut lines = Tails::open(&visit.home, wanted, LINES_READ)?.news();
    lines.retain(|line| rank(&line.level).or(rank("info")) <= Some(least));
    lines.reverse();
    lines.truncate(SHOWN);
    visit.show(Tab::Logs, Logs { visit: &visit, names: tail::names(), lines })
}
