//! Lanes: who waits, who runs, and whose turn is next. Nothing here touches the disk.

pub mod attempt;
pub mod ending;
mod lane;
mod pick;
mod preview;
mod turn;
mod turn_text;

pub use lane::{Lane, WarmAgent};
pub use pick::Room;
pub use turn::{Due, Running, Stop, Turn};
pub use turn_text::TurnText;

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
    /// How often it has found the model down.
    pub failures: u32,
}

impl Waiting {
    pub fn new(place: Place, message: &Incoming, task: Task, conversation: ConversationId, folder: PathBuf) -> Self {
        let (from, message_id, payer) = (message.from.clone(), message.message_id.clone(), Payer::of(message));
        let (background, yields) = (message.background, message.yields());
        Self { place, from, message_id, task, conversation, folder, payer, background, yields, failures: 0 }
    }

    /// A script waits for `send`, and is better off with an error than with waiting out an outage.
    pub fn can_outwait_outage(&self) -> bool {
        !self.from.is_same_chat(&owner::terminal())
    }
}

#[derive(Default)]
pub struct Lanes {
    by_id: BTreeMap<LaneId, Lane>,
    by_file: HashMap<String, (LaneId, Place)>,
    /// When to tell the sender of each file that it waits, the earliest first.
    notices: VecDeque<(Instant, String)>,
}

