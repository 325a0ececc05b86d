//! Whose turn is next, of those that are ready.

use std::path::Path;

use shared::protocol::message::LaneId;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Room {
    pub turns: usize,
    pub shared_folders: bool,
}

/// The lowest goes first: people before background work, the owner before guests, then the lane that has waited longest for its turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub background: bool,
    pub is_confined: bool,
    pub last_served: Option<Instant>,
    pub sent: i64,
}

/// A folder inside another has some of the same files.
pub(super) fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// A turn that runs, or that wants to.
#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    /// `None` if it runs beside whatever else does.
    folder: Option<&'a Path>,
    is_confined: bool,
    /// The owner waits for it, in a private chat.
    is_owners: bool,
}

impl<'a> Work<'a> {
    pub fn new(lane: &LaneId, folder: Option<&'a Path>, background: bool) -> Self {
        Self { folder, is_confined: lane.is_confined(), is_owners: !lane.is_confined() && !background }
    }

    /// A guest's folder may lie within the workspace, and is closed to the owner's agent all the same.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.is_confined == other.is_confined
            && self.folder.zip(other.folder).is_some_and(|(one, other)| overlap(one, other))
    }
}

pub(super) fn pick<'a, T>(heads: impl Iterator<Item = (Rank, Work<'a>, T)>, busy: &[Work], room: Room) -> Option<T> {
    // However many turns others hold, the owner gets one.
    let has_slot = |work: &Work| {
        busy.len() < room.turns || (room.turns > 0 && work.is_owners && !busy.iter().any(|other| other.is_owners))
    };
    let has_folder = |work: &Work| room.shared_folders || !busy.iter().any(|other| work.clashes_with(other));
    let ready = heads.filter(|(_, work, _)| has_slot(work) && has_folder(work));
    ready.min_by(|a, b| a.0.cmp(&b.0)).map(|(.., head)| head)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(folder: &str) -> Work<'_> {
        let lane = if folder.contains("guests") { LaneId::confined("a") } else { LaneId::main() };
        Work::new(&lane, Some(Path::new(folder)), folder == "/c")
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
