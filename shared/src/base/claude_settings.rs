//! The user's own Claude Code settings. They are only ever read.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::base::{paths, text_file};

const LARGEST: u64 = 8 << 20;
const LARGEST_STATE: u64 = 256 << 20;
const MANAGED: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];
/// The same on macOS, in a form that is not read here.
const MANAGED_PROFILE: &str = "/Library/Managed Preferences/com.anthropic.claudecode.plist";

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

/// The settings that this folder itself brings.
fn of_project(folder: &Path) -> [Value; 2] {
    ["settings.json", "settings.local.json"].map(|name| read_file(&folder.join(".claude").join(name)))
}

/// An administrator's settings, which win over TinyClaw's.
fn managed() -> impl Iterator<Item = Value> {
    let drop_ins = MANAGED.iter().flat_map(|file| Path::new(file).with_extension("d").read_dir().into_iter().flatten());
    let files = MANAGED.map(PathBuf::from).into_iter().chain(drop_ins.flatten().map(|it| it.path()));
    files.chain([folder().join("remote-settings.json")]).map(|file| read_file(&file))
}

/// All settings that may apply in this folder.
fn in_force(folder: &Path) -> impl Iterator<Item = Value> {
    managed().chain([read()]).chain(folder.ancestors().flat_map(of_project))
}

/// Whether an administrator may have turned the sandbox off, or wants its commands to ask.
pub fn may_overrule_sandbox() -> bool {
    let is_off =
        |settings: Value| ["enabled", "autoAllowBashIfSandboxed"].iter().any(|key| settings["sandbox"][key] == false);
    managed().any(is_off) || Path::new(MANAGED_PROFILE).exists()
}

/// The patterns of the commands that Claude Code runs outside its sandbox in this folder.
pub fn excluded_commands(folder: &Path) -> Vec<String> {
    in_force(folder).flat_map(|settings| strings(&settings["sandbox"]["excludedCommands"])).collect()
}

/// The rules that deny something in this folder, or have it ask.
pub fn restrictions(folder: &Path) -> Vec<String> {
    in_force(folder)
        .flat_map(|settings| ["ask", "deny"].map(|it| strings(&settings["permissions"][it])))
        .flatten()
        .collect()
}

/// One list from the `permissions` of a project's own settings.
pub fn project_permissions(folder: &Path, list: &str) -> Vec<String> {
    of_project(folder).iter().flat_map(|settings| strings(&settings["permissions"][list])).collect()
}

/// Whether a command may match one of these patterns, in any of its parts. In doubt it does.
pub fn may_match(command: &str, patterns: &[String]) -> bool {
    let unquoted = |text: &str| text.replace(['\'', '"', '\\'], "");
    let command = unquoted(command);
    let has =
        |piece: &str| piece.trim_end_matches(':').split_whitespace().all(|word| command.contains(&unquoted(word)));
    patterns.iter().any(|pattern| pattern.split('*').all(has))
}

/// The tables of the MCP servers that the user has added, for every folder or for this one.
pub fn own_servers(folder: &Path) -> Vec<Value> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct State {
        mcp_servers: Value,
        projects: BTreeMap<PathBuf, State>,
    }
    let state = std::env::var_os("CLAUDE_CONFIG_DIR").map_or_else(paths::user_home, PathBuf::from).join(".claude.json");
    let state = text_file::read(&state, LARGEST_STATE).ok().flatten().unwrap_or_default();
    let state: State = serde_json::from_str(&state).unwrap_or_default();
    let local = folder.ancestors().filter_map(|it| state.projects.get(it)).map(|it| it.mcp_servers.clone());
    [state.mcp_servers.clone()].into_iter().chain(local).collect()
}

/// Changes whenever the MCP servers or plugins for this folder do. Claude Code rewrites the rest of its state all the time.
pub fn servers_digest(folder: &Path) -> u64 {
    let shared = folder.ancestors().map(|it| read_file(&it.join(".mcp.json"))["mcpServers"].clone());
    let plugins = in_force(folder).map(|settings| settings["enabledPlugins"].clone());
    let mut hasher = DefaultHasher::new();
    for mut table in own_servers(folder).into_iter().chain(shared).chain(plugins) {
        if table.as_object().is_some_and(|it| !it.is_empty()) {
            table.sort_all_objects();
            table.to_string().hash(&mut hasher);
        }
    }
    hasher.finish()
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
