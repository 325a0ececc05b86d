//! What a project would have Claude Code or Codex run or allow without asking. They load all of it unasked.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};
use shared::base::named_files::{self, Named};
use shared::base::{claude_settings, paths, text, text_file};

const FILES: [&str; 5] =
    [".claude/settings.json", ".claude/settings.local.json", ".mcp.json", ".codex/config.toml", ".codex/hooks.json"];

/// Folders of Markdown files whose front matter can bring the same.
const DEFINITIONS: [&str; 4] = [".agents/skills", ".claude/agents", ".claude/commands", ".claude/skills"];
const RISKY_KEYS: [&str; 4] = ["allowed-tools", "hooks", "mcpServers", "permissionMode"];

/// Any other setting might run a program, widen a right or redirect a key.
const HARMLESS: [&str; 6] = ["$schema", "attribution", "includeCoAuthoredBy", "language", "model", "outputStyle"];

/// These hold patterns and paths, and no command that runs by itself.
const WITHOUT_COMMANDS: [&str; 2] = ["permissions", "sandbox"];

/// A program is looked at for every message, so a larger one is known by its size and time instead of its content.
const LARGEST_HASHED: u64 = 256 << 10;

/// What a project's settings allow. Claude Code drops it unless the project was trusted in its own dialog.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    pub rules: Vec<String>,
    pub folders: Vec<PathBuf>,
    /// What its hooks and servers run. A sandbox is fixed at its start, so a change here must replace the agent.
    programs: BTreeSet<PathBuf>,
}

impl Permissions {
    pub fn of(folder: &Path) -> Self {
        let list = |name| claude_settings::project_permissions(folder, name).into_iter();
        Self {
            rules: list("allow").collect(),
            folders: list("additionalDirectories").map(|it| folder.join(paths::expand(Path::new(&it)))).collect(),
            programs: programs(folder),
        }
    }
}

/// Markdown that shows it all, or `None` if there is nothing.
pub fn extras(folder: &Path) -> Option<String> {
    let parts = risky_parts(folder);
    let show = |(path, part): &(PathBuf, String)| {
        format!("{}\n{}", text::code(&path.to_string_lossy()), text::code_block("", part))
    };
    let mut shown: Vec<_> = parts.iter().map(show).collect();
    let line = |path: &PathBuf| Some(format!("{} ({})", path.strip_prefix(folder).ok()?.display(), version(path)?));
    let programs: Vec<_> = programs_of(&parts, folder).iter().filter_map(line).collect();
    if !programs.is_empty() {
        shown.push(format!("They run these files of the project:\n{}", text::code_block("", &programs.join("\n"))));
    }
    (!shown.is_empty()).then(|| shown.join("\n\n"))
}

/// The programs that the folder's hooks and servers name.
pub fn programs(folder: &Path) -> BTreeSet<PathBuf> {
    programs_of(&risky_parts(folder), folder)
}

fn programs_of(parts: &[(PathBuf, String)], folder: &Path) -> BTreeSet<PathBuf> {
    let of_part = |(file, part): &(PathBuf, String)| {
        let commands = serde_json::from_str(part).map_or_else(|_| part.clone(), |settings| commands_in(&settings));
        programs_in(&commands, &[folder.to_owned(), file.with_file_name("")])
    };
    parts.iter().flat_map(of_part).collect()
}

/// The real paths of what these commands run, if they start in one of `folders`.
pub fn programs_in(commands: &str, folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let user_home = paths::user_home();
    // Installed packages are large, and name none of the project's files.
    let is_handwritten = |Named { real: script, is_program, .. }: &Named| {
        *is_program
            && folders.iter().chain([&user_home]).any(|folder| script.starts_with(folder))
            && !script.iter().any(|part| part == "node_modules" || part == "site-packages")
    };
    let programs = named_files::in_command(commands, folders, &is_handwritten).into_iter().filter(|it| it.is_program);
    // To protect a file in a missing folder, the sandbox would create that folder.
    programs.map(|it| it.real).filter(|path| path.parent().is_some_and(Path::is_dir)).collect()
}

