//! Lanes: who waits, who runs, and whose turn is next. Nothing here touches the disk.

pub mod attempt;
pub mod ending;
mod pick;
mod preview;
mod turn;
mod turn_text;
mod worker;

pub use pick::Room;
pub use turn::{Due, Running, Stop, Turn};
pub use turn_text::TurnText;
pub use worker::{WarmAgent, Worker};

use crate::agent::AgentId;
use crate::worker_id::WorkerId;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;

use shared::config::settings::Settings;
use shared::protocol::message::{Address, Incoming, LaneId, MessageId};
use shared::service::owner;
use shared::store::history::ConversationId;
use shared::store::queue::Place;
use tokio::time::Instant;

use self::pick::{Rank, Work, overlap, pick};
use crate::agent::{Order, ServerRequest};
use crate::limits::Payer;

/// A shorter wait is not worth a notice.
const NOTICEABLE: Duration = Duration::from_millis(1500);

/// What the agent is to do with a message.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Chat,
    /// Summarise the context, with this focus.
    Compact(String),
    /// `/mcp`, or `None` if its arguments make no sense.
    Servers(Option<ServerRequest>),
    /// Show whether the model can be reached again.
    Probe,
}

/// What is kept in memory of a message in `incoming/`. Its text is read again when its time comes.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub place: Place,
    pub from: Address,
    pub message_id: MessageId,
    pub task: Task,
    /// The one that was current when it arrived, so that a later `/new` does not take it along.
    pub conversation: ConversationId,
    pub folder: PathBuf,
    pub payer: Payer,
    pub background: bool,
    /// It runs only while the owner's lane is idle.
    pub yields: bool,
    /// It does not wait for its folder.
    pub is_alongside: bool,
    /// How often it has found the model down.
    pub failures: u32,
}

impl Waiting {
    pub fn new(place: Place, message: &Incoming, task: Task, conversation: ConversationId, folder: PathBuf) -> Self {
        let (from, message_id, payer) = (message.from.clone(), message.message_id.clone(), Payer::of(message));
        let (background, yields) = (message.background, message.yields());
        Self {
            place,
            from,
            message_id,
            task,
            conversation,
            folder,
            payer,
            background,
            yields,
            is_alongside: message.alongside && !message.lane_id().is_confined(),
            failures: 0,
        }
    }

    /// A script waits for `send`, and is better off with an error than with waiting out an outage.
    pub fn can_outwait_outage(&self) -> bool {
        !self.from.is_same_chat(&owner::terminal())
    }
}

#[derive(Default)]
pub struct Lanes {
    by_id: BTreeMap<WorkerId, Worker>,
    by_file: HashMap<String, (WorkerId, Place)>,
    /// When each lane last began a turn.
    last_served: HashMap<LaneId, Instant>,
    /// When to tell the sender of each file that it waits, the earliest first.
    notices: VecDeque<(Instant, String)>,
}

