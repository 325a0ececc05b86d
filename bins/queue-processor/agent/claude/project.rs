//! What a project would have Claude Code run or allow without asking. `claude -p` loads all of it unasked.

use std::fs;
use std::path::Path;

use serde_json::Value;
use shared::{home, text};

const FILES: [&str; 3] = [".claude/settings.json", ".claude/settings.local.json", ".mcp.json"];

/// Any other setting might run a program, widen a right or redirect a key.
const HARMLESS: [&str; 6] = ["$schema", "attribution", "includeCoAuthoredBy", "language", "model", "outputStyle"];

/// Markdown that shows it all, or `None` if there is nothing.
pub fn extras(folder: &Path) -> Option<String> {
    let user_home = home::user_home();
    // The CLI also looks in the folders above, and what lies in the user's home is the user's own.
    let folders = folder.ancestors().filter(|folder| !user_home.starts_with(folder));
    let shown: Vec<_> = folders
        .flat_map(|folder| FILES.map(|file| folder.join(file)))
        .filter(|path| path.is_file())
        .filter_map(|path| {
            let risky = risky_part(&String::from_utf8_lossy(&fs::read(&path).ok()?))?;
            Some(format!("{}\n{}", text::code(&path.to_string_lossy()), text::code_block("json", &risky)))
        })
        .collect();
    (!shown.is_empty()).then(|| shown.join("\n\n"))
}

fn risky_part(source: &str) -> Option<String> {
    let Ok(Value::Object(mut settings)) = serde_json::from_str(text::without_bom(source)) else {
        return Some(source.trim().to_owned()).filter(|source| !source.is_empty());
    };
    if let Some(Value::Object(permissions)) = settings.get_mut("permissions") {
        permissions.retain(|key, _| key != "deny" && key != "ask");
    }
    settings
        .retain(|key, value| !HARMLESS.contains(&key.as_str()) && !value.as_object().is_some_and(|it| it.is_empty()));
    (!settings.is_empty()).then(|| format!("{:#}", Value::Object(settings)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_do_harm_is_asked_about() {
        assert_eq!(risky_part(r#"{"model":"opus","permissions":{"deny":["Bash"]},"hooks":{}}"#), None);
        assert_eq!(risky_part(r#"{"model":"opus","apiKeyHelper":"x"}"#).unwrap(), "{\n  \"apiKeyHelper\": \"x\"\n}");
        assert_eq!(risky_part("{ // comment\n}").unwrap(), "{ // comment\n}");
    }
}
