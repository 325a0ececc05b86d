//! The processor's state, to read: for commands, tools, and questions that span several parts.

mod labels;
mod waits;

pub use waits::Wait;

use crate::approvals::rules::Rule;
use crate::limits::backlog::Backlog;
use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::base::clock;
use shared::config::agents;
use shared::config::settings::{Approvals, Profile};
use shared::protocol::message::{Address, LaneId, MessageId, Role};
use shared::store::history::Conversation;

use crate::agent::{Action, Gate};
use crate::approvals::{Scope, Trust, trust};
use crate::lanes::{Lanes, Task, Turn};
use crate::limits::{Hold, Holds};
use crate::prepare::launch;
use crate::prompts::Prompts;
use crate::store::Store;

#[derive(Clone, Copy)]
pub struct StateView<'a> {
    pub store: &'a Store,
    pub lanes: &'a Lanes,
    pub holds: &'a Holds,
    pub backlog: &'a Backlog,
    pub prompts: &'a Prompts,
}

/// Who follows what an agent is doing.
pub struct Audience {
    pub chat: Address,
    pub about: MessageId,
}

impl Audience {
    pub fn of_chat(chat: Address) -> Self {
        Self { chat, about: MessageId::default() }
    }
}

impl<'a> StateView<'a> {
    pub fn audience(self, worker: &WorkerId) -> Result<Audience> {
        Ok(match self.lanes.turn(worker).and_then(|turn| turn.messages().next_back()) {
            Some(message) if message.background => Audience::of_chat(self.store.owners_chat()?),
            Some(message) => Audience { chat: message.from.clone(), about: message.message_id.clone() },
            None => Audience::of_chat(self.usual_chat(&worker.lane)?),
        })
    }

    /// Where the lane last wrote, or else the owner's chat.
    pub fn usual_chat(self, lane: &LaneId) -> Result<Address> {
        let role = if lane.is_confined() { Role::Guest } else { Role::Owner };
        let last = self.store.history.lane(lane)?.last_chat.filter(|chat| !self.store.roster().bars_chat(chat, role));
        last.map_or_else(|| self.store.owners_chat(), Ok)
    }

    /// The check that every tool call passes first, in every mode.
    pub fn gate(self, worker: &WorkerId, action: &Action, planning: bool) -> Gate {
        match self.lanes.agent(worker) {
            Some(agent) => Scope::of(agent.launch()).gate(action, planning),
            None => Gate::Deny("The agent has ended.".into()),
        }
    }

    /// A lane's own `auto` is for the person who chose it, and not for a schedule that runs in their conversation.
    pub fn approvals_now(self, worker: &WorkerId) -> Result<Approvals> {
        Ok(match self.store.approvals(&worker.lane)? {
            _ if self.lanes.turn(worker).is_some_and(Turn::allows_all) => Approvals::Auto,
            Approvals::Auto if self.lanes.turn(worker).is_some_and(Turn::is_background) => {
                self.store.settings().agent_of(&worker.lane).approvals
            }
            mode => mode,
        })
    }

    /// The owner's rules, and those of the schedule that the worker runs.
    pub fn rules(self, worker: &WorkerId) -> Result<Vec<Rule>> {
        let mut rules = self.store.history.notes::<Rule>()?;
        if let Some(turn) = self.lanes.turn(worker).filter(|_| !worker.is_confined()) {
            let parse = |written: &String| {
                Rule::parse(written, turn.folder()).inspect_err(|error| tracing::warn!("in `allow`: {error}")).ok()
            };
            rules.extend(turn.allowed().iter().filter_map(parse));
        }
        Ok(rules)
    }

    pub fn trust(self, conversation: &Conversation, profile: &Profile) -> Result<Trust> {
        let declined = self.lanes.of_lane(&conversation.lane).find_map(|(_, worker)| worker.declined());
        trust::of(&self.store.history, conversation, profile, declined)
    }

    fn is_free(self, profile: &Profile) -> bool {
        let is_being_tried = self.lanes.turns().any(|(_, turn)| turn.profile().name == profile.name);
        self.holds.lets_through(&profile.name, is_being_tried, clock::now())
    }

    /// The profile's fallback, if that can work in this lane now.
    pub fn fallback(self, lane: &LaneId, profile: &Profile) -> Option<Profile> {
        let can_start = |other: &Profile| {
            self.lanes.all().filter_map(|(_, worker)| worker.agent()).any(|agent| agent.launch().profile == *other)
                || agents::obstacle(&self.store.home, other).is_none()
        };
        let fallback = self.store.settings().fallback_of(profile);
        fallback.filter(|other| self.is_free(other) && launch::may_serve(other, lane) && can_start(other))
    }

    /// The profile that answers in this conversation now. `None` if it has to wait.
    pub fn serving(self, conversation: &Conversation) -> Option<Profile> {
        let chosen = self.store.profile(conversation);
        if self.is_free(&chosen) { Some(chosen) } else { self.fallback(&conversation.lane, &chosen) }
    }

    /// A named agent may be stricter with its own turns than `[agent]` is with all.
    fn is_at_own_limit(self, worker: &WorkerId) -> bool {
        let Some((name, next)) = worker.lane.agent().zip(self.lanes.waiting_in(worker).next()) else { return false };
        let (own, asking) = (self.store.settings().agent_of(&worker.lane), self.prompts.asking());
        let at_work =
            self.lanes.turns().filter(|(id, _)| id.lane.agent() == Some(name) && !asking.contains(id)).count();
        at_work >= own.max_parallel.get()
            || (!next.is_alongside && self.lanes.holder_of(&next.folder, worker, &asking).is_some())
    }

    /// The workers whose next message has to wait for a hold, or for its agent's own limit.
    pub fn held_workers(self) -> Result<Vec<WorkerId>> {
        let mut held: Vec<_> =
            self.lanes.all().map(|(id, _)| id).filter(|id| self.is_at_own_limit(id)).cloned().collect();
        for (id, worker) in self.lanes.all().filter(|_| !self.holds.is_empty()) {
            if let Some(next) = worker.waiting().next().filter(|next| next.task != Task::Probe)
                && let Some(conversation) = self.store.history.conversation(next.conversation)?
                && self.serving(&conversation).is_none()
            {
                held.push(id.clone());
            }
        }
        Ok(held)
    }

    /// The hold for which the worker's messages wait.
    pub fn hold_on(self, worker: &WorkerId) -> Result<Option<&'a Hold>> {
        if self.holds.is_empty() {
            return Ok(None);
        }
        let Some(conversation) = self.store.history.conversation(worker.conversation)? else { return Ok(None) };
        let profile = self.store.profile(&conversation);
        Ok(self.holds.get(&profile.name).filter(|_| self.fallback(&worker.lane, &profile).is_none()))
    }
}
