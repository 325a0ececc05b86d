//! Tool calls in words. Whatever the model chose is shown as code, with nothing in it hidden.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shared::base::handle::open_resolved;
use shared::base::{secrets, text};

use super::rules::Rule;
use crate::agent::{Action, Change, ToolCall};
use crate::store::Store;

/// A longer diff also comes as a file.
const DIFF_CHARACTERS: usize = 2500;
const LARGEST_COMPARED_BYTES: u64 = 4 << 20;

/// One line, for live progress and for a spent prompt.
pub fn summary(call: &ToolCall) -> String {
    let code = |what: &str| text::code(&visible(&text::excerpt(&secrets::redact(what), 70)));
    let file = |path: &Path| code(&path.file_name().unwrap_or_default().to_string_lossy());
    match &call.action {
        Action::Run { command, .. } => format!("💻 {}", code(command)),
        Action::Read(path) => format!("📖 Read {}", file(path)),
        Action::Search { pattern, .. } | Action::WebSearch(pattern) => format!("🔍 Search {}", code(pattern)),
        Action::Edit(path, Change::Whole(_)) => format!("📝 Write {}", file(path)),
        Action::Edit(path, _) => format!("📝 Edit {}", file(path)),
        Action::Fetch { url: place, .. } | Action::Connect(place) => format!("🌐 {}", code(place)),
        Action::Skill(skill) => format!("🧩 {}", code(skill)),
        Action::Send(path) => format!("📎 Send {}", file(path)),
        Action::Grant { rules, .. } => format!("🗓 Let a schedule use {}", code(&rules.join(", "))),
        Action::Checklist(_) => "🗓 Change the heartbeat's checklist".into(),
        Action::Check(command) => format!("🗓 Check {}", code(command)),
        Action::Foreign | Action::Other | Action::Own { .. } => {
            format!("🔧 {}", code(call.name.trim_start_matches("mcp__")))
        }
    }
}

/// Exactly what the owner is asked to allow, and any file that goes with it.
pub fn request(store: &Store, call: &ToolCall, rule: &Rule) -> Result<(String, Vec<PathBuf>)> {
    let block = |language, what: &str| text::code_block(language, &visible(what));
    let mut files = Vec::new();
    let mut show_diff = |path: &Path, change: &Change| -> Result<String> {
        let diff = secrets::redact(&diff(path, change)).into_owned();
        let start = text::head(&diff, DIFF_CHARACTERS);
        if start.len() == diff.len() {
            return Ok(block("diff", start));
        }
        files.push(store.attach("change.diff", diff.as_bytes())?);
        Ok(block("diff", start) + "\nThat is only the start. The whole change comes as a file.")
    };
    let (question, detail) = match &call.action {
        Action::Run { command, unsandboxed: false } => ("Run this command?", block("bash", command)),
        Action::Run { command, unsandboxed: true } => ("Run this command outside the sandbox?", block("bash", command)),
        Action::Read(_) => ("Read this file?", block("", &rule.subject)),
        Action::Search { pattern, .. } => {
            ("Search here?", format!("{}\n{}", block("", &rule.subject), block("", pattern)))
        }
        Action::Edit(path, change) => {
            let detail = format!("{}\n{}", block("", &rule.subject), show_diff(path, change)?);
            (if path.exists() { "Change this file?" } else { "Create this file?" }, detail)
        }
        Action::Fetch { url, .. } => ("Fetch this page?", block("", url)),
        Action::WebSearch(query) => ("Search the web?", block("", query)),
        Action::Connect(host) => ("Let a command reach this host?", block("", host)),
        Action::Skill(skill) => ("Use this skill, including its tools and hooks?", block("", skill)),
        Action::Send(_) => ("Send this file to the chat?", block("", &rule.subject)),
        Action::Grant { rules, prompt } => (
            "Let this schedule do the following without asking?",
            format!("{}\nIts task:\n{}", block("", &rules.join("\n")), block("", prompt)),
        ),
        Action::Checklist(text) => {
            let file = shared::base::paths::resolve(&store.home.checklist());
            ("Change what the heartbeat keeps an eye on?", show_diff(&file, &Change::Whole(text.clone()))?)
        }
        Action::Check(command) => {
            ("Let a schedule run this command, unattended and outside the sandbox?", block("bash", command))
        }
        Action::Foreign | Action::Other | Action::Own { .. } => {
            ("Use this tool?", format!("{}\n{}", block("", &call.name), block("json", &format!("{:#}", call.input))))
        }
    };
    let asker = match Path::new(&rule.folder).strip_prefix(store.home.root().join("guests")) {
        Ok(guest) => format!("For the guest or group {}", text::code(&guest.to_string_lossy())),
        Err(_) => format!("In {}", text::code(&visible(&rule.folder))),
    };
    Ok((format!("**{question}**\n{detail}\n{asker}"), files))
}

fn diff(path: &Path, change: &Change) -> String {
    let comparable =
        open_resolved(path).ok().filter(|file| file.metadata().is_ok_and(|it| it.len() <= LARGEST_COMPARED_BYTES));
    let present = comparable.and_then(|file| std::io::read_to_string(file).ok()).unwrap_or_default();
    let (before, after) = match change {
        Change::Whole(content) => (present, content.clone()),
        Change::Replace { old, new, .. } if old.is_empty() || !present.contains(old) => (old.clone(), new.clone()),
        Change::Replace { old, new, everywhere } => {
            let after = present.replacen(old, new, if *everywhere { usize::MAX } else { 1 });
            (present, after)
        }
    };
    crate::snapshots::diff::compare(&before, &after, 2).hunks
}

/// Spells out the characters that could hide or reorder text.
pub fn visible(text: &str) -> String {
    let hides = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    text.chars().fold(String::new(), |mut shown, c| {
        if hides(c) {
            shown.extend(c.escape_unicode())
        } else {
            shown.push(c)
        }
        shown
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_command_can_hide() {
        assert_eq!(visible("ls\r\u{1b}[2K\u{202e}x\ny"), "ls\\u{d}\\u{1b}[2K\\u{202e}x\ny");
    }
}
