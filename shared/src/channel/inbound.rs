//! From a received message to `incoming/`.
//!
//! Plain text goes straight there. A message with files to download, or that may have more parts to come, is first
//! written to a spool in `state/`, so that it can be acknowledged at once and is still not lost.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::delivery::pause_after;
use super::voice::{self, Transcriber};
use super::{Channel, Runtime, Sent};
use crate::base::{clock, crash, durable, text};
use crate::config::home::Home;
use crate::config::{settings, state};
use crate::protocol::commands::{self, Command, Parsed};
use crate::protocol::message::{Incoming, Kind, MAX_TEXT_BYTES, MessageId};
use crate::service::next_done;
use crate::store::files;
use crate::store::guests::{self, Capped};
use crate::store::queue::{self, TooLong};

/// The parts of an album or of a long paste can be a second apart.
const GATHERING: Duration = Duration::from_millis(1500);
/// How long a message waits for an earlier one's download before it goes ahead.
const PATIENCE: Duration = Duration::from_secs(8);
const DOWNLOAD_TRIES: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment<S> {
    pub name: String,
    pub source: S,
    /// A voice note, whose words take the file's place.
    #[serde(default)]
    pub is_voice: bool,
}

/// Which later messages are more of the same one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Gather {
    Album(String),
    /// Text so long that the app has probably cut it. The next part is joined on with this.
    Paste(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Received<S> {
    pub message: Incoming,
    pub attachments: Vec<Attachment<S>>,
    pub gather: Option<Gather>,
    /// False for talk in a group. It counts only as part of an album or a paste of which another part is addressed.
    pub is_addressed: bool,
    pub is_forwarded: bool,
    /// By the service's clock. A backlog arrives all at once, so only this tells how far apart its messages were.
    pub sent_second: i64,
}

impl<S> Received<S> {
    fn has_voice(&self) -> bool {
        self.attachments.iter().any(|file| file.is_voice)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Batch<S> {
    #[serde(flatten)]
    whole: Received<S>,
    parts: Vec<MessageId>,
}

impl<S> Batch<S> {
    fn is_continued_by(&self, next: &Received<S>) -> bool {
        let (whole, is_same_sender) = (&self.whole, self.whole.message.sender_id == next.message.sender_id);
        let is_text = !next.is_forwarded
            && next.attachments.is_empty()
            && next.message.edits.is_none()
            && next.message.answer.is_none();
        is_same_sender
            && match &whole.gather {
                Some(Gather::Album(_)) => whole.gather == next.gather,
                Some(Gather::Paste(_)) => is_text && next.sent_second - whole.sent_second <= 2,
                None => false,
            }
    }

    fn join(&mut self, next: Received<S>) {
        let (whole, text) = (&mut self.whole, &next.message.message);
        // An edit replaces all the text, so it may find the whole only by the id of a part that has it all.
        if whole.message.message.is_empty() && !text.is_empty() {
            whole.message.message_id = next.message.message_id.clone();
        } else if !text.is_empty() {
            whole.message.message_id = self.parts.first().map(|first| format!("{first}+")).unwrap_or_default().into();
            whole.message.message += if let Some(Gather::Paste(seam)) = &whole.gather { seam } else { "\n\n" };
        }
        whole.message.message += text;
        whole.attachments.extend(next.attachments);
        whole.is_addressed |= next.is_addressed;
        (whole.gather, whole.sent_second) = (next.gather, next.sent_second);
        self.parts.push(next.message.message_id);
    }
}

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

impl<C: Channel> Runtime<C> {
    /// Once this returns, the message is on disk and may be acknowledged.
    pub fn receive(&self, mut received: Received<C::Source>) -> Result<()> {
        received.message.sent_at = received.sent_second.checked_mul(1000).filter(|at| *at > 0);
        let mut spool = self.inbound.spool.borrow_mut();
        let message = &received.message;
        let in_chat = |spooled: &Spooled<C::Source>| spooled.batch.whole.message.from.is_same_chat(&message.from);
        if spool.values().any(|it| in_chat(it) && it.batch.parts.contains(&message.message_id)) {
            return Ok(());
        }
        let guest = guests::id(message).filter(|_| received.is_addressed && !may_overtake(message));
        let is_theirs = |spooled: &&Spooled<C::Source>| guests::id(&spooled.batch.whole.message) == guest;
        if guest.is_some() && spool.values().filter(is_theirs).count() >= guests::MOST_WAITING {
            return self.tell(message, Kind::Error, guests::TOO_MANY_WAITING);
        }
        let is_whole = received.attachments.is_empty() && received.gather.is_none();
        let last = spool.iter_mut().rfind(|(_, spooled)| in_chat(spooled));
        if received.is_addressed && is_whole && (last.is_none() || may_overtake(message)) {
            return self.enqueue(message);
        }
        let name = match last.filter(|(_, it)| it.open_until.is_some() && it.batch.is_continued_by(&received)) {
            None if !received.is_addressed && received.gather.is_none() => return Ok(()),
            Some((name, spooled)) => {
                spooled.batch.join(received);
                name.clone()
            }
            None => {
                let (name, parts) = (queue::unique_name("message"), vec![message.message_id.clone()]);
                spool.insert(name.clone(), Spooled { batch: Batch { whole: received, parts }, open_until: None });
                name
            }
        };
        if let Some(Spooled { batch, open_until }) = spool.get_mut(&name) {
            *open_until = Some(Instant::now() + batch.whole.gather.as_ref().map_or(Duration::ZERO, |_| GATHERING));
            state::write(&self.home, &self.inbound.folder.join(&name), batch)?;
        }
        crash::point("spooled");
        self.inbound.changed.notify_waiters();
        Ok(())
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
                tasks.spawn_local(complete(Rc::clone(runtime), name.clone(), spooled.batch.whole.clone()));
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

/// Downloads a batch's files, transcribes its voice notes, and enqueues it in its turn.
async fn complete<C: Channel>(runtime: Rc<Runtime<C>>, name: String, whole: Received<C::Source>) -> Result<()> {
    let (home, inbound, started) = (&runtime.home, &runtime.inbound, Instant::now());
    let Received { mut message, attachments, is_addressed, is_forwarded, .. } = whole;
    let (mut failures, mut is_spoken) = (Vec::new(), false);
    let (guest, mut is_capped) = (guests::id(&message), false);
    for Attachment { name, source, is_voice } in attachments.iter().filter(|_| is_addressed) {
        let _guests_turn = if guest.is_some() { Some(inbound.guests_turn.lock().await) } else { None };
        let settings = settings::load(home).unwrap_or_default().settings;
        is_capped = guest.as_ref().is_some_and(|guest| Capped::read(home).covers(guest, settings.now().date()));
        if is_capped {
            break;
        }
        let folder = home.lane_folder(&message.lane_id(), &settings);
        let has_room = |more: usize| guest.is_none() || guests::has_room(&folder, more as u64);
        if !is_voice && !has_room(1) {
            failures.push(guests::NO_ROOM.to_owned());
            break;
        }
        let bytes = download(&runtime.channel, source).await.map_err(anyhow::Error::from);
        if let (true, Ok(audio)) = (is_voice, &bytes) {
            match inbound.transcriber.hear(home, &message, audio).await {
                Ok(Some(words)) => {
                    runtime.tell(&message, Kind::Notice, &format!("🎤 {words}"))?;
                    (message.message, is_spoken) = (voice::as_typed(&message.message, &words, is_forwarded), true);
                    continue;
                }
                Ok(None) => {
                    runtime.tell(&message, Kind::Error, &format!("{}.", voice::NOTHING_HEARD))?;
                    continue;
                }
                Err(cause) => {
                    let reason = format!("I could not transcribe that: {cause:#}. The agent gets the file.");
                    runtime.tell(&message, Kind::Notice, &reason)?;
                }
            }
        }
        if bytes.as_ref().is_ok_and(|bytes| !has_room(bytes.len())) {
            failures.push(guests::NO_ROOM.to_owned());
            break;
        }
        match bytes.and_then(|bytes| files::keep(&folder, name, bytes.as_slice())) {
            Ok(path) => message.files.push(path),
            Err(cause) => {
                failures.push(format!("I could not get {}: {cause:#}.", text::code(&text::excerpt(name, 80))))
            }
        }
    }
    wait_for_turn(inbound, &name, &message, started).await;
    // A caption is about its file, so without any file there is nothing to ask the agent.
    let is_void = !attachments.is_empty() && message.files.is_empty() && !is_spoken;
    if !failures.is_empty() {
        runtime.tell(&message, if is_void { Kind::Error } else { Kind::Notice }, &failures.join("\n"))?;
        message.message += &format!("\n\n[{} could not be downloaded.]", text::count(failures.len(), "more file"));
    }
    if is_capped {
        // The processor refuses it, and tells the owner of the cap.
        message.message += "\n\n[A file was not downloaded, as today's cap was reached.]";
    }
    if is_addressed && (is_capped || !is_void) {
        runtime.enqueue(&message)?;
    }
    durable::remove(&inbound.folder.join(&name))?;
    inbound.spool.borrow_mut().remove(&name);
    inbound.changed.notify_waiters();
    Ok(())
}

/// Waits, within limits, until the chat's earlier messages have been enqueued.
async fn wait_for_turn<S>(inbound: &Inbound<S>, name: &str, message: &Incoming, started: Instant) {
    let mut deadline = started + PATIENCE;
    loop {
        let changed = inbound.changed.notified();
        let (is_behind, is_behind_voice) = {
            let spool = inbound.spool.borrow();
            let earlier = spool.range(..name.to_owned()).map(|(_, it)| &it.batch.whole);
            let is_building = voice::needs_build();
            let earlier = earlier.filter(|it| it.message.from == message.from && !(is_building && it.has_voice()));
            let mut earlier = earlier.peekable();
            (earlier.peek().is_some(), earlier.any(Received::has_voice))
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

async fn download<C: Channel>(channel: &C, source: &C::Source) -> Sent<Vec<u8>> {
    for failures in 1..DOWNLOAD_TRIES {
        let outcome = channel.fetch(source).await;
        let Some(pause) = outcome.as_ref().err().and_then(|error| pause_after(error, failures)) else { return outcome };
        sleep(pause.min(PATIENCE)).await;
    }
    channel.fetch(source).await
}
