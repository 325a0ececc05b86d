//! One conversation at work: its line of messages, its state, and its agent.

use crate::agent::{BackgroundTask, Tag};
use crate::store::Claimed;
use std::collections::BTreeMap;

use shared::config::settings;
use shared::store::history::TurnId;
use shared::store::queue::Place;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Due;
use crate::agent::{Activity, Agent, AgentId, Event, Launch, Order, Report, Resume, ToolCall};
use crate::approvals::Sendable;
use crate::approvals::trust::Project;
use crate::lanes::{Turn, TurnText, Waiting};

#[derive(Default)]
pub struct Worker {
    waiting: BTreeMap<Place, Waiting>,
    state: State,
    agent: Option<WarmAgent>,
    /// What the agent has written since its last turn ended.
    text: TurnText,
    /// The project that the owner has turned down, until the lane binds one again or TinyClaw restarts.
    declined: Option<Project>,
    /// Asked with `/btw`, and not yet answered.
    side_questions: Vec<(Tag, Claimed)>,
    /// Finishes when the worker's last agent has gone.
    leaving: Option<JoinHandle<()>>,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    /// The owner is being asked something first, such as whether to trust the project.
    AwaitingOwner,
    Running(Box<Turn>),
}

/// A lane's running agent.
pub struct WarmAgent {
    agent: Agent,
    activity: Activity,
    last_heard: Instant,
    /// The record of work that no message asked for.
    unprompted: Option<TurnId>,
    sendable: Sendable,
    /// Each with when it began.
    tasks: Vec<(BackgroundTask, Instant)>,
}

impl WarmAgent {
    pub fn id(&self) -> AgentId {
        self.agent.id
    }

    pub fn launch(&self) -> &Launch {
        &self.agent.launch
    }

    /// Whether it is the agent that `wanted` describes. New knowledge is not worth ending background work for.
    pub fn serves(&self, wanted: &Launch) -> bool {
        let knowledge = if self.works_in_background() { &self.launch().knowledge } else { &wanted.knowledge };
        *self.launch() == Launch { knowledge: knowledge.clone(), ..wanted.clone() }
    }

    pub fn works_in_background(&self) -> bool {
        self.activity == Activity::Background
    }

    pub fn tasks(&self) -> &[(BackgroundTask, Instant)] {
        &self.tasks
    }

    pub fn set_tasks(&mut self, tasks: Vec<BackgroundTask>) {
        let began = |task: &BackgroundTask| self.tasks.iter().find(|(known, _)| known.id == task.id).map(|(_, at)| *at);
        self.tasks = tasks.into_iter().map(|task| (task.clone(), began(&task).unwrap_or_else(Instant::now))).collect();
    }

    pub fn set_activity(&mut self, activity: Activity) {
        self.activity = activity;
    }

    pub fn unprompted(&self) -> Option<TurnId> {
        self.unprompted
    }

    /// Gives the record that was open before.
    pub fn replace_unprompted(&mut self, record: Option<TurnId>) -> Option<TurnId> {
        std::mem::replace(&mut self.unprompted, record)
    }

    pub fn sendable(&self) -> &Sendable {
        &self.sendable
    }

    pub fn note_asked(&mut self, call: &ToolCall, is_allowed: bool) {
        self.sendable.note(call, is_allowed);
    }
}

