//! A stand-in for WhatsApp's servers and for the phones behind them.
//!
//! The Noise and Signal layers really run, but on the client library's own primitives and codec. So this tests what is
//! built on that library, not the library's compatibility with WhatsApp.

mod history;
mod inbound;
mod link;
mod media;
mod outbound;
mod queries;
mod signal;
mod socket;
mod stanza;

use std::collections::HashMap;

use axum::Router;
use axum::extract::{self, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
pub use whatsapp_rust::wacore::download::MediaType as MediaKind;

use crate::server::{Server, Shared};
use inbound::Delivery;
pub use inbound::Inbound;
use link::{Client, Phase};
use media::Files;
pub use media::Media;
use outbound::SendFault;
pub use outbound::Sent;
use signal::Signal;

/// WhatsApp as one linked device sees it. The test plays the owner's phone and everyone else's.
///
/// The client must be built with `danger-skip-cert-chain-verify`, and must fetch media over plain HTTP. Wherever a
/// chat is named, a person's phone JID and LID are interchangeable once [`Inbound::with_phone`] has paired them.
pub struct WhatsApp {
    state: Shared<State>,
    _server: Server,
}

#[derive(Default)]
struct State {
    clients: HashMap<u64, Client>,
    /// The Noise key of the linked device.
    device: Option<Vec<u8>>,
    signal: Signal,
    /// Phone JIDs by LID.
    phones: HashMap<String, String>,
    groups: HashMap<String, Vec<String>>,
    inbox: Vec<Delivery>,
    files: Files,
    sent: Vec<(String, Sent)>,
    stanzas: Vec<(String, String)>,
    presences: Vec<String>,
    pair_code_requests: Vec<String>,
    connections: usize,
    logins: usize,
    send_faults: Vec<(usize, SendFault)>,
    refusal: Option<u16>,
    /// The linked device looks as if it were in use.
    is_attended: bool,
    is_unreachable: bool,
    refused_sockets: usize,
    fails_sync: bool,
    /// The phone JID of a person whose keys are not given out.
    keyless: Option<String>,
    /// The phone JIDs of those who can be written to only with their privacy token.
    guarded: Vec<String>,
}

impl State {
    /// The one name for all of a person's JIDs.
    fn person(&self, jid: &str) -> String {
        let jid = stanza::bare(jid);
        self.phones.get(&jid).cloned().unwrap_or(jid)
    }

    fn addressed_to<T: Clone>(&self, chat: &str, log: &[(String, T)]) -> Vec<T> {
        log.iter().filter(|(to, _)| self.person(to) == self.person(chat)).map(|(_, entry)| entry.clone()).collect()
    }
}

impl WhatsApp {
    /// The phone JID of the account that clients are linked to.
    pub const ACCOUNT: &str = "15550100@s.whatsapp.net";
    /// The same account's LID.
    pub const ACCOUNT_LID: &str = "100000000000100@lid";

    /// Starts serving on a free loopback port, with no device linked.
    pub fn start() -> Self {
        let state = Shared::<State>::default();
        let routes = Router::new()
            .route("/ws", get(upgrade))
            .route("/media/{file}", get(media::download))
            .route("/mms/{kind}/{token}", post(media::upload));
        let server = Server::start(routes.with_state(state.clone()));
        state.lock().files.host = server.url().replace("http://", "");
        state.lock().phones.insert(Self::ACCOUNT_LID.to_owned(), Self::ACCOUNT.to_owned());
        Self { state, _server: server }
    }

    /// The WebSocket's URL. Media is served on the same port.
    pub fn url(&self) -> String {
        format!("ws://{}/ws", self.state.lock().files.host)
    }

    /// Scans a QR code with the owner's phone, and returns without waiting for the client to log in.
    ///
    /// Panics unless the client that showed the code is still on the same connection.
    #[track_caller]
    pub fn scan(&self, qr_payload: &str) {
        self.state.lock().scan(qr_payload).expect("a QR code that can be scanned");
    }

    /// Makes every unlinked client show a new QR code at once.
    pub fn offer_new_codes(&self) {
        let clients = &mut self.state.lock().clients;
        clients.values_mut().filter(|client| client.phase == Phase::Unlinked).for_each(Client::offer_codes);
    }

    /// The phone numbers for which a pairing code was requested.
    pub fn pair_code_requests(&self) -> Vec<String> {
        self.state.lock().pair_code_requests.clone()
    }

    /// Whether a client is logged in, has uploaded its keys and has been sent its backlog.
    pub fn is_online(&self) -> bool {
        self.state.lock().is_online()
    }

    /// How many logins have succeeded.
    pub fn logins(&self) -> usize {
        self.state.lock().logins
    }

    /// How many connections have been opened so far. Linking takes two.
    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }

    /// Sends a message and gives its id. It is sent again at every login until the client confirms it.
    pub fn deliver(&self, inbound: Inbound) -> String {
        self.state.lock().deliver(inbound)
    }

    /// How many messages the client has yet to confirm.
    pub fn pending(&self) -> usize {
        self.state.lock().inbox.iter().filter(|delivery| delivery.is_pending()).count()
    }

    /// Encrypts and hosts a file for a message to refer to.
    pub fn media(&self, kind: MediaKind, bytes: &[u8]) -> Media {
        self.state.lock().files.add(kind, bytes).expect("an encrypted file")
    }

    /// How many downloads were requested.
    pub fn downloads(&self) -> usize {
        self.state.lock().files.downloads
    }

    /// Defines a group of the account and `members`. It is addressed by LID if any member is given by LID.
    pub fn group(&self, group: &str, members: &[&str]) {
        self.state.lock().groups.insert(group.to_owned(), members.iter().map(ToString::to_string).collect());
    }

    /// The client's messages to a chat in order of arrival. One that was sent twice shows twice.
    pub fn sent(&self, chat: &str) -> Vec<Sent> {
        let state = self.state.lock();
        state.addressed_to(chat, &state.sent)
    }

    /// The decrypted file that a sent message refers to.
    #[track_caller]
    pub fn upload_of(&self, sent: &Sent) -> Vec<u8> {
        self.state.lock().files.open(&sent.message).expect("the message's file")
    }

    /// All that the client addressed to a chat, acks aside: `message`, `chatstate:composing`, `receipt:read` and so on.
    pub fn stanzas_to(&self, chat: &str) -> Vec<String> {
        let state = self.state.lock();
        state.addressed_to(chat, &state.stanzas)
    }

    /// Each `available` and `unavailable` that the client announced.
    pub fn presences(&self) -> Vec<String> {
        self.state.lock().presences.clone()
    }

    /// Whether the owner's phone rings. It does not after `available` or typing, until the next `unavailable`.
    pub fn phone_rings(&self) -> bool {
        !self.state.lock().is_attended
    }

    /// Has the phone send the history of a chat, which alone tells the client the person's LID and privacy token.
    /// Messages to them that lack the token are then rejected with 463.
    pub fn send_history(&self, phone: &str, lid: &str, old_text: &str) {
        self.state.lock().send_history(phone, lid, old_text);
    }

    /// Answers each sync of the account's settings with a server error.
    pub fn fail_sync(&self) {
        self.state.lock().fails_sync = true;
    }

    /// Gives out no keys for this person's phone, until given `None`.
    pub fn withhold_keys(&self, phone: Option<&str>) {
        self.state.lock().keyless = phone.map(str::to_owned);
    }

    /// Tells the client to slow down, which lengthens its next pause as five failed connections would.
    pub fn throttle(&self) {
        self.state.lock().send(stanza::node("stream:error").attr("code", "429").build());
    }

    /// Closes every connection and lets none be opened, or ends that.
    pub fn set_reachable(&self, is_reachable: bool) {
        self.state.lock().is_unreachable = !is_reachable;
        if !is_reachable {
            self.disconnect();
        }
    }

    /// How many connections were tried while it could not be reached.
    pub fn refused_sockets(&self) -> usize {
        self.state.lock().refused_sockets
    }

    /// Answers the next `times` messages with an error, after any faults that are already planned.
    pub fn reject_sends(&self, times: usize, error_code: u16) {
        self.state.lock().send_faults.push((times, SendFault::Reject(error_code)));
    }

    /// Leaves the next `times` messages unanswered, after any faults that are already planned.
    pub fn swallow_sends(&self, times: usize) {
        self.state.lock().send_faults.push((times, SendFault::Swallow));
    }

    /// Drops the planned faults, which ends one that was planned for `usize::MAX` times.
    pub fn mend(&self) {
        self.state.lock().send_faults.clear();
    }

    /// Closes every connection without giving a reason.
    pub fn disconnect(&self) {
        self.state.lock().clients.clear();
    }

    /// Removes the device on the phone. Its pending messages are dropped, and its keys are refused from now on.
    pub fn log_out(&self) {
        self.state.lock().unlink();
    }

    /// Tells the client that another has logged in with its keys.
    pub fn replace(&self) {
        self.state.lock().expel("replaced");
    }

    /// Fails the logins of linked clients with this reason (402 is a ban, 405 an outdated client), until given `None`.
    pub fn refuse_logins(&self, reason: Option<u16>) {
        self.state.lock().refusal = reason;
    }
}

async fn upgrade(extract::State(state): extract::State<Shared<State>>, request: WebSocketUpgrade) -> Response {
    if state.lock().is_unreachable {
        state.lock().refused_sockets += 1;
        return StatusCode::BAD_GATEWAY.into_response();
    }
    request.on_upgrade(|socket| socket::serve(socket, state))
}
