//! The two JSON shapes of the queue. They are public and stable: `docs/queue.md` describes each field.

mod ids;
mod lenient;

use std::path::PathBuf;

pub use ids::{ChatId, LaneId, MessageId, PromptId};
pub use lenient::{Malformed, parse, sender_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::clock::{self, Millis};

pub const MAX_TEXT_BYTES: usize = 1 << 20;
pub const MAX_FILE_BYTES: u64 = 8 << 20;

/// Begins every request for approval, and is taken out of whatever a model writes.
pub const PROMPT_MARK: &str = "🔐";

/// Begins every question of the agent's.
pub const QUESTION_MARK: &str = "❓";

/// The mark gives way to one of the same length, so that places in the text stay where they are.
pub fn without_prompt_mark(text: &str) -> String {
    text.replace(PROMPT_MARK, "🔒")
}

/// Where replies go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    pub channel: String,
    #[serde(default)]
    pub chat_id: ChatId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub abilities: Abilities,
}

/// What a chat can do. The processor asks this, and never which channel it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Abilities {
    /// Choices come back in `answer`, so a number that somebody types is an ordinary message.
    pub answers: bool,
    /// The chat ends with its reply, as that of `tinyclaw send` does.
    pub fleeting: bool,
    /// Nobody is there to answer a prompt.
    pub unattended: bool,
}

impl Address {
    pub fn new(channel: &str, chat: impl Into<ChatId>) -> Self {
        Self { channel: channel.to_owned(), chat_id: chat.into(), abilities: Abilities::default() }
    }

    pub fn is_same_chat(&self, other: &Self) -> bool {
        self.channel == other.channel && self.chat_id == other.chat_id
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Owner,
    Guest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Incoming {
    #[serde(flatten)]
    pub from: Address,
    #[serde(default)]
    pub sender: String,
    #[serde(default)]
    pub sender_id: String,
    pub message: String,
    #[serde(default)]
    pub timestamp: Millis,
    #[serde(default)]
    pub message_id: MessageId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lane: String,
    /// One of the owner's named agents, or `main`. By default, the one that its chat has been switched to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<PathBuf>,
    #[serde(default)]
    pub role: Role,
    /// Others read along, so the lane is confined even when the owner writes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: bool,
    /// Nobody waits for this: people go first, it has a cap of its own, and its prompts go to the owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub background: bool,
    /// When it was written, if the chat service says so. `timestamp` is when it arrived.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent_at: Option<Millis>,
    /// It runs in a copy of the conversation, beside whatever else runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alongside: bool,
    /// Nothing changes until the owner has approved a plan for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: bool,
    /// Its sender said it, in a voice note.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spoken: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<Answer>,
    /// A new wording for an earlier message, which counts if that one still waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: Option<MessageId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<Job>,
    /// Deliver this very text, with no model call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relay: Option<Relay>,
}

/// How a scheduled run or a heartbeat is to be carried out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    /// The lane that it works for, and the chat that its tools send to.
    pub for_lane: LaneId,
    pub to: Option<Address>,
    /// In a conversation of its own, with this profile and project.
    pub fresh: bool,
    pub profile: Option<String>,
    pub model: Option<String>,
    pub project: Option<PathBuf>,
    /// Rules for what it may do unasked.
    pub allow: Vec<String>,
    /// It is a heartbeat: it waits for the owner's lane to be idle, and gives way to a person.
    pub yields: bool,
    /// It only finds out whether the model can be reached again.
    pub probe: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Relay {
    /// By default, the owner's last chat.
    pub to: Option<Address>,
    pub footer: Option<String>,
    pub offers: Vec<Offer>,
    /// It is a reminder of these words, and gets the buttons that put it off.
    pub reminder: Option<String>,
    /// The lane whose conversation is told of it. By default, the one that writes in that chat.
    pub lane: Option<LaneId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub prompt_id: PromptId,
    /// Counts from 1. Without it, `message` is the answer.
    pub choice: Option<usize>,
}

impl Incoming {
    /// A message sent now, with a new id.
    pub fn new(from: Address, message: impl Into<String>) -> Self {
        let (timestamp, message_id) = (clock::rising_micros() / 1000, MessageId::random());
        Self { from, message: message.into(), timestamp, message_id, ..Self::default() }
    }

    /// Guests and groups get lanes apart from the owner's, whatever name they ask for.
    pub fn lane_id(&self) -> LaneId {
        let name = Some(self.lane.trim()).filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case(LaneId::MAIN));
        match (self.role == Role::Guest || self.group, name) {
            (false, name) => {
                LaneId::owners(name.unwrap_or(LaneId::MAIN)).with_agent(self.agent.as_deref().map(str::trim))
            }
            (true, Some(name)) => LaneId::confined(name),
            (true, None) => LaneId::confined(&format!("{}-{}", self.from.channel, self.from.chat_id)),
        }
    }

    /// The owner's message, for this very lane.
    pub fn in_lane(self, lane: &LaneId) -> Self {
        let agent = Some(lane.agent().unwrap_or(LaneId::MAIN).to_owned());
        Self { lane: lane.name().replace("%2F", "/"), agent, group: lane.is_confined(), ..self }
    }

    /// The owner may stop or drop anybody's message, and a guest only their own.
    pub fn may_cancel(&self, other: &Self) -> bool {
        self.role == Role::Owner || (other.role == Role::Guest && other.sender_id == self.sender_id)
    }

    pub fn yields(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.yields)
    }

