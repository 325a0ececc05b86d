//! Telling the owner that something is broken: once, on a channel that still works, and again when it is mended.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::durable;
use crate::config::home::Home;
use crate::config::state;
use crate::protocol::message::{Address, Kind, Outgoing};
use crate::service::{Service, owner};

/// Each has one writer.
#[derive(Clone, Copy)]
pub enum Alert {
    /// Raised by the supervisor.
    Crashes(Service),
    /// Raised by the channel itself.
    Disconnected(Service),
    Disk,
}

#[derive(Serialize, Deserialize)]
struct Told {
    chat: Address,
    problem: String,
}

impl Alert {
    fn path(self, home: &Home) -> PathBuf {
        home.state(&match self {
            Self::Crashes(service) => format!("{}.crashes.alert.json", service.name()),
            Self::Disconnected(service) => format!("{}.disconnected.alert.json", service.name()),
            Self::Disk => "disk.alert.json".into(),
        })
    }

    pub fn is_raised(self, home: &Home) -> bool {
        self.path(home).exists()
    }

    /// Tells the owner on a channel that has no trouble of its own.
    pub fn raise(self, home: &Home, problem: &str) {
        let works = |service: &Service| {
            let is_subject = matches!(self, Self::Crashes(it) | Self::Disconnected(it) if it == *service);
            !is_subject && ![Self::Crashes(*service), Self::Disconnected(*service)].iter().any(|it| it.is_raised(home))
        };
        self.raise_among(home, Service::all().filter(works), problem);
    }

    /// A failure to tell is logged, as whoever calls has trouble enough.
    pub fn raise_among(self, home: &Home, channels: impl IntoIterator<Item = Service>, problem: &str) {
        let tell = || -> Result<()> {
            let told = Told { chat: owner::chat_among(home, channels), problem: problem.into() };
            home.queue().publish(Outgoing::new(told.chat.clone(), Kind::Notice, format!("⚠️ {problem}")))?;
            // On a full disk, an empty file still keeps the owner from being told again.
            state::write(home, &self.path(home), &told).or_else(|_| Ok(std::fs::write(self.path(home), "")?))
        };
        if !self.is_raised(home) {
            tell().unwrap_or_else(|error| tracing::warn!("cannot tell the owner: {error:#}"));
        }
    }

    pub fn clear(self, home: &Home) {
        let news = match self {
            Self::Crashes(service) => format!("✅ {} is running again.", service.name()),
            Self::Disconnected(service) => format!("✅ {} is connected again.", service.name()),
            Self::Disk => "✅ The disk has room again.".into(),
        };
        let tell = || -> Result<()> {
            let chat = state::read::<Told>(&self.path(home)).map_or_else(|| owner::any_chat(home), |told| told.chat);
            home.queue().publish(Outgoing::new(chat, Kind::Notice, news))?;
            durable::remove(&self.path(home))
        };
        if self.is_raised(home) {
            tell().unwrap_or_else(|error| tracing::warn!("cannot tell the owner: {error:#}"));
        }
    }
}
