//! What the processor and a driver say to each other.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

use serde_json::Value;
use shared::base::clock::Millis;
use shared::base::text;
use shared::config::settings::Profile;
use shared::protocol::sign_in::Callback;
use shared::protocol::usage::Usage;
use shared::store::history::Model;
use shared::store::skills::Skill;

/// Within a lane's folder, this holds a folder for each conversation of a `command` profile.
pub const COMMAND_FOLDERS: &str = "conversations";

/// Names one attempt at one message, so that results need never be paired with prompts by order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(pub String);

impl Tag {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub String);

#[derive(Debug)]
pub enum Order {
    Prompt(Prompt),
    /// Summarise the context, with this focus.
    Compact(Tag, String),
    Interrupt,
    /// To be answered from the conversation so far, without tools and without joining it.
    SideQuestion(Tag, String),
    /// With the id of a `BackgroundTask`.
    StopTask(String),
    Gate(RequestId, Gate),
    Verdict(RequestId, Verdict),
    Mcp(RequestId, Value),
}

#[derive(Debug)]
pub struct Prompt {
    pub tag: Tag,
    pub blocks: Vec<Block>,
    pub channel: String,
    /// The conversation has earlier turns.
    pub continues: bool,
    pub planning: bool,
    /// Join the running turn instead of waiting for it.
    pub steers: bool,
    /// It takes the place of the user's words. Only Claude Code is given one.
    pub command: Option<AgentCommand>,
}

#[derive(Debug)]
pub enum AgentCommand {
    /// With its arguments.
    Skill(Box<Skill>, String),
    Servers(ServerRequest),
}

/// What the owner wants of the agent's MCP servers.
#[derive(Clone, Debug, PartialEq)]
pub enum ServerRequest {
    List,
    Switch { server: String, on: bool },
    SignIn(String),
    Finish(Callback),
}

