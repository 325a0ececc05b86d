//! A turn, from the claim of its message to its reply.

mod answer;
mod attempt;
mod compose;
mod end;
mod events;
pub mod handover;
mod launch;
pub mod outage;
mod preview;
mod start;
pub mod unheard;

use std::path::PathBuf;
use std::time::Duration;

pub use answer::Answer;
use anyhow::Result;
pub use attempt::{CRASHED_TOO_OFTEN, MAX_ATTEMPTS};
pub use end::shut_down;
pub use events::on_report;
pub use launch::{may_serve, warm_up};
use shared::base::{clock, text};
use shared::protocol::message::{Incoming, LaneId};
use shared::protocol::usage::Usage;
use shared::store::guests;
use shared::store::history::{ConversationId, TurnId};
pub use start::{start_all, steer};
use tokio::time::Instant;

use self::preview::Preview;
use crate::agent::{Failure, Order, Tag};
use crate::caps::Payer;
use crate::desk::Filed;
use crate::lanes::{Lane, Waiting};
use crate::{Processor, background, prompts};

/// How long an agent gets to obey an interrupt before it is ended.
const PATIENCE: Duration = Duration::from_millis(500);

/// How often the folder is measured while a guest's commands may be writing to it.
const MEASURE_EVERY: Duration = Duration::from_millis(250);

pub struct Turn {
    /// The message that began it, and those that steer it.
    pub jobs: Vec<Job>,
    pub conversation: ConversationId,
    pub folder: PathBuf,
    /// The name of the one that answers.
    pub profile: String,
    pub began: Instant,
    pub payer: Payer,
    usage: Option<Usage>,
    used_tools: bool,
    /// The model has shown a sign of life.
    was_heard: bool,
    /// What it was told of reminders and alerts that were sent meanwhile.
    caught_up_on: Vec<String>,
    /// Those that the agent has picked, in order.
    skills: Vec<String>,
    preview: Preview,
    /// When a guest's folder is measured next.
    measure_at: Option<Instant>,
    /// Why it is being cut short, and by when it must be over.
    stopping: Option<(Stop, Instant)>,
}

impl Turn {
    pub fn may_be_ended_by(&self, message: &Incoming) -> bool {
        self.jobs.iter().all(|job| message.may_cancel(&job.filed.message))
    }

    fn is_probe(&self) -> bool {
        self.jobs.iter().any(|job| job.waiting.is_probe)
    }

    /// How often its messages have found the model down.
    fn failures(&self) -> u32 {
        self.jobs.iter().map(|job| job.waiting.failures).max().unwrap_or(0)
    }

    pub fn is_background(&self) -> bool {
        self.jobs.iter().any(|job| job.waiting.background)
    }
}

/// A claimed message that the agent has been given.
pub struct Job {
    pub filed: Filed,
    waiting: Waiting,
    pub record: TurnId,
    tag: Tag,
}

pub struct Stop {
    why: String,
    /// The owner knows, so for background work this is no failure to report.
    is_known: bool,
}

impl Stop {
    pub fn asked(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_known: true }
    }
}

/// Cuts the lane's turn short, if it has one. Its message ends in an error that says why.
pub fn interrupt(p: &mut Processor, lane: &LaneId, stop: Stop) -> Result<()> {
    let state = p.lanes.lane(lane);
    let Some(turn) = state.turn.as_mut().filter(|turn| turn.stopping.is_none()) else { return Ok(()) };
    turn.stopping = Some((stop, Instant::now() + PATIENCE));
    state.order(Order::Interrupt);
    prompts::withdraw(p, lane, None)
}

/// Ends the lane's agent with everything that it started. The next message resumes its session.
pub fn release(p: &mut Processor, lane: &LaneId) -> Result<()> {
    p.lanes.lane(lane).end_agent();
    background::report_ended(&p.desk, lane)?;
    prompts::withdraw(p, lane, None)
}

enum Due {
    Kill,
    Timeout,
    Preview,
    Measure,
    Release,
}

fn next_due(p: &Processor, lane: &Lane) -> Option<(Instant, Due)> {
    let settings = &p.desk.settings().agent;
    let Some(turn) = &lane.turn else {
        // Work that no message asked for holds its folder, so it may not hang for ever.
        let silent =
            lane.warm.as_ref().filter(|warm| warm.aside.is_some()).map(|warm| warm.last_heard + settings.turn_timeout);
        return silent.or(lane.idle_since().map(|since| since + settings.keep_warm)).map(|at| (at, Due::Release));
    };
    let end = match &turn.stopping {
        Some((_, deadline)) => (*deadline, Due::Kill),
        None => (turn.began + settings.turn_timeout, Due::Timeout),
    };
    let others = [(turn.preview.due(), Due::Preview), (turn.measure_at, Due::Measure)];
    others.into_iter().filter_map(|(at, due)| Some((at?, due))).chain([end]).min_by_key(|(at, _)| *at)
}

pub fn deadline(p: &Processor) -> Option<Instant> {
    p.lanes.all().filter_map(|(_, lane)| next_due(p, lane)).map(|(at, _)| at).min()
}

pub fn tick(p: &mut Processor) -> Result<()> {
    let due = p.lanes.all().filter_map(|(id, lane)| Some((id.clone(), next_due(p, lane)?)));
    for (lane, (_, what)) in due.filter(|(_, (at, _))| *at <= Instant::now()).collect::<Vec<_>>() {
        match what {
            Due::Kill => {
                release(p, &lane)?;
                end::fail(p, &lane, Failure::Interrupted)?;
            }
            Due::Timeout => {
                let limit = clock::span(p.desk.settings().agent.turn_timeout);
                let why = format!(
                    "I stopped, as this took longer than {limit} (`agent.turn_timeout`). Say “continue” to go on."
                );
                interrupt(p, &lane, Stop { why, is_known: false })?;
            }
            Due::Preview => {
                let asking = p.prompts.holds_up(&lane);
                if let Some(turn) = &mut p.lanes.lane(&lane).turn {
                    turn.preview.publish(&p.desk.home, asking);
                }
            }
            Due::Measure => {
                let Some(turn) = &mut p.lanes.lane(&lane).turn else { continue };
                turn.measure_at = Some(Instant::now() + MEASURE_EVERY);
                if guests::used(&turn.folder).is_none() {
                    let shown = text::code(&turn.folder.to_string_lossy());
                    turn.measure_at = None;
                    interrupt(p, &lane, Stop::asked(format!("I stopped. {}", guests::NO_ROOM)))?;
                    let news = format!("⚠️ A guest has filled {shown}, and gets no answer until you make room there.");
                    p.desk.tell(p.desk.owners_chat()?, news)?;
                }
            }
            Due::Release => {
                tracing::debug!("releasing the idle agent of {lane}");
                release(p, &lane)?;
            }
        }
    }
    Ok(())
}
