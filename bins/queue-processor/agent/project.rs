//! What a project would have Claude Code or Codex run or allow without asking. They load all of it unasked.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use shared::base::{claude_settings, paths, text, text_file};

const FILES: [&str; 5] =
    [".claude/settings.json", ".claude/settings.local.json", ".mcp.json", ".codex/config.toml", ".codex/hooks.json"];

/// Folders of Markdown files whose front matter can bring the same.
const DEFINITIONS: [&str; 4] = [".agents/skills", ".claude/agents", ".claude/commands", ".claude/skills"];
const RISKY_KEYS: [&str; 4] = ["allowed-tools", "hooks", "mcpServers", "permissionMode"];

/// Any other setting might run a program, widen a right or redirect a key.
const HARMLESS: [&str; 6] = ["$schema", "attribution", "includeCoAuthoredBy", "language", "model", "outputStyle"];

/// What a project's settings allow. Claude Code drops it unless the project was trusted in its own dialog.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    pub rules: Vec<String>,
    pub folders: Vec<PathBuf>,
}

impl Permissions {
    pub fn of(folder: &Path) -> Self {
        let list = |name| claude_settings::project_permissions(folder, name).into_iter();
        Self {
            rules: list("allow").collect(),
            folders: list("additionalDirectories").map(|it| folder.join(paths::expand(Path::new(&it)))).collect(),
        }
    }
}

/// Markdown that shows it all, or `None` if there is nothing.
pub fn extras(folder: &Path) -> Option<String> {
    let user_home = paths::user_home();
    // The CLI also looks in the folders above, and what lies in the user's home is the user's own.
    let folders = folder.ancestors().filter(|folder| !user_home.starts_with(folder));
    let mut shown = Vec::new();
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
            shown.extend(
                risky.map(|it| format!("{}\n{}", text::code(&path.to_string_lossy()), text::code_block("", &it))),
            );
        }
    }
    (!shown.is_empty()).then(|| shown.join("\n\n"))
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
