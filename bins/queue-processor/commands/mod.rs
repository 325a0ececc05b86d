//! Chat commands. They answer at once, with no model call. The table of them is in `shared::protocol::commands`.

mod conversations;
mod knowledge;
mod models;
mod modes;
mod money;
pub mod picker;
mod projects;
mod retry;
mod schedules;
mod sessions;
mod status;
mod upgrade;
mod work;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use shared::protocol::commands::{self as table, Command, Parsed, Spec};
use shared::protocol::message::{Incoming, Kind, LaneId, Outgoing, PromptId, Role};
use shared::store::history::Conversation;

use self::picker::Picker;
use crate::Processor;
use crate::desk::Filed;
use crate::prompts::{self, Prompt, Purpose};

pub struct Call<'a> {
    pub message: &'a Incoming,
    pub lane: LaneId,
    pub arguments: &'a str,
    spec: &'static Spec,
}

impl Call<'_> {
    fn conversation(&self, p: &Processor) -> Result<Conversation> {
        p.desk.history.current_conversation(&self.lane)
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

pub enum Response {
    Text(String),
    /// Something else in the chat says it already.
    Quiet(String),
    File(String, PathBuf),
    Picker(Picker),
    /// This message goes to the agent in the command's place, and the text says so meanwhile.
    Turn(Box<Incoming>, String),
}

impl<T: Into<String>> From<T> for Response {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// Runs the command in a claimed message, and ends that message. The reply takes the place of the prompt `chosen_in`.
pub fn run(p: &mut Processor, filed: &Filed, chosen_in: Option<PromptId>) -> Result<()> {
    let message = &filed.message;
    prompts::close_typed_pickers(p, &message.from)?;
    let reply = match respond(p, message) {
        Ok(Response::Text(text)) => message.respond(Kind::Reply, text),
        Ok(Response::Quiet(text)) => message.respond(Kind::Reply, text).quietly(),
        Ok(Response::File(text, file)) => Outgoing { files: vec![file], ..message.respond(Kind::Reply, text) },
        Ok(Response::Picker(picker)) => {
            let (lane, about, chat) = (message.lane_id(), message.message_id.clone(), message.from.clone());
            prompts::open(p, Prompt { lane, about, chat, purpose: Purpose::Picker(picker) })?;
            message.respond(Kind::Reply, "Answer with a number.").quietly()
        }
        Ok(Response::Turn(instead, note)) => {
            p.desk.queue.publish(Outgoing { prompt_id: chosen_in, ..message.respond(Kind::Notice, note) })?;
            return p.desk.reword(&filed.name, &instead);
        }
        Err(refusal) => message.respond(Kind::Error, format!("{refusal:#}")),
    };
    p.desk.answer(&filed.name, Outgoing { prompt_id: chosen_in, ..reply })
}

fn respond(p: &mut Processor, message: &Incoming) -> Result<Response> {
    let call = match table::parse(&message.message) {
        Parsed::Command(spec, arguments) => Call { message, lane: message.lane_id(), arguments, spec },
        Parsed::Typo(near) => bail!("There is no such command. Did you mean /{}? /help lists them.", near.name()),
        Parsed::Text => bail!("There is no such command. /help lists them."),
    };
    let spec = call.spec;
    ensure!(spec.allows(message.role), "Only the owner can use /{}.", spec.name());
    ensure!(
        spec.needs == Role::Guest || call.is_private(),
        "/{} works only in the owner's private chats.",
        spec.name()
    );
    // "/reset my password" is not meant to forget the conversation.
    if spec.arguments.is_empty()
        && !call.arguments.is_empty()
        && ![Command::Help, Command::Retry].contains(&spec.command)
    {
        return Err(call.misuse());
    }
    let handler = match spec.command {
        Command::Help => status::help,
        Command::Status => status::status,
        Command::Why => status::why,
        Command::Stop => work::stop,
        Command::Retry => retry::retry,
        Command::Queue => work::queue,
        Command::Drop => work::drop_waiting,
        Command::Mode => modes::when_busy,
        Command::Approve => modes::approve,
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
        Command::Cost => money::cost,
        Command::Lift => money::lift,
        Command::Restart | Command::Upgrade => upgrade::hand_off,
        Command::Compact => bail!("/compact runs as a turn."),
    };
    handler(p, &call)
}
