//! Each service's state with its cure, and the depth of the queue.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::{os, text};
use crate::config::home::Home;
use crate::config::lock::Lock;
use crate::config::settings::{Loaded, Settings};
use crate::config::state;
use crate::service::checkout::Checkout;
use crate::service::{Health, Service};
use crate::store::queue::Folder;

/// After this many failures in a row, a restart is no longer routine.
const FAILING: u32 = 3;

const BUILDING: &str = "It is being built, which takes several minutes, and then starts by itself. \
    `tinyclaw logs daemon -f` shows the progress.";

/// Why a service is down, as the supervisor saw it.
#[derive(Serialize, Deserialize)]
pub struct Trouble {
    pub failures: u32,
    pub cause: String,
}

impl Trouble {
    fn path(home: &Home, service: Service) -> PathBuf {
        home.state(&format!("{}.trouble.json", service.name()))
    }

    pub fn read(home: &Home, service: Service) -> Option<Self> {
        state::read(&Self::path(home, service))
    }

    /// A full disk may be the very trouble, so a failure to write is passed over.
    pub fn record(&self, home: &Home, service: Service) {
        let _ = state::snapshot(home, &Self::path(home, service), self);
    }

    pub fn clear(home: &Home, service: Service) {
        let _ = std::fs::remove_file(Self::path(home, service));
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Running,
    /// Not set up.
    Off,
    /// Its program is being built.
    Building,
    Starting,
    /// It runs, but cannot do its job.
    Degraded,
    Failing,
    Stopped,
    /// A state that the service itself has named, such as `logged-out`.
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    Named(String),
}

#[derive(Serialize)]
pub struct ServiceStatus {
    pub name: &'static str,
    pub state: State,
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

pub fn of(home: &Home, service: Service, settings: &Settings) -> ServiceStatus {
    let (pid, supervisor) = (service.lock(home).holder(), Lock::supervisor(home).holder());
    let (supervised, is_wanted) = (supervisor.is_some(), service.is_wanted(settings));
    // The supervisor answers for a service that it starts on demand.
    let standby = supervisor.map(|pid| service.health(home, pid)).filter(|it| is_wanted && *it != Health::Starting);
    let trouble = Trouble::read(home, service).filter(|it| supervised && it.failures >= FAILING);
    let (state, detail) = match (pid.map(|pid| service.health(home, pid)).or(standby), trouble) {
        (Some(Health::Running), _) => (State::Running, None),
        (Some(Health::Degraded { problem }), _) => (State::Degraded, Some(problem)),
        (Some(Health::Halted { name, problem }), _) => (State::Named(name), Some(problem)),
        (None, _) if !is_wanted => (State::Off, None),
        (_, Some(Trouble { failures, cause })) => {
            (State::Failing, Some(format!("It has crashed {failures} times in a row, most recently with {cause}")))
        }
        (None, None) if !supervised => (State::Stopped, None),
        (None, None) if Checkout::lacking(service.name()).is_some() => (State::Building, Some(BUILDING.into())),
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
    pub problem: Option<String>,
    pub notes: Vec<String>,
}

impl Report {
    pub fn gather(home: &Home, loaded: &Loaded) -> Result<Self> {
        let (queue, settings) = (home.queue(), &loaded.settings);
        let mut depths = BTreeMap::new();
        for folder in Folder::MESSAGES {
            depths.insert(folder.name(), queue.names(folder)?.len());
        }
        let mut notes: Vec<_> = loaded.warnings.iter().map(|warning| format!("config.toml, {warning}")).collect();
        if let failed @ [.., last] = queue.names(Folder::Failed)?.as_slice() {
            let (count, reason) = (text::count(failed.len(), "file"), text::excerpt(&queue.failure(last).reason, 120));
            notes.push(format!("{count} in failed/, such as: {reason} See `tinyclaw queue list`."));
        }
        notes.extend(advice(settings));
        let services = Service::all().map(|service| of(home, service, settings)).collect();
        Ok(Self { services, queue: depths, problem: loaded.problem.clone(), notes })
    }

    pub fn exit_code(&self) -> u8 {
        let all = |states: [State; 2]| self.services.iter().all(|service| states.contains(&service.state));
        match (all([State::Stopped, State::Off]), all([State::Running, State::Off])) {
            (true, _) => 3,
            (_, true) if self.problem.is_none() => 0,
            _ => 1,
        }
    }

    pub fn depth(&self, folder: Folder) -> usize {
        self.queue.get(folder.name()).copied().unwrap_or(0)
    }
}

fn advice(settings: &Settings) -> impl Iterator<Item = String> {
    // Finding out starts two programs.
    static OBSTACLE: LazyLock<Option<&str>> = LazyLock::new(os::sandbox_obstacle);
    let profile = settings.default_profile();
    let obstacle = (settings.agent.sandbox && profile.descriptor().keeps_session).then(|| *OBSTACLE).flatten();
    let sandbox = obstacle.map(|cure| {
        format!(
            "Every command needs your approval, as there is no sandbox. To get it, {cure}. Then run `tinyclaw restart`."
        )
    });
    let in_use = [settings.fallback_of(&profile), Some(profile)].into_iter().flatten();
    sandbox.into_iter().chain(in_use.filter_map(|profile| settings.unenforceable_caps(&profile)))
}