impl Lanes {
    pub fn get(&self, id: &WorkerId) -> Option<&Worker> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &WorkerId) -> Option<&mut Worker> {
        self.by_id.get_mut(id)
    }

    /// The only way in which a worker comes to be. One that stays empty is forgotten again.
    pub fn open(&mut self, id: &WorkerId) -> &mut Worker {
        self.by_id.entry(id.clone()).or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = (&WorkerId, &Worker)> {
        self.by_id.iter()
    }

    pub fn of_lane<'a>(&'a self, lane: &'a LaneId) -> impl Iterator<Item = (&'a WorkerId, &'a Worker)> {
        self.all().filter(move |(id, _)| id.lane == *lane)
    }

    /// `None` if the agent has been ended.
    pub fn worker_of(&self, lane: &LaneId, agent: AgentId) -> Option<WorkerId> {
        self.of_lane(lane)
            .find(|(_, worker)| worker.agent().is_some_and(|it| it.id() == agent))
            .map(|(id, _)| id.clone())
    }

    /// The messages of all the lane's conversations, in order.
    pub fn waiting_in_lane<'a>(&'a self, lane: &'a LaneId) -> Vec<&'a Waiting> {
        let mut all: Vec<_> = self.of_lane(lane).flat_map(|(_, worker)| worker.waiting()).collect();
        all.sort_by_key(|waiting| &waiting.place);
        all
    }

    pub fn forget_declined(&mut self, lane: &LaneId) {
        self.by_id.iter_mut().filter(|(id, _)| id.lane == *lane).for_each(|(_, worker)| worker.forget_declined());
    }

    pub fn begin_turn(&mut self, id: &WorkerId, turn: Turn) {
        self.last_served.insert(id.lane.clone(), Instant::now());
        self.open(id).begin_turn(turn);
    }

    pub fn turn(&self, id: &WorkerId) -> Option<&Turn> {
        self.get(id)?.turn()
    }

    pub fn turn_mut(&mut self, id: &WorkerId) -> Option<&mut Turn> {
        self.get_mut(id)?.turn_mut()
    }

    pub fn turns(&self) -> impl Iterator<Item = (&WorkerId, &Turn)> {
        self.all().filter_map(|(id, worker)| Some((id, worker.turn()?)))
    }

    /// The workers that are running such a message.
    pub fn running(&self, is_meant: impl Fn(&Incoming) -> bool) -> Vec<WorkerId> {
        self.turns().filter(|(_, turn)| turn.messages().any(&is_meant)).map(|(id, _)| id.clone()).collect()
    }

    pub fn agent(&self, id: &WorkerId) -> Option<&WarmAgent> {
        self.get(id)?.agent()
    }

    pub fn agent_mut(&mut self, id: &WorkerId) -> Option<&mut WarmAgent> {
        self.get_mut(id)?.agent_mut()
    }

    pub fn order(&self, id: &WorkerId, order: Order) {
        if let Some(worker) = self.get(id) {
            worker.order(order);
        }
    }

    pub fn waiting_in(&self, id: &WorkerId) -> impl DoubleEndedIterator<Item = &Waiting> {
        self.get(id).into_iter().flat_map(Worker::waiting)
    }

    pub fn waiting(&self, file: &str) -> Option<(&WorkerId, &Waiting)> {
        let (worker, place) = self.by_file.get(file)?;
        Some((worker, self.get(worker)?.waiting_at(place)?))
    }

    /// How many messages of one guest wait.
    pub fn waiting_of(&self, payer: &Payer) -> usize {
        let guests = self.all().filter(|(id, _)| id.is_confined());
        guests.flat_map(|(_, worker)| worker.waiting()).filter(|waiting| waiting.payer == *payer).count()
    }

    pub fn anybody_waits(&self) -> bool {
        !self.by_file.is_empty()
    }

    pub fn line_up(&mut self, id: &WorkerId, waiting: Waiting) {
        self.by_file.insert(waiting.place.name.clone(), (id.clone(), waiting.place.clone()));
        self.open(id).push(waiting);
    }

    pub fn remove_waiting(&mut self, file: &str) -> Option<Waiting> {
        let (worker, place) = self.by_file.remove(file)?;
        self.get_mut(&worker)?.remove(&place)
    }

    /// Has the file's sender told, if it still waits in a moment.
    pub fn announce_wait(&mut self, file: &str, now: Instant) {
        self.notices.push_back((now + NOTICEABLE, file.to_owned()));
    }

    /// A message whose sender is to be told now, and how many of that chat's this notice is for.
    pub fn next_wait_notice(&mut self, now: Instant) -> Option<(WorkerId, Waiting, usize)> {
        loop {
            let (_, file) = self.notices.pop_front_if(|(due, _)| *due <= now)?;
            let Some((worker, first)) = self.waiting(&file).map(|(id, it)| (id.clone(), it.clone())) else {
                continue;
            };
            let is_alike = |file: &str| self.waiting(file).is_some_and(|(_, it)| it.from == first.from);
            let others = self.notices.iter().filter(|(_, file)| first.from.abilities.fleeting || !is_alike(file));
            let others: VecDeque<_> = others.cloned().collect();
            let count = 1 + self.notices.len() - others.len();
            self.notices = others;
            return Some((worker, first, count));
        }
    }

    pub fn deadline(&self, settings: &Settings) -> Option<Instant> {
        let of_lanes =
            self.all().filter_map(|(id, worker)| worker.next_due(settings.agent_of(&id.lane))).map(|(at, _)| at);
        of_lanes.chain(self.notices.front().map(|(due, _)| *due)).min()
    }

    pub fn due(&self, settings: &Settings, now: Instant) -> Vec<(WorkerId, Due)> {
        let next = self.all().filter_map(|(id, worker)| Some((id, worker.next_due(settings.agent_of(&id.lane))?)));
        next.filter(|(_, (at, _))| *at <= now).map(|(id, (_, due))| (id.clone(), due)).collect()
    }

    /// The idle agents to end before one starts in this lane: the lane's own, and the oldest if `most` would stay warm.
    pub fn spare_agents(&self, lane: &LaneId, most: usize) -> Vec<WorkerId> {
        let mut idle: Vec<_> =
            self.all().filter_map(|(id, it)| Some((id.lane != *lane, it.idle_since()?, id))).collect();
        idle.sort();
        let warm = self.all().filter(|(_, worker)| worker.agent().is_some()).count();
        let is_spare = |(index, (is_of_other_lane, ..)): &(usize, (bool, Instant, &WorkerId))| {
            !is_of_other_lane || warm - index >= most
        };
        idle.into_iter().enumerate().filter(is_spare).map(|(_, (.., id))| id.clone()).collect()
    }

    /// The turns that hold a slot. One that is `asking` a person holds none, and no folder.
    fn at_work(&self, asking: &[WorkerId]) -> Vec<(&WorkerId, Work<'_>)> {
        let active = self.turns().filter(|(id, turn)| !asking.contains(id) && !turn.is_displaced());
        active.map(|(id, turn)| (id, work_of_turn(id, turn))).collect()
    }

    /// The worker whose turn is in the way of work in this folder.
    pub fn holder_of(&self, folder: &Path, wanted_by: &WorkerId, asking: &[WorkerId]) -> Option<&WorkerId> {
        let wanted = Work::new(&wanted_by.lane, Some(folder), false);
        self.at_work(asking)
            .into_iter()
            .find(|(id, work)| *id != wanted_by && work.clashes_with(&wanted))
            .map(|(id, _)| id)
    }

    /// A displaced turn that has its answer, and for which there is room again. These go before any new turn.
    pub fn next_to_resume(&self, room: Room, asking: &[WorkerId]) -> Option<WorkerId> {
        let answered =
            self.turns().filter(|(id, turn)| turn.has_answers() || (turn.is_displaced() && !asking.contains(id)));
        let heads = answered.map(|(id, turn)| {
            let rank =
                Rank { background: turn.is_background(), is_confined: id.is_confined(), last_served: None, sent: 0 };
            (rank, work_of_turn(id, turn), id.clone())
        });
        pick(heads, &self.at_work(asking).into_iter().map(|(_, work)| work).collect::<Vec<_>>(), room)
    }

    /// The message that should run next, if any may.
    pub fn next(&mut self, room: Room, held: &[WorkerId], asking: &[WorkerId]) -> Option<(WorkerId, Waiting)> {
        self.by_id.retain(|_, worker| !worker.is_empty());
        self.last_served.retain(|lane, _| self.by_id.keys().any(|id| id.lane == *lane));
        let main = LaneId::main();
        let owner_is_busy = self.of_lane(&main).any(|(_, worker)| worker.is_busy());
        // Each turn has a process, also while it asks, so guests must not be able to open them without end.
        let guests_have_room = self.turns().filter(|(id, _)| id.is_confined()).count() < room.turns;
        let heads = self.all().filter(|(id, _)| !held.contains(id)).filter_map(|(id, worker)| {
            let head = worker.ready().filter(|_| guests_have_room || !id.is_confined())?;
            let folder = Some(head.folder.as_path()).filter(|_| !head.is_alongside);
            let must_yield = head.yields && owner_is_busy && id.lane != main;
            // One schedule's runs never overlap, though each has a conversation of its own.
            let follows_a_run = head.background
                && self.of_lane(&id.lane).any(|(_, other)| other.turn().is_some_and(Turn::is_background));
            let is_folder_busy = !room.shared_folders && folder.is_some_and(|it| self.works_unprompted_beside(id, it));
            if must_yield || follows_a_run || is_folder_busy {
                return None;
            }
            let (background, last_served) = (head.background, self.last_served.get(&id.lane).copied());
            let rank = Rank { background, is_confined: id.is_confined(), last_served, sent: head.place.sent };
            Some((rank, Work::new(&id.lane, folder, background), (id, head)))
        });
        let busy: Vec<_> = self.at_work(asking).into_iter().map(|(_, work)| work).collect();
        pick(heads, &busy, room).map(|(id, head)| (id.clone(), head.clone()))
    }

    /// Subagents, and turns that another agent began by itself, work on the same files.
    fn works_unprompted_beside(&self, id: &WorkerId, folder: &Path) -> bool {
        let mut others = self.all().filter(|(other, _)| *other != id).filter_map(|(_, worker)| worker.agent());
        !id.is_confined() && others.any(|agent| agent.unprompted().is_some() && overlap(&agent.launch().folder, folder))
    }
}

