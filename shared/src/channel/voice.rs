//! Voice notes become text through `transcriber`, a process of its own, so that no model stays in memory.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{Mutex, Notify};

use crate::base::{durable, os, paths, text};
use crate::config::home::Home;
use crate::protocol::commands::{self, Parsed};
use crate::protocol::message::{Incoming, Kind, Role};
use crate::service::checkout::Checkout;

/// What `transcriber` says, and its exit code, when there is no speech.
pub const NOTHING_HEARD: &str = "I heard nothing";
pub const NOTHING_HEARD_CODE: u8 = 3;
/// Begins the line on `transcriber`'s stderr that is worth passing on to the chat.
pub const FETCHING: &str = "Fetching the speech model";

pub(super) const PROGRAM: &str = "transcriber";
const BUILDING: &str = "🔨 I am building speech recognition, which takes several minutes the first time. Your voice \
    note is answered after that. You can go on writing meanwhile.";

/// The most that one note may take, with the model's download.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(20 * 60);

/// Whether a note would have to wait for a build, for which no other message should.
pub(super) fn needs_build() -> bool {
    Checkout::lacking(PROGRAM).is_some()
}

/// Whether a recording is in an MP4 container, as a round video message is.
pub fn is_video(recording: &[u8]) -> bool {
    recording.get(4..8) == Some(b"ftyp")
}

/// Runs one `transcriber` at a time, as each takes every core and half a gigabyte.
#[derive(Default)]
pub(super) struct Transcriber {
    turn: Mutex<()>,
    owner_wants_it: Notify,
}

impl Transcriber {
    /// The words of a note in `message`, or `None` for silence. A guest's note gives way to the owner's, and begins again.
    pub async fn hear(&self, home: &Home, message: &Incoming, audio: &[u8]) -> Result<Option<String>> {
        if message.role == Role::Owner {
            self.owner_wants_it.notify_waiters();
        }
        loop {
            tokio::select! {
                heard = self.hear_in_turn(home, message, audio) => return heard,
                () = self.owner_wants_it.notified(), if message.role == Role::Guest => tokio::task::yield_now().await,
            }
        }
    }

    async fn hear_in_turn(&self, home: &Home, message: &Incoming, audio: &[u8]) -> Result<Option<String>> {
        let _turn = self.turn.lock().await;
        if let Some(checkout) = Checkout::lacking(PROGRAM) {
            let announce = || drop(home.queue().publish(message.respond(Kind::Notice, BUILDING)));
            checkout.build_unattended(PROGRAM, announce).await?;
        }
        // Out of the agent's reach, and under one name, so that crashes pile nothing up.
        let recording = Recording(home.state(&format!("{}.voice.ogg", message.from.channel)));
        home.write(&recording.0, audio)?;
        let heard = tokio::time::timeout(TIME_LIMIT, run(home, message, &recording.0)).await;
        heard.ok().context("it took too long. A smaller `voice.model` in the settings would be quicker")?
    }
}

/// The file that `transcriber` reads or writes. It is removed also when the work is cancelled.
pub(super) struct Recording(pub PathBuf);

impl Drop for Recording {
    fn drop(&mut self) {
        if let Err(error) = durable::remove(&self.0) {
            tracing::warn!("cannot remove {}: {error:#}", self.0.display());
        }
    }
}

/// Starts `transcriber`, which ends when the child is dropped.
pub(super) fn start(home: &Home, options: &[&str], audio: &Path) -> Result<tokio::process::Child> {
    let program = paths::program(PROGRAM)?;
    let mut command = std::process::Command::new(&program);
    command.args(options).arg(audio).env("TINYCLAW_HOME", home.root());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    os::end_with_parent(&mut command);
    let child = tokio::process::Command::from(command).kill_on_drop(true).spawn();
    child.with_context(|| format!("cannot run {}", program.display()))
}

async fn run(home: &Home, message: &Incoming, audio: &Path) -> Result<Option<String>> {
    let mut child = start(home, &[], audio)?;
    let mut lines = BufReader::new(child.stderr.take().context("transcriber has no stderr")?).lines();
    let last_line = async {
        let mut last = String::new();
        while let Some(line) = lines.next_line().await? {
            if line.starts_with(FETCHING) {
                home.queue().publish(message.respond(Kind::Notice, &line))?;
            }
            last = line;
        }
        anyhow::Ok(last)
    };
    let (done, last_line) = tokio::try_join!(async { Ok(child.wait_with_output().await?) }, last_line)?;
    match (done.status.code(), last_line.strip_prefix("transcriber: ")) {
        (Some(0), _) => Ok(Some(String::from_utf8_lossy(&done.stdout).trim().to_owned())),
        (Some(code), _) if code == i32::from(NOTHING_HEARD_CODE) => Ok(None),
        (_, Some(cause)) => bail!("{}", text::excerpt(cause, 400)),
        (_, None) => bail!(
            "the speech program ended with {}. If it ran out of memory, choose a smaller `voice.model` in the settings",
            done.status
        ),
    }
}

/// A message's text had `spoken` been typed. `around` is what it has so far: a caption, a quote, or whose words it is.
pub(super) fn as_typed(around: &str, spoken: &str, is_forwarded: bool) -> String {
    let has_caption = !around.is_empty() && !around.ends_with('\n');
    let seam = if has_caption { "\n" } else { "" };
    if is_forwarded {
        let quoted: String = spoken.lines().map(|line| format!("> {line}\n")).collect();
        format!("{around}{seam}{quoted}")
    } else if !has_caption && commands::parse(spoken) != Parsed::Text {
        spoken.to_owned()
    } else {
        format!("{around}{seam}{spoken}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spoken_words_go_where_typed_ones_would() {
        let reply = |words| text::in_reply("your message", "earlier", words);
        assert_eq!(as_typed("", "Hello.", false), "Hello.");
        assert_eq!(as_typed("caption", "Hello.", false), "caption\nHello.");
        assert_eq!(as_typed(&reply(""), "Why?", false), reply("Why?"));
        assert_eq!(as_typed(&reply(""), "Switch task.", false), "Switch task.");
        assert_eq!(as_typed(&text::forwarded("Eve", ""), "/new\nb", true), text::forwarded("Eve", "/new\nb"));
    }
}
