//! Health, running turns, today's figures and the charts.

use askama::Template;
use axum::Form;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::Deserialize;
use shared::admin::status::Report;
use shared::base::text;
use shared::config::settings::Agent;
use shared::protocol::message::{LaneId, MessageId};
use shared::store::guests::Capped;
use shared::store::history::{Spent, Tally};
use shared::store::live::{self, OpenRequest, Running};
use shared::store::queue::Folder;

use crate::charts::{Bar, Chart};
use crate::page::{Reply, Tab, Visit, done, open_requests};
use crate::{markdown, transcript};

const TOOLS_SHOWN: usize = 8;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    report: Report,
    running: Vec<Running>,
    requests: Vec<OpenRequest>,
    is_capped: bool,
    today: Spent,
    caps: &'a Agent,
    days: i64,
    outcomes: Tally,
    charts: [Chart; 2],
    tools: Vec<(String, Tally)>,
}

pub async fn show(visit: Visit) -> Reply {
    let (history, today) = (visit.history()?, visit.settings().now().date());
    let days = if visit.given("days") == "30" { 30 } else { 7 };
    let first = today.checked_sub((days - 1).days())?;
    let midnight =
        |day: Date| anyhow::Ok(day.to_zoned_datetime(visit.settings().timezone.clone())?.timestamp().as_millisecond());
    let span = |from: Date, to: Date| anyhow::Ok(midnight(from)?..midnight(to.tomorrow()?)?);

    let (outcomes, cost) = (history.turn_tally(span(first, today)?)?, history.cost_tally(span(first, today)?)?);
    let mut turn_chart = Chart { title: "Messages", total: outcomes.count.to_string(), bars: Vec::new() };
    let mut cost_chart = Chart { title: "Cost", total: cost.money(), bars: Vec::new() };
    for day in first.series(1.day()).take_while(|day| *day <= today) {
        let (Tally { count, failed }, spent) =
            (history.turn_tally(span(day, day)?)?, history.cost_tally(span(day, day)?)?);
        let about = format!("{}, {failed} failed", text::count(count as usize, "message"));
        turn_chart.bars.push(bar(day, about, count as f64, failed as f64));
        cost_chart.bars.push(bar(day, spent.money(), spent.cost, 0.0));
    }
    let mut tools = history.tool_tallies(midnight(first)?)?;
    tools.truncate(TOOLS_SHOWN);
    let capped = Capped::read(&visit.home);
    let page = Overview {
        report: Report::gather(&visit.home, &visit.loaded)?,
        running: live::running(&visit.home)?,
        requests: open_requests(&visit.home),
        is_capped: capped.everybody && capped.day == today,
        today: history.spent(today, today, None)?,
        caps: &visit.settings().agent,
        days,
        outcomes,
        charts: [turn_chart, cost_chart],
        tools,
    };
    visit.show(Tab::Overview, page)
}

fn bar(day: Date, about: String, value: f64, failed: f64) -> Bar {
    Bar { label: day.strftime("%a %-d %b").to_string(), about, value, failed }
}

#[derive(Deserialize)]
pub struct Stop {
    lane: LaneId,
    id: MessageId,
}

pub async fn stop(visit: Visit, Form(Stop { lane, id }): Form<Stop>) -> Reply {
    visit.home.queue().enqueue(&transcript::message(&lane, format!("/drop id:{id}")))?;
    done(Tab::Overview, "Stopping the work on that message.")
}
