//! The folders through which every message passes. `docs/queue.md` has the states, and what a crash leaves at each.

mod deliveries;
mod failed;
mod inbox;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use deliveries::Fate;
pub use failed::Failure;
pub use inbox::{Arrival, Inbox, Place, Queued, Reply};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::paths::file_name;
use crate::base::{clock, durable, secrets, text};
pub use crate::config::home::Folder;
use crate::config::home::Home;
use crate::protocol::message::{self, Incoming, MAX_FILE_BYTES, MAX_TEXT_BYTES, Malformed, Outgoing};

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("It is gone.")]
    Gone,
    #[error("It is not a regular file.")]
    NotAFile,
    #[error("It is larger than 8 MiB, the limit for a queue file. Send large content through `files`.")]
    TooBig,
    #[error("It cannot be read: {0}.")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

#[derive(Debug, thiserror::Error)]
#[error("That message is longer than 1 MiB, the limit for text. Send it as a file instead.")]
pub struct TooLong;

#[derive(Clone, Debug)]
pub struct Queue(Home);

impl Home {
    pub fn queue(&self) -> Queue {
        Queue(self.clone())
    }
}

impl Queue {
    pub fn folder(&self, folder: Folder) -> PathBuf {
        self.0.queue_folder(folder)
    }

    pub fn path(&self, folder: Folder, name: impl AsRef<OsStr>) -> PathBuf {
        self.folder(folder).join(name.as_ref())
    }

    /// Once this returns, the message survives a power cut.
    pub fn enqueue(&self, message: &Incoming) -> Result<PathBuf> {
        ensure!(message.message.len() <= MAX_TEXT_BYTES, TooLong);
        let path = self.path(Folder::Incoming, unique_name(&file_name(&message.from.channel)));
        self.write(&path, message)?;
        Ok(path)
    }

    pub fn publish(&self, message: Outgoing) -> Result<()> {
        let path = self.path(Folder::Outgoing, unique_name(&file_name(&message.to.channel)));
        self.write(&path, &self.seal(message)?)
    }

    /// Makes a message fit to leave: no secrets, within the limits, and with copies of its files, which nobody can
    /// alter any more.
    pub fn seal(&self, mut message: Outgoing) -> Result<Outgoing> {
        message.timestamp = clock::rising_micros() / 1000;
        message.message = secrets::redact(&message.message).into_owned();
        message.original_message = secrets::redact(&message.original_message).into_owned();
        message.choices.iter_mut().for_each(|label| *label = secrets::redact(label).into_owned());
        message.files.iter_mut().for_each(|file| *file = self.find_copy(file));
        // A file that cannot be copied stays as it is named, and the channel tells the reader what is wrong with it.
        let is_fit =
            |file: &Path| file.metadata().is_ok_and(|it| it.is_file() && it.len() <= crate::store::files::MAX_BYTES);
        for file in message.files.iter_mut().filter(|file| !self.holds_copy(file) && is_fit(file)) {
            if let Ok(content) = fs::File::open(&file) {
                // An upload goes back under the name that it came with.
                let name = crate::store::files::given_name(file).map(std::ffi::OsStr::new).or(file.file_name());
                *file = self.attach(name.unwrap_or_default(), content)?;
            }
        }
        if message.message.len() > MAX_TEXT_BYTES {
            message.files.push(self.attach("reply.md", message.message.as_bytes())?);
            let start = text::head(&message.message[..message.message.floor_char_boundary(12_000)], 3000);
            message.message = format!("This reply is longer than 1 MiB, so it comes as a file. It begins:\n\n{start}");
        }
        // Escapes can make JSON six times as long as its text, and the echo is the part that nobody will miss.
        if serde_json::to_vec(&message)?.len() as u64 > MAX_FILE_BYTES - 1024 {
            message.original_message = text::excerpt(&message.original_message, 1000);
        }
        Ok(message)
    }

    /// Stores a file for a reply to carry.
    pub fn attach(&self, name: impl AsRef<OsStr>, content: impl Read) -> Result<PathBuf> {
        let folder = self.path(Folder::Files, crate::base::secrets::token());
        fs::create_dir(&folder).and_then(|()| durable::sync_folder_of(&folder))?;
        let path = folder.join(name.as_ref());
        self.0.write(&path, content)?;
        Ok(path)
    }

    pub fn holds_copy(&self, file: &Path) -> bool {
        file.ancestors().nth(2) == Some(&self.folder(Folder::Files))
    }

    /// Where the copy that a reply names is now, as the home may have moved since. Any other path stays as it is.
    pub fn find_copy(&self, named: &Path) -> PathBuf {
        let in_queue = named.ancestors().nth(2).filter(|folder| folder.ends_with("queue/files"));
        let here = in_queue.and_then(|folder| Some(self.path(Folder::Files, named.strip_prefix(folder).ok()?)));
        here.filter(|here| here.exists()).unwrap_or_else(|| named.to_owned())
    }

