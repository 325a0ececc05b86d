//! Getting a worker the agent that its conversation needs, keeping few of them, and ending them.

use crate::worker_id::WorkerId;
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
        let worker = &WorkerId::of(conversation);
        let warm = self.lanes.agent(worker);
        worker.lane.agent().map(|name| self.store.settings().named_agent(name)).transpose()?;
        let workspace = self.store.lane_folder(&worker.lane);
        let is_furnished =
            warm.is_some_and(|it| it.launch().lane_folder == workspace) && workspace.join(".claude").exists();
        if !worker.is_confined() && !is_furnished {
            workspace::furnish(&self.store.home, &workspace, worker.lane.agent())?;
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
        self.release(worker)?;
        // An agent takes over 100 MiB, so no more stay warm than may run at once.
        for idle in self.lanes.spare_agents(&worker.lane, self.store.settings().agent.max_parallel.get()) {
            self.release(&idle)?;
        }
        let resume = launch::resume(&launch, conversation, channel)?;
        self.lanes.open(worker).start_agent(launch.clone(), resume, self.reports.clone());
        Ok(launch)
    }

    /// Cuts the worker's turn short, if it has one. Its message ends in an error that says why.
    pub(super) fn interrupt(&mut self, worker: &WorkerId, stop: Stop) -> Result<()> {
        if !self.lanes.turn_mut(worker).is_some_and(|turn| turn.begin_to_stop(stop)) {
            return Ok(());
        }
        self.lanes.order(worker, Order::Interrupt);
        self.withdraw_requests(worker, None)
    }

    /// Ends the worker's agent with everything that it started. The next message resumes its session.
    pub(super) fn release(&mut self, worker: &WorkerId) -> Result<()> {
        if let Some(state) = self.lanes.get_mut(worker) {
            state.end_agent();
            for claimed in state.take_side_questions(None) {
                self.store.refuse(claimed, "The agent stopped before it could answer. Please ask again.")?;
            }
        }
        self.end_snapshot(worker, false);
        background::report_ended(&self.store, worker)?;
        self.withdraw_requests(worker, None)
    }

    /// Ends every agent. Running messages stay in `processing/`, and are taken up as after a crash.
    pub(super) async fn shut_down(mut self) -> Result<()> {
        let mut leaving = Vec::new();
        for worker in self.lanes.all().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.release(&worker)?;
            leaving.extend(self.lanes.open(&worker).take_leaving());
            let Some(turn) = self.take_turn(&worker) else { continue };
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
