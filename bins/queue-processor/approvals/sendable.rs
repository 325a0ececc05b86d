//! Which files `send_file` may send. Its path is judged when the agent asks, and could lead elsewhere by the time that
//! the call arrives.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::agent::{Action, ToolCall};

/// For each path that the agent has asked about, as it gave it, the files that it was allowed to send.
#[derive(Default)]
pub struct Sendable(HashMap<String, HashSet<PathBuf>>);

impl Sendable {
    pub fn note(&mut self, call: &ToolCall, is_allowed: bool) {
        if let (Action::Send(file), Some(given)) = (&call.action, call.input["path"].as_str()) {
            self.0.entry(given.to_owned()).or_default().extend(is_allowed.then(|| file.clone()));
        }
    }

    /// If the agent never asked, one of the owner's rules allows the tool as a whole.
    pub fn allows(&self, given: &str, file: &Path) -> bool {
        self.0.get(given).is_none_or(|files| files.contains(file))
    }
}
