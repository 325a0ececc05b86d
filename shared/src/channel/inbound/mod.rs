//! From a received message to `incoming/`.
//!
//! Plain text goes straight there. A message with files to download, or that may have more parts to come, is first
//! written to a spool in `state/`, so that it can be acknowledged at once and is still not lost.

mod assemble;
mod batch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
pub use batch::{Attachment, Gather, Part, Received};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use self::batch::{Batch, GATHERING};
use super::voice::{self, Transcriber};
use super::{Channel, Runtime};
use crate::base::{clock, crash, durable, text};
use crate::config::home::Home;
use crate::config::state;
use crate::protocol::commands::{self, Command, Parsed};
use crate::protocol::message::{Incoming, Kind, MAX_TEXT_BYTES, Role};
use crate::service::next_done;
use crate::store::guests;
use crate::store::queue::{self, TooLong};

/// How long a message waits for an earlier one's download before it goes ahead.
const PATIENCE: Duration = Duration::from_secs(8);

struct Spooled<S> {
    batch: Batch<S>,
    /// Until when more parts may join. `None` once it is being completed.
    open_until: Option<Instant>,
}

pub struct Inbound<S> {
    folder: PathBuf,
    /// By file name, and so by age.
    spool: RefCell<BTreeMap<String, Spooled<S>>>,
    changed: Notify,
    transcriber: Transcriber,
    /// Guests download one at a time, so that each sees what the last has stored.
    guests_turn: Mutex<()>,
}

impl<S: serde::de::DeserializeOwned> Inbound<S> {
    pub fn open(home: &Home, channel: &str) -> Result<Self> {
        let folder = home.state(&format!("{channel}.spool"));
        std::fs::create_dir_all(&folder).and_then(|()| durable::sync_folder_of(&folder))?;
        let spooled = folder.read_dir()?.flatten().filter_map(|file| {
            let spooled = Spooled { batch: state::read(&file.path())?, open_until: Some(Instant::now() + GATHERING) };
            Some((file.file_name().into_string().ok()?, spooled))
        });
        Ok(Self {
            spool: RefCell::new(spooled.collect()),
            folder,
            changed: Notify::new(),
            transcriber: Transcriber::default(),
            guests_turn: Mutex::default(),
        })
    }
}

impl<S> Inbound<S> {
    fn remove(&self, name: &str) -> Result<()> {
        durable::remove(&self.folder.join(name))?;
        self.spool.borrow_mut().remove(name);
        self.changed.notify_waiters();
        Ok(())
    }

    async fn removal_of(&self, name: &str) {
        while self.spool.borrow().contains_key(name) {
            self.changed.notified().await;
        }
    }
}

impl<C: Channel> Runtime<C> {
    /// Once this returns, the message is on disk and may be acknowledged.
    pub fn receive(&self, part: impl Into<Part<C::Source>>) -> Result<()> {
        let mut part = part.into();
        part.received.message.sent_at = part.received.sent_second.checked_mul(1000).filter(|at| *at > 0);
        let (received, message) = (&part.received, &part.received.message);
        if received.is_addressed && part.is_ready() && is_stop(message) {
            self.cancel_unfinished(message)?;
        }
        let mut spool = self.inbound.spool.borrow_mut();
        let in_chat = |spooled: &Spooled<C::Source>| spooled.batch.message().from.is_same_chat(&message.from);
        if spool.values().any(|it| in_chat(it) && it.batch.holds(&message.message_id)) {
            return Ok(());
        }
        let guest = guests::id(message).filter(|_| received.is_addressed && !may_overtake(message));
        let is_theirs = |spooled: &&Spooled<C::Source>| guests::id(spooled.batch.message()) == guest;
        if guest.is_some()
            && spool.values().filter(is_theirs).flat_map(|it| it.batch.parts()).count() >= guests::MOST_WAITING
        {
            return self.tell(message, Kind::Error, guests::TOO_MANY_WAITING);
        }
        let last = spool.iter_mut().rfind(|(_, spooled)| in_chat(spooled));
        if received.is_addressed && part.is_ready() && (last.is_none() || may_overtake(message)) {
            return self.enqueue(message);
        }
        let name = match last.filter(|(_, it)| it.open_until.is_some() && it.batch.is_continued_by(received)) {
            None if !received.is_addressed && received.gathering().is_none() => return Ok(()),
            Some((name, spooled)) => {
                spooled.batch.join(part);
                name.clone()
            }
            None => {
                let name = queue::unique_name("message");
                spool.insert(name.clone(), Spooled { batch: Batch::new(part), open_until: None });
                name
            }
        };
        if let Some(Spooled { batch, open_until }) = spool.get_mut(&name) {
            *open_until = Some(Instant::now() + batch.last().gathering().unwrap_or_default());
            state::write(&self.home, &self.inbound.folder.join(&name), batch)?;
        }
        crash::point("spooled");
        self.inbound.changed.notify_waiters();
        Ok(())
    }

