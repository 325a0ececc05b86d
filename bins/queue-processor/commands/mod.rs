//! Chat commands. They answer at once, with no model call. The table of them is in `shared::protocol::commands`.

mod agents;
pub mod changes;
mod conversations;
mod help;
mod jobs;
mod knowledge;
mod models;
mod modes;
mod money;
mod projects;
mod remind;
mod retry;
mod schedules;
mod sessions;
mod settings;
mod status;
mod upgrade;
mod work;

use crate::worker_id::WorkerId;
use shared::protocol::message::Offer;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use shared::protocol::commands::{Command, Spec};
use shared::protocol::message::{Address, Incoming, LaneId, Role};
use shared::store::history::Conversation;

use crate::lanes::{Stop, Turn, Waiting};
use crate::prompts::Picker;
use crate::store::Store;
use crate::view::StateView;

struct Call<'a> {
    state: StateView<'a>,
    message: &'a Incoming,
    lane: LaneId,
    spec: &'static Spec,
    arguments: &'a str,
}

impl<'a> Call<'a> {
    fn store(&self) -> &'a Store {
        self.state.store
    }

    fn conversation(&self) -> Result<Conversation> {
        self.store().history.current_conversation(&self.lane)
    }

    /// The turn that the caller most likely means: the current conversation's, or else another of the lane's.
    fn turn(&self) -> Result<Option<(&'a WorkerId, &'a Turn)>> {
        let current = self.store().history.lane(&self.lane)?.conversation;
        let here = self.state.lanes.turns().filter(|(id, _)| id.lane == self.lane);
        Ok(here.min_by_key(|(id, turn)| (Some(id.conversation) != current, turn.is_alongside(), turn.age())))
    }

    /// The first argument in lower case, and the others.
    fn subcommand(&self) -> (String, &str) {
        let (first, rest) = self.arguments.split_once(char::is_whitespace).unwrap_or((self.arguments, ""));
        (first.to_lowercase(), rest.trim())
    }

    fn misuse(&self) -> anyhow::Error {
        anyhow::anyhow!("Use it like this: `{}`", self.spec.usage())
    }

    /// In a group, even the owner's commands must not show the owner's things.
    fn is_private(&self) -> bool {
        !self.lane.is_confined()
    }
}

pub struct Response {
    pub reply: Reply,
    /// The dispatcher carries these out, in order, before the reply leaves.
    pub effects: Vec<Effect>,
}

pub enum Reply {
    Text(String),
    /// Something else in the chat says it already.
    Quiet(String),
    /// It is about the chat, and does not carry the name of the agent that the chat was with.
    FromNoAgent(String),
    Offering(String, Vec<Offer>),
    File(String, PathBuf),
    Picker(Picker),
    /// This message goes to the agent in the command's place, and the text says so meanwhile.
    Turn(Box<Incoming>, String),
    /// The reply comes once this has been done, which may take a while.
    Changes(Box<changes::Request>),
    /// The reply is the agent's answer to this.
    SideQuestion(String),
    /// The reply is the outcome of `tinyclaw doctor`.
    Checks,
}

pub enum Effect {
    Interrupt(WorkerId, Stop),
    ReleaseAgent(WorkerId),
    /// With the id of one of its agent's background tasks.
    StopTask(WorkerId, String),
    Steer(WorkerId, Box<Waiting>),
    RunAlongside(WorkerId, Box<Waiting>),
    DropWaiting {
        file: String,
        quiet: bool,
    },
    Delete(Box<Conversation>),
    SettleBacklog {
        chat: Address,
        run: bool,
    },
    /// Try the profiles that are on hold now.
    RetryHeld,
    /// Ask again about a project that the owner has turned down.
    ForgetDeclined(LaneId),
    Enqueue(Box<Incoming>),
}

impl Response {
    fn with(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        Self { reply, effects: Vec::new() }
    }
}

impl From<Picker> for Response {
    fn from(picker: Picker) -> Self {
        Reply::Picker(picker).into()
    }
}

impl From<String> for Response {
    fn from(text: String) -> Self {
        Reply::Text(text).into()
    }
}

impl From<&str> for Response {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// An error is in words for the chat.
pub fn respond(state: StateView, message: &Incoming, spec: &'static Spec, arguments: &str) -> Result<Response> {
    let call = Call { state, message, lane: message.lane_id(), spec, arguments };
    ensure!(spec.allows(message.role), "Only the owner can use /{}.", spec.name());
    ensure!(
        spec.needs == Role::Guest || call.is_private(),
        "/{} works only in the owner's private chats.",
        spec.name()
    );
    // "/reset my password" is not meant to forget the conversation.
    if spec.arguments.is_empty()
        && !call.arguments.is_empty()
        && ![Command::Start, Command::Retry].contains(&spec.command)
    {
        return Err(call.misuse());
    }
    let handler = match spec.command {
        Command::Start => help::welcome,
        Command::Help => help::help,
        Command::Status => status::status,
        Command::Why => status::why,
        Command::Stop => work::stop,
        Command::Retry => retry::retry,
        Command::Queue => work::queue,
        Command::Drop => work::drop_waiting,
        Command::Btw => jobs::side_question,
        Command::Bg => jobs::in_background,
        Command::Jobs => jobs::list,
        Command::Mode => modes::when_busy,
        Command::Approve => modes::approve,
        Command::Plan => modes::plan,
        Command::Diff | Command::Undo | Command::Redo => changes::request,
        Command::Prompt => modes::instructions,
        Command::New | Command::Reset => conversations::begin,
        Command::Tasks | Command::Resume => conversations::resume,
        Command::Rename => conversations::rename,
        Command::Delete => conversations::delete,
        Command::Export => conversations::export,
        Command::Context => conversations::context,
        Command::Projects | Command::Project => projects::project,
        Command::Bind => projects::bind,
        Command::Unbind => projects::unbind,
        Command::Sessions => sessions::list,
        Command::Switch => sessions::switch,
        Command::Continue => sessions::continue_newest,
        Command::Schedules => schedules::pick,
        Command::Cron => schedules::cron,
        Command::Search => knowledge::search,
        Command::Skills => knowledge::skills,
        Command::Models | Command::Model => models::model,
        Command::Agents | Command::Agent => agents::agent,
        Command::Remind => remind::remind,
        Command::Config => settings::config,
        Command::Doctor => settings::doctor,
        Command::Guests => settings::guests,
        Command::Usage => money::usage,
        Command::Cost => money::cost,
        Command::Lift => money::lift,
        Command::Restart | Command::Upgrade => upgrade::hand_off,
        Command::Compact | Command::Mcp => {
            bail!("/{} cannot be run from here. Type it as a message of its own.", spec.name())
        }
    };
    handler(&call)
}
