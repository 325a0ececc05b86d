//! How a conversation's agent is started.

use crate::agent::is_protected;
use shared::base::handle::open_resolved;
use shared::base::text_file;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use shared::base::paths::{resolve, user_home};
use shared::base::{claude_settings, text};
use shared::config::sandbox::{CAN_FENCE, View};
use shared::config::settings::Profile;
use shared::protocol::message::LaneId;
use shared::store::history::Conversation;

use super::skills;
use crate::agent::{Knowledge, Launch, Resume, project};
use crate::store::Store;

/// Not every agent can keep a guest from the owner's files. The owner may vouch for a script.
pub fn may_serve(profile: &Profile, lane: &LaneId) -> bool {
    !lane.is_confined() || profile.descriptor().confines_guests || (profile.guests && !profile.has_model())
}

/// An error is in words for the chat.
pub fn describe(store: &Store, conversation: &Conversation, profile: Profile, trusted: bool) -> Result<Launch> {
    let (settings, lane) = (&*store.settings().seen_from(&conversation.lane), &conversation.lane);
    let (agent, named) = (&settings.agent, lane.agent().map(|name| settings.named_agent(name)).transpose()?);
    let persona = lane.agent().zip(named).map(|(name, named)| {
        format!(
            "You are the agent \"{name}\", one of several that your owner has.\n\n{}\n\n",
            named.persona.instructions
        )
    });
    ensure!(
        may_serve(&profile, lane),
        "Guests and groups cannot use this profile, as it would show them the owner's files. The owner can set \
         `profile = \"claude\"`{}.",
        if profile.has_model() {
            String::new()
        } else {
            format!(", or `guests = true` under [profiles.{}]", profile.name)
        }
    );
    let obstacle = store.sandbox_obstacle(lane).or((!CAN_FENCE).then_some("this system has no sandbox for it"));
    if let Some(obstacle) = obstacle.filter(|_| profile.descriptor().reads_unasked && agent.sandbox) {
        bail!(
            "This agent may read files unasked, and without the sandbox that includes TinyClaw's tokens: {obstacle}. To \
             accept that instead, set `agent.sandbox = false`."
        );
    }
    ensure!(
        trusted || profile.descriptor().ignores_untrusted_settings,
        "I cannot keep this agent from loading the project's own settings. /bind it again to trust them, or /unbind."
    );
    if let Some(project) = &conversation.project {
        let shown = text::code(&project.to_string_lossy());
        ensure!(project.is_dir(), "The project {shown} is gone. /unbind goes back to the workspace.");
        let allowed = settings.allows_project(&store.home, &resolve(project));
        ensure!(allowed, "The project {shown} is no longer under `project_roots`. /unbind goes back to the workspace.");
    }
    let (lane_folder, view) = (store.lane_folder(lane), if lane.is_confined() { View::guests } else { View::owners });
    let folder = conversation.project.clone().unwrap_or_else(|| lane_folder.clone());
    let loads_owners_settings = profile.runs_claude_code() && profile.descriptor().keeps_session && !lane.is_confined();
    let trusted_project = conversation.project.as_deref().filter(|_| trusted && loads_owners_settings);
    let servers = loads_owners_settings.then(|| claude_settings::servers_digest(&folder));
    Ok(Launch {
        knowledge: Knowledge { servers, ..knowledge(store, conversation, [&folder, &lane_folder], trusted) },
        project_permissions: trusted_project.map(project::Permissions::of).unwrap_or_default(),
        home: store.home.clone(),
        lane: lane.clone(),
        conversation: conversation.id,
        profile,
        folder,
        lane_folder,
        trusted,
        instructions: persona.unwrap_or_default() + &store.history.lane(lane)?.instructions,
        zone: settings.timezone.iana_name().map(str::to_owned),
        allowed_tools: if lane.is_confined() { Vec::new() } else { agent.allowed_tools.clone() },
        denied_tools: agent.denied_tools.clone(),
        sandbox: store.sandbox_obstacle(lane).is_none().then(|| view(&store.home, settings)),
        sandbox_hosts: if lane.is_confined() { Vec::new() } else { agent.sandbox_hosts.clone() },
        max_turns: agent.max_turns.map(u32::from),
    })
}

fn knowledge(
    store: &Store,
    conversation: &Conversation,
    [folder, lane_folder]: [&Path; 2],
    trusted: bool,
) -> Knowledge {
    let memory = lane_folder.join("memory/MEMORY.md");
    let instructions = ["CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "AGENTS.md"].map(|name| folder.join(name));
    let files = instructions
        .into_iter()
        .chain([memory, lane_folder.join("CLAUDE.md"), user_home().join(".claude/CLAUDE.md")])
        .filter(|_| !conversation.lane.is_confined());
    let edits = files.map(|file| file.metadata().and_then(|it| it.modified()).ok()).collect();
    Knowledge { skills: skills::find(store, conversation, trusted), edits, servers: None }
}

/// Where a new agent picks the conversation up. It lays out the skills that the agent would not find by itself.
pub fn resume(launch: &Launch, conversation: &Conversation, channel: &str) -> Result<Resume> {
    let all = shared::store::skills::load_all(&launch.knowledge.skills);
    let standing_skills = persona_in_project(launch)
        .into_iter()
        .chain(all.iter().filter(|skill| skill.always).map(|skill| skill.instructions("")))
        .map(|it| it + "\n\n")
        .collect();
    // A lane's agents can work in several projects at once, each with skills of its own.
    let project = conversation.project.as_ref().and_then(|folder| folder.file_name()).unwrap_or_default();
    let name = format!("{}{}", launch.lane, project.display());
    let mirror = (!all.is_empty() && launch.profile.descriptor().loads_skills)
        .then(|| skills::mirror(&launch.lane_folder, &name, &all, &[&user_home(), &launch.folder]))
        .transpose()?;
    let (session, fork) = (conversation.session.clone(), conversation.borrowed);
    Ok(Resume { session, fork, channel: channel.to_owned(), standing_skills, mirror, support: None })
}

/// In a project, the agent would not find the `CLAUDE.md` of its own folder.
fn persona_in_project(launch: &Launch) -> Option<String> {
    let file = Some(resolve(&launch.lane_folder.join("CLAUDE.md")))
        .filter(|_| !launch.folder.starts_with(&launch.lane_folder))?;
    // The agent can make that name a link to anything, and must not come to read what is closed to it.
    let is_open = !is_protected(&file, launch.home.root(), &resolve(&launch.home.config()), &launch.lane_folder);
    let content = open_resolved(&file).ok().filter(|_| is_open && file.extension().is_some_and(|it| it == "md"))?;
    let words = std::io::read_to_string(content.take(text_file::HANDWRITTEN_BYTES)).ok()?;
    Some(format!(
        "These are your own instructions, from {}. They also hold in this project.\n\n{words}",
        file.display()
    ))
}
