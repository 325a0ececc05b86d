//! From the library's messages to the channel runtime. Who wrote is settled before anything else is looked at.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use shared::base::clock;
use shared::channel::strangers::Strangers;
use shared::channel::{Attachment, Gather, Received, RemoteId, Runtime};
use shared::config::channels::whatsapp::WhatsAppId;
use shared::config::home::Home;
use shared::protocol::commands::{self, Parsed};
use shared::protocol::message::{Incoming, Kind};
use whatsapp_rust::prelude::*;
use whatsapp_rust::types::events::{UnavailableType, UndecryptableMessage};
use whatsapp_rust::{NodeBuilder, RetryRequestOutcome};

use crate::access::{self, Admission, CHANNEL, Person};
use crate::channel::{self, WhatsApp};
use crate::content::{Content, Media};

/// A quick answer goes out before the reaction.
const REACT_AFTER: Duration = Duration::from_millis(200);
/// A burst of reactions to a backlog would look like a machine's, and would promise turns that may be skipped.
const REACT_WITHIN: Duration = Duration::from_secs(10 * 60);

type Client = Rc<Runtime<WhatsApp>>;

/// Once this returns, the batch may be acknowledged. Nothing here waits for a send, which would deadlock.
pub async fn all(home: &Home, runtime: &Client, batch: &[InboundMessage]) -> Result<()> {
    let mut messages = Vec::new();
    for InboundMessage { message, info, .. } in batch {
        if let Some(incoming) = admitted(home, runtime, info).await? {
            messages.extend(read(runtime, message, info, incoming)?);
        }
    }
    let mut messages = messages.into_iter().peekable();
    while let Some(Read { mut received, quoted_files }) = messages.next() {
        if let Some(next) = messages.peek() {
            received.await_forward(&next.received);
        }
        runtime.receive(received.quoting(quoted_files))?;
    }
    Ok(())
}

struct Read {
    received: Received<Media>,
    quoted_files: Vec<Attachment<Media>>,
}

/// `None` if it is no message for the assistant, or has been dealt with.
fn read(runtime: &Client, message: &wa::Message, info: &MessageInfo, mut incoming: Incoming) -> Result<Option<Read>> {
    let (channel, sent_second) = (&runtime.channel, info.timestamp.timestamp());
    let Some(content) = Content::of(message, &channel.account()) else { return Ok(None) };
    if content.attachments.iter().any(|file| file.is_voice) && channel::is_assistants(&info.id) {
        return Ok(None);
    }
    let is_command = !content.is_forwarded && commands::parse(&content.words) != Parsed::Text;
    let is_addressed =
        !incoming.group || content.addresses_assistant || (is_command && content.words.starts_with(['/', '!']));
    channel.note_timer(
        &incoming.from.chat_id,
        info.ephemeral_expiration.or(message.get_base_message().get_ephemeral_expiration()),
    )?;
    incoming.message = if is_command { content.words.clone() } else { content.in_context() };
    let typed = if content.is_forwarded || !content.attachments.is_empty() { "" } else { &content.words };
    let is_spoken = !content.is_forwarded && content.attachments.iter().any(|file| file.is_voice);
    let quoted =
        content.quoted.as_ref().map(|quoted| RemoteId(quoted.id.clone())).filter(|_| is_spoken || !typed.is_empty());
    if is_addressed && !runtime.match_to_prompt(&mut incoming, typed, quoted.as_ref(), sent_second)? {
        return Ok(None);
    }
    if is_spoken {
        // A word may be misheard, so it chooses nothing. It stays bare, or a "yes" under a quoted request would be taken
        // for other instructions, and deny it.
        incoming.answer = None;
    }
    let is_fresh = clock::since(sent_second.saturating_mul(1000)) < REACT_WITHIN;
    if is_addressed && is_fresh && !is_command && incoming.answer.is_none() {
        let (runtime, source, id) = (Rc::clone(runtime), info.source.clone(), info.id.clone());
        tokio::task::spawn_local(async move {
            tokio::time::sleep(REACT_AFTER).await;
            runtime.channel.react(&source, &id).await;
        });
    }
    let received = Received {
        message: incoming,
        attachments: content.attachments,
        gather: content.album.map(Gather::Album),
        is_addressed,
        is_forwarded: content.is_forwarded,
        sent_second,
    };
    Ok(Some(Read { received, quoted_files: content.quoted.map(|quoted| quoted.attachments).unwrap_or_default() }))
}

