//! A turn: the messages that an agent is working on, and how far it has got.

use crate::agent::Order;
use shared::store::schedule;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shared::config::settings::Profile;
use shared::protocol::message::Incoming;
use shared::protocol::progress::Snapshot;
use shared::protocol::usage::Usage;
use shared::store::history::{ConversationId, TurnId};
use tokio::time::Instant;

use super::preview::Preview;
use crate::agent::{Action, Event, Tag};
use crate::lanes::{Task, Waiting};
use crate::limits::Payer;
use crate::store::Claimed;

/// How long an agent gets to obey an interrupt before it is ended.
const PATIENCE: Duration = Duration::from_millis(500);
/// How often the folder is measured while a guest's commands may be writing to it.
const MEASURE_EVERY: Duration = Duration::from_millis(250);

/// A claimed message that the agent has been given.
pub struct Running {
    pub claimed: Claimed,
    /// As it was in line, where it may go back.
    pub waiting: Waiting,
    pub record: TurnId,
    pub tag: Tag,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub why: String,
    /// The owner knows, so for background work this is no failure to report.
    pub is_known: bool,
}

impl Stop {
    pub fn asked(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_known: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// The agent has not obeyed an interrupt.
    Kill,
    Timeout,
    Preview,
    MeasureFolder,
    ReleaseAgent,
}

pub struct Turn {
    /// The message that began it, and those that steer it.
    messages: Vec<Running>,
    conversation: ConversationId,
    folder: PathBuf,
    profile: Profile,
    payer: Payer,
    began: Instant,
    usage: Option<Usage>,
    used_tools: bool,
    /// The owner has chosen "Allow for this task".
    allows_all: bool,
    /// The rules of its schedule.
    allowed: Vec<String>,
    /// The model has shown a sign of life.
    was_heard: bool,
    /// What it was told of reminders and alerts that were sent meanwhile.
    caught_up_on: Vec<String>,
    /// Those that the agent has picked, in order.
    skills: Vec<String>,
    preview: Preview,
    measure_at: Option<Instant>,
    /// It has let another turn begin while it waited for a person. These answers reach its agent when it is next again.
    displaced: Option<Vec<Order>>,
    /// Why it is being cut short, and by when it must be over.
    stopping: Option<(Stop, Instant)>,
}

impl Turn {
    /// `used_tools` is about an earlier attempt at the message.
    pub fn new(first: Running, folder: PathBuf, profile: Profile, used_tools: bool, caught_up_on: Vec<String>) -> Self {
        Self {
            conversation: first.waiting.conversation,
            payer: first.waiting.payer.clone(),
            preview: Preview::new(first.claimed.message(), first.record, profile.has_model()),
            allowed: first.claimed.message().job.as_ref().map(|job| job.allow.clone()).unwrap_or_default(),
            messages: vec![first],
            folder,
            profile,
            began: Instant::now(),
            usage: None,
            used_tools,
            allows_all: false,
            was_heard: false,
            caught_up_on,
            skills: Vec::new(),
            measure_at: None,
            displaced: None,
            stopping: None,
        }
    }

    pub fn running(&self) -> &[Running] {
        &self.messages
    }

    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Incoming> {
        self.messages.iter().map(|running| running.claimed.message())
    }