    /// Drops what is still being gathered, downloaded or transcribed in the chat of `stop`. A guest drops only their own.
    fn cancel_unfinished(&self, stop: &Incoming) -> Result<()> {
        let is_meant = |batch: &Batch<C::Source>| {
            let may_drop = stop.role == Role::Owner || batch.message().sender_id == stop.sender_id;
            may_drop && batch.message().from.is_same_chat(&stop.from) && batch.is_addressed() && !batch.is_plain()
        };
        let names: Vec<_> = self
            .inbound
            .spool
            .borrow()
            .iter()
            .filter(|(_, it)| is_meant(&it.batch))
            .map(|(name, _)| name.clone())
            .collect();
        if names.is_empty() {
            return Ok(());
        }
        names.iter().try_for_each(|name| self.inbound.remove(name))?;
        let dropped = text::count(names.len(), "message");
        self.tell(stop, Kind::Notice, &format!("⏹ Cancelled {dropped} that had not reached the agent yet."))
    }

    fn enqueue(&self, message: &Incoming) -> Result<()> {
        if message.message.len() > MAX_TEXT_BYTES {
            return self.tell(message, Kind::Error, &TooLong.to_string());
        }
        self.home.queue().enqueue(message)?;
        crash::point("enqueued");
        Ok(())
    }

    fn tell(&self, message: &Incoming, kind: Kind, words: &str) -> Result<()> {
        self.home.queue().publish(Incoming { message: String::new(), ..message.clone() }.respond(kind, words))
    }
}

/// `/stop NAME` is about a running turn alone.
fn is_stop(message: &Incoming) -> bool {
    let Parsed::Command(spec, name) = commands::parse(&message.message) else { return false };
    spec.command == Command::Stop && message.edits.is_none() && (name.is_empty() || name.eq_ignore_ascii_case("all"))
}

/// Whether a message may pass one that is still being gathered. `/new` may not, or it would take that one along.
fn may_overtake(message: &Incoming) -> bool {
    let is_urgent = |command| matches!(command, Command::Stop | Command::Drop | Command::Status | Command::Help);
    let is_urgent_command =
        matches!(commands::parse(&message.message), Parsed::Command(spec, _) if is_urgent(spec.command));
    message.answer.is_some() || (message.edits.is_none() && is_urgent_command)
}

pub async fn run<C: Channel>(runtime: &Rc<Runtime<C>>) -> Result<()> {
    let (inbound, mut tasks) = (&runtime.inbound, JoinSet::new());
    loop {
        let changed = inbound.changed.notified();
        for (name, spooled) in inbound.spool.borrow_mut().iter_mut() {
            if spooled.open_until.take_if(|until| *until <= Instant::now()).is_some() {
                tasks.spawn_local(complete(Rc::clone(runtime), name.clone(), spooled.batch.clone()));
            }
        }
        let next = inbound.spool.borrow().values().filter_map(|spooled| spooled.open_until).min();
        tokio::select! {
            () = changed => {}
            () = clock::until(next) => {}
            done = next_done(&mut tasks) => done?,
        }
    }
}

/// Makes one message of a batch and enqueues it in its turn, unless it is cancelled first.
async fn complete<C: Channel>(runtime: Rc<Runtime<C>>, name: String, batch: Batch<C::Source>) -> Result<()> {
    let (inbound, started) = (&runtime.inbound, Instant::now());
    let work = async {
        if batch.is_addressed()
            && let Some(message) = assemble::assemble(&runtime, &batch).await?
        {
            wait_for_turn(inbound, &name, &message, started).await;
            runtime.enqueue(&message)?;
        }
        inbound.remove(&name)
    };
    tokio::select! {
        biased;
        () = inbound.removal_of(&name) => Ok(()),
        done = work => done,
    }
}

/// Waits, within limits, until the chat's earlier messages have been enqueued.
async fn wait_for_turn<S>(inbound: &Inbound<S>, name: &str, message: &Incoming, started: Instant) {
    let mut deadline = started + PATIENCE;
    loop {
        let changed = inbound.changed.notified();
        let (is_behind, is_behind_voice) = {
            let spool = inbound.spool.borrow();
            let earlier = spool.range(..name.to_owned()).map(|(_, it)| &it.batch);
            let is_building = voice::needs_build();
            let earlier = earlier.filter(|it| it.message().from == message.from && !(is_building && it.has_voice()));
            let mut earlier = earlier.peekable();
            (earlier.peek().is_some(), earlier.any(Batch::has_voice))
        };
        let until = if is_behind_voice { started + voice::TIME_LIMIT } else { deadline };
        if !is_behind || Instant::now() >= until {
            return;
        }
        tokio::select! {
            () = changed => {}
            () = sleep_until(until) => {}
        }
        // All who waited for a voice note wake together, and must still go in their order.
        if is_behind_voice {
            deadline = Instant::now() + PATIENCE;
        }
    }
}
