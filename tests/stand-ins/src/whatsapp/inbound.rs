//! Messages on their way to the client, which are kept until it confirms them.

use std::time::Duration;

use whatsapp_rust::anyhow::Result;
use whatsapp_rust::buffa::MessageField;
use whatsapp_rust::wacore_binary::{Node, NodeContent};
use whatsapp_rust::waproto::whatsapp as wa;

use super::link::Phase;
use super::stanza::{SERVER, bare, is_lid, node, now};
use super::{State, WhatsApp};

/// A message for [`WhatsApp::deliver`].
#[derive(Clone)]
pub struct Inbound {
    id: String,
    from: String,
    message: wa::Message,
    recipient: Option<String>,
    group: Option<String>,
    phone: Option<String>,
    garbled: bool,
    age: Duration,
}

impl Inbound {
    /// `from` is a phone JID or a LID. From the account itself, the message is in the self-chat unless redirected.
    pub fn new(from: &str, message: wa::Message) -> Self {
        let id = format!("3A{:018X}", rand::random::<u64>());
        Self {
            id,
            from: from.to_owned(),
            message,
            recipient: None,
            group: None,
            phone: None,
            garbled: false,
            age: Duration::ZERO,
        }
    }

    /// A plain text message.
    pub fn text(from: &str, text: &str) -> Self {
        Self::new(from, wa::Message { conversation: Some(text.to_owned()), ..Default::default() })
    }

    /// Makes it the copy of what the owner wrote to `recipient` on the phone. The sender must be the account.
    pub fn to(self, recipient: &str) -> Self {
        assert!([WhatsApp::ACCOUNT, WhatsApp::ACCOUNT_LID].contains(&bare(&self.from).as_str()), "not the account's");
        Self { recipient: Some(recipient.to_owned()), ..self }
    }

    /// Posts it in a group.
    pub fn in_group(self, group: &str) -> Self {
        Self { group: Some(group.to_owned()), ..self }
    }

    /// Posts it as a status update.
    pub fn as_status(self) -> Self {
        self.in_group("status@broadcast")
    }

    /// Reveals the phone JID of a sender who goes by a LID. From then on, both name the same chat.
    pub fn with_phone(self, phone: &str) -> Self {
        Self { phone: Some(phone.to_owned()), ..self }
    }

    /// Makes it undecryptable, until the client asks for it again.
    pub fn garbled(self) -> Self {
        Self { garbled: true, ..self }
    }

    /// Makes it one that has waited on the server for this long.
    pub fn aged(self, age: Duration) -> Self {
        Self { age, ..self }
    }

    /// Sets the id. One that was used before is encrypted anew, as when a phone sends again.
    pub fn with_id(self, id: &str) -> Self {
        Self { id: id.to_owned(), ..self }
    }
}

pub struct Delivery {
    inbound: Inbound,
    time: u64,
    /// Made once, because a server that holds only ciphertext can repeat nothing else.
    stanza: Option<Node>,
    confirmed: bool,
    /// Between the account's own devices, and no part of any chat.
    internal: bool,
}

impl Delivery {
    fn new(inbound: Inbound, internal: bool) -> Self {
        Self { time: now() - inbound.age.as_secs(), inbound, stanza: None, confirmed: false, internal }
    }

    pub fn is_pending(&self) -> bool {
        !self.confirmed && !self.internal
    }
}

impl State {
    pub(super) fn deliver(&mut self, inbound: Inbound) -> String {
        if let Some(phone) = &inbound.phone {
            self.signal.rename(&bare(&inbound.from), phone);
            self.phones.insert(bare(&inbound.from), phone.clone());
        }
        let id = inbound.id.clone();
        self.inbox.push(Delivery::new(inbound, false));
        self.send_new();
        id
    }

    /// A newly linked client waits ten seconds for this before it calls itself connected.
    pub(super) fn queue_key_share(&mut self) {
        let key = wa::message::AppStateSyncKey {
            key_id: MessageField::some(wa::message::AppStateSyncKeyId { key_id: Some(vec![0, 0, 0, 0, 0, 1]) }),
            key_data: MessageField::some(wa::message::AppStateSyncKeyData {
                key_data: Some(vec![1; 32]),
                fingerprint: MessageField::some(Default::default()),
                timestamp: Some(1),
            }),
        };
        self.queue_internal(wa::message::ProtocolMessage {
            r#type: Some(wa::message::protocol_message::Type::AppStateSyncKeyShare),
            app_state_sync_key_share: MessageField::some(wa::message::AppStateSyncKeyShare { keys: vec![key] }),
            ..Default::default()
        });
    }

