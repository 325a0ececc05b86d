//! One call of a webhook, and whether it counts. Nothing here does I/O.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use shared::config::settings::webhooks::Webhook;

#[derive(Default)]
#[cfg_attr(test, derive(Debug))]
pub struct Call {
    /// Of the webhook.
    pub name: String,
    /// `sha256=` and the HMAC of the body in hex, as GitHub sends it.
    pub signature: Option<String>,
    pub bearer: Option<String>,
    pub event: Option<String>,
    /// The caller's own id, which is the same when it tries again.
    pub delivery: Option<String>,
    pub is_form: bool,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// It is on disk.
    Accepted,
    Ping,
    OtherEvent,
    NoSuchWebhook,
    NotPost,
    WrongSecret,
    TooBig,
    Incomplete,
    TooMany,
}

impl Call {
    /// How the call ends, if it is not one to act on.
    pub fn screen(&self, webhook: &Webhook) -> Option<Outcome> {
        let is_event = |name: &str| self.event.as_ref().is_some_and(|event| event.eq_ignore_ascii_case(name));
        if !webhook.secret.get().is_some_and(|secret| self.proves(secret)) {
            Some(Outcome::WrongSecret)
        } else if is_event("ping") {
            Some(Outcome::Ping)
        } else if !webhook.events.is_empty() && !webhook.events.iter().any(|event| is_event(event)) {
            Some(Outcome::OtherEvent)
        } else {
            None
        }
    }

    /// Both comparisons are of HMACs and take constant time, so they tell neither a part of the secret nor its length.
    fn proves(&self, secret: &str) -> bool {
        let Ok(keyed) = Hmac::<Sha256>::new_from_slice(secret.as_bytes()) else { return false };
        let hmac_of = |content: &[u8]| keyed.clone().chain_update(content);
        let signature = self.signature.as_ref().and_then(|given| hex::decode(given.strip_prefix("sha256=")?).ok());
        let is_signed = signature.is_some_and(|signature| hmac_of(&self.body).verify_slice(&signature).is_ok());
        let expected = hmac_of(secret.as_bytes()).finalize().into_bytes();
        is_signed || self.bearer.as_ref().is_some_and(|token| hmac_of(token.as_bytes()).verify_slice(&expected).is_ok())
    }
}