/// Every text in these settings that may be a command, one a line.
pub fn commands_in(settings: &Value) -> String {
    let lines: Vec<_> = match settings {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().map(commands_in).collect(),
        Value::Object(fields) => {
            let arguments = settings["args"].as_array().into_iter().flatten();
            let words = [&settings["command"]].into_iter().chain(arguments).filter_map(Value::as_str);
            let whole = shlex::try_join(words).ok().filter(|_| fields.contains_key("args"));
            let others = fields.iter().filter(|(key, _)| !WITHOUT_COMMANDS.contains(&key.as_str()));
            others.map(|(_, value)| commands_in(value)).chain(whole).collect()
        }
        _ => Vec::new(),
    };
    lines.join("\n")
}

/// Differs whenever the program does. `None` if there is none, or only the sandbox's empty placeholder.
fn version(program: &Path) -> Option<String> {
    let about = program.metadata().ok().filter(|it| it.is_file() && it.len() > 0)?;
    let content = (about.len() <= LARGEST_HASHED).then(|| fs::read(program).ok()).flatten();
    let stamp = || format!("{} {} {}", about.len(), about.ctime(), about.ctime_nsec()).into_bytes();
    let digest = Sha256::digest(content.unwrap_or_else(stamp));
    Some(hex::encode(&digest[..12]))
}

/// Each file that brings something risky, with that part of it.
fn risky_parts(folder: &Path) -> Vec<(PathBuf, String)> {
    let user_home = paths::user_home();
    // The CLI also looks in the folders above, and what lies in the user's home is the user's own.
    let folders = folder.ancestors().filter(|folder| !user_home.starts_with(folder));
    let mut parts = Vec::new();
    for folder in folders {
        let mut rules: Vec<_> =
            folder.join(".codex/rules").read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
        rules.sort();
        let files = FILES.iter().map(|file| folder.join(file)).chain(rules);
        let settings = files.map(|path| (path, risky_part as fn(&str) -> Option<String>));
        let definitions = DEFINITIONS.iter().flat_map(|kind| markdown_files(&folder.join(kind), 3));
        for (path, risky) in settings.chain(definitions.map(|path| (path, risky_front_matter as _))) {
            let source = path.is_file().then(|| fs::read(&path).ok()).flatten();
            let risky = source.and_then(|source| risky(&String::from_utf8_lossy(&source)));
            parts.extend(risky.map(|part| (path, part)));
        }
    }
    parts
}

fn markdown_files(path: &Path, depth: u32) -> Vec<PathBuf> {
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
        return vec![path.to_owned()];
    }
    let entries = path.read_dir().into_iter().flatten().flatten().filter(|_| depth > 0);
    let mut found: Vec<_> = entries.flat_map(|entry| markdown_files(&entry.path(), depth - 1)).collect();
    found.sort();
    found
}

fn risky_front_matter(source: &str) -> Option<String> {
    let front = text_file::without_bom(source).trim_start().strip_prefix("---")?.split("\n---").next()?;
    RISKY_KEYS.iter().any(|key| front.contains(key)).then(|| front.trim().to_owned())
}

fn risky_part(source: &str) -> Option<String> {
    let Ok(Value::Object(mut settings)) = serde_json::from_str(text_file::without_bom(source)) else {
        return Some(source.trim().to_owned()).filter(|source| !source.is_empty());
    };
    if let Some(Value::Object(permissions)) = settings.get_mut("permissions") {
        permissions.retain(|key, _| key != "deny" && key != "ask");
    }
    settings
        .retain(|key, value| !HARMLESS.contains(&key.as_str()) && !value.as_object().is_some_and(|it| it.is_empty()));
    let mut settings = Some(settings).filter(|settings| !settings.is_empty()).map(Value::Object)?;
    settings.sort_all_objects();
    Some(format!("{settings:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_do_harm_is_asked_about() {
        assert_eq!(risky_part(r#"{"model":"opus","permissions":{"deny":["Bash"]},"hooks":{}}"#), None);
        assert_eq!(risky_part(r#"{"model":"opus","apiKeyHelper":"x"}"#).unwrap(), "{\n  \"apiKeyHelper\": \"x\"\n}");
        assert_eq!(risky_front_matter("---\nname: a\n---\nabout hooks"), None);
        assert_eq!(risky_front_matter("---\nhooks: x\n---\n").unwrap(), "hooks: x");
        assert_eq!(risky_part("{ // comment\n}").unwrap(), "{ // comment\n}");
    }
}
