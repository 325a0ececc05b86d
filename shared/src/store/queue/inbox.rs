//! The reading end of `incoming/` or `outgoing/`: yields each whole message once, and sets the hopeless ones aside.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Folder, Queue, Unreadable, is_message, read, stamp, unique_variant, with_id};
use crate::base::clock::{self, Millis};
use crate::base::durable;
use crate::base::paths::file_name;
use crate::base::watch::{Change, Watch};
use crate::protocol::message::{self, Incoming, Kind, Malformed, Outgoing};

/// How long a file that does not parse may stay unchanged. Scripts write in place, so it may just be unfinished.
const GRACE: Duration = Duration::from_secs(3);

pub trait Queued: DeserializeOwned {
    const FOLDER: Folder;
    fn timestamp(&self) -> Millis;
    fn channel(&self) -> &str;
}

impl Queued for Incoming {
    const FOLDER: Folder = Folder::Incoming;

    fn timestamp(&self) -> Millis {
        self.timestamp
    }

    fn channel(&self) -> &str {
        &self.from.channel
    }
}

impl Queued for Outgoing {
    const FOLDER: Folder = Folder::Outgoing;

    fn timestamp(&self) -> Millis {
        self.timestamp
    }

    fn channel(&self) -> &str {
        &self.to.channel
    }
}

/// A file's place in line: by the time that it states, then by when it was written, then by when it was seen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub sent: Millis,
    pub written: SystemTime,
    pub seen: u64,
    pub name: String,
}

/// Only places are handed out, so that a long backlog takes little memory.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    Gone(String),
    /// A new file, or one that has changed.
    Ready(Place),
}

type Fingerprint = (SystemTime, u64);

pub struct Inbox<T> {
    queue: Queue,
    channel: Option<String>,
    prefix: String,
    watch: Watch,
    known: HashMap<OsString, Fingerprint>,
    unripe: HashMap<OsString, (Fingerprint, Instant)>,
    seen: u64,
    reads: PhantomData<T>,
}

impl<T: Queued> Inbox<T> {
    /// Reads the files of one channel, or of all.
    pub fn open(queue: Queue, channel: Option<&str>) -> Result<Self> {
        let prefix = channel.map(|channel| file_name(channel) + "_").unwrap_or_default();
        let watch = Watch::new(&queue.folder(T::FOLDER), &prefix)?;
        let (channel, known, unripe) = (channel.map(str::to_owned), HashMap::new(), HashMap::new());
        Ok(Self { queue, channel, prefix, watch, known, unripe, seen: 0, reads: PhantomData })
    }

    fn path(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.queue.path(T::FOLDER, name)
    }

    /// What has come and gone since the last call, in order; it may be nothing. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<Arrival>> {
        let first_due = self.unripe.values().map(|(_, due)| *due).min();
        let names = tokio::select! {
            change = self.watch.changed() => match change {
                // A writer may close its file long after it is whole, and a later file must not overtake it.
                Change::Files(names) => self.unripe.keys().cloned().chain(names).collect(),
                Change::Unknown => self.everything()?,
            },
            () = clock::until(first_due) => self.unripe.keys().cloned().collect(),
        };
        let mut arrivals = Vec::new();
        for name in names.into_iter().filter(|name| is_message(name)) {
            arrivals.extend(self.look_at(name)?);
        }
        arrivals.sort();
        Ok(arrivals)
    }

    fn everything(&self) -> Result<Vec<OsString>> {
        // A listing can miss a file that is written while it runs, and yet show a later one. The second has both.
        self.queue.names(T::FOLDER)?;
        let mut names = self.queue.sorted_names(T::FOLDER)?;
        names.retain(|name| name.as_encoded_bytes().starts_with(self.prefix.as_bytes()));
        let present: HashSet<_> = names.iter().collect();
        let gone: Vec<_> = self.known.keys().filter(|name| !present.contains(name)).cloned().collect();
        Ok(names.into_iter().chain(gone).collect())
    }

    fn look_at(&mut self, name: OsString) -> Result<Option<Arrival>> {
        let path = self.path(&name);
        let Ok(about) = fs::metadata(&path).or_else(|_| path.symlink_metadata()) else {
            self.unripe.remove(&name);
            return Ok(self.known.remove(&name).map(|_| Arrival::Gone(name.to_string_lossy().into_owned())));
        };
        let fingerprint = (about.modified()?, about.len());
        if self.known.get(&name) == Some(&fingerprint) {
            return Ok(None);
        }
        let earlier = self.unripe.remove(&name).filter(|(earlier, _)| *earlier == fingerprint);
        let due = earlier.map_or_else(|| Instant::now() + GRACE, |(_, due)| due);
        match read::<T>(&path) {
            Ok(message) => return self.accept(name, fingerprint, &message),
            Err(Unreadable::Gone) if !about.is_symlink() => {}
            Err(Unreadable::Malformed(Malformed::NotJson(_)) | Unreadable::Io(_)) if Instant::now() < due => {
                self.unripe.insert(name, (fingerprint, due));
            }
            Err(reason) => {
                if let Err(error) = self.refuse(&path, &reason) {
                    tracing::warn!("{error:#}");
                }
            }
        }
        Ok(None)
    }

    /// A script that waits for its reply gets an error, if its file names a channel.
    fn refuse(&self, path: &Path, reason: &Unreadable) -> Result<()> {
        let is_answerable = T::FOLDER == Folder::Incoming && matches!(reason, Unreadable::Malformed(_));
        if let Some(sender) = is_answerable.then(|| message::sender_of(&fs::read(path).ok()?)).flatten() {
            self.queue.publish(with_id(sender, path).respond(Kind::Error, reason.to_string()))?;
        }
        self.queue.set_aside(path, &reason.to_string())
    }

    fn accept(&mut self, name: OsString, fingerprint: Fingerprint, message: &T) -> Result<Option<Arrival>> {
        // `sms_backup_1.json` may belong to `sms_backup`, not to `sms`.
        if self.channel.as_deref().is_some_and(|channel| channel != message.channel()) {
            return Ok(None);
        }
        // A script may use its file's name again while this message still waits.
        let unique = if stamp(&name).is_some() { name.to_string_lossy().into_owned() } else { unique_variant(&name) };
        if name != *unique && durable::if_present(fs::rename(self.path(&name), self.path(&unique)))?.is_none() {
            return Ok(None);
        }
        self.known.insert(unique.clone().into(), fingerprint);
        self.seen += 1;
        let written = fingerprint.0;
        let stated = Some(message.timestamp()).filter(|time| *time != 0);
        let sent = stated.unwrap_or_else(|| jiff::Timestamp::try_from(written).unwrap_or_default().as_millisecond());
        Ok(Some(Arrival::Ready(Place { sent, written, seen: self.seen, name: unique })))
    }
}

/// A file in `outgoing/`, as its channel takes it.
pub struct Reply {
    pub place: Place,
    pub path: PathBuf,
    pub message: Outgoing,
}

impl Inbox<Outgoing> {
    /// The files that have come since the last call, each read only when it is asked for. Safe to cancel.
    pub async fn replies(&mut self) -> Result<impl Iterator<Item = Reply> + use<>> {
        let (arrivals, queue) = (self.next().await?, self.queue.clone());
        Ok(arrivals.into_iter().filter_map(move |arrival| {
            let Arrival::Ready(place) = arrival else { return None };
            let path = queue.path(Folder::Outgoing, &place.name);
            Some(Reply { message: read(&path).ok()?, place, path })
        }))
    }
}