impl Lanes {
    pub fn get(&self, id: &LaneId) -> Option<&Lane> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &LaneId) -> Option<&mut Lane> {
        self.by_id.get_mut(id)
    }

    /// The only way in which a lane comes to be. One that stays empty is forgotten again.
    pub fn open(&mut self, id: &LaneId) -> &mut Lane {
        self.by_id.entry(id.clone()).or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = (&LaneId, &Lane)> {
        self.by_id.iter()
    }

    pub fn turn(&self, id: &LaneId) -> Option<&Turn> {
        self.get(id)?.turn()
    }

    pub fn turn_mut(&mut self, id: &LaneId) -> Option<&mut Turn> {
        self.get_mut(id)?.turn_mut()
    }

    pub fn turns(&self) -> impl Iterator<Item = (&LaneId, &Turn)> {
        self.all().filter_map(|(id, lane)| Some((id, lane.turn()?)))
    }

    /// The lanes that are running such a message.
    pub fn running(&self, is_meant: impl Fn(&Incoming) -> bool) -> Vec<LaneId> {
        self.turns().filter(|(_, turn)| turn.messages().any(&is_meant)).map(|(id, _)| id.clone()).collect()
    }

    pub fn agent(&self, id: &LaneId) -> Option<&WarmAgent> {
        self.get(id)?.agent()
    }

    pub fn agent_mut(&mut self, id: &LaneId) -> Option<&mut WarmAgent> {
        self.get_mut(id)?.agent_mut()
    }

    pub fn order(&self, id: &LaneId, order: Order) {
        if let Some(lane) = self.get(id) {
            lane.order(order);
        }
    }

    pub fn waiting_in(&self, id: &LaneId) -> impl DoubleEndedIterator<Item = &Waiting> {
        self.get(id).into_iter().flat_map(Lane::waiting)
    }

    pub fn waiting(&self, file: &str) -> Option<(&LaneId, &Waiting)> {
        let (lane, place) = self.by_file.get(file)?;
        Some((lane, self.get(lane)?.waiting_at(place)?))
    }

    /// How many messages of one guest wait.
    pub fn waiting_of(&self, payer: &Payer) -> usize {
        let guests = self.all().filter(|(id, _)| id.is_confined());
        guests.flat_map(|(_, lane)| lane.waiting()).filter(|waiting| waiting.payer == *payer).count()
    }

    pub fn anybody_waits(&self) -> bool {
        !self.by_file.is_empty()
    }

    pub fn line_up(&mut self, lane: &LaneId, waiting: Waiting) {
        self.by_file.insert(waiting.place.name.clone(), (lane.clone(), waiting.place.clone()));
        self.open(lane).push(waiting);
    }

    pub fn step_out(&mut self, file: &str) -> Option<Waiting> {
        let (lane, place) = self.by_file.remove(file)?;
        self.get_mut(&lane)?.remove(&place)
    }

    /// Has the file's sender told, if it still waits in a moment.
    pub fn announce_wait(&mut self, file: &str, now: Instant) {
        self.notices.push_back((now + NOTICEABLE, file.to_owned()));
    }

    /// A message whose sender is to be told now, and how many of that chat's this notice is for.
    pub fn next_wait_notice(&mut self, now: Instant) -> Option<(LaneId, Waiting, usize)> {
        loop {
            let (_, file) = self.notices.pop_front_if(|(due, _)| *due <= now)?;
            let Some((lane, first)) = self.waiting(&file).map(|(lane, it)| (lane.clone(), it.clone())) else {
                continue;
            };
            let is_alike = |file: &str| self.waiting(file).is_some_and(|(_, it)| it.from == first.from);
            let others = self.notices.iter().filter(|(_, file)| first.from.abilities.fleeting || !is_alike(file));
            let others: VecDeque<_> = others.cloned().collect();
            let count = 1 + self.notices.len() - others.len();
            self.notices = others;
            return Some((lane, first, count));
        }
    }

    pub fn deadline(&self, settings: &Settings) -> Option<Instant> {
        let of_lanes = self.by_id.values().filter_map(|lane| lane.next_due(settings)).map(|(at, _)| at);
        of_lanes.chain(self.notices.front().map(|(due, _)| *due)).min()
    }

    pub fn due(&self, settings: &Settings, now: Instant) -> Vec<(LaneId, Due)> {
        let next = self.all().filter_map(|(id, lane)| Some((id, lane.next_due(settings)?)));
        next.filter(|(_, (at, _))| *at <= now).map(|(id, (_, due))| (id.clone(), due)).collect()
    }

    /// The lane whose agent has been idle for longest, if `most` or more are warm.
    pub fn spare_agent(&self, most: usize) -> Option<LaneId> {
        let warm = self.all().filter(|(_, lane)| lane.agent().is_some()).count();
        let longest_idle = self.all().filter_map(|(id, lane)| Some((lane.idle_since()?, id))).min();
        longest_idle.filter(|_| warm >= most).map(|(_, id)| id.clone())
    }

    /// The message that should run next, if any may.
    pub fn next(&mut self, room: Room, held: &[LaneId]) -> Option<(LaneId, Waiting)> {
        self.by_id.retain(|_, lane| !lane.is_empty());
        let owner_is_busy = self.get(&LaneId::main()).is_some_and(Lane::is_busy);
        let busy: Vec<_> = self.turns().map(|(id, turn)| Work::new(id, turn.folder(), turn.is_background())).collect();
        let heads = self.all().filter(|(id, _)| !held.contains(id)).filter_map(|(id, lane)| {
            let head = lane.ready()?;
            let must_yield = head.yields && owner_is_busy && *id != LaneId::main();
            if must_yield || (!room.shared_folders && self.works_unprompted_beside(id, &head.folder)) {
                return None;
            }
            let (background, is_confined) = (head.background, id.is_confined());
            let rank = Rank { background, is_confined, last_served: lane.last_served(), sent: head.place.sent };
            Some((rank, Work::new(id, &head.folder, background), (id, head)))
        });
        pick(heads, &busy, room).map(|(id, head)| (id.clone(), head.clone()))
    }

    /// Subagents, and turns that another lane's agent began by itself, work on the same files.
    fn works_unprompted_beside(&self, id: &LaneId, folder: &Path) -> bool {
        let mut others = self.all().filter(|(other, _)| *other != id).filter_map(|(_, lane)| lane.agent());
        !id.is_confined() && others.any(|agent| agent.unprompted().is_some() && overlap(&agent.launch().folder, folder))
    }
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
            lanes.line_up(&message.lane_id(), Waiting::new(place, message, Task::Chat, ConversationId(1), folder));
        }
        lanes
    }

    fn message(lane: &str, text: &str, timestamp: i64) -> Incoming {
        Incoming { lane: lane.into(), timestamp, ..Incoming::new(Address::new("sms", lane), text) }
    }

    /// Begins every turn that may begin.
    fn begin(lanes: &mut Lanes) -> Vec<String> {
        let mut begun = Vec::new();
        while let Some((lane, waiting)) = lanes.next(ROOM, &[]) {
            lanes.step_out(&waiting.place.name);
            begun.push(waiting.place.name.clone());
            let (folder, claimed) = (waiting.folder.clone(), Claimed::in_memory(Incoming::default()));
            let running = Running { claimed, waiting, record: TurnId(1), tag: Tag(String::new()) };
            lanes.open(&lane).begin_turn(Turn::new(running, folder, Default::default(), false, Vec::new()));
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
            assert!(lanes.open(&LaneId::main()).end_turn().is_some() || expected == ["beat"]);
        }
    }

    #[test]
    fn a_lane_that_is_held_or_awaits_trust_does_not_run_and_looking_makes_no_lane() {
        let (mut lanes, main) = (lined_up(&[message("main", "first", 1)]), LaneId::main());
        assert!(lanes.next(ROOM, std::slice::from_ref(&main)).is_none());
        lanes.open(&main).await_trust();
        assert!(lanes.open(&main).end_turn().is_none() && begin(&mut lanes).is_empty());
        lanes.open(&main).settle_trust(None);
        assert_eq!(begin(&mut lanes), ["first"]);
        assert!(lanes.turn(&"other".into()).is_none() && lanes.all().count() == 1);
    }

    #[test]
    fn a_chat_gets_one_notice_for_all_that_still_waits_after_a_moment() {
        let messages =
            [message("a", "ran", 1), message("a", "one", 2), message("b", "other", 3), message("a", "two", 4)];
        let (mut lanes, now) = (lined_up(&messages), Instant::now());
        messages.iter().for_each(|it| lanes.announce_wait(&it.message, now));
        lanes.step_out("ran");
        assert!(lanes.next_wait_notice(now).is_none());
        let notices = std::iter::from_fn(|| lanes.next_wait_notice(now + NOTICEABLE));
        let notices: Vec<_> = notices.map(|(_, first, count)| (first.place.name, count)).collect();
        assert_eq!(notices, [("one".to_owned(), 2), ("other".to_owned(), 1)]);
    }
}
