//! Drives the WhatsApp stand-in with the real client library.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use stand_ins::{Inbound, MediaKind, WhatsApp, wait_for, wait_until};
use tokio::runtime::Runtime;
use whatsapp_rust::anyhow::{Result, ensure};
use whatsapp_rust::http::{HttpClient, HttpRequest, HttpResponse, UreqHttpClient};
use whatsapp_rust::pair_code::PairCodeOptions;
use whatsapp_rust::prelude::*;
use whatsapp_rust::transport::TokioWebSocketTransportFactory;
use whatsapp_rust::wacore::store::InMemoryBackend;
use whatsapp_rust::{InboundDurabilityHook, async_trait, media};

const FRIEND: &str = "15550111@s.whatsapp.net";
const FRIEND_LID: &str = "100000000000111@lid";
const GROUP: &str = "120363000000000001@g.us";

struct Loopback;

#[async_trait]
impl HttpClient for Loopback {
    async fn execute(&self, mut request: HttpRequest) -> Result<HttpResponse> {
        ensure!(request.url.starts_with("https://127.0.0.1:"), "not the stand-in: {}", request.url);
        request.url = request.url.replacen("https", "http", 1);
        UreqHttpClient::new().execute(request).await
    }
}

#[derive(Clone, Default)]
struct Seen {
    events: Arc<Mutex<Vec<Arc<Event>>>>,
    messages: Arc<Mutex<Vec<InboundMessage>>>,
    failing: Arc<AtomicBool>,
}

impl EventHandler for Seen {
    fn handle_event(&self, event: Arc<Event>) {
        self.events.lock().expect("the events").push(event);
    }
}

#[async_trait]
impl InboundDurabilityHook for Seen {
    async fn on_messages(&self, _: Arc<Client>, batch: &[InboundMessage]) -> Result<()> {
        let failing = self.failing.load(Ordering::SeqCst);
        self.messages.lock().expect("the messages").extend_from_slice(batch);
        ensure!(!failing, "the disk is full");
        Ok(())
    }
}

struct Device {
    client: Arc<Client>,
    store: Arc<InMemoryBackend>,
    seen: Seen,
    runtime: Runtime,
}

impl Device {
    fn start(server: &WhatsApp, store: Arc<InMemoryBackend>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().expect("a runtime");
        let seen = Seen::default();
        let bot = Bot::builder()
            .with_backend_arc(store.clone())
            .with_transport_factory(TokioWebSocketTransportFactory::new().with_url(server.url()))
            .with_http_client(Loopback)
            .with_version((2, 3000, 1))
            .with_wanted_pre_key_count(30)
            .with_event_handler(seen.clone())
            .with_inbound_durability_hook(seen.clone())
            .skip_history_sync();
        let bot = runtime.block_on(bot.build()).expect("a client");
        let client = bot.client();
        runtime.spawn(bot.run());
        Self { client, store, seen, runtime }
    }

    fn link(server: &WhatsApp) -> Self {
        let device = Self::start(server, Arc::new(InMemoryBackend::new()));
        server.scan(&device.qr_code());
        device.expect("Connected", |event| matches!(event, Event::Connected(_)));
        device
    }

    /// Stops the client without warning, and starts another on the same keys.
    fn restart(self, server: &WhatsApp) -> Self {
        self.runtime.block_on(self.client.persistence_manager().flush()).expect("saved keys");
        drop(self.runtime);
        Self::start(server, self.store)
    }

    /// Waits for an event, and uses it up.
    fn expect(&self, what: &str, wanted: impl Fn(&Event) -> bool) -> Arc<Event> {
        wait_for(what, || {
            let mut events = self.seen.events.lock().expect("the events");
            events.iter().position(|event| wanted(event)).map(|index| events.remove(index))
        })
    }

    fn qr_code(&self) -> String {
        match &*self.expect("a QR code", |event| matches!(event, Event::PairingQrCode(_))) {
            Event::PairingQrCode(qr) => qr.code.clone(),
            _ => unreachable!(),
        }
    }

    /// Waits for a message to reach the hook, and uses it up.
    fn take(&self, id: &str) -> InboundMessage {
        wait_for("the message", || {
            let mut messages = self.seen.messages.lock().expect("the messages");
            messages.iter().position(|message| message.info.id == id).map(|index| messages.remove(index))
        })
    }

