//! What the processor keeps on disk. Only the `Store` changes the queue and the receipts.

pub mod background;
mod claim;
mod conversations;
pub mod copies;
pub mod deletion;
pub mod desk;
pub mod handover;
mod receipts;
pub mod reminders;
mod roster;
mod switches;
pub mod unheard;
pub mod unseen;

pub use claim::{Attempt, Claimed};

use shared::base::handle::open_resolved;
use shared::config::state;
use shared::protocol::progress::Snapshot;
use shared::store::files;
use shared::store::live::{self, OpenRequest};
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shared::admin::people;
use shared::base::{clock, os};
use shared::config::home::Home;
use shared::config::sandbox::WorkedIn;
use shared::config::settings::{Current, Settings};
use shared::protocol::message::{Address, Incoming, Kind, LaneId, MessageId, Outgoing, Role};
use shared::service::{Service, owner};
use shared::store::history::History;
use shared::store::queue::{self, Fate, Folder, Inbox, Queue};
use shared::store::schedule::Schedules;

use self::roster::Roster;

pub struct Store {
    pub home: Home,
    pub history: History,
    queue: Queue,
    current: Current,
    roster: Roster,
    /// As front ends were last told.
    requests: Vec<OpenRequest>,
    /// Why the sandbox cannot be had here.
    sandbox_obstacle: Option<&'static str>,
}

impl Store {
    pub fn open(home: Home) -> Result<Self> {
        let (queue, history, current) = (home.queue(), History::open(&home)?, Current::open(&home)?);
        let roster = history.note(Roster::KEY)?.unwrap_or_default();
        let mut store = Self { home, history, queue, current, roster, requests: Vec::new(), sandbox_obstacle: None };
        store.adopt_settings()?;
        WorkedIn::add(&store.home, store.history.projects()?)?;
        store.recover()?;
        Ok(store)
    }

    pub fn settings(&self) -> &Settings {
        self.current.get()
    }

    /// Why `config.toml` is not in use.
    pub fn settings_problem(&self) -> Option<&str> {
        self.current.loaded().problem.as_deref()
    }

    /// Returns once the file has changed. Safe to cancel.
    pub async fn settings_edited(&mut self) {
        self.current.changed().await;
    }

    /// Whether the file was saved just now, ahead of its event.
    pub fn settings_were_edited(&mut self) -> bool {
        self.current.refresh()
    }

    pub fn adopt_settings(&mut self) -> Result<()> {
        let settings = self.settings();
        let is_wanted = settings.agent.sandbox || settings.agents.values().any(|named| named.agent.sandbox);
        self.sandbox_obstacle = is_wanted.then(os::sandbox_obstacle).flatten();
        self.current.loaded().warnings.iter().for_each(|warning| tracing::warn!("config.toml: {warning}"));
        self.current.loaded().keep_as_last_good(&self.home)
    }

    pub fn sandbox_obstacle(&self, lane: &LaneId) -> Option<&'static str> {
        if self.settings().agent_of(lane).sandbox { self.sandbox_obstacle } else { Some("it is off in the settings") }
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// Follows the settings' lists. Returns whether anybody has come or gone; `save_roster` then makes it last.
    pub fn update_roster(&mut self) -> bool {
        let updated = self.roster.updated(&people::roles(self.settings()), clock::now());
        std::mem::replace(&mut self.roster, updated) != self.roster
    }

    pub fn save_roster(&self) -> Result<()> {
        self.history.set_note(Roster::KEY, &self.roster)
    }

