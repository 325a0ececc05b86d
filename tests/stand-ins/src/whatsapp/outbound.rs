//! What the client sends: messages, receipts and presence.

use whatsapp_rust::anyhow::{Context, Result};
use whatsapp_rust::wacore_binary::Node;
use whatsapp_rust::waproto::whatsapp as wa;

use super::State;
use super::stanza::{attr, children, children_at, node, now};

/// One message stanza from the client, decrypted.
#[derive(Clone, Debug)]
pub struct Sent {
    /// The id on the wire.
    pub id: String,
    /// The content, without the wrapper that copies for the account's own phone have.
    pub message: wa::Message,
    /// Whether it was acknowledged without an error.
    pub accepted: bool,
}

impl Sent {
    /// Whether every phone can open its file. They go by the stated type, and iPhones have shown only JPEG as a photo.
    pub fn opens_on_a_phone(&self) -> bool {
        match self.message.image_message.as_option() {
            Some(photo) => photo.mimetype.as_deref() == Some("image/jpeg"),
            None => self.message.document_message.mimetype.as_ref().is_some_and(|it| it != "application/octet-stream"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum SendFault {
    Reject(u16),
    Swallow,
}

impl State {
    pub(super) fn receive(&mut self, client: u64, stanza: &Node) {
        // What a connection says after it was cut is lost.
        if !self.clients.contains_key(&client) {
            return;
        }
        self.observe(stanza);
        if let Err(error) = self.act_on(client, stanza) {
            eprintln!("the WhatsApp stand-in could not handle <{}>: {error:#}", stanza.tag);
        }
    }

    fn observe(&mut self, stanza: &Node) {
        let (to, kind) = (attr(stanza, "to"), attr(stanza, "type"));
        let description = match &*stanza.tag {
            "ack" => return,
            _ if is_internal(stanza) => return,
            "presence" if to.is_empty() => {
                self.is_attended = kind == "available";
                return self.presences.push(kind);
            }
            "chatstate" => format!("chatstate:{}", children(stanza).first().map_or("", |state| &state.tag)),
            tag if tag == "message" || kind.is_empty() => tag.to_owned(),
            tag => format!("{tag}:{kind}"),
        };
        self.is_attended |= description == "chatstate:composing";
        self.stanzas.push((to, description));
    }

    fn act_on(&mut self, client: u64, stanza: &Node) -> Result<()> {
        match &*stanza.tag {
            "iq" => self.answer(client, stanza)?,
            "message" => self.take_message(stanza)?,
            "receipt" => self.take_receipt(stanza)?,
            "ack" if attr(stanza, "class") == "message" => self.confirm(&attr(stanza, "id")),
            "ib" if stanza.get_optional_child("offline_batch").is_some() => self.send_backlog(),
            _ => {}
        }
        Ok(())
    }

    fn take_receipt(&mut self, receipt: &Node) -> Result<()> {
        self.send(ack(receipt, None));
        match attr(receipt, "type").as_str() {
            "retry" => self.resend(&attr(receipt, "id"))?,
            "read" | "read-self" | "played" | "played-self" => {}
            _ => {
                for item in [receipt].into_iter().chain(children_at(receipt, &["list"])) {
                    self.confirm(&attr(item, "id"));
                }
            }
        }
        Ok(())
    }

    fn take_message(&mut self, stanza: &Node) -> Result<()> {
        // The server does not mind a message that holds no copy for its recipient.
        let Some(message) = self.open(stanza)? else {
            self.send(ack(stanza, None));
            return Ok(());
        };
        let is_guarded = self.guarded.contains(&self.person(&attr(stanza, "to")));
        let mut fault =
            (is_guarded && stanza.get_optional_child("tctoken").is_none()).then_some(SendFault::Reject(463));
        if !is_internal(stanza) {
            if let Some((times, planned)) = self.send_faults.iter_mut().find(|(times, _)| *times > 0) {
                *times -= 1;
                fault = Some(*planned);
            }
            self.sent.push((attr(stanza, "to"), Sent { id: attr(stanza, "id"), message, accepted: fault.is_none() }));
        }
        match fault {
            None => self.send(ack(stanza, None)),
            Some(SendFault::Reject(code)) => self.send(ack(stanza, Some(code))),
            Some(SendFault::Swallow) => {}
        }
        Ok(())
    }

    /// Decrypts every copy, so that each phone's session keeps step, and gives the one that the chat would show.
    fn open(&mut self, stanza: &Node) -> Result<Option<wa::Message>> {
        let to = attr(stanza, "to");
        let chat = self.person(&to);
        let mut shown = None;
        for copy in children_at(stanza, &["participants"]) {
            let phone = self.person(&attr(copy, "jid"));
            let message = self.signal.decrypt(&phone, copy.get_optional_child("enc").context("an empty copy")?)?;
            if phone == chat {
                shown = Some(message);
            }
        }
        if let Some(enc) = stanza.get_optional_child("enc") {
            shown = Some(match attr(enc, "type").as_str() {
                "skmsg" => self.signal.decrypt_for_group(&to, enc)?,
                _ => self.signal.decrypt(&chat, enc)?,
            });
        }
        let Some(mut message) = shown else { return Ok(None) };
        let copied = message.device_sent_message.take().and_then(|wrapper| wrapper.message.into_option());
        Ok(Some(copied.unwrap_or(message)))
    }
}

/// Housekeeping between the account's devices, which no chat shows.
fn is_internal(stanza: &Node) -> bool {
    attr(stanza, "category") == "peer" || attr(stanza, "type") == "peer_msg"
}

fn ack(stanza: &Node, error: Option<u16>) -> Node {
    let ack = node("ack").attr("class", &*stanza.tag).attr("id", attr(stanza, "id")).attr("from", attr(stanza, "to"));
    ack.attr("t", now()).attrs(error.map(|code| ("error", code))).build()
}