    fn send(&self, server: &WhatsApp, chat: &str, message: wa::Message) -> stand_ins::Sent {
        let to: Jid = chat.parse().expect("a JID");
        let id = self.runtime.block_on(self.client.send_message(to, message)).expect("a send").message_id;
        wait_for("the sent message", || server.sent(chat).into_iter().find(|sent| sent.id == id))
    }

    fn converse(&self, server: &WhatsApp, inbound: Inbound, chat: &str) -> InboundMessage {
        let received = self.take(&server.deliver(inbound));
        assert_eq!(received.message.text_content(), Some("ping"));
        assert_eq!(received.info.source.chat.to_string(), chat);
        assert_eq!(self.send(server, chat, wa::Message::text("pong")).message.text_content(), Some("pong"));
        received
    }
}

fn ping(from: &str) -> Inbound {
    Inbound::text(from, "ping")
}

#[test]
fn text_travels_both_ways() {
    let server = WhatsApp::start();
    let device = Device::link(&server);
    assert_eq!((server.is_online(), server.logins(), server.connections()), (true, 1, 2));

    for account in [WhatsApp::ACCOUNT, WhatsApp::ACCOUNT_LID] {
        assert!(device.converse(&server, ping(account), account).info.source.is_from_me);
        device.converse(&server, ping(WhatsApp::ACCOUNT).to(account), account);
    }
    device.converse(&server, ping(WhatsApp::ACCOUNT).to(FRIEND), FRIEND);
    device.converse(&server, ping(FRIEND), FRIEND);
    let by_lid = device.converse(&server, ping(FRIEND_LID).with_phone(FRIEND), FRIEND_LID);
    assert_eq!(by_lid.info.source.sender_alt.as_ref().map(Jid::to_string).as_deref(), Some(FRIEND));
    device.converse(&server, ping(FRIEND), FRIEND);
    device.converse(&server, ping("100000000000222@lid"), "100000000000222@lid");
    assert_eq!((server.sent(FRIEND).len(), server.sent(WhatsApp::ACCOUNT).len()), (4, 4));

    for _ in 0..2 {
        device.take(&server.deliver(ping(FRIEND).with_id("TWICE")));
    }
    device.take(&server.deliver(ping(FRIEND).as_status()));
    wait_until("every receipt", || server.pending() == 0);

    let friend: Jid = FRIEND.parse().expect("a JID");
    device.runtime.block_on(device.client.chatstate().send_composing(&friend)).expect("typing");
    device.runtime.block_on(device.client.presence().set_unavailable()).expect("presence");
    wait_until("the presence", || server.presences().last().is_some_and(|last| last == "unavailable"));
    assert_eq!(server.stanzas_to(FRIEND).last().map(String::as_str), Some("chatstate:composing"));
    assert!(!server.stanzas_to(FRIEND).contains(&"receipt:retry".to_owned()));
}

#[test]
fn groups_use_sender_keys() {
    for (member, account) in [(FRIEND, WhatsApp::ACCOUNT), (FRIEND_LID, WhatsApp::ACCOUNT_LID)] {
        let server = WhatsApp::start();
        let device = Device::link(&server);
        server.group(GROUP, &[member]);
        for from in [member, account, member] {
            let received = device.converse(&server, ping(from).in_group(GROUP), GROUP);
            assert_eq!(received.info.source.sender.to_string(), from);
        }
        wait_until("every receipt", || server.pending() == 0);
    }
}

#[test]
fn media_travels_both_ways() {
    let server = WhatsApp::start();
    let device = Device::link(&server);

    let hosted = server.media(MediaKind::Image, b"a picture");
    let image = wa::message::ImageMessage {
        direct_path: Some(hosted.direct_path),
        media_key: Some(hosted.media_key),
        file_sha256: Some(hosted.file_sha256),
        file_enc_sha256: Some(hosted.file_enc_sha256),
        file_length: Some(hosted.file_length),
        ..Default::default()
    };
    let message = wa::Message { image_message: MessageField::some(image), ..Default::default() };
    let received = device.take(&server.deliver(Inbound::new(FRIEND, message)));
    let download = device.client.download(&*received.message.image_message);
    assert_eq!(device.runtime.block_on(download).expect("a download"), b"a picture");
    assert_eq!(server.downloads(), 1);

    let upload = device.client.upload(b"a report".to_vec(), MediaKind::Document, Default::default());
    let document = media::document_message(device.runtime.block_on(upload).expect("an upload"), Default::default());
    assert_eq!(server.upload_of(&device.send(&server, FRIEND, document)), b"a report");
}

