//! Agents behind one small vocabulary. Only a driver knows an agent's wire format.

pub mod acp;
pub mod claude;
mod command;
mod environment;
mod events;
pub mod own_tools;
mod process;
pub mod project;
pub mod protected;
pub mod reaper;
mod sandbox;
pub mod transcripts;

use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub use events::*;
use shared::config::home::Home;
use shared::config::providers::Provider;
use shared::config::sandbox::View;
use shared::config::settings::Profile;
use shared::protocol::message::LaneId;
use shared::store::history::ConversationId;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

const INTRODUCTION: &str = "You are reached through TinyClaw, which carries messages between you and a chat or a \
    terminal. People often read on a phone, and get all that you write in a turn as one message at its end. So be brief, \
    say nothing twice, write little between tool calls, and use plain Markdown.";

/// Everything that is fixed when an agent starts. If any of it changes, the agent is replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub home: Home,
    pub lane: LaneId,
    pub conversation: ConversationId,
    pub profile: Profile,
    pub folder: PathBuf,
    /// The workspace, or a guest's folder. It differs from `folder` in a project.
    pub lane_folder: PathBuf,
    /// Whether the folder's own hooks, servers and settings may load.
    pub trusted: bool,
    pub instructions: String,
    pub zone: Option<String>,
    pub allowed_tools: Vec<String>,
    pub denied_tools: Vec<String>,
    /// What a trusted project allows.
    pub project_permissions: project::Permissions,
    pub sandbox: Option<View>,
    /// The hosts that sandboxed commands reach unasked.
    pub sandbox_hosts: Vec<String>,
    pub max_turns: Option<u32>,
    pub knowledge: Knowledge,
}

/// What an agent reads only when it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Knowledge {
    pub skills: Vec<shared::store::skills::Found>,
    /// When each file of instructions or memory was last changed.
    pub edits: Vec<Option<std::time::SystemTime>>,
    /// A digest of the MCP servers and plugins.
    pub servers: Option<u64>,
}

/// Where an agent picks up.
#[derive(Clone, Debug)]
pub struct Resume {
    pub session: Option<String>,
    pub fork: bool,
    /// The channel that it will most likely speak on.
    pub channel: String,
    /// The instructions of the skills that are always on.
    pub standing_skills: String,
    /// A folder with the skills that it would not find by itself.
    pub mirror: Option<PathBuf>,
    /// Set once the support for its sandbox has started.
    pub support: Option<sandbox::Setup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentId(u64);

pub struct Report {
    pub lane: LaneId,
    pub agent: AgentId,
    pub event: Event,
}

/// A driver's line to the processor.
#[derive(Clone)]
pub struct Reporter {
    lane: LaneId,
    agent: AgentId,
    reports: mpsc::UnboundedSender<Report>,
    activity: watch::Sender<Activity>,
}

impl Reporter {
    fn send(&self, event: Event) {
        if let Event::Activity(activity) = &event {
            self.activity.send_replace(*activity);
        }
        let _ = self.reports.send(Report { lane: self.lane.clone(), agent: self.agent, event: event.within_reason() });
    }
}

type Orders = mpsc::UnboundedReceiver<Order>;

pub struct Agent {
    pub id: AgentId,
    pub launch: Launch,
    orders: mpsc::UnboundedSender<Order>,
    driver: JoinHandle<()>,
}

impl Agent {
    /// Starts once `predecessor` has gone, as two processes on one session would lose a branch of it.
    pub fn start(
        launch: Launch,
        resume: Resume,
        predecessor: Option<JoinHandle<()>>,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = AgentId(NEXT.fetch_add(1, Ordering::Relaxed));
        let reporter =
            Reporter { lane: launch.lane.clone(), agent: id, reports, activity: watch::Sender::new(Activity::Idle) };
        let (orders, inbox) = mpsc::unbounded_channel();
        let drive = {
            let launch = launch.clone();
            async move {
                if let Some(predecessor) = predecessor {
                    let _ = predecessor.await;
                }
                if inbox.is_closed() {
                    return;
                }
                let ended = match launch.profile.provider {
                    Provider::Claude => claude::drive(&launch, resume, inbox, &reporter).await,
                    Provider::Codex | Provider::OpenAi | Provider::Acp => {
                        acp::drive(&launch, &resume, inbox, &reporter).await
                    }
                    Provider::Command => command::drive(&launch, inbox, &reporter).await,
                };
                if let Err(cause) = ended {
                    reporter.send(Event::Died(format!("{cause:#}")));
                }
            }
        };
        Self { id, launch, orders, driver: tokio::task::spawn_local(drive) }
    }

    /// An agent that has died takes no orders, and has reported that already.
    pub fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    /// Ends the agent and everything that it started. The handle finishes when they have gone.
    pub fn end(self) -> JoinHandle<()> {
        self.driver
    }
}

fn standing_instructions(launch: &Launch, resume: &Resume) -> String {
    let sandbox =
        if matches!(resume.support, Some(sandbox::Setup::Owner(_))) { sandbox::instructions() } else { String::new() };
    format!("{INTRODUCTION}\n\n{sandbox}{}{}", resume.standing_skills, launch.instructions)
}

/// Agents fold `..` away before they follow any link, so the same must happen here.
fn locate(path: &Path) -> PathBuf {
    let mut folded = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(folded.pop()),
            other => folded.push(other),
        }
    }
    shared::base::paths::resolve(&folded)
}
/// Whether a real path is one of TinyClaw's own, which no agent may read. `config` may lie outside the home.
pub fn is_protected(path: &Path, home: &Path, config: &Path, lane_folder: &Path) -> bool {
    let in_own_folder = path.starts_with(lane_folder) && !home.starts_with(lane_folder);
    // A service's environment may hold a token.
    let process =
        path.starts_with("/proc") && path.iter().nth(2).is_none_or(|pid| pid.to_string_lossy().parse::<u32>().is_ok());
    (path.starts_with(home) && !in_own_folder) || path == config || process
}
