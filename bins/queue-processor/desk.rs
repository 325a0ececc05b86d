//! The processor's files: claiming a message, answering it exactly once, and picking up after a crash.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use shared::base::paths::file_name;
use shared::base::{crash, durable, os};
use shared::config::home::Home;
use shared::config::sandbox::WorkedIn;
use shared::config::settings::{Approvals, Current, Profile, Settings, WhenBusy};
use shared::protocol::message::{Address, Incoming, Kind, LaneId, MAX_TEXT_BYTES, MessageId, Outgoing, Role};
use shared::service::owner;
use shared::store::history::{Conversation, History, Receipt, ReceiptState};
use shared::store::queue::{self, Folder, Queue, Unreadable};
use shared::store::schedule::Schedules;

use crate::roster::Roster;
use crate::{removal, retries};

pub struct Desk {
    pub home: Home,
    pub queue: Queue,
    pub history: History,
    pub current: Current,
    pub roster: Roster,
    /// Why the sandbox cannot be had here.
    pub sandbox_obstacle: Option<&'static str>,
}

/// A message and the name of its file.
pub struct Filed {
    pub name: String,
    pub message: Incoming,
}

impl Desk {
    pub fn open(home: Home) -> Result<Self> {
        let (queue, history, current) = (home.queue(), History::open(&home)?, Current::open(&home)?);
        let roster = history.note(removal::KEY)?.unwrap_or_default();
        let mut desk = Self { home, queue, history, current, roster, sandbox_obstacle: None };
        desk.settings_changed()?;
        WorkedIn::add(&desk.home, desk.history.projects()?)?;
        Ok(desk)
    }

    pub fn settings(&self) -> &Settings {
        self.current.get()
    }

    pub fn settings_changed(&mut self) -> Result<()> {
        let wanted = self.settings().agent.sandbox;
        self.sandbox_obstacle = if wanted { os::sandbox_obstacle() } else { Some("it is off in the settings") };
        self.current.loaded().warnings.iter().for_each(|warning| tracing::warn!("config.toml: {warning}"));
        self.current.loaded().keep_as_last_good(&self.home)
    }

    pub fn lane_folder(&self, lane: &LaneId) -> PathBuf {
        self.home.lane_folder(lane, self.settings())
    }

    pub fn folder(&self, conversation: &Conversation) -> PathBuf {
        conversation.project.clone().unwrap_or_else(|| self.lane_folder(&conversation.lane))
    }

    pub fn profile(&self, conversation: &Conversation) -> Profile {
        let own = conversation.profile.as_ref().and_then(|name| self.settings().profile_named(name));
        match (own, &conversation.model) {
            (Some(own), Some(model)) => own.with_model(model),
            (own, _) => own.unwrap_or_else(|| self.settings().default_profile()),
        }
    }

