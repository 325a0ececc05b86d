//! `[agent]`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::values;

/// The public registries of npm, Yarn, pip and Cargo.
const REGISTRIES: [&str; 6] = [
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "pypi.org",
    "files.pythonhosted.org",
    "index.crates.io",
    "static.crates.io",
];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Agent {
    /// Relative to the home.
    pub workspace: PathBuf,
    #[serde(deserialize_with = "values::choice")]
    pub approvals: Approvals,
    #[serde(deserialize_with = "values::positive_duration")]
    pub approval_timeout: Duration,
    #[serde(deserialize_with = "values::rules")]
    pub allowed_tools: Vec<String>,
    #[serde(deserialize_with = "values::rules")]
    pub denied_tools: Vec<String>,
    pub sandbox: bool,
    #[serde(deserialize_with = "values::list")]
    pub sandbox_read: Vec<PathBuf>,
    #[serde(deserialize_with = "values::list")]
    pub sandbox_write: Vec<PathBuf>,
    #[serde(deserialize_with = "values::list")]
    pub sandbox_hosts: Vec<String>,
    #[serde(deserialize_with = "values::choice")]
    pub when_busy: WhenBusy,
    #[serde(deserialize_with = "values::whole")]
    pub max_parallel: std::num::NonZeroUsize,
    pub parallel_in_folder: bool,
    #[serde(deserialize_with = "values::duration")]
    pub keep_warm: Duration,
    #[serde(deserialize_with = "values::positive_duration")]
    pub turn_timeout: Duration,
    pub footer: bool,
    #[serde(deserialize_with = "values::some_whole")]
    pub max_turns: Option<std::num::NonZeroU32>,
    #[serde(deserialize_with = "values::cap")]
    pub daily_cost_cap: Option<f64>,
    #[serde(deserialize_with = "values::some_whole")]
    pub daily_token_cap: Option<u64>,
    #[serde(deserialize_with = "values::cap")]
    pub background_cost_cap: Option<f64>,
    #[serde(deserialize_with = "values::cap")]
    pub guest_cost_cap: Option<f64>,
}

impl Default for Agent {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(count * 60);
        Self {
            workspace: "workspace".into(),
            approvals: Approvals::Ask,
            approval_timeout: minutes(10),
            allowed_tools: Vec::new(),
            denied_tools: Vec::new(),
            sandbox: true,
            sandbox_read: Vec::new(),
            sandbox_write: Vec::new(),
            sandbox_hosts: REGISTRIES.map(String::from).into(),
            when_busy: WhenBusy::Queue,
            max_parallel: std::num::NonZeroUsize::MIN.saturating_add(2),
            parallel_in_folder: false,
            keep_warm: minutes(30),
            turn_timeout: minutes(60),
            footer: true,
            max_turns: None,
            daily_cost_cap: None,
            daily_token_cap: None,
            background_cost_cap: Some(5.0),
            guest_cost_cap: Some(1.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Approvals {
    Ask,
    Plan,
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WhenBusy {
    Queue,
    Steer,
    Interrupt,
}
