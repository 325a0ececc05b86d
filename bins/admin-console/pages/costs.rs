//! What the last 30 days have cost, by agent and by project.

use std::collections::BTreeMap;

use askama::Template;
use shared::base::{clock, text};

use crate::page::{Reply, Tab, Visit};

const DAYS: i64 = 30;

#[derive(Template)]
#[template(path = "costs.html")]
struct Costs {
    tables: [(&'static str, Vec<(String, f64)>); 2],
}

pub async fn show(visit: Visit) -> Reply {
    let (mut agents, mut projects) = (BTreeMap::new(), BTreeMap::new());
    for (lane, project, cost) in visit.history()?.cost_by_place(clock::now() - DAYS * 86_400_000)? {
        let (agent, folder) = match lane.is_confined() {
            true => ("Guests and groups", "Guests' folders"),
            false => (lane.agent().unwrap_or("The main agent"), "No project"),
        };
        *agents.entry(agent.to_owned()).or_default() += cost;
        *projects.entry(project.unwrap_or(folder.into())).or_default() += cost;
    }
    visit.show(
        Tab::Overview,
        Costs { tables: [("By agent", dearest_first(agents)), ("By project", dearest_first(projects))] },
    )
}

fn dearest_first(costs: BTreeMap<String, f64>) -> Vec<(String, f64)> {
    let mut rows = Vec::from_iter(costs);
    rows.sort_by(|a, b| b.1.total_cmp(&a.1));
    rows
}