impl Prompt {
    /// One of the agent's own commands.
    pub fn bare(tag: Tag, text: &str) -> Self {
        let blocks = vec![Block::Text(text.into())];
        Self { tag, blocks, channel: String::new(), continues: true, planning: false, steers: false, command: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    /// From TinyClaw, not from the user.
    Note(String),
    Text(String),
    Media {
        media_type: &'static str,
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Session(String),
    /// More of the passage that the model is writing.
    Text(String),
    /// That passage, now whole.
    Passage(String),
    /// Why the model has stopped writing, though the turn goes on.
    Break(TextBreak),
    Thinking(String),
    /// A request to the model has failed, and the agent tries it again. Without a status, there was no answer.
    Retrying(Option<u64>),
    /// The agent waits for a `Gate` before it does anything with this call.
    Tool {
        request: RequestId,
        call: ToolCall,
        planning: bool,
    },
    /// What a call has said of its failure. `ToolDone` follows.
    ToolError(String),
    ToolDone {
        call: String,
        failed: bool,
    },
    /// The agent waits for a `Verdict`.
    Ask(RequestId, Ask),
    Withdrawn(RequestId),
    /// A message for TinyClaw's own MCP server, whose answer the agent waits for.
    Mcp(RequestId, Value),
    /// Spent since the last such event.
    Usage(Usage),
    /// Dollars, since the session began.
    SessionCost(f64),
    Models(Vec<Model>),
    /// Something about the agent itself that the owner should know.
    Warning(String),
    /// How much of a subscription's limits is used.
    Windows(Vec<Window>),
    /// The plan's limit is reached, and the vendor bills what is used until it resets.
    ExtraUsage {
        until: Option<Millis>,
    },
    Context {
        used: u64,
        size: Option<u64>,
    },
    Activity(Activity),
    /// All that runs in the background now.
    BackgroundTasks(Vec<BackgroundTask>),
    SideAnswer(Tag, Result<String, String>),
    /// A turn has ended. One that the agent began by itself has no tags.
    End {
        tags: Vec<Tag>,
        outcome: Result<String, Failure>,
        /// As for `Usage`.
        spent: Option<Usage>,
    },
    /// The session that it should continue does not exist.
    SessionLost,
    /// The agent has ended before it was given any message.
    Unusable(Outage),
    Died(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BackgroundTask {
    pub id: String,
    pub description: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub period: Period,
    /// From 0 to 1.
    pub used: f64,
    pub resets_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    FiveHours,
    Week,
}

impl Event {
    /// A figure that the database refuses would end the processor, and every other lane's turn with it.
    pub fn within_reason(self) -> Self {
        const MOST: u64 = 1 << 32;
        match self {
            Self::Usage(usage) => Self::Usage(usage.at_most(MOST)),
            Self::End { tags, outcome, spent } => Self::End { tags, outcome, spent: spent.map(|it| it.at_most(MOST)) },
            Self::Context { used, size } => Self::Context { used: used.min(MOST), size: size.map(|it| it.min(MOST)) },
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextBreak {
    ToolCall,
    OutputLimit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Idle,
    InTurn,
    /// It has commands or subagents running, in a turn or not.
    Background,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Interrupted,
    /// Every message would fail the same way for now.
    Outage(Outage),
    /// The API refused this conversation as it stands.
    Rejected(String),
    /// The model is overloaded or out of reach, or else fails on this very message.
    Down(String),
    Other(String),
}

impl Failure {
    pub fn too_many_steps() -> Self {
        Self::Other("I stopped, as this took more steps than `agent.max_turns` allows. Say “continue” to go on.".into())
    }

    /// For an endpoint's answer that is no outage. Without a status, there was no answer.
    pub fn of_status(profile: &Profile, status: Option<u16>, said: &str) -> Self {
        let (said, name) = (text::excerpt(said, 500), &profile.name);
        let names_model = ["not found", "not exist", "not supported", "invalid model", "unknown model", "access"]
            .iter()
            .any(|sign| said.to_lowercase().contains(sign) && said.to_lowercase().contains("model"));
        match status {
            Some(500..) => Self::Down(format!("The model's servers are overloaded or failing ({said}).")),
            Some(status) if status == 404 || names_model => Self::Other(format!(
                "The endpoint does not know this model or this address ({said}). Pick another with /models, or correct \
                 `model` and `base_url` of the profile `{name}`."
            )),
            Some(400 | 413 | 422) => {
                Self::Rejected(format!("The model refused this request ({said}). /new begins afresh."))
            }
            None if profile.base_url.is_some() => Self::Down(format!(
                "I could not get an answer from the model ({said}). Check that it is up, and `base_url` of the profile \
                 `{name}`."
            )),
            None => Self::Down(format!("I could not get an answer from the model ({said}).")),
            Some(_) => Self::Other(format!("I could not get an answer from the model ({said}).")),
        }
    }
}

/// Texts are the vendor's own words, unless a variant says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    Login,
    /// No credit, or a spending limit. Either lasts until the owner acts, or for weeks.
    Credit(String),
    Limit {
        resets_at: Option<Millis>,
        said: String,
    },
    /// In our words, with the cure.
    Down(String),
    /// The agent is too old. This says so, with the cure.
    Outdated(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
    pub action: Action,
}

/// What a tool call would do. Paths are absolute, with their symlinks resolved.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run {
        command: String,
        unsandboxed: bool,
    },
    Read(PathBuf),
    Search {
        within: PathBuf,
        pattern: String,
    },
    Edit(PathBuf, Change),
    Fetch {
        url: String,
        host: String,
    },
    WebSearch(String),
    Skill(String),
    /// A sandboxed command wants to reach a host.
    Connect(String),
    /// Send a file to the chat.
    Send(PathBuf),
    /// Have a schedule run this command, later and outside the sandbox.
    Check(String),
    /// Let a schedule's runs do this unasked.
    Grant {
        rules: Vec<String>,
        prompt: String,
    },
    /// Replace the heartbeat's checklist with this.
    Checklist(String),
    /// Any other of TinyClaw's own tools, which act only for their lane.
    Own {
        changes: bool,
    },
    /// A tool of an MCP server, which may do anything.
    Foreign,
    /// Changes nothing by itself.
    Other,
}

impl Action {
    pub fn reaches_the_machine(&self) -> bool {
        matches!(self, Self::Run { .. } | Self::Edit(..) | Self::Read(_) | Self::Fetch { .. } | Self::Foreign)
    }

    pub fn fetch(url: &str) -> Self {
        let host = url::Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned));
        Self::Fetch { host: host.unwrap_or_else(|| url.to_owned()), url: url.to_owned() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Whole(String),
    Replace { old: String, new: String, everywhere: bool },
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every one is about a tool")]
pub enum Ask {
    /// `routine` is false if the agent has a reason of its own to ask, such as a file that grants rights.
    Tool {
        call: ToolCall,
        routine: bool,
        /// The beginnings of commands that the agent would have allowed from now on, such as `git push`.
        suggested: Vec<String>,
    },
    Plan(String),
    Questions(Vec<Question>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub text: String,
    /// Labels, each with its description.
    pub options: Vec<(String, String)>,
    pub multiple: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    /// Go on by the agent's own rules, which may yet ask.
    Pass,
    Ask,
    Deny(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// One answer for each question.
    Answers(Vec<String>),
    Deny(String),
}