pub async fn unreadable(home: &Home, runtime: &Client, unread: &UndecryptableMessage) -> Result<()> {
    if unread.unavailable_type == UnavailableType::ViewOnce {
        let advice = "WhatsApp does not show me view-once messages. Please send it again as an ordinary message.";
        return tell(home, runtime, &unread.info, advice).await;
    }
    if unread.info.source.is_self_fanout() && !unread.is_unavailable {
        tokio::task::spawn_local(ask_again(home.clone(), Rc::clone(runtime), Arc::clone(&unread.info)));
    }
    Ok(())
}

/// The library asks other people to send again, but drops what the account's own phone sent. Asking also makes the
/// phone start over with new keys, without which nothing later could be read either.
async fn ask_again(home: Home, runtime: Client, info: Arc<MessageInfo>) {
    let stanza = NodeBuilder::new("message")
        .attr("id", info.id.as_str())
        .attr("t", info.timestamp.timestamp())
        .attr("from", &info.source.sender)
        .attr("recipient", &info.source.chat)
        .build();
    tracing::warn!("a message from the phone could not be decrypted, and is asked for again");
    let asked = runtime.channel.client.request_message_retry(&stanza.as_node_ref(), Default::default()).await;
    if !matches!(asked, Ok(RetryRequestOutcome::Sent { .. }))
        && let Err(error) = tell(&home, &runtime, &info, "I could not decrypt a message of yours. Send it again.").await
    {
        tracing::warn!("cannot say so: {error:#}");
    }
}

async fn tell(home: &Home, runtime: &Client, info: &MessageInfo, advice: &str) -> Result<()> {
    let incoming = admitted(home, runtime, info).await?.filter(|incoming| !incoming.group);
    incoming.map_or(Ok(()), |incoming| home.queue().publish(incoming.respond(Kind::Error, advice)))
}

/// An empty message from this sender, if they may write.
async fn admitted(home: &Home, runtime: &Client, info: &MessageInfo) -> Result<Option<Incoming>> {
    let (channel, source) = (&runtime.channel, &info.source);
    let Some(chat) = access::id_of(&source.chat) else { return Ok(None) };
    let mut sender = Person::known_as([source.sender.clone()].into_iter().chain(source.sender_alt.clone()));
    if sender.ids().count() < 2
        && let Ok(Some(pair)) = channel.client.get_lid_pn_entry(&source.sender.to_non_ad()).await
    {
        sender = Person::known_as([Jid::pn(&*pair.phone_number), Jid::lid(&*pair.lid)]);
    }
    let account = channel.account();
    let admission =
        access::admit(&channel.settings.borrow(), &account, &chat, Some(&sender).filter(|_| !source.is_from_me));
    match admission {
        Admission::Private => Ok(None),
        Admission::Stranger(id) => {
            let name = if matches!(id, WhatsAppId::Group(_)) {
                format!("a group with {}", info.push_name)
            } else {
                info.push_name.clone()
            };
            Strangers::note(home, CHANNEL, &id.to_string(), &name).map(|()| None)
        }
        Admission::Admitted { chat, sender, role } => Ok(Some(Incoming {
            // An id is unique only for its sender.
            message_id: format!(
                "{}:{sender}:{}",
                account.phone.map(|own| own.to_string()).unwrap_or_default(),
                info.id
            )
            .into(),
            sender: info.push_name.clone(),
            sender_id: sender.to_string(),
            role,
            group: matches!(chat, WhatsAppId::Group(_)),
            ..Incoming::new(access::address(&chat), "")
        })),
    }
}
