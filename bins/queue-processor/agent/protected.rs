//! The files in a working directory that are run or obeyed outside the sandbox. No agent changes them unasked.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use shared::base::claude_settings;
use shared::base::paths::resolve;

use super::{Launch, project};

/// The agents' settings, in any folder.
pub const SETTINGS: [&str; 7] =
    [".agents", ".claude", ".codex", ".mcp.json", ".opencode", "opencode.json", "opencode.jsonc"];

/// Commands must be able to commit, so the sandbox itself protects only the settings and hooks in it.
const GIT: &str = ".git";

/// Package managers and builds replace these whole.
const GENERATED: [&str; 4] = ["node_modules", "target", "vendor", "venv"];
/// The search for settings in subfolders delays an agent's start, and each find is a mount for every command.
const MOST_FOLDERS: usize = 5000;
const MOST_FINDS: usize = 100;

pub fn is_settings(name: &OsStr) -> bool {
    SETTINGS.iter().any(|it| name.eq_ignore_ascii_case(it))
}

/// Whether a path, taken from the working directory, leads into an agent's settings or git's.
pub fn grants_rights(path: &Path) -> bool {
    path.iter().any(|part| is_settings(part) || part.eq_ignore_ascii_case(GIT))
}

/// The programs that hooks and MCP servers name, the user's own included, where this agent could change them.
pub fn programs(launch: &Launch) -> BTreeSet<PathBuf> {
    if launch.lane.is_confined() {
        return BTreeSet::new();
    }
    let servers = claude_settings::own_servers(&launch.folder);
    let users: Vec<_> = servers.iter().chain([&claude_settings::read()]).map(project::commands_in).collect();
    let mut programs = project::programs_in(&users.join("\n"), std::slice::from_ref(&launch.folder));
    if launch.trusted {
        programs.extend(project::programs(&launch.folder));
    }
    let writable = launch.sandbox.iter().flat_map(|view| &view.writable).chain([&launch.folder]);
    programs.retain(|program| writable.clone().any(|folder| program.starts_with(folder)));
    programs
}

/// All that sandboxed commands must not change. The sandbox takes no patterns on Linux, so each path is named.
pub fn read_only(launch: &Launch) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::from(SETTINGS.map(|name| launch.folder.join(name)));
    paths.extend(settings_below(&launch.folder, launch.home.root()));
    let skills = launch.knowledge.skills.iter().map(|skill| resolve(&skill.folder));
    for path in skills.filter(|skill| skill.starts_with(&launch.folder)).chain(programs(launch)) {
        if !paths.iter().any(|listed| path.starts_with(listed)) {
            paths.insert(path);
        }
    }
    paths
}

/// The nearest first. No link is followed.
fn settings_below(top: &Path, home: &Path) -> Vec<PathBuf> {
    let (mut found, mut waiting) = (Vec::new(), VecDeque::from([top.to_owned()]));
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = waiting.pop_front() else { break };
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let is_passed_over = name.as_encoded_bytes().starts_with(b".") || GENERATED.iter().any(|it| name == *it);
            match entry.file_type() {
                Ok(kind) if is_settings(&name) && !kind.is_symlink() => found.push(path),
                Ok(kind) if kind.is_dir() && !is_passed_over && path != home => waiting.push_back(path),
                _ => {}
            }
        }
    }
    found.truncate(MOST_FINDS);
    found
}
