//! Finds what was written while no connection was open.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use shared::channel::Sent;
use shared::channel::marks::{Page, Position};
use shared::channel::troubles::Trouble;

use crate::chat::{self, Chat, position, timestamp};
use crate::content::string;
use crate::receive::{Context, Receiver};

/// A history leaves out replies, and only a thread's first message tells of them. So many messages from before the mark
/// are searched for threads that have begun since.
const LOOK_BACK: usize = 1000;

pub async fn catch_up(receiver: &Receiver<'_>) -> Result<()> {
    let troubles = &receiver.slack().troubles;
    for id in chat::listed(&receiver.settings.get().slack) {
        let unreadable = Trouble::Unreadable(id.clone());
        match catch_up_chat(receiver, &id).await? {
            Ok(()) => troubles.clear(&unreadable),
            Err(why) => troubles.raise(unreadable, &format!("The bot cannot read the Slack chat {id}: {why}.")),
        }
    }
    Ok(())
}

async fn catch_up_chat(receiver: &Receiver<'_>, id: &str) -> Result<Sent> {
    let (marks, whole) = (&receiver.marks, Chat::whole(id));
    // Each thread's latest reply. That of a known thread stays unknown if it began too far back.
    let threads: BTreeMap<_, _> = marks.threads(id).into_iter().map(|thread| (thread, None)).collect();
    let threads = RefCell::new(threads);
    let history = async |mark: Position| {
        let is_new = |message: &Value| position(&message["ts"]) > mark;
        // The newest come first.
        let is_enough = |read: &[Value]| read.iter().nth_back(LOOK_BACK - 1).is_some_and(|it| !is_new(it));
        let mut messages = receiver.slack().read_until(&whole, json!({}), is_enough).await?;
        let latest_reply = |it: &Value| Some((string(&it["ts"]).to_owned(), Some(position(it.get("latest_reply")?))));
        threads.borrow_mut().extend(messages.iter().filter_map(latest_reply));
        messages.retain(is_new);
        Ok(with_context(receiver, &whole, messages).await)
    };
    let receive = |chat: &Chat, (message, context): (Value, Context)| receiver.message(chat, &message, &context);
    if let Err(refusal) = marks.catch_up(&whole.place(), history, |found| receive(&whole, found)).await? {
        return Ok(Err(refusal));
    }
    for (thread, latest) in threads.into_inner() {
        let chat = Chat { id: id.to_owned(), thread: Some(thread) };
        if latest.is_some() && latest <= marks.read_to(&chat.place()) {
            continue;
        }
        let replies = async |mark| {
            let missed = receiver.slack().all(&chat, json!({ "oldest": timestamp(mark) })).await?;
            Ok(with_context(receiver, &chat, missed).await)
        };
        // A thread that has been deleted is refused, and holds nothing.
        if let Err(refusal) = marks.catch_up(&chat.place(), replies, |found| receive(&chat, found)).await? {
            tracing::debug!("a thread of {id} cannot be read: {refusal}");
        }
    }
    Ok(Ok(()))
}

/// Slack pages from the newest, so only all that was missed makes a page without a gap.
async fn with_context(receiver: &Receiver<'_>, chat: &Chat, missed: Vec<Value>) -> Page<(Value, Context)> {
    let mut messages = Vec::new();
    for message in missed.into_iter().filter(|message| Chat::of(&chat.id, message) == *chat) {
        let context = receiver.context(chat, &message).await;
        messages.push((position(&message["ts"]), (message, context)));
    }
    Page { messages, has_more: false }
}