fn work_of_turn<'a>(id: &WorkerId, turn: &'a Turn) -> Work<'a> {
    Work::new(&id.lane, Some(turn.folder()).filter(|_| !turn.is_alongside()), turn.is_background())
}

#[cfg(test)]
mod tests {
    use shared::protocol::message::Job;
    use shared::store::history::TurnId;

    use super::*;
    use crate::agent::Tag;
    use crate::store::Claimed;

    const ROOM: Room = Room { turns: 3, shared_folders: false };

    /// Each message is named by its text, and each lane has a folder of its own.
    fn lined_up(messages: &[Incoming]) -> Lanes {
        let mut lanes = Lanes::default();
        for message in messages {
            let place = Place {
                sent: message.timestamp,
                written: std::time::UNIX_EPOCH,
                seen: 0,
                name: message.message.clone(),
            };
            let folder = message.lane_id().as_str().into();
            lanes.line_up(
                &worker(message.lane_id().as_str()),
                Waiting::new(place, message, Task::Chat, ConversationId(1), folder),
            );
        }
        lanes
    }

    fn worker(lane: &str) -> WorkerId {
        WorkerId { lane: lane.into(), conversation: ConversationId(1) }
    }

    fn message(lane: &str, text: &str, timestamp: i64) -> Incoming {
        Incoming { lane: lane.into(), timestamp, ..Incoming::new(Address::new("sms", lane), text) }
    }

