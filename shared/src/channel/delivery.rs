//! One outgoing file on its way: cut into steps, each tried until it is taken, and recorded before the next.

use super::speech;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::sent::Posted;
use super::{Capabilities, Channel, Post, RemoteId, Runtime, SendError, Sent, Tap};
use crate::base::{clock, crash, secrets, text};
use crate::channel::markup::{self, Style, Styled};
use crate::protocol::message::{ChatId, Kind, Outgoing};
use crate::service::owner;
use crate::store::queue::{self, Folder};

/// A longer reply also comes as a file.
const LONG_REPLY: usize = 16_000;
const AS_FILE: &str = "reply.md";
/// More parts would hold the chat up for minutes, so the rest is only in that file.
const MOST_PARTS: usize = 30;
/// How long a reply may wait for the edit that would put it in its prompt's place.
const EDIT_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Debug, PartialEq)]
enum Step {
    Text(Post),
    File(PathBuf, Post),
}

pub struct Delivery<'a, C: Channel> {
    runtime: &'a Rc<Runtime<C>>,
    name: &'a str,
    message: &'a Outgoing,
    chat: &'a ChatId,
    can: Capabilities,
}

impl<C: Channel> Delivery<'_, C> {
    pub async fn run(runtime: &Rc<Runtime<C>>, name: &str) -> Result<()> {
        let queue = runtime.home.queue();
        let path = queue.path(Folder::Outgoing, name);
        let Ok(mut message) = queue::read::<Outgoing>(&path) else { return Ok(()) };
        if markup::utf16_len(&message.message) > LONG_REPLY
            && !message.quiet
            && !message.files.iter().any(|file| file.ends_with(AS_FILE))
        {
            message.files.push(queue.attach(AS_FILE, secrets::redact(&message.message).as_bytes())?);
            queue.write(&path, &message)?;
        }
        let chat = &message.to.chat_id;
        let delivery = Delivery { runtime, name, message: &message, chat, can: runtime.channel.capabilities(chat) };
        let outcome = match runtime.channel.admits(chat) {
            true => delivery.take_steps().await?,
            false if message.quiet => Ok(()),
            false => Err(SendError::Refused(format!(
                "the chat `{chat}` is not listed in the settings; `tinyclaw user add` lists a chat"
            ))),
        };
        crash::point("delivered");
        match outcome {
            Ok(()) => {
                speech::request(runtime, name, &message)?;
                queue.delivered(&path, &message)?;
            }
            Err(_) if !path.exists() => {}
            Err(refusal) => {
                let reason = format!("It could not be sent on {}: {refusal}.", C::NAME);
                // Nobody is waiting for a reminder, so nobody would miss it.
                let owner = owner::any_chat(&runtime.home);
                if message.kind == Kind::Reply
                    && message.original_message.is_empty()
                    && !owner.is_same_chat(&message.to)
                {
                    let words = text::code(&text::excerpt(&message.message, 200));
                    queue.publish(Outgoing::new(owner, Kind::Notice, format!("⚠️ {words} is in failed/. {reason}")))?;
                }
                // Its progress is kept, so that a retry repeats no part.
                return queue.set_aside(&path, &reason);
            }
        }
        runtime.sent.change(|sent| sent.progress.remove(name)).map(drop)
    }

    async fn take_steps(&self) -> Result<Sent> {
        let (sent, steps) = (&self.runtime.sent, steps(self.message, &self.can, self.name));
        let mut done = sent.read().progress.get(self.name).copied().unwrap_or(0);
        if done == 0 && (self.replace_prompt(&steps).await? || self.message.quiet) {
            return Ok(Ok(()));
        }
        if done == 0
            && self.message.kind == Kind::Reply
            && self.message.files.is_empty()
            && self.message.offers.is_empty()
            && self.message.agent.is_none()
        {
            let whole = format!("{}\n\n{}", self.message.headed(), self.message.footer.as_deref().unwrap_or_default());
            let channel = &self.runtime.channel;
            if let Some(rich) = channel.as_rich(&secrets::redact(whole.trim_end()))
                && self.persist(true, async || channel.send_rich(self.chat, &rich).await).await.is_ok()
            {
                return Ok(Ok(()));
            }
        }
        if !self.can.buttons && self.message.kind != Kind::Prompt {
            // This may end in a numbered list of its own, which a number could be meant for.
            sent.change(|sent| sent.pass_over(self.chat))?;
        }
        while let Some(step) = steps.get(done) {
            let taken = match (self.take(step, done == 0).await, step) {
                (Ok(taken), _) => taken,
                (Err(refusal), Step::File(file, post)) if self.message.kind != Kind::Prompt => {
                    // The file waits in `failed/`, but the reader gets its caption and the reason.
                    let mut text = post.text.clone();
                    text.append_block(&cannot_send(file, &refusal.to_string()));
                    let _ = self
                        .take(&Step::Text(Post { text, key: format!("{}!", post.key), ..post.clone() }), false)
                        .await;
                    return Ok(Err(refusal));
                }
                (Err(_), Step::File(..)) => None,
                (Err(refusal), Step::Text(_)) => return Ok(Err(refusal)),
            };
            done += 1;
            if let (Some(agent), Some(id)) = (&self.message.agent, taken.clone()) {
                sent.change(|sent| sent.note_agent(Posted { chat: self.chat.clone(), id, at: clock::now() }, agent))?;
            }
            sent.change(|sent| match (&self.message.prompt_id, taken) {
                _ if done < steps.len() => drop(sent.progress.insert(self.name.to_owned(), done)),
                (Some(prompt), Some(id)) if self.message.kind == Kind::Prompt => {
                    sent.prompts.insert(prompt.clone(), Posted { chat: self.chat.clone(), id, at: clock::now() });
                    sent.requests.retain(|id| sent.prompts.contains_key(id));
                    sent.requests.extend(self.message.is_request().then(|| prompt.clone()));
                }
                _ => {}
            })?;
            crash::point("part-sent");
        }
        Ok(Ok(()))
    }

    /// Edits the message of the prompt that this one updates or ends. If that cannot be done at once, its buttons
    /// are removed later, and the caller sends this as a new message.
    async fn replace_prompt(&self, steps: &[Step]) -> Result<bool> {
        let (sent, Some(prompt)) = (&self.runtime.sent, &self.message.prompt_id) else { return Ok(false) };
        let Some(posted) = sent.read().prompts.get(prompt).cloned() else { return Ok(false) };
        let edited = match steps {
            [Step::Text(post)] if self.can.buttons => {
                let edit = self.persist(true, async || self.runtime.channel.edit(&posted.chat, &posted.id, post).await);
                timeout(EDIT_PATIENCE, edit).await == Ok(Ok(()))
            }
            _ => false,
        };
        let keeps_buttons = !edited && self.can.buttons;
        if !(edited && self.message.kind == Kind::Prompt) {
            sent.change(|sent| sent.spent.extend(sent.prompts.remove(prompt).filter(|_| keeps_buttons)))?;
        }
        if keeps_buttons {
            remove_buttons_soon(self.runtime, posted);
        }
        Ok(edited)
    }

    async fn take(&self, step: &Step, is_first: bool) -> Sent<Option<RemoteId>> {
        let channel = &self.runtime.channel;
        let (Step::Text(post) | Step::File(_, post)) = step;
        let send = async |post: &Post| match step {
            Step::Text(_) => self.persist(is_first, async || channel.send(self.chat, post).await.map(Some)).await,
            Step::File(file, _) => {
                self.persist(is_first, async || channel.send_file(self.chat, file, post).await.map(|()| None)).await
            }
        };
        match send(post).await {
            Err(SendError::Markup(_)) if !post.text.spans.is_empty() => {
                send(&Post { text: post.text.unstyled(), ..post.clone() }).await
            }
            outcome => outcome,
        }
    }

    /// Tries until the call is taken or refused, or the owner drops the file.
    async fn persist<T>(&self, is_first: bool, call: impl AsyncFn() -> Sent<T>) -> Sent<T> {
        let pace = || self.runtime.paces.of(&self.can);
        for failures in 1.. {
            let may_go = pace().reply_may_go(self.can.rates, is_first, Instant::now());
            if may_go > Instant::now() {
                sleep_until(may_go).await;
            }
            let outcome = call().await;
            pace().count_call(Instant::now());
            let Some(pause) = outcome.as_ref().err().and_then(|error| pause_after(error, failures)) else {
                return outcome;
            };
            if let Err(error) = outcome {
                tracing::warn!("{} is tried again in {pause:?}: {error}", self.name);
                if matches!(error, SendError::RetryAfter(_)) {
                    pace().throttled(Instant::now());
                }
            }
            sleep(pause).await;
            if !self.runtime.home.queue().path(Folder::Outgoing, self.name).exists() {
                break;
            }
        }
        Err(SendError::Refused("it was dropped from the queue".into()))
    }
}

