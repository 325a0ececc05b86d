//! Bringing skills to an agent, and running one by name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shared::base::handle::FolderHandle;
use shared::base::paths::{file_name, resolve};
use shared::config::settings::Profile;
use shared::store::history::Conversation;
use shared::store::skills::{self, Found, Origin, Skill};

use crate::agent::Launch;
use crate::store::Store;

/// Guests and groups have none. A project's count only if it is trusted.
pub fn find(store: &Store, conversation: &Conversation, trusted: bool) -> Vec<Found> {
    if conversation.lane.is_confined() {
        return Vec::new();
    }
    let workspace = store.lane_folder(&conversation.lane);
    let project = conversation.project.as_deref().filter(|_| trusted);
    let found = skills::find(&project.into_iter().chain([workspace.as_path()]).collect::<Vec<_>>());
    found.into_iter().map(|skill| skill.kept_within(project)).filter(|skill| skill.real_file().is_ok()).collect()
}

/// All that the owner can run by name with this profile.
pub fn runnable(found: &[Found], profile: &Profile) -> Vec<Skill> {
    let mut all = skills::load_runnable(found);
    if profile.descriptor().loads_skills {
        all.extend(skills::built_in(&all));
    }
    all.retain(|skill| !skill.is_hidden);
    all
}

/// The skill among `found` that a message such as `/name arguments` calls, and its arguments.
pub fn called<'a>(found: &[Found], message: &'a str) -> Option<(Skill, &'a str)> {
    let (name, arguments) = split_call(message)?;
    Some((skills::named(skills::load_runnable(found), name).filter(|skill| !skill.is_hidden)?, arguments))
}

/// The same for all that this agent can run.
pub fn called_in<'a>(launch: &Launch, message: &'a str) -> Option<(Skill, &'a str)> {
    let (name, arguments) = split_call(message).filter(|_| !launch.lane.is_confined())?;
    Some((skills::named(runnable(&launch.knowledge.skills, &launch.profile), name)?, arguments))
}

fn split_call(message: &str) -> Option<(&str, &str)> {
    let call = message.trim().strip_prefix(['/', '!'])?;
    let (name, arguments) = call.split_once(char::is_whitespace).unwrap_or((call, ""));
    Some((name, arguments.trim()))
}

/// Makes a folder in which Claude Code finds the skills that it would not find by itself, as links.
pub fn mirror(workspace: &Path, name: &str, all: &[Skill], finds_itself: &[&Path]) -> Result<PathBuf> {
    // The owner may keep `.claude` elsewhere, behind a link. No agent can change that one unasked.
    let mirror = FolderHandle::create(&resolve(&workspace.join(".claude")))?.make_folder("mirrors")?;
    let mirror = mirror.make_folder(file_name(name))?;
    mirror.remove(".claude")?;
    let shelf = mirror.make_folder(".claude/skills")?;
    let is_found =
        |skill: &&Skill| finds_itself.iter().any(|place| skill.folder.starts_with(place.join(".claude/skills")));
    for skill in all.iter().filter(|skill| skill.origin == Origin::Own && !is_found(skill)) {
        shelf.link(&skill.name, &skill.folder)?;
    }
    Ok(workspace.join(".claude/mirrors").join(file_name(name)))
}

/// Claude Code keeps a skill's `allowed-tools` in force for the rest of the turn, and so for the next skill too.
pub fn rights_would_carry_over(used: &[String], found: &[Found]) -> bool {
    let grants = |name: &String| {
        found.iter().filter(|it| it.name == *name).find_map(|it| it.load().ok()).is_none_or(|skill| skill.grants_tools)
    };
    used.split_last().is_some_and(|(last, earlier)| earlier.iter().any(|name| name != last && grants(name)))
}
