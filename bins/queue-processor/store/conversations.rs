//! Where and how a conversation runs, by what its lane has chosen and else by the settings.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shared::base::paths::{expand, resolve, user_home};
use shared::config::settings::{Approvals, Profile, WhenBusy};
use shared::protocol::message::{Job, LaneId};
use shared::store::history::Conversation;

use crate::store::Store;

impl Store {
    pub fn lane_folder(&self, lane: &LaneId) -> PathBuf {
        self.home.lane_folder(lane, self.settings())
    }

    pub fn folder(&self, conversation: &Conversation) -> PathBuf {
        conversation.project.clone().unwrap_or_else(|| self.lane_folder(&conversation.lane))
    }

    pub fn profile(&self, conversation: &Conversation) -> Profile {
        let own = conversation.profile.as_ref().and_then(|name| self.settings().profile_named(name));
        match (own, &conversation.model) {
            (Some(own), Some(model)) => own.with_model(model),
            (own, _) => own.unwrap_or_else(|| self.settings().seen_from(&conversation.lane).default_profile()),
        }
    }

    /// Guests and groups always ask, whatever the owner allows their own lanes.
    pub fn approvals(&self, lane: &LaneId) -> Result<Approvals> {
        let chosen = self.history.lane(lane)?.approvals.unwrap_or(self.settings().agent_of(lane).approvals);
        Ok(if lane.is_confined() { Approvals::Ask } else { chosen })
    }

    pub fn when_busy(&self, lane: &LaneId) -> Result<WhenBusy> {
        Ok(self.history.lane(lane)?.when_busy.unwrap_or(self.settings().agent_of(lane).when_busy))
    }

    /// Begins the conversation for one run of a schedule or the heartbeat.
    pub(super) fn begin_conversation_for(&self, lane: &LaneId, job: &Job) -> Result<Conversation> {
        let history = &self.history;
        let project = job.project.as_ref().map(|project| resolve(&user_home().join(expand(project))));
        // Unattended work asks wherever the lane that it is for would, and gains nothing from that lane's `auto`.
        let approvals = history.lane(&job.for_lane)?.approvals.filter(|mode| *mode != Approvals::Auto);
        history.change_lane(lane, |state| state.approvals = approvals)?;
        let begun = history.begin_conversation(lane, None, project.as_deref())?;
        history.set_profile(begun.id, job.profile.as_deref(), job.model.as_deref())?;
        history.conversation(begun.id)?.context("the new conversation is gone")
    }
}
