//! Makes one message of a batch: downloads its files and transcribes its recordings.

use anyhow::Result;
use tokio::time::sleep;

use super::PATIENCE;
use super::batch::{Attachment, Batch, Part};
use crate::base::text;
use crate::channel::delivery::pause_after;
use crate::channel::{Channel, Runtime, Sent, voice};
use crate::config::settings;
use crate::protocol::commands::{self, Parsed};
use crate::protocol::message::{Incoming, Kind};
use crate::store::files;
use crate::store::guests::{self, Capped};

const DOWNLOAD_TRIES: u32 = 3;

/// The message for the agent, if there is one. The sender is told of whatever is missing from it.
pub(super) async fn assemble<C: Channel>(runtime: &Runtime<C>, batch: &Batch<C::Source>) -> Result<Option<Incoming>> {
    let message = batch.message().clone();
    let mut assembly = Assembly { runtime, message, failures: Vec::new(), limit: None };
    let mut texts = Vec::new();
    for part in batch.parts() {
        texts.extend(assembly.add(part).await?);
    }
    let Assembly { mut message, failures, limit, .. } = assembly;
    let is_void = texts.is_empty();
    if !is_void {
        texts.retain(|text| !text.is_empty());
        message.message = texts.join("\n\n");
    }
    if !failures.is_empty() {
        runtime.tell(&message, if is_void { Kind::Error } else { Kind::Notice }, &failures.join("\n"))?;
        message.message += &format!("\n\n[{} could not be downloaded.]", text::count(failures.len(), "more file"));
    }
    if limit == Some(GuestLimit::Cap) {
        // The processor refuses it, and tells the owner of the cap.
        message.message += "\n\n[A file was not downloaded, as today's cap was reached.]";
        return Ok(Some(message));
    }
    Ok((!is_void).then_some(message))
}

/// Why no more of a guest's files are downloaded.
#[derive(Clone, Copy, PartialEq)]
enum GuestLimit {
    Cap,
    Room,
}

struct Assembly<'a, C: Channel> {
    runtime: &'a Runtime<C>,
    message: Incoming,
    failures: Vec<String>,
    limit: Option<GuestLimit>,
}

impl<C: Channel> Assembly<'_, C> {
    /// Gives the part's text. A caption is about its file, so there is none if no file has come.
    async fn add(&mut self, Part { received, quoted }: &Part<C::Source>) -> Result<Option<String>> {
        let (mut text, files_before, mut is_spoken) =
            (received.message.message.clone(), self.message.files.len(), false);
        for file in &received.attachments {
            if let Some(words) = self.take(file, false).await? {
                self.runtime.tell(&self.message, Kind::Notice, &format!("🎤 {words}"))?;
                (text, is_spoken) = (voice::as_typed(&text, &words, received.is_forwarded), true);
                self.message.spoken |= !received.is_forwarded;
            }
        }
        if !received.attachments.is_empty() && self.message.files.len() == files_before && !is_spoken {
            return Ok(None);
        }
        // A spoken command would be an ordinary message if it had a file.
        if commands::parse(&text) == Parsed::Text {
            for file in quoted {
                if let Some(words) = self.take(file, true).await? {
                    text = text::in_reply("a recording that says", &words, &text);
                }
            }
        }
        Ok(Some(text))
    }

    /// Downloads a file and stores it, unless its words are all there is to it. Gives the words of a recording.
    async fn take(&mut self, file: &Attachment<C::Source>, is_quoted: bool) -> Result<Option<String>> {
        if self.limit.is_some() {
            return Ok(None);
        }
        let (runtime, guest) = (self.runtime, guests::id(&self.message));
        let (home, inbound) = (&runtime.home, &runtime.inbound);
        let _guests_turn = if guest.is_some() { Some(inbound.guests_turn.lock().await) } else { None };
        let settings = settings::load(home).unwrap_or_default().settings;
        if guest.as_ref().is_some_and(|guest| Capped::read(home).covers(guest, settings.now().date())) {
            self.limit = Some(GuestLimit::Cap);
            return Ok(None);
        }
        let folder = home.lane_folder(&self.message.lane_id(), &settings);
        let has_room = |more: usize| guest.is_none() || guests::has_room(&folder, more as u64);
        if !file.is_voice && !has_room(1) {
            self.note_no_room();
            return Ok(None);
        }
        let bytes = download(&runtime.channel, &file.source).await.map_err(anyhow::Error::from);
        let mut words = None;
        if let (true, Ok(recording)) = (file.is_voice, &bytes) {
            let is_kept = is_quoted || voice::is_video(recording);
            match inbound.transcriber.hear(home, &self.message, recording).await {
                Ok(heard) if is_kept => words = heard,
                Ok(Some(heard)) => return Ok(Some(heard)),
                Ok(None) => {
                    runtime.tell(&self.message, Kind::Error, &format!("{}.", voice::NOTHING_HEARD))?;
                    return Ok(None);
                }
                Err(cause) => {
                    let reason =
                        format!("I could not transcribe that: {cause:#}. The agent gets the audio file instead.");
                    runtime.tell(&self.message, Kind::Notice, &reason)?;
                }
            }
        }
        if bytes.as_ref().is_ok_and(|bytes| !has_room(bytes.len())) {
            self.note_no_room();
            return Ok(words);
        }
        match bytes.and_then(|bytes| files::keep(&folder, &file.name, bytes.as_slice())) {
            Ok(path) => self.message.files.push(path),
            Err(cause) => self
                .failures
                .push(format!("I could not get {}: {cause:#}.", text::code(&text::excerpt(&file.name, 80)))),
        }
        Ok(words)
    }

    fn note_no_room(&mut self) {
        self.limit = Some(GuestLimit::Room);
        self.failures.push(guests::NO_ROOM.to_owned());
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
