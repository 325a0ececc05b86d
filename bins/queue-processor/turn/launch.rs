//! Getting a lane the agent that its conversation needs, and keeping few of them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use shared::base::paths::{resolve, user_home};
use shared::base::text;
use shared::config::agents;
use shared::config::sandbox::{CAN_FENCE, View, WorkedIn};
use shared::config::settings::Profile;
use shared::protocol::message::LaneId;
use shared::store::history::Conversation;

use super::handover;
use crate::agent::{Activity, Knowledge, Launch, Resume};
use crate::approvals::trust::{self, Trust};
use crate::desk::Desk;
use crate::lanes::Warm;
use crate::{Processor, skills, workspace};

/// Starts the owner's agent ahead of the first message.
pub fn warm_up(p: &mut Processor) -> Result<()> {
    let lane = LaneId::main();
    let known = p.desk.history.existing_conversation(&lane)?;
    let profile = known.map_or_else(|| p.desk.settings().default_profile(), |it| p.desk.profile(&it));
    if !profile.descriptor().keeps_session || p.desk.settings().agent.keep_warm.is_zero() {
        return Ok(());
    }
    let conversation = handover::to(&p.desk.history, p.desk.history.current_conversation(&lane)?, &profile)?;
    let channel = p.desk.history.lane(&lane)?.last_chat.unwrap_or_else(shared::service::owner::terminal).channel;
    if trust::of(p, &conversation, &profile)? == Trust::Given
        && let Err(error) = ensure_agent(p, &conversation, profile, true, &channel)
    {
        tracing::warn!("cannot warm the agent up: {error:#}");
    }
    Ok(())
}

/// An error is in words for the chat.
pub fn ensure_agent(
    p: &mut Processor,
    conversation: &Conversation,
    profile: Profile,
    trusted: bool,
    channel: &str,
) -> Result<Launch> {
    let workspace = p.desk.lane_folder(&conversation.lane);
    let works_there =
        p.lanes.lane(&conversation.lane).warm.as_ref().is_some_and(|it| it.agent.launch.lane_folder == workspace);
    if !(conversation.lane.is_confined() || works_there && workspace.join(".claude").exists()) {
        workspace::furnish(&p.desk.home, &workspace)?;
    }
    let launch = describe(&p.desk, conversation, profile, trusted)?;
    let lane = &conversation.lane;
    let serves = |warm: &Warm| {
        // New knowledge can wait, and is not worth ending background work for.
        let knowledge =
            if warm.activity == Activity::Background { &warm.agent.launch.knowledge } else { &launch.knowledge };
        warm.agent.launch == Launch { knowledge: knowledge.clone(), ..launch.clone() }
    };
    if p.lanes.lane(lane).warm.as_ref().is_some_and(serves) {
        return Ok(launch);
    }
    if let Some(obstacle) = agents::obstacle(&launch.home, &launch.profile) {
        bail!(obstacle);
    }
    fs::create_dir_all(&launch.lane_folder)
        .with_context(|| format!("cannot create {}", launch.lane_folder.display()))?;
    WorkedIn::add(&launch.home, conversation.project.clone())?;
    super::release(p, lane)?;
    make_room(p)?;
    let all = shared::store::skills::load_all(&launch.knowledge.skills);
    let standing_skills =
        all.iter().filter(|skill| skill.always).map(|skill| skill.instructions("") + "\n\n").collect();
    let mirror = (!all.is_empty() && launch.profile.descriptor().loads_skills)
        .then(|| skills::mirror(&launch.lane_folder, lane, &all, &[&user_home(), &launch.folder]))
        .transpose()?;
    let (session, fork, channel) = (conversation.session.clone(), conversation.borrowed, channel.to_owned());
    p.lanes.start_agent(launch.clone(), Resume { session, fork, channel, standing_skills, mirror });
    Ok(launch)
}

/// An agent takes over 100 MiB, so no more stay warm than may run at once.
fn make_room(p: &mut Processor) -> Result<()> {
    let warm = p.lanes.all().filter(|(_, lane)| lane.warm.is_some()).count();
    let longest_idle = p.lanes.all().filter_map(|(id, lane)| Some((lane.idle_since()?, id.clone()))).min();
    match longest_idle {
        Some((_, lane)) if warm >= p.desk.settings().agent.max_parallel.get() => super::release(p, &lane),
        _ => Ok(()),
    }
}

/// Only the `claude` driver can keep a guest from the owner's files. The owner may vouch for a script.
pub fn may_serve(profile: &Profile, lane: &LaneId) -> bool {
    !lane.is_confined() || profile.descriptor().confines_guests || (profile.guests && !profile.has_model())
}

fn describe(desk: &Desk, conversation: &Conversation, profile: Profile, trusted: bool) -> Result<Launch> {
    let (settings, lane, agent) = (desk.settings(), &conversation.lane, &desk.settings().agent);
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
    let obstacle = desk.sandbox_obstacle.or((!CAN_FENCE).then_some("this system has no sandbox for it"));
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
        let allowed = settings.allows_project(&desk.home, &resolve(project));
        ensure!(allowed, "The project {shown} is no longer under `project_roots`. /unbind goes back to the workspace.");
    }
    let (lane_folder, view) = (desk.lane_folder(lane), if lane.is_confined() { View::guests } else { View::owners });
    let folder = conversation.project.clone().unwrap_or_else(|| lane_folder.clone());
    Ok(Launch {
        knowledge: knowledge(desk, conversation, [&folder, &lane_folder], trusted),
        home: desk.home.clone(),
        lane: lane.clone(),
        conversation: conversation.id,
        profile,
        folder,
        lane_folder,
        trusted,
        instructions: desk.history.lane(lane)?.instructions,
        zone: settings.timezone.iana_name().map(str::to_owned),
        allowed_tools: if lane.is_confined() { Vec::new() } else { agent.allowed_tools.clone() },
        denied_tools: agent.denied_tools.clone(),
        sandbox: desk.sandbox_obstacle.is_none().then(|| view(&desk.home, settings)),
        max_turns: agent.max_turns.map(u32::from),
    })
}

fn knowledge(desk: &Desk, conversation: &Conversation, [folder, lane_folder]: [&Path; 2], trusted: bool) -> Knowledge {
    let memory = lane_folder.join("memory/MEMORY.md");
    let instructions = ["CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "AGENTS.md"].map(|name| folder.join(name));
    let files = instructions
        .into_iter()
        .chain([memory, user_home().join(".claude/CLAUDE.md")])
        .filter(|_| !conversation.lane.is_confined());
    let edits = files.map(|file| file.metadata().and_then(|it| it.modified()).ok()).collect();
    Knowledge { skills: skills::find(desk, conversation, trusted), edits }
}
