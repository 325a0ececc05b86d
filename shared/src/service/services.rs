//! The services, and the state of health that each reports.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::secrets;
use crate::config::channels::{self, ChannelDescriptor};
use crate::config::home::Home;
use crate::config::lock::Lock;
use crate::config::settings::{Settings, webhooks};
use crate::config::state;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Processor,
    Channel(&'static ChannelDescriptor),
    Heartbeat,
    Console,
    Webhooks,
}

impl Service {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        let channels = channels::ALL.iter().copied().map(Self::Channel);
        [Self::Processor].into_iter().chain(channels).chain([Self::Heartbeat, Self::Console, Self::Webhooks])
    }

    /// The one that delivers a channel's replies, unless a script does.
    pub fn of_channel(channel: &str) -> Option<Self> {
        Self::all().find(|service| *service != Self::Processor && service.log_name() == channel)
    }

    /// The name of its binary.
    pub fn name(self) -> &'static str {
        match self {
            Self::Processor => "queue-processor",
            Self::Channel(channel) => channel.program,
            Self::Heartbeat => "heartbeat",
            Self::Console => "admin-console",
            Self::Webhooks => "webhook-receiver",
        }
    }

    pub fn log_name(self) -> &'static str {
        match self {
            Self::Processor => "queue",
            Self::Channel(channel) => channel.name,
            Self::Heartbeat => "heartbeat",
            Self::Console => "console",
            Self::Webhooks => webhooks::CHANNEL,
        }
    }

    pub fn is_wanted(self, settings: &Settings) -> bool {
        match self {
            Self::Processor | Self::Heartbeat => true,
            Self::Channel(channel) => (channel.is_on)(settings),
            Self::Console => settings.console.enabled,
            Self::Webhooks => !settings.webhooks.is_empty(),
        }
    }

    pub fn lock(self, home: &Home) -> Lock {
        Lock::named(home, self.name())
    }

    /// What the process with this id last said of itself.
    pub fn health(self, home: &Home, pid: u32) -> Health {
        let report = state::read::<Report>(&self.report_path(home)).filter(|report| report.pid == pid);
        report.map_or(Health::Starting, |report| report.health)
    }

    pub(super) fn report_path(self, home: &Home) -> PathBuf {
        home.state(&format!("{}.health.json", self.name()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Health {
    Starting,
    Running,
    /// The problem comes with its cure.
    Degraded {
        problem: String,
    },
    /// It has stopped trying, in a state that has a name of its own, until the owner does something.
    Halted {
        name: String,
        problem: String,
    },
}

impl Health {
    pub fn degraded(problem: &str) -> Self {
        Self::Degraded { problem: secrets::redact(problem).into_owned() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub pid: u32,
    #[serde(flatten)]
    pub health: Health,
}
