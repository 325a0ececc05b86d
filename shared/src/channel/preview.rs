//! Live progress: typing, and then one silent message that is edited in place and deleted at the end.
//!
//! Each turn has a task of its own, apart from the replies, so no reply ever waits for a preview.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::delivery::insist;
use super::sent::Posted;
use super::{Capabilities, Channel, Post, Runtime, SendError, Sent, Tap};
use crate::base::paths::file_name;
use crate::base::watch::Watch;
use crate::base::{clock, text};
use crate::channel::markup::{self, Limits, Style, Styled};
use crate::config::state;
use crate::protocol::progress::{Progress, Snapshot};
use crate::service::{Service, next_done};
use crate::store::queue::Folder;

/// The sign lasts five seconds.
const TYPING_EVERY: Duration = Duration::from_millis(4500);
/// A draft lasts thirty seconds.
const SLOWEST: Duration = Duration::from_secs(25);

pub async fn run<C: Channel>(runtime: &Rc<Runtime<C>>) -> Result<()> {
    let (queue, prefix) = (runtime.home.queue(), file_name(C::NAME) + "_");
    let mut watch = Watch::new(&queue.folder(Folder::Live), &prefix)?;
    // Dropping a turn's sender tells its task that the turn is over.
    let mut followed: HashMap<String, oneshot::Sender<()>> = HashMap::new();
    let mut tasks = JoinSet::new();
    let mut left_over: Vec<_> = runtime.sent.read().previews.keys().cloned().collect();
    loop {
        tokio::select! {
            _ = watch.changed() => {}
            done = next_done(&mut tasks) => done?,
        }
        let names = queue.names(Folder::Live)?.into_iter().filter_map(|name| name.into_string().ok());
        let live: Vec<_> = names.filter(|name| name.starts_with(&prefix)).collect();
        for name in live.iter().cloned().chain(left_over.drain(..)) {
            followed.entry(name.clone()).or_insert_with(|| {
                let (running, over) = oneshot::channel();
                tasks.spawn_local(follow(Rc::clone(runtime), name, over));
                running
            });
        }
        followed.retain(|name, _| live.contains(name));
    }
}

async fn follow<C: Channel>(runtime: Rc<Runtime<C>>, name: String, mut over: oneshot::Receiver<()>) -> Result<()> {
    let (home, channel) = (&runtime.home, &runtime.channel);
    let path = home.queue().path(Folder::Live, &name);
    let posted = runtime.sent.read().previews.get(&name).cloned();
    let mut preview = Preview {
        runtime: &runtime,
        name: &name,
        posted,
        shown: None,
        draft: uuid::Uuid::new_v4().as_fields().0 >> 1 | 1,
    };
    let (mut typing_at, mut update_at) = (Instant::now(), Instant::now());
    // A snapshot that a dead processor left behind shows no progress.
    while let Some(turn) = state::read::<Snapshot>(&path)
        .filter(|it| channel.admits(&it.to.chat_id) && Service::Processor.lock(home).is_held())
    {
        let (can, elapsed, now) =
            (channel.capabilities(&turn.to.chat_id), clock::since(turn.started_at), Instant::now());
        let may_go =
            runtime.paces.of(&can).preview_may_go(can.rates, now).max(now + can.preview_after.saturating_sub(elapsed));
        update_at = update_at.max(may_go);
        if update_at <= now {
            update_at = now + can.preview_every.max((elapsed / 15).min(SLOWEST));
            preview.update(&turn, &can).await?;
        }
        if typing_at <= now {
            typing_at = now + TYPING_EVERY;
            if !turn.progress.awaits_answer && path.exists() {
                let (runtime, chat) = (Rc::clone(&runtime), turn.to.chat_id);
                tokio::task::spawn_local(async move { runtime.channel.show_typing(&chat).await });
            }
        }
        tokio::select! {
            _ = &mut over => break,
            () = sleep(typing_at.min(update_at).saturating_duration_since(Instant::now())) => {}
        }
    }
    if let Some(posted) = preview.posted {
        // Filed under another name, as the turn may run again while this is still being deleted.
        runtime.sent.change(|sent| {
            sent.previews.remove(&name);
            sent.previews.insert(format!("{name}#"), posted.clone());
        })?;
        let _ = insist(async || channel.delete(&posted.chat, &posted.id).await).await;
        runtime.sent.change(|sent| sent.previews.retain(|_, other| *other != posted))?;
    }
    Ok(())
}