#[test]
fn unconfirmed_messages_come_again() {
    let server = WhatsApp::start();
    let device = Device::link(&server);
    device.seen.failing.store(true, Ordering::SeqCst);
    let mut ids = vec![server.deliver(ping(FRIEND)), server.deliver(ping(WhatsApp::ACCOUNT))];
    ids.iter().for_each(|id| drop(device.take(id)));
    server.replace();
    device.expect("StreamReplaced", |event| matches!(event, Event::StreamReplaced(_)));
    ids.extend([server.deliver(ping(FRIEND)), server.deliver(ping(FRIEND).in_group(GROUP))]);
    assert_eq!(server.pending(), 4);

    let device = device.restart(&server);
    assert!(ids.iter().all(|id| device.take(id).info.is_offline));
    wait_until("every receipt", || server.pending() == 0);

    server.disconnect();
    device.converse(&server, ping(FRIEND), FRIEND);
    assert_eq!(server.logins(), 3);
}

#[test]
fn a_lost_session_is_started_afresh() {
    let server = WhatsApp::start();
    let device = Device::link(&server);
    device.converse(&server, ping(FRIEND), FRIEND);
    let friend: Jid = FRIEND.parse().expect("a JID");
    device.runtime.block_on(device.client.signal().delete_sessions(&[friend])).expect("no session");
    device.converse(&server, ping(FRIEND), FRIEND);
    assert!(server.stanzas_to(FRIEND).contains(&"receipt:retry".to_owned()));
    wait_until("every receipt", || server.pending() == 0);
}

#[test]
fn sends_can_fail() {
    let server = WhatsApp::start();
    let device = Device::link(&server);
    server.swallow_sends(1);
    server.reject_sends(1, 463);
    let sent = [(); 3].map(|()| device.send(&server, FRIEND, wa::Message::text("hello")));
    assert_eq!(sent.each_ref().map(|sent| sent.accepted), [false, false, true]);
    for (sent, error) in [(&sent[1], Some("463")), (&sent[2], None)] {
        device.expect(
            "the ack",
            |event| matches!(event, Event::ServerAck(ack) if ack.id == sent.id && ack.error.as_deref() == error),
        );
    }
}

#[test]
fn logins_can_fail_and_the_account_be_linked_again() {
    let server = WhatsApp::start();
    let device = Device::link(&server);
    server.refuse_logins(Some(402));
    let device = device.restart(&server);
    device.expect("TemporaryBan", |event| matches!(event, Event::TemporaryBan(_)));
    server.refuse_logins(Some(405));
    let device = device.restart(&server);
    device.expect("ClientOutdated", |event| matches!(event, Event::ClientOutdated(_)));

    server.refuse_logins(None);
    let device = device.restart(&server);
    device.converse(&server, ping(FRIEND), FRIEND);
    server.log_out();
    device.expect("LoggedOut", |event| matches!(event, Event::LoggedOut(_)));
    device.restart(&server).expect("LoggedOut", |event| matches!(event, Event::LoggedOut(_)));
    Device::link(&server).converse(&server, ping(FRIEND), FRIEND);
}

#[test]
fn an_unlinked_client_gets_new_codes() {
    let server = WhatsApp::start();
    let device = Device::start(&server, Arc::new(InMemoryBackend::new()));
    let first = device.qr_code();
    server.offer_new_codes();
    assert_ne!(device.qr_code(), first);

    let options = PairCodeOptions { phone_number: "15550100".to_owned(), ..Default::default() };
    device.runtime.block_on(device.client.pair_with_code(options)).expect("a pairing code");
    device.expect("PairingCode", |event| matches!(event, Event::PairingCode(_)));
    assert_eq!(server.pair_code_requests(), ["15550100"]);
}
