//! `status`: each service's state with its cure, and the depth of the queue.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use shared::home::Home;
use shared::queue::Folder;
use shared::service::{Health, Service};
use shared::settings::{self, Loaded, Provider, Settings};
use shared::{os, state, text};

use crate::runner::{self, Trouble};
use crate::terminal::say;

/// After this many failures in a row, a restart is no longer routine.
const FAILING: u32 = 3;
const FOLDERS: [Folder; 4] = [Folder::Incoming, Folder::Processing, Folder::Outgoing, Folder::Failed];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    /// Not set up.
    Off,
    Starting,
    /// It runs, but cannot do its job.
    Degraded,
    Failing,
    Stopped,
    /// A state that the service itself has named, such as `logged-out`.
    #[serde(untagged)]
    Named(String),
}

#[derive(Serialize)]
pub struct ServiceStatus {
    name: &'static str,
    pub state: State,
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

pub fn of(home: &Home, service: Service, settings: &Settings) -> ServiceStatus {
    let (pid, supervised) = (service.lock(home).holder(), runner::lock(home, service).is_held());
    let trouble =
        state::read::<Trouble>(&runner::trouble_path(home, service)).filter(|it| supervised && it.failures >= FAILING);
    let (state, detail) = match (pid.map(|pid| service.health(home, pid)), trouble) {
        (Some(Health::Running), _) => (State::Running, None),
        (Some(Health::Degraded { problem }), _) => (State::Degraded, Some(problem)),
        (Some(Health::Halted { name, problem }), _) => (State::Named(name), Some(problem)),
        (None, _) if !service.is_wanted(settings) => (State::Off, None),
        (_, Some(Trouble { failures, cause })) => {
            (State::Failing, Some(format!("It has ended {failures} times in a row, last with {cause}")))
        }
        (None, None) if !supervised => (State::Stopped, None),
        _ => (State::Starting, None),
    };
    ServiceStatus { name: service.name(), state, pid, detail }
}

#[derive(Serialize)]
pub struct Report {
    pub services: Vec<ServiceStatus>,
    queue: BTreeMap<&'static str, usize>,
    /// Why `config.toml` is not in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    notes: Vec<String>,
}

impl Report {
    pub fn gather(home: &Home, loaded: &Loaded) -> Result<Self> {
        let (queue, settings) = (home.queue(), &loaded.settings);
        let mut depths = BTreeMap::new();
        for folder in FOLDERS {
            depths.insert(folder.name(), queue.names(folder)?.len());
        }
        let mut notes: Vec<_> = loaded.warnings.iter().map(|warning| format!("config.toml, {warning}")).collect();
        if let failed @ [.., last] = queue.names(Folder::Failed)?.as_slice() {
            let (count, reason) = (text::count(failed.len(), "file"), text::excerpt(&queue.failure(last).reason, 120));
            notes.push(format!("{count} in failed/, such as: {reason} See `tinyclaw queue list`."));
        }
        notes.extend(advice(settings));
        let services = Service::ALL.into_iter().map(|service| of(home, service, settings)).collect();
        Ok(Self { services, queue: depths, problem: loaded.problem.clone(), notes })
    }

    fn exit_code(&self) -> u8 {
        let all = |states: [State; 2]| self.services.iter().all(|service| states.contains(&service.state));
        match (all([State::Stopped, State::Off]), all([State::Running, State::Off])) {
            (true, _) => 3,
            (_, true) if self.problem.is_none() => 0,
            _ => 1,
        }
    }

    pub fn print(&self) -> Result<()> {
        for ServiceStatus { name, state, pid, detail } in &self.services {
            let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
            say!("{name:<16} {}{pid}", serde_json::to_value(state)?.as_str().unwrap_or_default());
            if let Some(detail) = detail {
                say!("{:<16} {detail}", "");
            }
        }
        let depths = FOLDERS.map(|folder| format!("{} {}", self.queue.get(folder.name()).unwrap_or(&0), folder.name()));
        say!("{:<16} {}\n", "queue", depths.join(", "));
        for note in self.problem.iter().chain(&self.notes) {
            say!("{note}");
        }
        Ok(())
    }
}

fn advice(settings: &Settings) -> impl Iterator<Item = String> {
    let profile = settings.default_profile();
    let obstacle =
        (settings.agent.sandbox && profile.provider != Provider::Command).then(os::sandbox_obstacle).flatten();
    let sandbox = obstacle.map(|cure| format!("There is no sandbox, so commands ask. To get it, {cure}, and restart."));
    let in_use = [settings.fallback_of(&profile), Some(profile)].into_iter().flatten();
    sandbox.into_iter().chain(in_use.filter_map(|profile| settings.idle_caps(&profile)))
}

pub fn print(home: &Home, json: bool) -> Result<ExitCode> {
    let loaded = settings::load(home).unwrap_or_else(|problem| Loaded::unusable(&problem));
    let report = Report::gather(home, &loaded)?;
    if json {
        say!("{}", serde_json::to_string_pretty(&report)?);
    } else {
        report.print()?;
        if report.exit_code() == 3 {
            say!("TinyClaw is stopped; `tinyclaw start` starts it.");
        }
    }
    Ok(report.exit_code().into())
}