    pub(super) fn queue_internal(&mut self, content: wa::message::ProtocolMessage) {
        let message = wa::Message { protocol_message: MessageField::some(content), ..Default::default() };
        self.inbox.insert(0, Delivery::new(Inbound::new(WhatsApp::ACCOUNT, message), true));
    }

    pub(super) fn announce_backlog(&mut self) {
        match self.backlog().len() {
            0 => self.send_backlog(),
            count => self.send(bulletin(node("offline_preview").attr("count", count).attr("message", count).build())),
        }
    }

    pub(super) fn send_backlog(&mut self) {
        let Some(client) = self.clients.values_mut().find(|client| client.phase == Phase::CatchingUp) else { return };
        client.phase = Phase::Live;
        let backlog = self.backlog();
        for &index in &backlog {
            let mut stanza = self.stanza(index);
            stanza.attrs.insert("offline", "1");
            self.send(stanza);
        }
        self.send(bulletin(node("offline").attr("count", backlog.len()).build()));
    }

    /// Sends what has never been sent, if the client can take it now.
    pub(super) fn send_new(&mut self) {
        for index in self.backlog() {
            if self.is_online() && self.inbox[index].stanza.is_none() {
                let stanza = self.stanza(index);
                self.send(stanza);
            }
        }
    }

    pub(super) fn confirm(&mut self, id: &str) {
        let mut sent = self.inbox.iter_mut().filter(|delivery| delivery.stanza.is_some() && !delivery.confirmed);
        if let Some(delivery) = sent.find(|delivery| delivery.inbound.id == id) {
            delivery.confirmed = true;
        }
    }

    /// The client could not decrypt a message, as after being killed before it saved a session. Phones then start over.
    pub(super) fn resend(&mut self, id: &str) -> Result<()> {
        let Some(failed) = self.inbox.iter().rfind(|delivery| delivery.inbound.id == id) else { return Ok(()) };
        let again = Delivery::new(Inbound { garbled: false, ..failed.inbound.clone() }, failed.internal);
        self.signal.start_session(&self.person(&again.inbound.from))?;
        self.inbox.push(again);
        self.send_new();
        Ok(())
    }

    /// The indexes of what is unconfirmed. Nothing can be encrypted for a client that has yet to upload its keys.
    fn backlog(&self) -> Vec<usize> {
        (0..self.inbox.len()).filter(|&index| self.signal.has_client_keys() && !self.inbox[index].confirmed).collect()
    }

    fn stanza(&mut self, index: usize) -> Node {
        let stanza = match self.inbox[index].stanza.take() {
            Some(stanza) => stanza,
            None => self.seal(index).expect("a message encrypted for the client"),
        };
        self.inbox[index].stanza.insert(stanza).clone()
    }

    fn seal(&mut self, index: usize) -> Result<Node> {
        let Delivery { inbound, time, internal, .. } = &self.inbox[index];
        let Inbound { id, from, message, recipient, group, phone, garbled, .. } = inbound;
        let sender = self.person(from);
        let mut stanza = node("message").attr("id", id).attr("t", *time).attr("type", "text");
        if let Some(phone) = phone {
            stanza = stanza.attr(if group.is_some() { "participant_pn" } else { "sender_pn" }, phone);
        }

        let stanza = if let Some(group) = group {
            let stanza = stanza.attr("from", group).attr("participant", from);
            let stanza = stanza.attr("addressing_mode", if is_lid(from) { "lid" } else { "pn" });
            stanza.children(self.signal.encrypt_for_group(group, &sender, message)?)
        } else if *internal {
            stanza.attr("from", from).attr("category", "peer").children([self.signal.encrypt(&sender, message)?])
        } else if sender == WhatsApp::ACCOUNT {
            let recipient = recipient.as_ref().unwrap_or(from);
            let device_sent_message = MessageField::some(wa::message::DeviceSentMessage {
                destination_jid: Some(recipient.clone()),
                message: MessageField::some(message.clone()),
                ..Default::default()
            });
            let copy = wa::Message { device_sent_message, ..Default::default() };
            stanza.attr("from", from).attr("recipient", recipient).children([self.signal.encrypt(&sender, &copy)?])
        } else {
            stanza.attr("from", from).children([self.signal.encrypt(&sender, message)?])
        };
        let mut stanza = stanza.build();
        if let (true, Some(NodeContent::Nodes(parts))) = (garbled, &mut stanza.content)
            && let Some(NodeContent::Bytes(sealed)) = &mut parts[0].content
            && let Some(last) = sealed.last_mut()
        {
            *last ^= 1;
        }
        Ok(stanza)
    }
}

fn bulletin(body: Node) -> Node {
    node("ib").attr("from", SERVER).children([body]).build()
}