    pub fn schedules(&self) -> Schedules<'_> {
        Schedules { home: &self.home, settings: self.settings() }
    }

    /// Guests and groups always ask, whatever the owner allows their own lanes.
    pub fn approvals(&self, lane: &LaneId) -> Result<Approvals> {
        let chosen = self.history.lane(lane)?.approvals.unwrap_or(self.settings().agent.approvals);
        Ok(if lane.is_confined() { Approvals::Ask } else { chosen })
    }

    pub fn when_busy(&self, lane: &LaneId) -> Result<WhenBusy> {
        Ok(self.history.lane(lane)?.when_busy.unwrap_or(self.settings().agent.when_busy))
    }

    /// The owner's last chat, or else the terminal, where the next `send` shows what was left for it.
    pub fn owners_chat(&self) -> Result<Address> {
        Ok(self.owners_last_chat()?.unwrap_or_else(owner::terminal))
    }

    pub fn owners_last_chat(&self) -> Result<Option<Address>> {
        owner::last_chat(&self.home, &self.history, |chat| !self.roster.bars_chat(chat, Role::Owner))
    }

    pub fn read(&self, name: &str) -> Result<Filed, Unreadable> {
        Ok(Filed { name: name.to_owned(), message: queue::read_incoming(&self.queue.path(Folder::Incoming, name))? })
    }

    /// Moves a message to `processing/`; false if it has gone. Either folder leads to the same recovery, so no sync.
    pub fn claim(&self, name: &str) -> Result<bool> {
        let moved = fs::rename(self.queue.path(Folder::Incoming, name), self.queue.path(Folder::Processing, name));
        crash::point("claimed");
        Ok(durable::if_present(moved)?.is_some())
    }

    pub fn put_back(&self, name: &str) -> Result<()> {
        durable::rename(&self.queue.path(Folder::Processing, name), &self.queue.path(Folder::Incoming, name))
    }

    /// Sends a claimed message round again, as if it had come with other words.
    pub fn reword(&self, name: &str, message: &Incoming) -> Result<()> {
        self.close(name, ReceiptState::Waiting, "", None)?;
        self.queue.write(&self.queue.path(Folder::Processing, name), message)?;
        self.put_back(name)
    }

    /// Ends a claimed message. Its file becomes the reply and then moves on, so there is never both, nor neither.
    pub fn answer(&self, name: &str, reply: Outgoing) -> Result<()> {
        self.answer_and_record(name, reply, None)
    }

    /// As `answer`, where the history is to keep more than the reply says.
    pub fn answer_and_record(&self, name: &str, reply: Outgoing, whole: Option<&str>) -> Result<()> {
        let (reply, path) = (self.queue.seal(reply)?, self.queue.path(Folder::Processing, name));
        // While it is open, the file system puts off freeing the message's blocks.
        let _freed_last = fs::File::open(&path);
        self.queue.write(&path, &reply)?;
        crash::point("answered");
        self.pass_on(name, &reply, whole.filter(|it| it.len() <= MAX_TEXT_BYTES).unwrap_or(&reply.message))
    }

    fn pass_on(&self, name: &str, reply: &Outgoing, on_record: &str) -> Result<()> {
        let outgoing = queue::unique_name(&file_name(&reply.to.channel));
        let state = match reply.kind {
            Kind::Error
                if self.history.receipt_for_file(name)?.is_some_and(|it| it.state == ReceiptState::SetAside) =>
            {
                ReceiptState::SetAside
            }
            Kind::Error => ReceiptState::Failed,
            _ => ReceiptState::Answered,
        };
        if !reply.files.is_empty()
            && let Some(conversation) = self.history.receipt_for_file(name)?.and_then(|receipt| receipt.conversation)
            && self.history.conversation(conversation)?.is_some()
        {
            crate::deletion::note_sent_files(self, conversation, reply)?;
        }
        self.close(name, state, on_record, Some(&outgoing))?;
        crash::point("recorded");
        durable::rename(&self.queue.path(Folder::Processing, name), &self.queue.path(Folder::Outgoing, &outgoing))?;
        crash::point("published");
        Ok(())
    }

    /// The error for a message that may do better a second time, which is then kept for `/retry`.
    pub fn failure(&self, Filed { name, message }: &Filed, reason: &str) -> Result<Outgoing> {
        let conversation = self.history.receipt_for_file(name)?.and_then(|receipt| receipt.conversation);
        let Some(conversation) = conversation.filter(|_| !message.background) else {
            return Ok(message.respond(Kind::Error, reason));
        };
        retries::remember(&self.history, conversation, name, message)?;
        Ok(Outgoing { retry: true, ..message.respond(Kind::Error, format!("{reason}\n\n/retry tries it again.")) })
    }

    /// Keeps a copy of a claimed message in `failed/`, and answers it with the reason.
    pub fn give_up(&self, filed: &Filed, reason: &str) -> Result<()> {
        self.set_aside(filed, self.failure(filed, reason)?)
    }

    pub fn set_aside(&self, filed: &Filed, mut error: Outgoing) -> Result<()> {
        let reason = error.message.lines().next().unwrap_or_default();
        error.original_message.truncate(error.original_message.floor_char_boundary(1000));
        let copy = self.queue.path(Folder::Tmp, &filed.name);
        durable::write(
            &self.queue.folder(Folder::Tmp),
            &copy,
            fs::File::open(self.queue.path(Folder::Processing, &filed.name))?,
        )?;
        self.queue.set_aside(&copy, reason)?;
        // Its attempts stand until it is answered, so that a crash before then leads here again.
        if let Some(receipt) = self.history.receipt_for_file(&filed.name)? {
            self.history
                .with_sync(|| self.history.update_receipt(&Receipt { state: ReceiptState::SetAside, ..receipt }))?;
        }
        crash::point("set-aside");
        self.answer(&filed.name, error)
    }

    pub fn close(&self, name: &str, state: ReceiptState, reply: &str, reply_file: Option<&str>) -> Result<()> {
        self.history.with_sync(|| {
            let Some(mut receipt) = self.history.receipt_for_file(name)? else { return Ok(()) };
            if let Some(turn) = receipt.turn {
                self.history.end_turn(turn, reply, state != ReceiptState::Answered)?;
            }
            (receipt.state, receipt.attempts, receipt.reply_file) = (state, 0, reply_file.map(str::to_owned));
            self.history.update_receipt(&receipt)
        })
    }

    /// What no reply should wait for.
    pub fn tidy_up(&self) -> Result<()> {
        if self.history.has_unindexed()? { self.history.without_sync(|| self.history.index_ended()) } else { Ok(()) }
    }

    pub fn notify(&self, message: &Incoming, text: impl Into<String>) -> Result<()> {
        let notice = message.respond(Kind::Notice, text);
        self.queue.publish(Outgoing { original_message: String::new(), ..notice })
    }

    pub fn tell(&self, chat: Address, text: impl Into<String>) -> Result<()> {
        self.tell_about(chat, &MessageId::default(), text)
    }

    pub fn tell_about(&self, chat: Address, message: &MessageId, text: impl Into<String>) -> Result<()> {
        self.queue.publish(Outgoing { message_id: message.clone(), ..Outgoing::new(chat, Kind::Notice, text) })
    }

    pub fn recover(&self) -> Result<()> {
        for name in self.queue.sorted_names(Folder::Processing)? {
            let (path, name) = (self.queue.path(Folder::Processing, &name), name.to_string_lossy());
            match queue::read::<Outgoing>(&path) {
                Ok(reply) if queue::is_our_reply(&path) => self.pass_on(&name, &reply, &reply.message)?,
                _ => self.put_back(&name)?,
            }
        }
        for name in self.queue.names(Folder::Live)? {
            durable::remove(&self.queue.path(Folder::Live, name))?;
        }
        self.queue.sweep_drafts();
        Ok(())
    }
}
