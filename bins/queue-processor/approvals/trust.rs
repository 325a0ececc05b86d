//! A project that brings its own hooks, servers or permissions asks before its first use, and again if they change.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::config::settings::Profile;
use shared::protocol::message::{LaneId, MessageId};
use shared::store::history::{Conversation, Note};

use super::{Audience, Request, wording};
use crate::Processor;
use crate::agent::project;
use crate::lanes::Waiting;

#[derive(Debug, PartialEq)]
pub enum Trust {
    /// Also where there is nothing to trust.
    Given,
    Withheld,
    Unasked(Project),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub folder: PathBuf,
    /// Exactly what the owner is shown.
    extras: String,
}

impl Note for Project {
    const TOPIC: &str = "trusted";
}

impl Project {
    pub fn question(&self) -> String {
        format!(
            "**Trust this project's own settings?** Its hooks and MCP servers would run as you, unasked. If you deny, \
             I work there without them.\n\n{}",
            wording::visible(&self.extras)
        )
    }
}

pub fn of(p: &mut Processor, conversation: &Conversation, profile: &Profile) -> Result<Trust> {
    // A command does not run in the project's folder.
    let folder = conversation.project.clone().filter(|_| profile.descriptor().keeps_session);
    let Some(project) = folder.and_then(|folder| Some(Project { extras: project::extras(&folder)?, folder })) else {
        return Ok(Trust::Given);
    };
    Ok(if p.desk.history.note::<Project>(&project.folder.to_string_lossy())?.as_ref() == Some(&project) {
        Trust::Given
    } else if p.lanes.lane(&conversation.lane).distrusted.as_ref() == Some(&project.extras) {
        Trust::Withheld
    } else {
        Trust::Unasked(project)
    })
}

/// Blocks the lane until there is an answer.
pub fn ask(p: &mut Processor, conversation: &Conversation, waiting: &Waiting, project: Project) -> Result<()> {
    p.lanes.lane(&conversation.lane).blocked = true;
    let audience = match waiting.background {
        true => Audience { chat: p.desk.owners_chat()?, about: MessageId::default() },
        false => Audience { chat: waiting.from.clone(), about: waiting.message_id.clone() },
    };
    super::put(p, &conversation.lane, audience, Request::Trust(project))
}

pub fn give(p: &mut Processor, lane: &LaneId, project: &Project) -> Result<()> {
    p.lanes.lane(lane).blocked = false;
    p.desk.history.set_note(&project.folder.to_string_lossy(), project)
}

/// This lasts until the lane binds a project again, or TinyClaw restarts.
pub fn withhold(p: &mut Processor, lane: &LaneId, project: &Project) {
    let lane = p.lanes.lane(lane);
    (lane.blocked, lane.distrusted) = (false, Some(project.extras.clone()));
}
