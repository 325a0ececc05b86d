//! `skills`: what the agent has, and why it lacks any other.

use anyhow::Result;
use shared::config::home::Home;
use shared::config::settings;
use shared::protocol::commands;
use shared::protocol::message::LaneId;
use shared::store::history::History;
use shared::store::skills;

use crate::terminal::{harmless, say};

pub fn list(home: &Home) -> Result<()> {
    let (workspace, history) = (home.workspace(&settings::load(home)?.settings), History::read_only(home)?);
    let current = history.existing_conversation(&LaneId::main())?;
    let project = current.and_then(|conversation| conversation.project);
    let found = skills::find(&project.as_deref().into_iter().chain([workspace.as_path()]).collect::<Vec<_>>());
    for it in &found {
        let is_shadowed = matches!(commands::parse(&format!("/{}", it.name)), commands::Parsed::Command(..));
        let about = match it.clone().kept_within(project.as_deref()).load() {
            Ok(skill) if is_shadowed => {
                format!(
                    "(/{} is already a command, so ask for this skill in your own words) {}",
                    it.name, skill.description
                )
            }
            Ok(skill) => format!("{}{}", if skill.always { "(always) " } else { "" }, skill.description),
            Err(cause) => format!("not loaded: {cause}"),
        };
        say!("{}", harmless(&format!("{:<20} {about}\n{:<20} {}", it.name, "", it.file.display())));
    }
    for prompt in skills::built_in(&skills::load_runnable(&found)) {
        say!("{:<20} (Claude Code's own) {}", prompt.name, prompt.description);
    }
    if found.is_empty() {
        say!(
            "You have no skills of your own. A skill is a folder with a SKILL.md, in ~/.agents/skills or \
             ~/.claude/skills."
        );
    }
    Ok(())
}
