//! Getting a lane the agent that its conversation needs, keeping few of them, and ending them.

use std::fs;

use anyhow::{Context, Result, bail};
use shared::config::agents;
use shared::config::sandbox::WorkedIn;
use shared::config::settings::Profile;
use shared::protocol::message::LaneId;
use shared::service::owner;
use shared::store::history::Conversation;

use super::Dispatcher;
use crate::agent::{Launch, Order};
use crate::approvals::Trust;
use crate::lanes::Stop;
use crate::prepare::{launch, workspace};
use crate::store::{Attempt, background, handover};

impl Dispatcher {
    /// Starts the owner's agent ahead of the first message.
    pub(super) fn warm_up(&mut self) -> Result<()> {
        let (lane, store) = (LaneId::main(), &self.store);
        let known = store.history.existing_conversation(&lane)?;
        let profile = known.map_or_else(|| store.settings().default_profile(), |it| store.profile(&it));
        if !profile.descriptor().keeps_session || store.settings().agent.keep_warm.is_zero() {
            return Ok(());
        }
        let conversation = handover::to(&store.history, store.history.current_conversation(&lane)?, &profile)?;
        let channel = store.history.lane(&lane)?.last_chat.unwrap_or_else(owner::terminal).channel;
        if self.view().trust(&conversation, &profile)? == Trust::Given
            && let Err(error) = self.ensure_agent(&conversation, profile, true, &channel)
        {
            tracing::warn!("cannot warm the agent up: {error:#}");
        }
        Ok(())
    }

    /// An error is in words for the chat.
    pub(super) fn ensure_agent(
        &mut self,
        conversation: &Conversation,
        profile: Profile,
        is_trusted: bool,
        channel: &str,
    ) -> Result<Launch> {
        let (lane, warm) = (&conversation.lane, self.lanes.agent(&conversation.lane));
        let workspace = self.store.lane_folder(lane);
        let is_furnished =
            warm.is_some_and(|it| it.launch().lane_folder == workspace) && workspace.join(".claude").exists();
        if !lane.is_confined() && !is_furnished {
            workspace::furnish(&self.store.home, &workspace)?;
        }
        let launch = launch::describe(&self.store, conversation, profile, is_trusted)?;
        if warm.is_some_and(|warm| warm.serves(&launch)) {
            return Ok(launch);
        }
        if let Some(obstacle) = agents::obstacle(&launch.home, &launch.profile) {
            bail!(obstacle);
        }
        fs::create_dir_all(&workspace).with_context(|| format!("cannot create {}", workspace.display()))?;
        WorkedIn::add(&launch.home, conversation.project.clone())?;
        self.release(lane)?;
        // An agent takes over 100 MiB, so no more stay warm than may run at once.
        if let Some(idle) = self.lanes.spare_agent(self.store.settings().agent.max_parallel.get()) {
            self.release(&idle)?;
        }
        let resume = launch::resume(&launch, conversation, channel)?;
        self.lanes.open(lane).start_agent(launch.clone(), resume, self.reports.clone());
        Ok(launch)
    }

    /// Cuts the lane's turn short, if it has one. Its message ends in an error that says why.
    pub(super) fn interrupt(&mut self, lane: &LaneId, stop: Stop) -> Result<()> {
        if !self.lanes.turn_mut(lane).is_some_and(|turn| turn.begin_to_stop(stop)) {
            return Ok(());
        }
        self.lanes.order(lane, Order::Interrupt);
        self.withdraw_requests(lane, None)
    }

    /// Ends the lane's agent with everything that it started. The next message resumes its session.
    pub(super) fn release(&mut self, lane: &LaneId) -> Result<()> {
        if let Some(lane) = self.lanes.get_mut(lane) {
            lane.end_agent();
        }
        self.end_snapshot(lane, false);
        background::report_ended(&self.store, lane)?;
        self.withdraw_requests(lane, None)
    }

    /// Ends every agent. Running messages stay in `processing/`, and are taken up as after a crash.
    pub(super) async fn shut_down(mut self) -> Result<()> {
        let mut leaving = Vec::new();
        for lane in self.lanes.all().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.release(&lane)?;
            leaving.extend(self.lanes.open(&lane).take_leaving());
            let Some(turn) = self.take_turn(&lane) else { continue };
            // If it used tools, the agent itself may be what restarts TinyClaw, and that must not go on for ever.
            let attempt = if turn.used_tools() { Attempt::Counts } else { Attempt::IsForgiven };
            for running in turn.into_running() {
                self.store.leave(running.claimed, attempt)?;
            }
        }
        for task in leaving.into_iter().chain(self.take_snapshot_jobs()) {
            task.await?;
        }
        Ok(())
    }
}
