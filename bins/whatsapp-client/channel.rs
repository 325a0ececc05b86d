//! WhatsApp's send operations and its table of capabilities.

use shared::channel::VoiceNote;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use whatsapp_rust::media::AudioOptions;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shared::channel::markup::Limits;
use shared::channel::{Capabilities, Channel, Post, Rate, RemoteId, SendError, Sent};
use shared::config::channels::whatsapp;
use shared::config::home::Home;
use shared::config::state;
use shared::protocol::message::ChatId;
use shared::store::files;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use whatsapp_rust::download::MediaType;
use whatsapp_rust::media::{self, DocumentOptions, ImageOptions};
use whatsapp_rust::prelude::{Client, Jid, MessageBuilderExt, SendOptions, Server, wa};
use whatsapp_rust::types::message::MessageSource;
use whatsapp_rust::{ErrorChainExt, RevokeType, UploadOptions};

use crate::access::{self, CHANNEL, Person};
use crate::content::Media;
use crate::format;
use crate::outgoing::Outgoing;
use crate::presence::Presence;

/// WhatsApp publishes no rates, and restricts accounts that write like machines.
const RATES: &[Rate] = &[Rate(3, Duration::from_secs(3)), Rate(30, Duration::from_secs(60))];
const ACK_PATIENCE: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const TIMERS: &str = "whatsapp-timers.json";

/// For how many seconds each chat keeps its messages, if they disappear.
#[derive(Default, Serialize, Deserialize)]
struct Timers {
    chats: BTreeMap<ChatId, u32>,
}

pub struct WhatsApp {
    home: Home,
    pub client: Arc<Client>,
    pub presence: Presence,
    pub settings: RefCell<whatsapp::WhatsApp>,
    online: watch::Sender<bool>,
    /// By message id. Each is told the server's error, if there is one.
    awaiting_ack: RefCell<HashMap<String, oneshot::Sender<Option<String>>>>,
    timers: RefCell<Timers>,
}

impl WhatsApp {
    pub fn new(home: &Home, client: Arc<Client>, settings: &whatsapp::WhatsApp) -> Self {
        let (settings, timers) =
            (settings.clone().into(), RefCell::new(state::read(&home.state(TIMERS)).unwrap_or_default()));
        Self {
            home: home.clone(),
            presence: Presence::new(Arc::clone(&client)),
            client,
            settings,
            online: watch::Sender::new(false),
            awaiting_ack: RefCell::default(),
            timers,
        }
    }

    pub fn account(&self) -> Person {
        Person::known_as([self.client.pn(), self.client.lid()].into_iter().flatten())
    }

    pub fn is_online(&self) -> bool {
        *self.online.borrow()
    }

    pub fn set_online(&self, online: bool) {
        self.online.send_replace(online);
        if !online {
            self.awaiting_ack.borrow_mut().clear();
        }
    }

    /// Goes by the id alone, as a chat may be acknowledged under its other address.
    pub fn acknowledged(&self, id: &str, error: Option<String>) {
        if let Some(sender) = self.awaiting_ack.borrow_mut().remove(id) {
            let _ = sender.send(error);
        }
    }

    pub fn note_timer(&self, chat: &ChatId, seconds: Option<u32>) -> Result<()> {
        let (mut timers, seconds) = (self.timers.borrow_mut(), seconds.filter(|seconds| *seconds > 0));
        let before = match seconds {
            Some(seconds) => timers.chats.insert(chat.clone(), seconds),
            None => timers.chats.remove(chat),
        };
        if before == seconds { Ok(()) } else { state::write(&self.home, &self.home.state(TIMERS), &*timers) }
    }

    pub async fn react(&self, source: &MessageSource, id: &str) {
        let (chat, participant) = (source.chat.to_non_ad(), source.is_group.then(|| source.sender.to_non_ad_string()));
        let key = wa::MessageKey {
            remote_jid: Some(chat.to_string()),
            from_me: Some(source.is_from_me),
            id: Some(id.into()),
            participant,
        };
        let _ = self.call_with_keys(self.client.send_reaction(chat, key, "👀")).await;
    }

