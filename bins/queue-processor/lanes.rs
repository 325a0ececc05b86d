//! Lanes: who waits, who runs, and whose turn is next.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use shared::protocol::message::{Address, LaneId, MessageId};
use shared::store::history::{ConversationId, TurnId};
use shared::store::queue::Place;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::agent::{Activity, Agent, Launch, Order, Report, Resume};
use crate::approvals::sendable::Sendable;
use crate::caps::Payer;
use crate::turn::{Answer, Turn};

/// What is kept in memory of a message in `incoming/`. Its text is read again when its time comes.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub place: Place,
    pub from: Address,
    pub message_id: MessageId,
    /// The one that was current when it arrived, so that a later `/new` does not take it along.
    pub conversation: ConversationId,
    pub folder: PathBuf,
    pub payer: Payer,
    pub background: bool,
    /// It runs only while the owner's lane is idle.
    pub yields: bool,
    pub is_probe: bool,
    /// How often it has found the model down.
    pub failures: u32,
}

#[derive(Default)]
pub struct Lane {
    pub waiting: BTreeMap<Place, Waiting>,
    pub turn: Option<Turn>,
    pub warm: Option<Warm>,
    /// What its agent has written since its last turn ended.
    pub answer: Answer,
    /// The owner is being asked whether to trust the project.
    pub blocked: bool,
    /// What a project brings that the owner has turned down.
    pub distrusted: Option<String>,
    last_served: Option<Instant>,
    leaving: Option<JoinHandle<()>>,
}

/// A lane's running agent.
pub struct Warm {
    pub agent: Agent,
    pub activity: Activity,
    pub last_heard: Instant,
    /// The record of work that no message asked for.
    pub aside: Option<TurnId>,
    pub sendable: Sendable,
}

impl Lane {
    pub fn order(&self, order: Order) {
        if let Some(warm) = &self.warm {
            warm.agent.order(order);
        }
    }

    /// The record that its agent's work goes on.
    pub fn record(&self) -> Option<TurnId> {
        let running = self.turn.as_ref().and_then(|turn| turn.jobs.first()).map(|job| job.record);
        running.or(self.warm.as_ref()?.aside)
    }

    pub fn end_agent(&mut self) {
        if let Some(warm) = self.warm.take() {
            self.leaving = Some(warm.agent.end());
        }
    }

    /// Does `work` once the lane's last agent has gone, and before its next one starts.
    pub fn after_agent(&mut self, work: impl Future<Output = ()> + 'static) {
        let leaving = self.leaving.take();
        self.leaving = Some(tokio::task::spawn_local(async move {
            if let Some(agent) = leaving {
                let _ = agent.await;
            }
            work.await;
        }));
    }

    /// Finishes when the lane's last agent has gone.
    pub fn take_leaving(&mut self) -> Option<JoinHandle<()>> {
        self.leaving.take()
    }

    fn works_aside_in(&self, folder: &Path) -> bool {
        self.warm.as_ref().is_some_and(|warm| warm.aside.is_some() && overlap(&warm.agent.launch.folder, folder))
    }

    /// Since when its agent has had nothing to do.
    pub fn idle_since(&self) -> Option<Instant> {
        self.warm
            .as_ref()
            .filter(|warm| warm.activity == Activity::Idle && self.turn.is_none())
            .map(|warm| warm.last_heard)
    }
}

pub struct Lanes {
    by_id: BTreeMap<LaneId, Lane>,
    by_file: HashMap<String, (LaneId, Place)>,
    reports: mpsc::UnboundedSender<Report>,
}

impl Lanes {
    pub fn new(reports: mpsc::UnboundedSender<Report>) -> Self {
        Self { by_id: BTreeMap::new(), by_file: HashMap::new(), reports }
    }