    /// Begins every turn that may begin.
    fn begin(lanes: &mut Lanes) -> Vec<String> {
        let mut begun = Vec::new();
        while let Some((id, waiting)) = lanes.next(ROOM, &[], &[]) {
            lanes.remove_waiting(&waiting.place.name);
            begun.push(waiting.place.name.clone());
            let (folder, claimed) = (waiting.folder.clone(), Claimed::in_memory(Incoming::default()));
            let running = Running { claimed, waiting, record: TurnId(1), tag: Tag(String::new()) };
            lanes.begin_turn(&id, Turn::new(running, folder, Default::default(), false, Vec::new()));
        }
        begun
    }

    #[test]
    fn a_lane_runs_one_message_at_a_time_in_the_order_sent_and_a_heartbeat_waits_for_the_owner() {
        let job = Some(Job { yields: true, ..Job::default() });
        let beat = Incoming { job, background: true, ..message("beat", "beat", 0) };
        let mut lanes =
            lined_up(&[message("main", "second", 2), message("main", "first", 1), message("b", "other", 3), beat]);
        for expected in [&["first", "other"][..], &["second"], &["beat"]] {
            assert_eq!(begin(&mut lanes), expected);
            assert!(lanes.open(&worker("main")).end_turn().is_some() || expected == ["beat"]);
        }
    }

    #[test]
    fn a_lane_that_is_held_or_awaits_trust_does_not_run_and_looking_makes_no_lane() {
        let (mut lanes, main) = (lined_up(&[message("main", "first", 1)]), worker("main"));
        assert!(lanes.next(ROOM, std::slice::from_ref(&main), &[]).is_none());
        lanes.open(&main).await_owner();
        assert!(lanes.open(&main).end_turn().is_none() && begin(&mut lanes).is_empty());
        lanes.open(&main).settle(None);
        assert_eq!(begin(&mut lanes), ["first"]);
        assert!(lanes.turn(&worker("other")).is_none() && lanes.all().count() == 1);
    }

    #[test]
    fn a_turn_that_asks_lets_another_into_its_folder_and_goes_on_after_that_one() {
        let mut lanes = lined_up(&[message("a", "asks", 1)]);
        let (asker, other) = (worker("a"), WorkerId { conversation: ConversationId(2), ..worker("a") });
        let waiting = lanes.waiting("asks").unwrap().1.clone();
        begin(&mut lanes);
        lanes.line_up(&other, waiting);
        assert!(lanes.next(ROOM, &[], &[]).is_none() && lanes.next(ROOM, &[], std::slice::from_ref(&asker)).is_some());
        lanes.turn_mut(&asker).unwrap().displace();
        assert_eq!(begin(&mut lanes), ["asks"]);
        assert!(
            lanes.turn_mut(&asker).unwrap().defer(Order::Interrupt).is_none()
                && lanes.next_to_resume(ROOM, &[]).is_none()
        );
        lanes.open(&other).end_turn();
        assert_eq!(lanes.next_to_resume(ROOM, &[]), Some(asker));
    }

    #[test]
    fn a_chat_gets_one_notice_for_all_that_still_waits_after_a_moment() {
        let messages =
            [message("a", "ran", 1), message("a", "one", 2), message("b", "other", 3), message("a", "two", 4)];
        let (mut lanes, now) = (lined_up(&messages), Instant::now());
        messages.iter().for_each(|it| lanes.announce_wait(&it.message, now));
        lanes.remove_waiting("ran");
        assert!(lanes.next_wait_notice(now).is_none());
        let notices = std::iter::from_fn(|| lanes.next_wait_notice(now + NOTICEABLE));
        let notices: Vec<_> = notices.map(|(_, first, count)| (first.place.name, count)).collect();
        assert_eq!(notices, [("one".to_owned(), 2), ("other".to_owned(), 1)]);
    }
}
