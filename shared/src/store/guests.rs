//! What a guest may use of the owner's machine. `docs/security.md` states each limit.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use anyhow::Result;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::base::durable;
use crate::base::handle::{FolderHandle, MetadataExt};
use crate::config::home::Home;
use crate::config::state;
use crate::protocol::message::{Incoming, Role};

/// For the folder of one guest's chat, one topic or one group, and for all of those together.
pub const FOLDER_BYTES: u64 = 100 << 20;
const ALL_FOLDERS_BYTES: u64 = 1 << 30;
pub const MOST_WAITING: usize = 20;
pub const REQUESTS_AN_HOUR: usize = 10;

pub const OVER_THE_CAP: &str = "Today's cap is reached, so I cannot answer until midnight. The owner has been told.";
pub const TOO_MANY_WAITING: &str =
    "Too many of your messages are waiting already. Send this one again once those have been answered.";
pub const NO_ROOM: &str = "The space for this chat's files is full. /delete removes a conversation with the files that \
    were sent to it, and the owner can remove the rest.";

/// The least that an entry counts for, which also bounds how many are looked at.
const ENTRY_BYTES: u64 = 4 << 10;
const DEEPEST: u32 = 64;

/// By channel and sender, so that more lanes buy no more. `None` for the owner.
pub fn id(message: &Incoming) -> Option<String> {
    (message.role == Role::Guest).then(|| format!("{}:{}", message.from.channel, message.sender_id))
}

/// Whether `more` bytes would fit into a guest's or a group's folder. One that cannot be measured is full.
pub fn has_room(lane_folder: &Path, more: u64) -> bool {
    let all = lane_folder.parent().and_then(|all| all.read_dir().ok()).into_iter().flatten().flatten();
    let in_all = || all.map(|folder| used(&folder.path()).unwrap_or(FOLDER_BYTES)).sum::<u64>();
    used(lane_folder).is_some_and(|own| own + more <= FOLDER_BYTES) && in_all() + more <= ALL_FOLDERS_BYTES
}

/// `None` if that is more than one folder may take.
pub fn used(lane_folder: &Path) -> Option<u64> {
    let left = FolderHandle::open(lane_folder).and_then(|folder| room_left(&folder, FOLDER_BYTES, DEEPEST));
    Some(FOLDER_BYTES - durable::if_present(left).ok()?.unwrap_or(FOLDER_BYTES))
}

/// An error once the folder takes more than `room`.
fn room_left(folder: &FolderHandle, room: u64, depth: u32) -> io::Result<u64> {
    folder.entries()?.try_fold(room, |room, (name, about)| {
        let size = (about.blocks() * 512).max(ENTRY_BYTES);
        let room = room.checked_sub(size).filter(|_| depth > 0).ok_or(io::ErrorKind::StorageFull)?;
        match about.is_dir().then(|| durable::if_present(folder.folder(name))).transpose()?.flatten() {
            Some(inner) => room_left(&inner, room, depth - 1),
            None => Ok(room),
        }
    })
}

/// Who may spend no more today. The processor writes it, so that a channel can refuse before it downloads anything.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Capped {
    pub day: Date,
    pub everybody: bool,
    pub guests: BTreeSet<String>,
}

impl Capped {
    const FILE: &str = "capped.json";

    pub fn read(home: &Home) -> Self {
        state::read(&home.state(Self::FILE)).unwrap_or_default()
    }

    pub fn publish(&self, home: &Home) -> Result<()> {
        let before = Self::read(home);
        let is_nobody = |it: &Self| !it.everybody && it.guests.is_empty();
        if before == *self || (is_nobody(&before) && is_nobody(self)) {
            return Ok(());
        }
        state::snapshot(home, &home.state(Self::FILE), self)
    }

    pub fn covers(&self, guest: &str, today: Date) -> bool {
        self.day == today && (self.everybody || self.guests.contains(guest))
    }
}