/// `None` if trying again is of no use.
pub fn pause_after(error: &SendError, failures: u32) -> Option<Duration> {
    match error {
        SendError::RetryAfter(pause) => Some((*pause).max(Duration::from_millis(250))),
        SendError::Transient(_) => Some(clock::backoff(failures, Duration::from_millis(250), Duration::from_secs(30))),
        SendError::Markup(_) | SendError::Refused(_) => None,
    }
}

/// Tries until the call is taken or refused.
pub async fn insist<T>(call: impl AsyncFn() -> Sent<T>) -> Sent<T> {
    let mut failures = 0;
    loop {
        let outcome = call().await;
        failures += 1;
        let Some(pause) = outcome.as_ref().err().and_then(|error| pause_after(error, failures)) else { return outcome };
        sleep(pause).await;
    }
}

pub fn remove_buttons_soon<C: Channel>(runtime: &Rc<Runtime<C>>, posted: Posted) {
    let runtime = Rc::clone(runtime);
    tokio::task::spawn_local(async move {
        let _ = insist(async || runtime.channel.remove_buttons(&posted.chat, &posted.id).await).await;
        runtime.sent.change(|sent| sent.spent.retain(|other| *other != posted))
    });
}

/// The same file always gives the same steps, so a restart can go on from the first that was not taken.
fn steps(message: &Outgoing, can: &Capabilities, name: &str) -> Vec<Step> {
    let mut body = markup::parse(&secrets::redact(&message.headed()));
    let (files, unsendable): (Vec<_>, Vec<_>) = message.files.iter().partition(|file| obstacle(file, can).is_none());
    for file in unsendable {
        body.append_block(&cannot_send(file, &obstacle(file, can).unwrap_or_default()));
    }
    let prompt = message.prompt_id.as_ref().filter(|_| message.kind == Kind::Prompt && can.buttons);
    if prompt.is_none() && !message.choices.is_empty() {
        body.append_block(&Styled::plain(format!("{}\nReply with a number.", message.numbered_choices())));
    }
    if let Some(footer) = &message.footer {
        body.append_block(&Styled::with(footer, Style::Italic));
    }
    if let Some(offers) = message.offers_in_words().filter(|_| !can.buttons) {
        body.append_block(&Styled::plain(offers));
    }

    let has_offers = can.buttons && !message.offers.is_empty();
    let post = |text| Post { text, ..Post::default() };
    let mut caption = markup::split(&body, can.caption);
    let as_caption = caption.len() == 1 && !files.is_empty() && message.kind != Kind::Prompt && !has_offers;
    let mut texts: Vec<_> =
        if as_caption { Vec::new() } else { markup::split(&body, can.text).into_iter().map(post).collect() };
    if texts.len() > MOST_PARTS {
        texts.truncate(MOST_PARTS);
        texts.push(post(Styled::with("The rest of this reply is in the attached file.", Style::Italic)));
    }
    if let (Some(last), Some(prompt)) = (texts.last_mut(), prompt) {
        let buttons =
            message.choices.iter().zip(1..).map(|(label, number)| (label.clone(), Tap::Choice(prompt.clone(), number)));
        last.buttons = buttons.collect();
    }
    if let Some(last) = texts.last_mut().filter(|_| has_offers) {
        last.buttons.extend(message.offers.iter().map(|it| (it.label.clone(), Tap::Command(it.command.clone()))));
    }
    let mut file_step =
        |file: &PathBuf| Step::File(file.clone(), post(caption.pop().filter(|_| as_caption).unwrap_or_default()));
    let (texts, files) = (texts.into_iter().map(Step::Text), files.into_iter().map(&mut file_step));
    // A prompt's buttons belong at the bottom of the chat.
    let mut steps: Vec<_> =
        if message.kind == Kind::Prompt { files.chain(texts).collect() } else { texts.chain(files).collect() };
    for (index, Step::Text(post) | Step::File(_, post)) in steps.iter_mut().enumerate() {
        // The phone rings once for a message, however many parts it has.
        (post.key, post.silent) = (format!("{name}#{index}"), index > 0 || message.silent);
    }
    steps
}

fn cannot_send(file: &Path, why: &str) -> Styled {
    let name = text::code(&file.file_name().unwrap_or_default().to_string_lossy());
    markup::parse(&format!("⚠️ I cannot send {name}: {why}."))
}

fn obstacle(file: &Path, can: &Capabilities) -> Option<String> {
    match file.metadata().ok().filter(std::fs::Metadata::is_file).map(|about| about.len()) {
        None => Some("it is not there, or not a file".into()),
        Some(0) => Some("it is empty".into()),
        Some(size) if size > can.file_bytes => Some(format!(
            "its size is {} MB, and the limit here is {} MB",
            size.div_ceil(1 << 20),
            can.file_bytes >> 20
        )),
        Some(_) => None,
    }
}