    /// For a call that encrypts. The library saves new keys a moment late: were they used and then lost in a crash, the
    /// phone would go on with keys that we do not have.
    async fn call_with_keys<T, E: Into<anyhow::Error>>(&self, call: impl Future<Output = Result<T, E>>) -> Sent<T> {
        let with_keys = async {
            self.client.flush_pending_signal_state().await?;
            call.await.map_err(Into::<anyhow::Error>::into)
        };
        self.call(CALL_TIMEOUT, with_keys).await
    }

    /// Waits to be online first, however long that takes.
    async fn call<T, E: Into<anyhow::Error>>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, E>>,
    ) -> Sent<T> {
        let _ = self.online.subscribe().wait_for(|online| *online).await;
        let outcome = timeout(limit, Box::pin(call))
            .await
            .map_err(|_| SendError::Transient("WhatsApp did not answer in time".into()))?;
        outcome.map_err(Into::into).map_err(|error: anyhow::Error| {
            let cause: &(dyn std::error::Error + 'static) = error.as_ref();
            let code = cause.server_rejection().map(|it| it.code).or(cause.http_status());
            let is_invalid = matches!(error.downcast_ref(), Some(whatsapp_rust::SendError::InvalidRequest(_)));
            // A media token that has expired is 401, and is renewed.
            let is_lasting =
                is_invalid || code.is_some_and(|code| (400..500).contains(&code) && ![401, 408, 429].contains(&code));
            if is_lasting {
                SendError::Refused(format!("{error:#}"))
            } else {
                SendError::Transient(format!("{error:#}"))
            }
        })
    }

    /// The library leaves out a phone for which it has no keys, and the server acknowledges the message all the same.
    async fn ensure_keys_of(&self, phone: &Jid) -> Result<()> {
        let signal = self.client.signal();
        if phone.server != Server::Group && !signal.validate_session(phone).await? {
            signal.assert_sessions(std::slice::from_ref(phone)).await?;
            ensure!(signal.validate_session(phone).await?, "WhatsApp has given out no keys for that phone");
        }
        Ok(())
    }

    /// The library reports success even for a message that the server rejects, so only the server's ack counts.
    async fn post(&self, chat: &ChatId, key: &str, message: wa::Message) -> Sent<RemoteId> {
        let id = wire_id(key);
        let mut options = SendOptions::default().with_message_id(&id);
        options.ephemeral_expiration = self.timers.borrow().chats.get(chat).copied();
        let (to, (ack, acknowledged)) = (jid(chat)?, oneshot::channel());
        self.call(CALL_TIMEOUT, self.ensure_keys_of(&to)).await?;
        let send = async {
            self.awaiting_ack.borrow_mut().insert(id.clone(), ack);
            self.client.send_message_with_options(to, message, options).await
        };
        self.call_with_keys(send).await?;
        match timeout(ACK_PATIENCE, acknowledged).await {
            Ok(Ok(None)) => Ok(RemoteId(id)),
            Ok(Ok(Some(code))) => Err(rejection(&code)),
            _ => Err(SendError::Transient("WhatsApp did not acknowledge the message".into())),
        }
    }
}

impl Channel for WhatsApp {
    const NAME: &str = CHANNEL;
    type Source = Media;

    fn capabilities(&self, chat: &ChatId) -> Capabilities {
        Capabilities {
            // WhatsApp takes far more, but phones fold it away.
            text: Limits { length: 4000, spans: usize::MAX },
            caption: Limits { length: 900, spans: 20 },
            file_bytes: files::MAX_BYTES,
            buttons: false,
            // No message is silent here, and a deleted one leaves a trace.
            preview_after: Duration::from_secs(20),
            preview_every: Duration::from_secs(45),
            pool: chat.to_string(),
            rates: RATES,
        }
    }

    fn admits(&self, chat: &ChatId) -> bool {
        chat.as_str()
            .parse()
            .is_ok_and(|chat| access::may_be_written_to(&self.settings.borrow(), &self.account(), &chat))
    }

    async fn send(&self, chat: &ChatId, post: &Post) -> Sent<RemoteId> {
        self.post(chat, &post.key, wa::Message::text(format::render(&post.text))).await
    }

