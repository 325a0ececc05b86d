//! `config.toml`. Every key has a default, and `template.toml` shows them all.

mod agent;
mod console;
mod edit;
mod heartbeat;
pub mod keys;
mod load;
pub mod named_agents;
mod profile;
mod projects;
mod retention;
pub(crate) mod values;
mod voice;
pub mod webhooks;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use agent::{Agent, Approvals, WhenBusy};
pub use console::Console;
pub use edit::{edit, edit_document, entry, rewrite};
pub use heartbeat::Heartbeat;
use jiff::tz::TimeZone;
pub use load::{Current, Loaded, check, load};
pub use profile::{Effort, Profile};
pub use projects::NO_ROOTS;
use serde::Deserialize;
pub use voice::{SpeechEndpoint, Voice};

use super::channels::discord::Discord;
use super::channels::slack::Slack;
use super::channels::telegram::Telegram;
use super::channels::whatsapp::WhatsApp;

/// The `config.toml` of a new home.
pub const TEMPLATE: &str = include_str!("template.toml");

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub profile: String,
    #[serde(deserialize_with = "values::word")]
    pub fallback: Option<String>,
    #[serde(deserialize_with = "values::zone")]
    pub timezone: TimeZone,
    #[serde(deserialize_with = "values::list")]
    pub project_roots: Vec<PathBuf>,
    #[serde(deserialize_with = "values::choice")]
    pub log_level: LogLevel,
    pub agent: Agent,
    /// Read apart from the rest, as each builds on `agent`.
    #[serde(skip)]
    pub agents: BTreeMap<String, named_agents::NamedAgent>,
    pub profiles: BTreeMap<String, Profile>,
    pub slack: Slack,
    pub telegram: Telegram,
    pub whatsapp: WhatsApp,
    pub discord: Discord,
    pub heartbeat: Heartbeat,
    pub voice: Voice,
    pub console: Console,
    pub webhook: webhooks::Receiver,
    pub webhooks: BTreeMap<String, webhooks::Webhook>,
    pub retention: retention::Retention,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            profile: "claude".into(),
            fallback: None,
            timezone: TimeZone::system(),
            project_roots: Vec::new(),
            log_level: LogLevel::Info,
            agent: Agent::default(),
            agents: BTreeMap::new(),
            profiles: BTreeMap::new(),
            slack: Slack::default(),
            telegram: Telegram::default(),
            whatsapp: WhatsApp::default(),
            discord: Discord::default(),
            heartbeat: Heartbeat::default(),
            voice: Voice::default(),
            console: Console::default(),
            webhook: Default::default(),
            webhooks: BTreeMap::new(),
            retention: Default::default(),
        }
    }
}

impl Settings {
    pub fn now(&self) -> jiff::ZonedDateTime {
        jiff::Timestamp::now().to_zoned_datetime(self.timezone.clone())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

static LOG_LEVEL: AtomicUsize = AtomicUsize::new(LogLevel::Info as usize);

impl LogLevel {
    fn put_in_force(self) {
        LOG_LEVEL.store(self as usize, Ordering::Relaxed);
    }

    /// Of the level that this process logs at, counted from `Error`.
    pub fn current_index() -> usize {
        LOG_LEVEL.load(Ordering::Relaxed)
    }
}