    pub fn conversation(&self) -> ConversationId {
        self.conversation
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn payer(&self) -> &Payer {
        &self.payer
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    pub fn used_tools(&self) -> bool {
        self.used_tools
    }

    pub fn allows_all(&self) -> bool {
        self.allows_all
    }

    pub fn allowed(&self) -> &[String] {
        &self.allowed
    }

    pub fn allow(&mut self, rule: String) {
        self.allowed.push(rule);
    }

    /// The name of the schedule that it is a run of, and its message.
    pub fn schedule(&self) -> Option<(&str, &Incoming)> {
        self.messages().find_map(|message| Some((schedule::name_in(&message.from)?, message)))
    }

    pub fn allow_all(&mut self) {
        self.allows_all = true;
    }

    pub fn was_heard(&self) -> bool {
        self.was_heard
    }

    pub fn caught_up_on(&self) -> &[String] {
        &self.caught_up_on
    }

    pub fn skills(&self) -> &[String] {
        &self.skills
    }

    pub fn preview(&self) -> &Preview {
        &self.preview
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stopping.as_ref().map(|(stop, _)| stop)
    }

    pub fn is_background(&self) -> bool {
        self.messages().any(|message| message.background)
    }

    /// It neither waits for its folder nor holds it.
    pub fn is_alongside(&self) -> bool {
        self.messages.iter().any(|running| running.waiting.is_alongside)
    }

    pub fn displace(&mut self) {
        self.displaced.get_or_insert_default();
    }

    pub fn is_displaced(&self) -> bool {
        self.displaced.is_some()
    }

    pub(super) fn has_answers(&self) -> bool {
        self.displaced.as_ref().is_some_and(|answers| !answers.is_empty())
    }

    /// Keeps an answer while the turn is displaced, and else gives it back.
    pub fn defer(&mut self, answer: Order) -> Option<Order> {
        self.preview.note_answer();
        let Some(answers) = &mut self.displaced else { return Some(answer) };
        answers.push(answer);
        None
    }

    pub fn resume(&mut self) -> Vec<Order> {
        self.displaced.take().unwrap_or_default()
    }

    pub fn may_be_ended_by(&self, message: &Incoming) -> bool {
        self.messages().all(|own| message.may_cancel(own))
    }

    pub fn has_record(&self, record: TurnId) -> bool {
        self.messages.iter().any(|running| running.record == record)
    }

    pub fn has_any(&self, tags: &[Tag]) -> bool {
        self.messages.iter().any(|running| tags.contains(&running.tag))
    }

    /// One payer has the whole turn on their bill.
    pub fn may_be_joined_by(&self, waiting: &Waiting) -> bool {
        self.profile.descriptor().steers
            && self.stopping.is_none()
            && !self.is_background()
            && waiting.task == Task::Chat
            && (self.conversation, &self.payer) == (waiting.conversation, &waiting.payer)
    }

    pub fn join(&mut self, message: Running) {
        self.messages.push(message);
    }

    /// Returns whether the event shows the model at work.
    pub fn take_in(&mut self, event: &Event) -> bool {
        let is_alive = self.preview.show(event);
        self.was_heard |= is_alive;
        is_alive
    }

    pub fn snapshot(&mut self, awaits_answer: bool) -> Snapshot {
        self.preview.snapshot(awaits_answer)
    }

    pub fn note_tool(&mut self, action: &Action) {
        self.used_tools = true;
        if matches!(self.payer, Payer::Guest(_)) {
            self.measure_at.get_or_insert_with(Instant::now);
        }
        if let Action::Skill(name) = action {
            self.skills.push(name.clone());
        }
    }

    pub fn note_folder_measured(&mut self, has_room: bool) {
        self.measure_at = has_room.then(|| Instant::now() + MEASURE_EVERY);
    }

    pub fn add_usage(&mut self, usage: Usage) {
        self.usage = Some(self.usage.unwrap_or_default().plus(usage));
    }

    /// Returns false if it is being stopped already.
    pub fn begin_to_stop(&mut self, stop: Stop) -> bool {
        let is_first = self.stopping.is_none();
        self.stopping.get_or_insert((stop, Instant::now() + PATIENCE));
        is_first
    }

    pub fn next_due(&self, timeout: Duration) -> (Instant, Due) {
        let end = match &self.stopping {
            Some((_, deadline)) => (*deadline, Due::Kill),
            None => (self.began + timeout, Due::Timeout),
        };
        let others = [(self.preview.due(), Due::Preview), (self.measure_at, Due::MeasureFolder)];
        others.into_iter().filter_map(|(at, due)| Some((at?, due))).fold(end, |a, b| if b.0 <= a.0 { b } else { a })
    }

    /// Gives the messages that have been answered. One that came too late to steer runs on as a turn of its own.
    pub fn split_off(mut self, answered: &[Tag]) -> (Vec<Running>, Option<Self>) {
        let done = self.messages.extract_if(.., |running| answered.contains(&running.tag)).collect();
        let Some(next) = self.messages.first() else { return (done, None) };
        let preview = Preview::new(next.claimed.message(), next.record, true);
        (done, Some(Self { preview, began: Instant::now(), usage: None, allows_all: false, ..self }))
    }

    pub fn into_running(self) -> Vec<Running> {
        self.messages
    }
}
