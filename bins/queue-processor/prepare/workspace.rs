//! Lays the assistant's settings and hooks into the workspace, and never over the owner's edits.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::handle::FolderHandle;
use shared::config::home::Home;
use shared::config::state;

const SHIPPED: [(&str, &str); 6] = [
    ("CLAUDE.md", include_str!("../../../.claude/workspace.md")),
    (".claude/settings.json", include_str!("../../../.claude/settings.json")),
    (".claude/hooks/session-start.sh", include_str!("../../../.claude/hooks/session-start.sh")),
    (".claude/skills/remember/SKILL.md", include_str!("../../../.claude/skills/remember/SKILL.md")),
    (".claude/skills/tinyclaw-setup/SKILL.md", include_str!("../../../.claude/skills/tinyclaw-setup/SKILL.md")),
    (".claude/skills/tinyclaw-change/SKILL.md", include_str!("../../../.claude/skills/tinyclaw-change/SKILL.md")),
];

/// What each file held when it was laid. One that still does may be brought up to date.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Laid {
    files: BTreeMap<String, String>,
}

pub fn furnish(home: &Home, workspace: &Path, agent: Option<&str>) -> Result<()> {
    let record = home.state(&agent.map_or("workspace.json".into(), |name| format!("workspace-{name}.json")));
    let before: Laid = state::read(&record).unwrap_or_default();
    let mut laid = before.clone();
    let workspace = FolderHandle::create(workspace)?;
    for (name, content) in SHIPPED {
        let present = workspace.file(name).and_then(io::read_to_string);
        let is_outdated = present.as_ref().is_ok_and(|now| now != content && laid.files.get(name) == Some(now));
        // Whatever lies behind a link is left alone.
        if is_outdated || present.is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            workspace.make_folder(Path::new(name).parent().unwrap_or(Path::new("")))?;
            workspace.write(name, content.as_bytes())?;
            laid.files.insert(name.to_owned(), content.to_owned());
        }
    }
    if laid == before { Ok(()) } else { state::write(home, &record, &laid) }
}
