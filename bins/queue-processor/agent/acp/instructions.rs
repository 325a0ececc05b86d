//! What Claude Code finds by itself, as one text for an agent that does not: instructions, memory and skills.

use std::io::Read;
use std::path::Path;

use shared::base::handle::open_resolved;
use shared::base::paths::resolve;
use shared::config::providers::Provider;
use shared::store::skills;

use crate::agent::{Launch, Resume, is_protected, standing_instructions};

const FILE_BYTES: u64 = 32 << 10;

pub fn compose(launch: &Launch, resume: &Resume) -> String {
    let memory = launch.lane_folder.join("memory/MEMORY.md");
    let mut files = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"].map(|it| resolve(&launch.folder.join(it))).to_vec();
    if launch.profile.provider != Provider::OpenAi {
        // The others read this one by themselves.
        let theirs = files.pop();
        files.retain(|file| Some(file) != theirs.as_ref());
    }
    files.dedup();
    let mut parts = vec![standing_instructions(launch, resume)];
    parts.extend(files.iter().filter_map(|file| Some(format!("From {}:\n{}", file.display(), read(launch, file)?))));
    let remembered = read(launch, &resolve(&memory)).unwrap_or_default();
    parts.push(format!(
        "Your memory is {}. Add there what should outlast this conversation.\n{remembered}",
        memory.display()
    ));
    let on_demand = skills::load_all(&launch.knowledge.skills).into_iter().filter(|skill| !skill.always);
    let list: String =
        on_demand.map(|it| format!("\n- {}/SKILL.md: {}", it.folder.display(), it.description)).collect();
    parts.extend(
        (!list.is_empty()).then(|| format!("When one of these skills fits, read its file and follow it:{list}")),
    );
    parts.join("\n\n")
}

/// The agent could have put a link in a file's place, and this runs outside its fence.
fn read(launch: &Launch, file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let is_closed = is_protected(file, launch.home.root(), &resolve(&launch.home.config()), &launch.lane_folder);
    let file = open_resolved(file).ok().filter(|_| !is_closed)?;
    file.take(FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
