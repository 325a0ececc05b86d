//! Saying who is at work, where several may be.

use crate::limits::Payer;
use crate::limits::shares::Share;
use anyhow::Result;
use shared::base::text;
use shared::config::settings::webhooks;
use shared::protocol::message::{Incoming, Role};
use shared::store::history::Conversation;
use shared::store::schedule;

use super::StateView;
use crate::store::copies;
use crate::worker_id::WorkerId;

fn project_name(conversation: &Conversation) -> Option<String> {
    Some(conversation.project.as_ref()?.file_name()?.to_string_lossy().into_owned())
}

impl StateView<'_> {
    /// Such as "the schedule `briefing`". `None` for the owner's own message to the main agent, in the workspace.
    pub fn origin(self, worker: &WorkerId) -> Result<Option<String>> {
        let Some(conversation) = self.store.history.conversation(worker.conversation)? else { return Ok(None) };
        let message = self.lanes.turn(worker).and_then(|turn| turn.messages().next());
        let who = match message.map(|message: &Incoming| (message, schedule::name_in(&message.from))) {
            Some((message, _)) if message.role == Role::Guest => {
                Some(format!("the guest {}", text::code(&text::excerpt(&message.sender, 40))))
            }
            Some((_, Some(name))) => Some(format!("the schedule {}", text::code(name))),
            Some((message, _)) if message.yields() => Some("the heartbeat".into()),
            Some((message, _)) if message.from.channel == webhooks::CHANNEL => {
                Some(format!("the webhook {}", text::code(message.from.chat_id.as_str())))
            }
            Some((message, _)) if message.background => Some("work in the background".into()),
            Some((message, _)) if message.alongside => {
                Some(format!("the background task {}", text::code(&text::excerpt(&message.message, 40))))
            }
            _ => None,
        };
        let project = project_name(&conversation).map(|name| format!("the project {}", text::code(&name)));
        let parts: Vec<_> = who
            .into_iter()
            .chain(project)
            .chain(worker.lane.agent().map(|name| format!("the agent {}", text::code(name))))
            .collect();
        Ok((!parts.is_empty()).then(|| parts.join(" of ")))
    }

    /// Whose spending the worker's counts as.
    pub fn shares(self, worker: &WorkerId, payer: &Payer) -> Vec<Share> {
        let agent = worker.lane.agent().map(str::to_owned);
        let launch = self.lanes.agent(worker).map(|agent| agent.launch()).filter(|it| it.folder != it.lane_folder);
        let project = launch.and_then(|launch| Some(launch.folder.file_name()?.to_string_lossy().into_owned()));
        let schedule = self.lanes.turn(worker).and_then(|turn| Some(turn.schedule()?.0));
        let unattended = agent.clone().filter(|_| *payer != Payer::Owner).map(Share::AgentInBackground);
        let shares = [
            agent.map(Share::Agent),
            project.map(Share::Project),
            schedule.map(|it| Share::Schedule(it.into())),
            unattended,
        ];
        shares.into_iter().flatten().collect()
    }

    /// The worker's turn in a few words, for the owner.
    pub fn describe(self, worker: &WorkerId) -> Result<String> {
        let message = self.lanes.turn(worker).and_then(|turn| turn.messages().next());
        let own = message.filter(|it| it.role == Role::Owner && !it.background && !it.alongside);
        let task = own.map(|message| format!("your task {}", text::code(&text::excerpt(&message.message, 40))));
        if message.is_some_and(|message| message.role == Role::Guest) {
            return Ok(format!("work for {}", self.origin(worker)?.unwrap_or_default()));
        }
        let parts: Vec<_> = task.into_iter().chain(self.origin(worker)?).collect();
        Ok(if parts.is_empty() { "another task".into() } else { parts.join(" in ") })
    }

    /// For a reply that could be taken for another conversation's.
    pub fn heading(self, worker: &WorkerId, message: &Incoming) -> Result<Option<String>> {
        let history = &self.store.history;
        let has_company = self
            .lanes
            .turns()
            .any(|(other, turn)| other != worker && other.lane == worker.lane && !turn.is_alongside());
        if message.background || (!has_company && history.lane(&worker.lane)?.conversation == Some(worker.conversation))
        {
            return Ok(None);
        }
        let Some(conversation) = history.conversation(worker.conversation)? else { return Ok(None) };
        Ok(Some(match copies::original_of(history, conversation.id)?.filter(|_| message.alongside) {
            Some(_) => format!("Background task: {}", text::excerpt(&message.message, 40)),
            None => project_name(&conversation).unwrap_or_else(|| conversation.title()),
        }))
    }
}