impl Worker {
    /// In order.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = &Waiting> + ExactSizeIterator {
        self.waiting.values()
    }

    pub(super) fn waiting_at(&self, place: &Place) -> Option<&Waiting> {
        self.waiting.get(place)
    }

    pub(super) fn push(&mut self, waiting: Waiting) {
        self.waiting.insert(waiting.place.clone(), waiting);
    }

    pub(super) fn remove(&mut self, place: &Place) -> Option<Waiting> {
        self.waiting.remove(place)
    }

    /// The message that would run next, if the worker is free for one.
    pub(super) fn ready(&self) -> Option<&Waiting> {
        self.waiting().next().filter(|_| self.is_idle())
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub fn is_busy(&self) -> bool {
        self.turn().is_some() || !self.waiting.is_empty()
    }

    /// Whether forgetting it would lose nothing.
    pub(super) fn is_empty(&self) -> bool {
        let is_leaving = self.leaving.as_ref().is_some_and(|agent| !agent.is_finished());
        !(self.is_busy() || self.agent.is_some() || self.declined.is_some() || is_leaving)
    }

    pub fn turn(&self) -> Option<&Turn> {
        match &self.state {
            State::Running(turn) => Some(turn),
            State::Idle | State::AwaitingOwner => None,
        }
    }

    pub fn turn_mut(&mut self) -> Option<&mut Turn> {
        match &mut self.state {
            State::Running(turn) => Some(turn),
            State::Idle | State::AwaitingOwner => None,
        }
    }

    /// From idle to running.
    pub fn begin_turn(&mut self, turn: Turn) {
        self.state = State::Running(Box::new(turn));
    }

    /// From running to idle.
    pub fn end_turn(&mut self) -> Option<Turn> {
        match std::mem::take(&mut self.state) {
            State::Running(turn) => Some(*turn),
            other => {
                self.state = other;
                None
            }
        }
    }

    /// From idle to waiting for the owner.
    pub fn await_owner(&mut self) {
        self.state = State::AwaitingOwner;
    }

    /// Back to idle, if the worker waited for this.
    pub fn settle(&mut self, declined: Option<Project>) {
        if matches!(self.state, State::AwaitingOwner) {
            self.state = State::Idle;
        }
        self.declined = declined.or(self.declined.take());
    }

    pub fn declined(&self) -> Option<&Project> {
        self.declined.as_ref()
    }

    pub fn forget_declined(&mut self) {
        self.declined = None;
    }

    pub fn agent(&self) -> Option<&WarmAgent> {
        self.agent.as_ref()
    }

    pub fn agent_mut(&mut self) -> Option<&mut WarmAgent> {
        self.agent.as_mut()
    }

    pub fn order(&self, order: Order) {
        if let Some(warm) = &self.agent {
            warm.agent.order(order);
        }
    }

    /// Notes an event. Returns false if it is from an agent that has been ended, which may still have had its say.
    pub fn accept_event(&mut self, from: AgentId, event: &Event) -> bool {
        let Some(warm) = self.agent.as_mut().filter(|warm| warm.agent.id == from) else { return false };
        warm.last_heard = Instant::now();
        self.text.take_in(event);
        true
    }

    pub fn ask_aside(&mut self, claimed: Claimed, question: String) {
        let tag = Tag::random();
        self.order(Order::SideQuestion(tag.clone(), question));
        self.side_questions.push((tag, claimed));
    }

    /// One, or all.
    pub fn take_side_questions(&mut self, only: Option<&Tag>) -> Vec<Claimed> {
        let taken = self.side_questions.extract_if(.., |(tag, _)| only.is_none_or(|only| only == tag));
        taken.map(|(_, claimed)| claimed).collect()
    }

    pub fn take_text(&mut self) -> TurnText {
        std::mem::take(&mut self.text)
    }

    /// The record that its agent's work goes on.
    pub fn record(&self) -> Option<TurnId> {
        let running = self.turn().and_then(|turn| turn.running().first()).map(|running| running.record);
        running.or(self.agent.as_ref()?.unprompted)
    }

    pub fn start_agent(&mut self, launch: Launch, resume: Resume, reports: mpsc::UnboundedSender<Report>) {
        self.end_agent();
        self.text = TurnText::default();
        self.agent = Some(WarmAgent {
            agent: Agent::start(launch, resume, self.leaving.take(), reports),
            activity: Activity::Idle,
            last_heard: Instant::now(),
            unprompted: None,
            sendable: Sendable::default(),
            tasks: Vec::new(),
        });
    }

    pub fn end_agent(&mut self) {
        if let Some(warm) = self.agent.take() {
            self.leaving = Some(warm.agent.end());
        }
    }

    /// Does `work` once the worker's last agent has gone, and before its next one starts.
    pub fn after_agent(&mut self, work: impl Future<Output = ()> + 'static) {
        let leaving = self.leaving.take();
        self.leaving = Some(tokio::task::spawn_local(async move {
            if let Some(agent) = leaving {
                let _ = agent.await;
            }
            work.await;
        }));
    }

    pub fn take_leaving(&mut self) -> Option<JoinHandle<()>> {
        self.leaving.take()
    }

    /// Since when its agent has had nothing to do.
    pub fn idle_since(&self) -> Option<Instant> {
        self.agent
            .as_ref()
            .filter(|warm| warm.activity == Activity::Idle && self.turn().is_none() && self.side_questions.is_empty())
            .map(|it| it.last_heard)
    }

    pub fn next_due(&self, settings: &settings::Agent) -> Option<(Instant, Due)> {
        let timeout = settings.turn_timeout;
        if let Some(turn) = self.turn() {
            return Some(turn.next_due(timeout));
        }
        // Work that no message asked for holds its folder, so it may not hang for ever.
        let silent = self.agent.as_ref().filter(|warm| warm.unprompted.is_some()).map(|warm| warm.last_heard + timeout);
        let idle = self.idle_since().map(|since| since + settings.keep_warm);
        silent.or(idle).map(|at| (at, Due::ReleaseAgent))
    }
}
