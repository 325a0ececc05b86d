//! The queue's message for a call, and for the agent's reply to one. Nothing here does I/O.

use sha2::{Digest, Sha256};
use shared::base::text;
use shared::config::settings::Settings;
use shared::config::settings::webhooks::{CHANNEL, Webhook};
use shared::protocol::message::{Address, Incoming, Job, Kind, MAX_TEXT_BYTES, MessageId, Outgoing, Relay};

use crate::call::Call;
use crate::words;

/// The chat from which replies are passed on. No webhook can have this name.
const PASSED_ON: &str = "passed on";

/// As background work, it is neither a command nor the answer to a request, whatever it says.
pub fn for_call(call: &Call, webhook: &Webhook) -> Incoming {
    // A digest, as the caller's id may be of any length and say anything.
    let of_delivery = |id: &String| MessageId::from(hex::encode(Sha256::digest(id)));
    let message = Incoming {
        message_id: call.delivery.as_ref().map_or_else(MessageId::random, of_delivery),
        agent: webhook.agent.clone(),
        background: true,
        ..Incoming::new(Address::new(CHANNEL, call.name.as_str()), "")
    };
    let to = webhook.to.clone();
    match &webhook.prompt {
        Some(prompt) => Incoming {
            message: words::for_agent(prompt, call),
            lane: format!("webhook-{}", call.name),
            job: Some(Job {
                for_lane: webhook.lane(),
                to,
                fresh: true,
                allow: webhook.allow.clone(),
                ..Job::default()
            }),
            ..message
        },
        None => Incoming {
            message: words::for_chat(webhook.text.as_deref().unwrap_or_default(), call),
            relay: Some(Relay { to, ..Relay::default() }),
            ..message
        },
    }
}

/// `None` if the reply tells nobody anything new. A failure goes to the owner, wherever replies go.
pub fn for_reply(reply: &Outgoing, settings: &Settings) -> Option<Incoming> {
    let name = reply.to.chat_id.as_str();
    let (to, news) = match reply.kind {
        _ if reply.quiet || name == PASSED_ON => return None,
        Kind::Notice | Kind::Prompt => return None,
        Kind::Error => (None, format!("⚠️ The webhook {} failed: {}", text::code(name), reply.message)),
        Kind::Reply => (
            settings.webhooks.get(name).and_then(|webhook| webhook.to.clone()),
            format!("{}\n\n{}", words::heading(name), reply.message),
        ),
    };
    Some(Incoming {
        message_id: format!("{name}@{}", reply.message_id).into(),
        agent: reply.agent.clone().filter(|agent| settings.agents.contains_key(agent)),
        files: reply.files.clone(),
        background: true,
        relay: Some(Relay { to, footer: reply.footer.clone(), offers: reply.offers.clone(), ..Relay::default() }),
        ..Incoming::new(Address::new(CHANNEL, PASSED_ON), &news[..news.floor_char_boundary(MAX_TEXT_BYTES)])
    })
}