    pub fn lane(&mut self, id: &LaneId) -> &mut Lane {
        self.by_id.entry(id.clone()).or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = (&LaneId, &Lane)> {
        self.by_id.iter()
    }

    pub fn ids(&self) -> Vec<LaneId> {
        self.by_id.keys().cloned().collect()
    }

    pub fn running(&self) -> impl Iterator<Item = &Turn> {
        self.by_id.values().filter_map(|lane| lane.turn.as_ref())
    }

    pub fn waiting(&self, file: &str) -> Option<(&LaneId, &Waiting)> {
        let (lane, place) = self.by_file.get(file)?;
        Some((lane, self.by_id.get(lane)?.waiting.get(place)?))
    }

    /// How many messages of one guest wait.
    pub fn waiting_of(&self, payer: &Payer) -> usize {
        let guests = self.by_id.iter().filter(|(id, _)| id.is_confined());
        guests.flat_map(|(_, lane)| lane.waiting.values()).filter(|waiting| waiting.payer == *payer).count()
    }

    pub fn anybody_waits(&self) -> bool {
        !self.by_file.is_empty()
    }

    pub fn line_up(&mut self, lane: &LaneId, waiting: Waiting) {
        self.by_file.insert(waiting.place.name.clone(), (lane.clone(), waiting.place.clone()));
        self.lane(lane).waiting.insert(waiting.place.clone(), waiting);
    }

    pub fn step_out(&mut self, file: &str) -> Option<Waiting> {
        let (lane, place) = self.by_file.remove(file)?;
        self.lane(&lane).waiting.remove(&place)
    }

    pub fn start_agent(&mut self, launch: Launch, resume: Resume) {
        let reports = self.reports.clone();
        let lane = self.lane(&launch.lane);
        lane.end_agent();
        lane.answer = Answer::default();
        let agent = Agent::start(launch, resume, lane.leaving.take(), reports);
        lane.warm = Some(Warm {
            agent,
            activity: Activity::Idle,
            last_heard: Instant::now(),
            aside: None,
            sendable: Sendable::default(),
        });
    }

    /// The message that should run next, if any may.
    pub fn next(&mut self, room: Room, held: &[LaneId]) -> Option<(LaneId, Waiting)> {
        self.by_id.retain(|_, lane| {
            let leaving = lane.leaving.as_ref().is_some_and(|agent| !agent.is_finished());
            !lane.waiting.is_empty()
                || lane.turn.is_some()
                || lane.warm.is_some()
                || lane.distrusted.is_some()
                || leaving
        });
        let owner_is_busy =
            self.by_id.get(&LaneId::main()).is_some_and(|lane| lane.turn.is_some() || !lane.waiting.is_empty());
        let busy = self.by_id.iter().filter_map(|(id, lane)| Some((id, lane.turn.as_ref()?)));
        let busy: Vec<_> = busy.map(|(id, turn)| Work::new(id, &turn.folder, turn.is_background())).collect();
        let heads = self
            .by_id
            .iter()
            .filter(|(id, lane)| lane.turn.is_none() && !lane.blocked && !held.contains(id))
            .filter_map(|(id, lane)| {
                let (place, head) = lane.waiting.first_key_value()?;
                // Subagents and turns that the agent began by itself work on the same files.
                let rival = |(other, lane): (&LaneId, &Lane)| {
                    other != id && !id.is_confined() && lane.works_aside_in(&head.folder)
                };
                if (head.yields && owner_is_busy && *id != LaneId::main())
                    || (!room.shared_folders && self.by_id.iter().any(rival))
                {
                    return None;
                }
                let rank = Rank {
                    background: head.background,
                    is_confined: id.is_confined(),
                    last_served: lane.last_served,
                    sent: place.sent,
                };
                Some((rank, Work::new(id, &head.folder, head.background), (id, head)))
            });
        pick(heads, &busy, room).map(|(id, head)| (id.clone(), head.clone()))
    }

    pub fn begin(&mut self, lane: &LaneId, turn: Turn) {
        let lane = self.lane(lane);
        (lane.turn, lane.last_served) = (Some(turn), Some(Instant::now()));
    }
}

#[derive(Clone, Copy)]
pub struct Room {
    pub turns: usize,
    pub shared_folders: bool,
}

/// The lowest goes first: people before background work, the owner before guests, then the lane that has waited longest for its turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    background: bool,
    is_confined: bool,
    last_served: Option<Instant>,
    sent: i64,
}

/// A folder inside another has some of the same files.
fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// A turn that runs, or that wants to.
#[derive(Clone, Copy)]
struct Work<'a> {
    folder: &'a Path,
    is_confined: bool,
    /// The owner waits for it, in a private chat.
    is_owners: bool,
}

impl<'a> Work<'a> {
    fn new(lane: &LaneId, folder: &'a Path, background: bool) -> Self {
        Self { folder, is_confined: lane.is_confined(), is_owners: !lane.is_confined() && !background }
    }
}

fn pick<'a, T>(heads: impl Iterator<Item = (Rank, Work<'a>, T)>, busy: &[Work], room: Room) -> Option<T> {
    // However many turns others hold, the owner gets one.
    let has_slot = |work: &Work| {
        busy.len() < room.turns || (room.turns > 0 && work.is_owners && !busy.iter().any(|other| other.is_owners))
    };
    // A guest's folder may lie within the workspace, and is closed to the owner's agent all the same.
    let clash = |work: &Work, other: &Work| work.is_confined == other.is_confined && overlap(work.folder, other.folder);
    let has_folder = |work: &Work| room.shared_folders || !busy.iter().any(|other| clash(work, other));
    let ready = heads.filter(|(_, work, _)| has_slot(work) && has_folder(work));
    ready.min_by(|a, b| a.0.cmp(&b.0)).map(|(.., head)| head)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(folder: &str) -> Work<'_> {
        let lane = if folder.contains("guests") { LaneId::confined("a") } else { LaneId::main() };
        Work::new(&lane, Path::new(folder), folder == "/c")
    }

    fn check(busy: &[&str], turns: usize, shared_folders: bool) -> Option<&'static str> {
        let rank = |background, served: bool, sent| Rank {
            background,
            is_confined: false,
            last_served: served.then(Instant::now),
            sent,
        };
        let heads = [
            (rank(true, false, 1), work("/c"), "background"),
            (rank(false, true, 2), work("/b"), "served before"),
            (rank(false, false, 3), work("/a"), "not yet served"),
        ];
        pick(
            heads.into_iter(),
            &busy.iter().map(|folder| work(folder)).collect::<Vec<_>>(),
            Room { turns, shared_folders },
        )
    }

    #[test]
    fn lanes_take_turns_and_people_go_first() {
        assert_eq!(check(&[], 3, false), Some("not yet served"));
        assert_eq!(check(&["/a/inside"], 3, false), Some("served before"));
        assert_eq!(check(&["/a", "/b"], 3, false), Some("background"));
        assert_eq!(check(&["/a", "/b"], 3, true), Some("not yet served"));
        assert_eq!(check(&["/x", "/y"], 2, false), None);
    }

    #[test]
    fn the_owner_always_gets_one_slot() {
        assert_eq!(check(&["/a/guests/1", "/a/guests/2"], 2, false), Some("not yet served"));
        assert_eq!(check(&["/guests/1", "/guests/2", "/x"], 2, false), None);
        assert_eq!(check(&[], 0, false), None);
    }
}
