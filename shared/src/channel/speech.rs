//! Spoken replies. A voice note is made only once its text is delivered, so it can neither delay nor lose that.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use unicode_segmentation::UnicodeSegmentation;

use super::voice::{self, Recording};
use super::{Channel, Runtime, delivery};
use crate::base::{secrets, text};
use crate::config::home::Home;
use crate::protocol::message::{Address, Kind, Outgoing};
use crate::service::checkout::Checkout;

/// About two minutes of speech.
const MOST_CHARACTERS: usize = 2000;
const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);
const BUILDING: &str = "🔨 I am building what I need for spoken replies, which takes several minutes the first time.";

/// An Ogg/Opus file, for a channel to send.
pub struct VoiceNote {
    pub file: PathBuf,
    pub seconds: u32,
    /// As a post's.
    pub key: String,
}

/// A delivered reply whose voice note is still to follow.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Unspoken {
    to: Address,
    key: String,
    words: String,
}

/// Has the reply in the outgoing file `name` spoken, if it is to be.
pub(super) fn request<C: Channel>(runtime: &Runtime<C>, name: &str, reply: &Outgoing) -> Result<()> {
    if !reply.speak || reply.quiet {
        return Ok(());
    }
    let words = words_to_speak(&secrets::redact(&reply.message));
    let unspoken = Unspoken { to: reply.to.clone(), key: format!("{name}#voice"), words };
    if unspoken.words.contains(char::is_alphanumeric) && !runtime.sent.read().unspoken.contains(&unspoken) {
        runtime.sent.change(|sent| sent.unspoken.push_back(unspoken))?;
        runtime.more_to_speak.notify_one();
    }
    Ok(())
}

/// Speaks one reply at a time. A failure is told once, until another or a success follows it.
pub(super) async fn run<C: Channel>(runtime: &Runtime<C>) -> Result<()> {
    let mut last_failure = None;
    loop {
        let next = runtime.sent.read().unspoken.front().cloned();
        let Some(next) = next else {
            runtime.more_to_speak.notified().await;
            continue;
        };
        let failure = speak(runtime, &next).await.err().map(|error| format!("{error:#}"));
        if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
            tell(&runtime.home, &next.to, &format!("I could not speak that answer: {cause}."))?;
        }
        last_failure = failure;
        runtime.sent.change(|sent| sent.unspoken.pop_front())?;
    }
}

fn tell(home: &Home, to: &Address, news: &str) -> Result<()> {
    home.queue().publish(Outgoing { silent: true, ..Outgoing::new(to.clone(), Kind::Notice, news) })
}

async fn speak<C: Channel>(runtime: &Runtime<C>, Unspoken { to, key, words }: &Unspoken) -> Result<()> {
    let (home, channel) = (&runtime.home, &runtime.channel);
    if let Some(checkout) = Checkout::lacking(voice::PROGRAM) {
        checkout.build_unattended(voice::PROGRAM, || drop(tell(home, to, BUILDING))).await?;
    }
    let recording = Recording(home.state(&format!("{}.speech.ogg", C::NAME)));
    let seconds = tokio::time::timeout(TIME_LIMIT, record(home, words, &recording)).await;
    let seconds = seconds.ok().context("it took more than five minutes")??;
    let note = VoiceNote { file: recording.0.clone(), seconds, key: key.clone() };
    if channel.admits(&to.chat_id) {
        delivery::insist(async || channel.send_voice(&to.chat_id, &note).await).await?;
    }
    Ok(())
}

async fn record(home: &Home, words: &str, recording: &Recording) -> Result<u32> {
    let mut child = voice::start(home, &["--speak"], &recording.0)?;
    // If it does not read, its exit says why.
    let _ = child.stdin.take().context("transcriber has no stdin")?.write_all(words.as_bytes()).await;
    let done = child.wait_with_output().await?;
    let said = String::from_utf8_lossy(&done.stderr);
    ensure!(done.status.success(), "{}", text::excerpt(said.trim_start_matches("transcriber: "), 400));
    Ok(String::from_utf8_lossy(&done.stdout).trim().parse()?)
}

/// The prose, without code, tables and addresses, in as many whole sentences as fit.
fn words_to_speak(markdown: &str) -> String {
    let (mut prose, mut left_out) = (String::new(), 0_usize);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::Table(_) | Tag::Image { .. }) => left_out += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::Table | TagEnd::Image) => left_out -= 1,
            Event::Text(words) if left_out == 0 => prose += &words,
            Event::SoftBreak => prose.push(' '),
            Event::HardBreak
            | Event::Start(Tag::Item)
            | Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item) => prose.push('\n'),
            _ => {}
        }
    }
    let without_addresses =
        |line: &str| line.split_whitespace().filter(|word| !word.contains("://")).collect::<Vec<_>>().join(" ");
    let prose = prose.lines().map(without_addresses).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let start = text::head(&prose, MOST_CHARACTERS);
    let last_sentence = start.split_sentence_bound_indices().last().map(|(at, _)| at);
    last_sentence
        .filter(|at| *at > 0 && start.len() < prose.len())
        .map_or(start, |at| start[..at].trim_end())
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_prose_is_spoken() {
        let reply = "# Done\n\nSee **the** [page](https://e.org) https://f.org now `ls`\n\n```sh\nrm x\n```\n\na|b\n-|-\n1|2\n\n- one\n  - two";
        assert_eq!(words_to_speak(reply), "Done\nSee the page now\none\ntwo");
        assert_eq!(words_to_speak("```\nonly code\n```"), "");
    }

    #[test]
    fn a_long_reply_is_spoken_up_to_the_end_of_a_sentence() {
        let spoken = words_to_speak(&"This is one more. ".repeat(500));
        assert!(spoken.ends_with("one more.") && (1900..=MOST_CHARACTERS).contains(&spoken.len()), "{spoken}");
        assert_eq!(words_to_speak(&"语".repeat(3000)).chars().count(), MOST_CHARACTERS);
    }
}
