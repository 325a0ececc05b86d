//! The user's own Claude Code settings. They are only ever read.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::{paths, text_file};

const LARGEST: u64 = 8 << 20;
const MANAGED: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];

pub fn folder() -> PathBuf {
    std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(|| paths::user_home().join(".claude"), PathBuf::from)
}

pub fn path() -> PathBuf {
    folder().join("settings.json")
}

/// `Null` if there are none, or none that Claude Code could read.
pub fn read() -> Value {
    read_file(&path())
}

fn read_file(path: &Path) -> Value {
    let source = text_file::read(path, LARGEST).ok().flatten().unwrap_or_default();
    serde_json::from_str(text_file::without_bom(&source)).unwrap_or_default()
}

/// The patterns of the commands that Claude Code runs outside its sandbox in this folder.
pub fn excluded_commands(folder: &Path) -> Vec<String> {
    let projects = ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name));
    let all = MANAGED.map(PathBuf::from).into_iter().chain([path()]).chain(projects);
    all.flat_map(|file| strings(&read_file(&file)["sandbox"]["excludedCommands"])).collect()
}

/// In words, whatever in these settings lets the agent do more unasked than TinyClaw would.
pub fn widenings(settings: &Value) -> Vec<String> {
    let lists = [
        "permissions.allow",
        "permissions.additionalDirectories",
        "sandbox.excludedCommands",
        "sandbox.filesystem.allow",
        "sandbox.filesystem.allowRead",
        "sandbox.filesystem.allowWrite",
        "sandbox.network.allow",
        "sandbox.network.allowedDomains",
        "sandbox.network.allowLocalPorts",
        "sandbox.network.allowMachLookup",
        "sandbox.network.allowUnixSockets",
    ];
    let at = |key: &str| key.split('.').fold(settings, |value, step| &value[step]);
    let listed = lists.into_iter().map(|key| (key, strings(at(key)))).filter(|(_, items)| !items.is_empty());
    let hooks = ["hooks.PreToolUse", "hooks.PermissionRequest"].into_iter().filter(|key| !strings(at(key)).is_empty());
    let listed = listed.map(|(key, items)| format!("{key}: {}", items.join(", ")));
    listed.chain(hooks.map(|key| format!("{key}, which can approve a tool call"))).collect()
}

fn strings(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned)).collect()
}
