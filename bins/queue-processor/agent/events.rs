//! What the processor and a driver say to each other.

use std::path::PathBuf;

use serde_json::Value;
use shared::clock::Millis;
use shared::history::Usage;

/// Names one attempt at one message, so that results need never be paired with prompts by order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(pub String);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub String);

#[derive(Debug)]
pub enum Order {
    Prompt(Prompt),
    /// Summarise the context, with this focus.
    Compact(Tag, String),
    Interrupt,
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
    Text(String),
    Thinking(String),
    /// The agent waits for a `Gate` before it does anything with this call.
    Tool {
        request: RequestId,
        call: ToolCall,
        planning: bool,
    },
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
    Context {
        used: u64,
        size: Option<u64>,
    },
    Activity(Activity),
    /// A turn has ended. One that the agent began by itself has no tags.
    End {
        tags: Vec<Tag>,
        outcome: Result<String, Failure>,
    },
    /// The session that it should continue does not exist.
    SessionLost,
    Died(String),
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
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outage {
    Login,
    Credit,
    Limit { resets_at: Option<Millis> },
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
    /// Any other of TinyClaw's own tools, which act only for their lane.
    Own {
        changes: bool,
    },
    /// A tool of an MCP server, which may do anything.
    Foreign,
    /// Changes nothing by itself.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Whole(String),
    Replace { old: String, new: String, everywhere: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ask {
    /// `routine` is false if the agent has a reason of its own to ask, such as a file that grants rights.
    Tool {
        call: ToolCall,
        routine: bool,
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