    pub fn write(&self, path: &Path, message: &impl Serialize) -> Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned<T> {
            #[serde(flatten)]
            message: T,
            queue_version: u32,
        }
        let mut json = serde_json::to_vec(&Versioned { message, queue_version: VERSION })?;
        json.push(b'\n');
        self.0.write(path, json.as_slice())
    }

    /// What this process writes then comes after all that waits, even if the clock has been set back since.
    pub fn resume_order(&self) -> Result<()> {
        for folder in [Folder::Incoming, Folder::Processing, Folder::Outgoing] {
            self.names(folder)?.iter().filter_map(|name| stamp(name)).for_each(clock::rise_above);
        }
        Ok(())
    }

    /// Removes the drafts that killed writers left long ago.
    pub fn sweep_drafts(&self) {
        let abandoned =
            |draft: &fs::DirEntry| Some(draft.metadata().ok()?.modified().ok()?.elapsed().ok()?.as_secs() > 3600);
        let drafts = fs::read_dir(self.folder(Folder::Tmp)).into_iter().flatten().flatten();
        drafts.filter(|draft| abandoned(draft) == Some(true)).for_each(|draft| drop(fs::remove_file(draft.path())));
    }

    /// The names of a folder's messages, in no order.
    pub fn names(&self, folder: Folder) -> Result<Vec<OsString>> {
        let folder = self.folder(folder);
        let entries = durable::if_present(fs::read_dir(&folder));
        let entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
        Ok(entries.into_iter().flatten().flatten().map(|entry| entry.file_name()).filter(|it| is_message(it)).collect())
    }

    /// What lies in a folder and will never be read.
    pub fn strays(&self, folder: Folder) -> impl Iterator<Item = OsString> {
        let names = fs::read_dir(self.folder(folder)).into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter(|name| !is_message(name) && !name.as_encoded_bytes().starts_with(b"."))
    }

    /// The names of a folder's messages, sorted as people would: `m2` before `m10`.
    pub fn sorted_names(&self, folder: Folder) -> Result<Vec<OsString>> {
        let mut names = self.names(folder)?;
        names.sort_by(|a, b| natord::compare(&a.to_string_lossy(), &b.to_string_lossy()));
        Ok(names)
    }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Unreadable> {
    // Opening a named pipe would block for ever.
    let about = durable::if_present(fs::metadata(path))?.ok_or(Unreadable::Gone)?;
    if !about.is_file() {
        return Err(Unreadable::NotAFile);
    }
    if about.len() > MAX_FILE_BYTES {
        return Err(Unreadable::TooBig);
    }
    Ok(message::parse(&durable::if_present(fs::read(path))?.ok_or(Unreadable::Gone)?)?)
}

pub fn read_incoming(path: &Path) -> Result<Incoming, Unreadable> {
    Ok(with_id(read(path)?, path))
}

/// A message without an id is known by its file's name, which never repeats.
fn with_id(mut message: Incoming, path: &Path) -> Incoming {
    if message.message_id.as_str().is_empty() {
        message.message_id = path.file_stem().unwrap_or_default().to_string_lossy().into();
    }
    message
}

/// Tells a reply that TinyClaw wrote from a message, in which a script may have put any field.
pub fn is_our_reply(path: &Path) -> bool {
    let fields = fs::read(path).ok().and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
    fields.is_some_and(|fields| fields["queueVersion"].is_u64() && fields["kind"].is_string())
}

/// Only what goes out has a kind.
fn has_kind(path: &Path) -> bool {
    read::<serde_json::Value>(path).is_ok_and(|fields| fields["kind"].is_string())
}

/// Anything else, such as a script's `.tmp` file or an editor's backup, is left alone.
fn is_message(name: &OsStr) -> bool {
    let json = Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    json && !name.as_encoded_bytes().starts_with(b".")
}

/// `<stem>_<microseconds>-<random>.json`. Such names never repeat, and sort by age.
pub fn unique_name(stem: &str) -> String {
    let random = uuid::Uuid::new_v4().as_fields().1;
    format!("{}_{:016}-{random:04x}.json", &stem[..stem.floor_char_boundary(200)], clock::rising_micros())
}

/// The time in a name that `unique_name` has made.
fn stamp(name: &OsStr) -> Option<i64> {
    let (time, random) = name.to_str()?.strip_suffix(".json")?.rsplit_once('_')?.1.split_once('-')?;
    time.parse().ok().filter(|_| time.len() == 16 && random.len() == 4)
}

fn unique_variant(name: &OsStr) -> String {
    unique_name(&Path::new(name).file_stem().unwrap_or_default().to_string_lossy())
}