    pub fn is_probe(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.probe)
    }

    pub fn respond(&self, kind: Kind, message: impl Into<String>) -> Outgoing {
        Outgoing {
            sender: self.sender.clone(),
            sender_id: self.sender_id.clone(),
            message_id: self.message_id.clone(),
            original_message: self.message.clone(),
            agent: self.lane_id().agent().map(str::to_owned),
            ..Outgoing::new(self.from.clone(), kind, message)
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Reply,
    Error,
    #[default]
    Notice,
    Prompt,
}

impl Kind {
    /// Every message ends in exactly one of these.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Reply | Self::Error)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outgoing {
    #[serde(flatten)]
    pub to: Address,
    #[serde(default)]
    pub sender: String,
    #[serde(default)]
    pub sender_id: String,
    #[serde(default)]
    pub message_id: MessageId,
    #[serde(default)]
    pub kind: Kind,
    /// Markdown.
    pub message: String,
    #[serde(default)]
    pub original_message: String,
    #[serde(default)]
    pub timestamp: Millis,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<PathBuf>,
    /// The named agent that it is from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// Where it is from, if that is not the chat's usual conversation: a project or a background task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub heading: Option<String>,
    /// Tokens, cost and time, for a chat to show under the reply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub footer: Option<String>,
    /// On a prompt, its id. On anything else, the prompt that is now spent and that this takes the place of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_id: Option<PromptId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub choices: Vec<String>,
    /// The prompt also takes an answer in the user's own words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub free_answer: bool,
    /// On a prompt: the agent waits for the answer, which it does not for a list to pick from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocking: Option<bool>,
    /// Worth posting, but must not ring the phone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silent: bool,
    /// A voice note with its words is to follow it, where the chat has such.
    #[serde(default, skip_serializing_if = "is_default")]
    pub speak: bool,
    /// Tells a person nothing new, so a chat need not post it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quiet: bool,
    /// What the reader may want to do next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offers: Vec<Offer>,
}

/// A button that sends a command. Unlike a prompt's choice it has no state, so it blocks nothing and lasts for ever.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub label: String,
    /// It must fit a button's data: 60 bytes.
    pub command: String,
}

impl Offer {
    pub fn new(label: impl Into<String>, command: impl Into<String>) -> Self {
        Self { label: label.into(), command: command.into() }
    }
}

impl Outgoing {
    pub fn new(to: Address, kind: Kind, message: impl Into<String>) -> Self {
        let sender_id = to.chat_id.to_string();
        Self { to, sender_id, kind, message: message.into(), ..Self::default() }
    }

    pub fn quietly(self) -> Self {
        Self { quiet: true, ..self }
    }

    pub fn is_request(&self) -> bool {
        // The first release wrote no `blocking`.
        let is_marked = || self.message.starts_with(PROMPT_MARK) || self.message.starts_with(QUESTION_MARK);
        self.kind == Kind::Prompt && self.blocking.unwrap_or_else(is_marked)
    }

    /// The text under its heading, with a sign before an error that has none of its own.
    pub fn headed(&self) -> String {
        let is_bare_error = self.kind == Kind::Error && self.message.starts_with(char::is_alphanumeric);
        let origin: Vec<_> =
            self.agent.iter().chain(&self.heading).map(|part| crate::base::text::literal(part)).collect();
        // A request must begin with its mark, and says by itself who asks.
        let has_heading = !origin.is_empty() && self.kind != Kind::Prompt;
        let heading = if has_heading { format!("**{}**\n\n", origin.join(" · ")) } else { String::new() };
        format!("{heading}{}{}", if is_bare_error { "⚠️ " } else { "" }, self.message)
    }

    /// The offers as one line, for a chat without buttons. It leaves out the commands that the text explains.
    pub fn offers_in_words(&self) -> Option<String> {
        let is_explained =
            |offer: &&Offer| offer.command.split(' ').next().is_some_and(|name| self.message.contains(name));
        let others = self.offers.iter().filter(|offer| !is_explained(offer));
        // Without the id of a message, a command means the last one.
        let line: Vec<_> =
            others.map(|it| format!("{}: {}", it.label, it.command.split(" id:").next().unwrap_or_default())).collect();
        (!line.is_empty()).then(|| line.join(" · "))
    }

    /// The choices as lines, for a chat without buttons.
    pub fn numbered_choices(&self) -> String {
        self.choices.iter().zip(1..).map(|(label, number)| format!("{number}. {label}\n")).collect()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