    pub fn schedules(&self) -> Schedules<'_> {
        Schedules { home: &self.home, settings: self.settings() }
    }

    /// The owner's last chat, or else the terminal, where the next `send` shows what was left for it.
    pub fn owners_chat(&self) -> Result<Address> {
        Ok(self.owners_last_chat()?.unwrap_or_else(owner::terminal))
    }

    pub fn owners_last_chat(&self) -> Result<Option<Address>> {
        owner::last_chat(&self.home, &self.history, |chat| !self.roster.bars_chat(chat, Role::Owner))
    }

    pub fn inbox(&self) -> Result<Inbox<Incoming>> {
        Inbox::open(self.queue.clone(), None)
    }

    pub fn enqueue(&self, message: &Incoming) -> Result<()> {
        self.queue.enqueue(message).map(drop)
    }

    /// For whatever goes out without ending a message.
    pub fn publish(&self, message: Outgoing) -> Result<()> {
        self.queue.publish(message)
    }

    pub fn tell(&self, chat: Address, text: impl Into<String>) -> Result<()> {
        self.tell_about(chat, &MessageId::default(), text)
    }

    pub fn tell_owner(&self, text: impl Into<String>) -> Result<()> {
        self.tell(self.owners_chat()?, text)
    }

    pub fn tell_about(&self, chat: Address, message: &MessageId, text: impl Into<String>) -> Result<()> {
        self.publish(Outgoing { message_id: message.clone(), ..Outgoing::new(chat, Kind::Notice, text) })
    }

    pub fn tell_sender(&self, message: &Incoming, text: impl Into<String>) -> Result<()> {
        self.publish(Outgoing { original_message: String::new(), ..message.respond(Kind::Notice, text) })
    }

    /// Stores a file for something that goes out to carry.
    pub fn attach(&self, name: impl AsRef<OsStr>, content: impl Read) -> Result<PathBuf> {
        self.queue.attach(name, content)
    }

    /// The same for an agent's file, by a path that has been resolved and judged.
    pub fn attach_file(&self, path: &Path) -> Result<PathBuf> {
        let content = open_resolved(path).with_context(|| format!("cannot open {}", path.display()))?;
        let size = content.metadata()?.len();
        ensure!(size > 0, "that file is empty");
        ensure!(size <= files::MAX_BYTES, "that is larger than 100 MB");
        self.attach(path.file_name().unwrap_or_default(), content)
    }

    /// A preview is only a courtesy, so failing to write one ends nothing.
    pub fn write_snapshot(&self, path: Option<PathBuf>, snapshot: &Snapshot) {
        if let Some(Err(error)) = path.map(|path| state::snapshot(&self.home, &path, snapshot)) {
            tracing::warn!("{error:#}");
        }
    }

    pub fn publish_requests(&mut self, requests: Vec<OpenRequest>) -> Result<()> {
        if std::mem::replace(&mut self.requests, requests.clone()) == requests {
            Ok(())
        } else {
            live::publish_requests(&self.home, requests)
        }
    }

    pub fn remove_snapshot(&self, path: Option<PathBuf>) {
        let _ = path.map(std::fs::remove_file);
    }

    /// An empty file with no name, on the queue's disk.
    pub fn scratch_file(&self) -> Result<std::fs::File> {
        Ok(tempfile::tempfile_in(self.queue.folder(Folder::Tmp))?)
    }

    pub fn fate_of_reply(&self, name: &str) -> Fate {
        self.queue.fate_of_reply(name)
    }

    /// Gives the files of each message in these folders new paths. `moved` also gets the message's lane.
    pub fn repoint_files(&self, folders: &[Folder], moved: impl Fn(&Path, &LaneId) -> PathBuf) -> Result<()> {
        for path in self.paths_in(folders)? {
            let message =
                queue::read_incoming(&path).ok().filter(|it| !it.files.is_empty() && !queue::is_our_reply(&path));
            let Some(message) = message else { continue };
            let files: Vec<_> = message.files.iter().map(|file| moved(file, &message.lane_id())).collect();
            if files != message.files {
                self.queue.write(&path, &Incoming { files, ..message })?;
            }
        }
        Ok(())
    }

    /// Our own channels find a reply's files by themselves, and may be sending it just now.
    pub fn repoint_replies_to_scripts(&self) -> Result<()> {
        for path in self.paths_in(&[Folder::Outgoing])? {
            let Ok(reply) = queue::read::<Outgoing>(&path) else { continue };
            let files: Vec<_> = reply.files.iter().map(|file| self.queue.find_copy(file)).collect();
            if files != reply.files && Service::of_channel(&reply.to.channel).is_none() {
                self.queue.write(&path, &Outgoing { files, ..reply })?;
            }
        }
        Ok(())
    }

    /// The files that the messages in these folders carry.
    pub fn files_named_in(&self, folders: &[Folder]) -> Result<Vec<PathBuf>> {
        let messages = self.paths_in(folders)?.into_iter().filter_map(|path| queue::read_incoming(&path).ok());
        Ok(messages.flat_map(|message| message.files).collect())
    }

    fn paths_in(&self, folders: &[Folder]) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for folder in folders {
            paths.extend(self.queue.names(*folder)?.into_iter().map(|name| self.queue.path(*folder, name)));
        }
        Ok(paths)
    }

    /// Updates the search index, after the reply has left.
    pub fn index_ended_turns(&self) -> Result<()> {
        if self.history.has_unindexed()? { self.history.without_sync(|| self.history.index_ended()) } else { Ok(()) }
    }
}