struct Preview<'a, C: Channel> {
    runtime: &'a Runtime<C>,
    name: &'a str,
    posted: Option<Posted>,
    shown: Option<Styled>,
    draft: u32,
}

impl<C: Channel> Preview<'_, C> {
    async fn update(&mut self, turn: &Snapshot, can: &Capabilities) -> Result<()> {
        let text = render(&turn.progress, clock::since(turn.started_at), can.text);
        // A new message would push the open prompt out of sight.
        if self.shown.as_ref() == Some(&text) || (turn.progress.awaits_answer && self.posted.is_none()) {
            return Ok(());
        }
        let pace = || self.runtime.paces.of(can);
        pace().count_call(Instant::now());
        pace().hold_previews(Instant::now() + can.preview_every);
        let outcome = match self.show(turn, text.clone(), can).await {
            Err(SendError::Markup(_)) => self.show(turn, text.unstyled(), can).await,
            outcome => outcome,
        };
        let pause = match outcome {
            Ok(()) => can.preview_every,
            Err(SendError::RetryAfter(pause)) => pause,
            Err(_) => 2 * can.preview_every,
        };
        pace().hold_previews(Instant::now() + pause);
        self.runtime
            .sent
            .change(|sent| sent.previews.extend(self.posted.clone().map(|posted| (self.name.to_owned(), posted))))
    }

    async fn show(&mut self, turn: &Snapshot, text: Styled, can: &Capabilities) -> Sent {
        let (channel, chat) = (&self.runtime.channel, &turn.to.chat_id);
        if self.posted.is_none() && channel.show_draft(chat, self.draft, &text).await? {
            return Ok(());
        }
        let buttons =
            can.buttons.then(|| ("⏹ Stop".to_owned(), Tap::Stop(turn.message_id.clone()))).into_iter().collect();
        let post = Post { text, buttons, silent: true, key: format!("{}#{}", self.name, self.draft) };
        match &self.posted {
            Some(posted) => channel.edit(chat, &posted.id, &post).await?,
            None => {
                self.posted =
                    Some(Posted { chat: chat.clone(), id: channel.send(chat, &post).await?, at: clock::now() })
            }
        }
        self.shown = Some(post.text);
        Ok(())
    }
}

fn render(progress: &Progress, elapsed: Duration, limits: Limits) -> Styled {
    let heading = match progress {
        Progress { awaits_answer: true, .. } => "⏸ Waiting for an answer".to_owned(),
        Progress { thinking: Some(_), waiting_for: None, .. } => format!("💭 Thinking · {}", clock::span(elapsed)),
        _ => format!("⏳ {} · {}", progress.doing(), clock::span(elapsed)),
    };
    let mut shown = markup::parse(&[&[format!("**{heading}**")][..], &progress.tools].concat().join("\n"));
    if let Some(thought) =
        progress.thinking.as_deref().map(|it| text::excerpt(text::tail(it, 200), 200)).filter(|it| !it.is_empty())
    {
        shown.append_block(&Styled::with(&thought, Style::Italic));
    }
    let half = Limits { length: limits.length / 2, spans: limits.spans / 2 };
    shown.append_block(&markup::split(&markup::parse(&progress.text), half).pop().unwrap_or_default());
    markup::split(&shown, limits).into_iter().next().unwrap_or_default()
}
