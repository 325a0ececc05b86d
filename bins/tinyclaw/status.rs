//! `status`.

use std::process::ExitCode;

use anyhow::Result;
use shared::admin::status::{Report, ServiceStatus};
use shared::config::home::Home;
use shared::config::settings::{self, Loaded};
use shared::store::queue::Folder;

use crate::terminal::say;

pub fn show(report: &Report) -> Result<()> {
    for ServiceStatus { name, state, pid, detail } in &report.services {
        say!("{name:<16} {state}{}", pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default());
        if let Some(detail) = detail {
            say!("{:<16} {detail}", "");
        }
    }
    let depths = Folder::MESSAGES.map(|folder| format!("{} {}", report.depth(folder), folder.name()));
    say!("{:<16} {}\n", "queue", depths.join(", "));
    for note in report.problem.iter().chain(&report.notes) {
        say!("{note}");
    }
    Ok(())
}

pub fn print(home: &Home, json: bool) -> Result<ExitCode> {
    let loaded = settings::load(home).unwrap_or_else(|problem| Loaded::unusable(&problem));
    let report = Report::gather(home, &loaded)?;
    if json {
        say!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        show(&report)?;
        if report.exit_code() == 3 {
            say!("TinyClaw is stopped. Start it with `tinyclaw start`.");
        }
    }
    Ok(report.exit_code().into())
}
