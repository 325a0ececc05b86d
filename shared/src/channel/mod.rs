//! The channel runtime. A channel says who may write and implements a few operations. Order, retries, pacing,
//! splitting, files, prompts and live progress are done here, once.

mod delivery;
pub mod http;
mod inbound;
pub mod marks;
pub mod markup;
mod numbers;
mod outbox;
mod pace;
mod preview;
mod sent;
mod speech;
pub mod strangers;
pub mod troubles;
pub mod voice;

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
pub use delivery::insist;
pub use inbound::{Attachment, Gather, Part, Received};
pub use pace::Rate;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use speech::VoiceNote;
use tokio::sync::Notify;

use self::inbound::Inbound;
use self::pace::Paces;
use self::sent::SentState;
use crate::channel::markup::{Limits, Styled};
use crate::config::home::Home;
use crate::protocol::message::{Answer, ChatId, Incoming, MessageId, PromptId};

/// What a chat can take.
pub struct Capabilities {
    pub text: Limits,
    pub caption: Limits,
    pub file_bytes: u64,
    /// Without buttons, choices are numbered.
    pub buttons: bool,
    /// When a turn first shows its progress, and the least time between two updates.
    pub preview_after: Duration,
    pub preview_every: Duration,
    /// Chats that name the same pool share these rates, as the topics of one group do.
    pub pool: String,
    pub rates: &'static [Rate],
}

/// A channel's own id for a message that it has sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteId(pub String);

/// One message in a chat.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Post {
    pub text: Styled,
    pub buttons: Vec<(String, Tap)>,
    /// Must not ring the phone.
    pub silent: bool,
    /// The same each time that this is tried, also after a restart, for services that can tell a repeat by it.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tap {
    /// Counts from 1.
    Choice(PromptId, usize),
    Stop(MessageId),
    /// An offer, with its command.
    Command(String),
}

impl Tap {
    pub fn encode(&self) -> String {
        match self {
            Self::Choice(prompt, choice) => format!("{choice}:{prompt}"),
            Self::Stop(message) => format!("stop:{message}"),
            Self::Command(command) => format!("do:{command}"),
        }
    }

    pub fn decode(data: &str) -> Option<Self> {
        match data.split_once(':')? {
            ("stop", message) => Some(Self::Stop(message.into())),
            ("do", command) => Some(Self::Command(command.into())),
            (choice, prompt) => Some(Self::Choice(prompt.into(), choice.parse().ok()?)),
        }
    }

    /// Makes `message` say this.
    pub fn apply_to(self, message: &mut Incoming) {
        match self {
            Self::Choice(prompt_id, choice) => {
                (message.message, message.answer) =
                    (choice.to_string(), Some(Answer { prompt_id, choice: Some(choice) }));
            }
            Self::Command(command) => message.message = command,
            Self::Stop(running) => message.message = format!("/drop id:{running}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("the service has asked to wait {0:?}")]
    RetryAfter(Duration),
    /// Worth trying again.
    #[error("{0}")]
    Transient(String),
    /// The same text may pass without its styles.
    #[error("{0}")]
    Markup(String),
    #[error("{0}")]
    Refused(String),
}

pub type Sent<T = ()> = Result<T, SendError>;

// Channels run on one thread, so their futures need not be `Send`.
#[allow(async_fn_in_trait)]
pub trait Channel: 'static {
    const NAME: &str;
    /// What it needs to download a file.
    type Source: Clone + Serialize + DeserializeOwned;

    fn capabilities(&self, chat: &ChatId) -> Capabilities;
    /// Nothing is sent to a chat that may not write.
    fn admits(&self, chat: &ChatId) -> bool;

    async fn send(&self, chat: &ChatId, post: &Post) -> Sent<RemoteId>;
    /// The post's text is the caption.
    async fn send_file(&self, chat: &ChatId, file: &Path, post: &Post) -> Sent;
    async fn edit(&self, chat: &ChatId, id: &RemoteId, post: &Post) -> Sent;
    async fn delete(&self, chat: &ChatId, id: &RemoteId) -> Sent;
    async fn show_typing(&self, chat: &ChatId) -> Sent;
    async fn fetch(&self, source: &Self::Source) -> Sent<Vec<u8>>;

    async fn remove_buttons(&self, _chat: &ChatId, _id: &RemoteId) -> Sent {
        Ok(())
    }

    /// It must not ring the phone, as its text has.
    async fn send_voice(&self, _chat: &ChatId, _note: &VoiceNote) -> Sent {
        Err(SendError::Refused("this chat app does not take voice notes".into()))
    }

    /// A reply as one natively formatted message, if the channel has such and the reply is fit for one.
    fn as_rich(&self, _markdown: &str) -> Option<String> {
        None
    }

    /// If this is refused, the reply goes the usual way.
    async fn send_rich(&self, _chat: &ChatId, _rich: &str) -> Sent {
        Err(SendError::Refused("there are no rich messages here".into()))
    }

    /// Shows progress as a draft that vanishes by itself. False if that cannot be done.
    async fn show_draft(&self, _chat: &ChatId, _draft: u32, _text: &Styled) -> Sent<bool> {
        Ok(false)
    }
}

pub struct Runtime<C: Channel> {
    pub channel: C,
    home: Home,
    sent: SentState,
    paces: Paces,
    inbound: Inbound<C::Source>,
    more_to_speak: Notify,
}

impl<C: Channel> Runtime<C> {
    pub fn new(home: &Home, channel: C) -> Result<Rc<Self>> {
        let (sent, inbound) = (SentState::open(home, C::NAME), Inbound::open(home, C::NAME)?);
        Ok(Rc::new(Self {
            channel,
            home: home.clone(),
            sent,
            paces: Paces::default(),
            inbound,
            more_to_speak: Notify::new(),
        }))
    }

    /// Delivers replies, shows progress and completes received messages. It ends only with an error of the disk.
    pub async fn run(self: &Rc<Self>) -> Result<()> {
        tokio::try_join!(outbox::run(self), preview::run(self), inbound::run(self), speech::run(self)).map(drop)
    }
}
