//! Who is connected, and how a client gets from a QR code to being logged in.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::mpsc::UnboundedSender;
use whatsapp_rust::anyhow::{Context, Result, bail};
use whatsapp_rust::buffa::Message as _;
use whatsapp_rust::wacore::libsignal::crypto::hmac_sha256;
use whatsapp_rust::wacore_binary::Node;
use whatsapp_rust::waproto::whatsapp as wa;

use super::signal::Signal;
use super::stanza::{SERVER, leaf, node, now, parent};
use super::{State, WhatsApp};

/// The client counts on some latency after it countersigns. Restarted at once, it may drop its next connection too.
const RESTART_DELAY: Duration = Duration::from_millis(150);

/// A connection past its handshake. Dropping it closes the socket once everything queued has gone out.
pub struct Client {
    key: Vec<u8>,
    outbox: UnboundedSender<Node>,
    pub phase: Phase,
    /// The QR refs that it was offered.
    refs: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Unlinked,
    Scanned,
    /// Logged in and told of a backlog, which it has yet to ask for.
    CatchingUp,
    Live,
}

impl Client {
    pub fn send(&self, stanza: Node) {
        let _ = self.outbox.send(stanza);
    }

    pub fn is_logged_in(&self) -> bool {
        matches!(self.phase, Phase::CatchingUp | Phase::Live)
    }

    pub fn offer_codes(&mut self) {
        let refs: Vec<_> = (0..6).map(|_| format!("2@{:032x}", rand::random::<u128>())).collect();
        self.send(request(parent("pair-device", refs.iter().map(|code| leaf("ref", code.as_bytes())))));
        self.refs.extend(refs);
    }
}

impl State {
    /// Greets a new connection, and gives the id by which its stanzas are known.
    pub(super) fn admit(&mut self, key: Vec<u8>, logging_in: bool, outbox: UnboundedSender<Node>) -> u64 {
        let id = rand::random();
        let mut client = Client { key, outbox, phase: Phase::Unlinked, refs: Vec::new() };
        if !logging_in {
            client.offer_codes();
            self.clients.insert(id, client);
        } else if let Some(reason) = self.refusal.or((self.device.as_ref() != Some(&client.key)).then_some(401)) {
            let failure = node("failure").attr("reason", reason);
            let failure = if reason == 402 { failure.attr("code", 101).attr("expire", 3600) } else { failure };
            client.send(failure.build());
        } else {
            self.expel("replaced");
            self.logins += 1;
            client.send(node("success").attr("t", now()).attr("lid", companion(WhatsApp::ACCOUNT_LID)).build());
            client.phase = Phase::CatchingUp;
            self.clients.insert(id, client);
            self.announce_backlog();
        }
        id
    }

    pub(super) fn scan(&mut self, payload: &str) -> Result<()> {
        let [code, key, identity, secret, ..] = payload.trim().split(',').collect::<Vec<_>>()[..] else {
            bail!("it has too few fields");
        };
        let key = BASE64_STANDARD.decode(key)?;
        let client = (self.clients.values_mut())
            .find(|client| client.key == key && client.refs.iter().any(|offered| offered == code))
            .context("no connected client was offered it")?;

        let details =
            wa::ADVDeviceIdentity { raw_id: Some(1), timestamp: Some(now()), key_index: Some(1), ..Default::default() };
        let details = details.encode_to_vec();
        let statement = [vec![6, 0], details.clone(), BASE64_STANDARD.decode(identity)?].concat();
        let (signer, signature) = self.signal.sign(&statement)?;
        let signed = wa::ADVSignedDeviceIdentity {
            details: Some(details),
            account_signature_key: Some(signer),
            account_signature: Some(signature),
            ..Default::default()
        };
        let signed = signed.encode_to_vec();
        let hmac = hmac_sha256(&BASE64_STANDARD.decode(secret)?, &signed).to_vec();
        let sealed = wa::ADVSignedDeviceIdentityHMAC { details: Some(signed), hmac: Some(hmac), ..Default::default() };

        let device = node("device").attr("jid", companion(WhatsApp::ACCOUNT));
        let success = [
            device.attr("lid", companion(WhatsApp::ACCOUNT_LID)).build(),
            node("platform").attr("name", "android").build(),
            // The client takes a business name as its push name, which spares us encrypting an app-state patch.
            node("biz").attr("name", "Owner").build(),
            leaf("device-identity", sealed.encode_to_vec()),
        ];
        client.send(request(parent("pair-success", success)));
        client.phase = Phase::Scanned;
        Ok(())
    }

    /// The client has countersigned, and is told to come back as a linked device.
    pub(super) fn complete_link(&mut self, id: u64) {
        let Some(client) = self.clients.remove(&id) else { return };
        if self.device.is_some() {
            self.unlink();
        }
        self.device = Some(client.key.clone());
        self.queue_key_share();
        tokio::spawn(async move {
            tokio::time::sleep(RESTART_DELAY).await;
            client.send(node("stream:error").attr("code", "515").build());
        });
    }

    pub(super) fn unlink(&mut self) {
        self.expel("device_removed");
        self.device = None;
        self.signal = Signal::default();
        self.inbox.clear();
    }

    pub(super) fn expel(&mut self, conflict: &str) {
        self.send(parent("stream:error", [node("conflict").attr("type", conflict).build()]));
        self.clients.retain(|_, client| !client.is_logged_in());
    }

    /// Sends to the client that is logged in, if one is.
    pub(super) fn send(&self, stanza: Node) {
        if let Some(client) = self.clients.values().find(|client| client.is_logged_in()) {
            client.send(stanza);
        }
    }

    pub(super) fn is_online(&self) -> bool {
        self.signal.has_client_keys() && self.clients.values().any(|client| client.phase == Phase::Live)
    }
}

/// The linked device's form of one of the account's JIDs.
fn companion(account: &str) -> String {
    account.replace('@', ":1@")
}

fn request(body: Node) -> Node {
    let iq = node("iq").attr("from", SERVER).attr("type", "set").attr("xmlns", "md");
    iq.attr("id", rand::random::<u32>()).attr("t", now()).children([body]).build()
}
