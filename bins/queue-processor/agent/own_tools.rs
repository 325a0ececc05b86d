//! What a driver needs to know of TinyClaw's own tools, whose calls it only carries.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use shared::base::paths::{expand, resolve};

use crate::agent::Action;

pub const SERVER: &str = "tinyclaw";

/// What a call would do, for the same approvals as any other tool.
pub fn action(tool: &str, arguments: &Value, folder: &Path) -> Action {
    let text = |field: &str| arguments[field].as_str().filter(|text| !text.is_empty());
    let rules: Vec<_> =
        arguments["allow"].as_array().into_iter().flatten().filter_map(|it| Some(it.as_str()?.to_owned())).collect();
    match (tool, text("check")) {
        ("change_checklist", _) => Action::Checklist(text("text").unwrap_or_default().to_owned()),
        ("send_file", _) => Action::Send(file_to_send(text("path").unwrap_or_default(), folder)),
        (
            "list_schedules" | "send_message" | "search_history" | "recent_history" | "read_checklist" | "check_health",
            _,
        ) => Action::Own { changes: false },
        (_, Some(check)) => Action::Check(check.to_owned()),
        _ if !rules.is_empty() => Action::Grant { rules, prompt: text("prompt").unwrap_or_default().to_owned() },
        _ => Action::Own { changes: true },
    }
}

/// The real path of what `send_file` names.
pub fn file_to_send(given: &str, folder: &Path) -> PathBuf {
    resolve(&folder.join(expand(Path::new(given))))
}

pub fn tool_result(id: &Value, outcome: Result<String, String>) -> Value {
    let (Ok(text) | Err(text)) = &outcome;
    json!({ "jsonrpc": "2.0", "id": id, "result": { "isError": outcome.is_err(), "content": [{ "type": "text", "text": text }] } })
}