    async fn send_file(&self, chat: &ChatId, file: &Path, post: &Post) -> Sent {
        let bytes = read(file)?;
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (file_name, caption) = (Some(name.clone()), Some(format::render(&post.text)));
        let upload =
            |bytes, kind| self.call(TRANSFER_TIMEOUT, self.client.upload(bytes, kind, UploadOptions::default()));
        let outgoing = tokio::task::spawn_blocking(move || Outgoing::of(&name, bytes)).await;
        let message = match outgoing.map_err(|error| SendError::Refused(error.to_string()))? {
            Outgoing::Jpeg(bytes) => media::image_message(
                upload(bytes, MediaType::Image).await?,
                ImageOptions { caption, ..Default::default() },
            ),
            Outgoing::Document { bytes, mimetype } => {
                let options =
                    DocumentOptions { caption, mimetype: Some(mimetype.into()), file_name, ..Default::default() };
                media::document_message(upload(bytes, MediaType::Document).await?, options)
            }
        };
        self.post(chat, &post.key, message).await.map(drop)
    }

    async fn send_voice(&self, chat: &ChatId, note: &VoiceNote) -> Sent {
        let upload = self.client.upload(read(&note.file)?, MediaType::Audio, UploadOptions::default());
        let options = AudioOptions { ptt: Some(true), duration_seconds: Some(note.seconds), ..Default::default() };
        let message = media::audio_message(self.call(TRANSFER_TIMEOUT, upload).await?, options);
        self.post(chat, &note.key, message).await.map(drop)
    }

    async fn edit(&self, chat: &ChatId, id: &RemoteId, post: &Post) -> Sent {
        self.call_with_keys(self.client.edit_message(jid(chat)?, &id.0, wa::Message::text(format::render(&post.text))))
            .await
            .map(drop)
    }

    async fn delete(&self, chat: &ChatId, id: &RemoteId) -> Sent {
        self.call_with_keys(self.client.revoke_message(jid(chat)?, &id.0, RevokeType::Sender)).await
    }

    async fn show_typing(&self, chat: &ChatId) -> Sent {
        if self.is_online() { self.call(CALL_TIMEOUT, self.presence.show_typing(jid(chat)?)).await } else { Ok(()) }
    }

    async fn fetch(&self, media: &Media) -> Sent<Vec<u8>> {
        if media.size > files::MAX_BYTES {
            return Err(SendError::Refused("it is too big, as the limit is 100 MB".into()));
        }
        // The error's own words could hold the address, and with it a token.
        let downloaded = self.call(TRANSFER_TIMEOUT, self.client.download(&media.download())).await;
        downloaded.map_err(|_| SendError::Transient("the download from WhatsApp failed".into()))
    }
}

fn jid(chat: &ChatId) -> Sent<Jid> {
    chat.as_str().parse().map(|id| access::jid_of(&id)).map_err(|error| SendError::Refused(format!("{error}")))
}

fn read(file: &Path) -> Sent<Vec<u8>> {
    std::fs::read(file).map_err(|error| SendError::Refused(format!("cannot read {}: {error}", file.display())))
}

/// An id of the usual form that is the same for every try at one message, so that phones can drop a repeat. It ends in
/// a checksum, by which the assistant's voice notes are known, as those cannot carry its mark.
fn wire_id(key: &str) -> String {
    let start = format!("3EB0{}", hash(key, 6));
    format!("{start}{}", hash(&start, 3))
}

pub fn is_assistants(id: &str) -> bool {
    id.split_at_checked(16).is_some_and(|(start, checksum)| checksum == hash(start, 3))
}

fn hash(text: &str, bytes: usize) -> String {
    hex::encode_upper(&Sha256::digest(text)[..bytes])
}

fn rejection(code: &str) -> SendError {
    match code.parse() {
        Ok(429) => SendError::RetryAfter(Duration::from_secs(60)),
        Ok(500..) => SendError::Transient(format!("WhatsApp failed with error {code}")),
        Ok(463) => SendError::Refused(
            "WhatsApp does not let this account start that chat (error 463); ask the person to write to you first"
                .into(),
        ),
        _ => SendError::Refused(format!("WhatsApp rejected it with error {code}")),
    }
}
