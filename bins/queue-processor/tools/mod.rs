//! TinyClaw's own tools for the agent. They know no provider: a driver only carries MCP messages to `mcp::handle`.

mod history;
pub mod mcp;
mod schedules;
mod sending;

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use shared::base::paths::{expand, resolve};
use shared::protocol::message::{Address, LaneId, MessageId};
use shared::store::history::Conversation;

use crate::Processor;
use crate::agent::Action;

pub const SERVER: &str = "tinyclaw";

/// For whom the agent is working. A tool acts for this lane and in this chat, and takes neither as an argument.
pub struct Caller {
    /// The lane whose agent calls. In a scheduled run, that is not `for_lane`.
    pub lane: LaneId,
    pub for_lane: LaneId,
    pub conversation: Conversation,
    pub chat: Address,
    pub about: MessageId,
}

struct Tool {
    name: &'static str,
    about: &'static str,
    /// Each is a name, a JSON type and a description.
    arguments: &'static [(&'static str, &'static str, &'static str)],
    required: &'static [&'static str],
    run: fn(&mut Processor, &Caller, Value) -> Result<String>,
}

const NAME: (&str, &str, &str) = ("name", "string", "A short name");
const SCHEDULE: &[(&str, &str, &str)] = &[
    NAME,
    ("at", "string", "Once: a delay such as 20m, a local time such as 2027-03-01 09:00, or RFC 3339"),
    ("every", "string", "An interval such as 2h"),
    ("cron", "string", "Five fields, such as 0 9 * * 1-5"),
    ("text", "string", "A plain reminder, sent as it is at no cost. Prefer this"),
    ("prompt", "string", "Work for you to do then, in a fresh conversation, so include all that it needs"),
    ("tz", "string", "An IANA zone, if not the user's"),
    ("expires", "string", "When it ends, in the forms of `at`"),
    ("check", "string", "A shell command to run first; if it prints nothing, the run is skipped. Needs approval"),
    ("continue", "boolean", "Run the prompt in this conversation instead"),
    ("paused", "boolean", ""),
];

const TOOLS: &[Tool] = &[
    Tool {
        name: "create_schedule",
        about: "Sets a reminder or a recurring task that lasts across restarts. Give one of at, every and cron, and one of text and prompt.",
        arguments: SCHEDULE,
        required: &[],
        run: schedules::create,
    },
    Tool {
        name: "list_schedules",
        about: "Lists the reminders and recurring tasks.",
        arguments: &[],
        required: &[],
        run: schedules::list,
    },
    Tool {
        name: "change_schedule",
        about: "Changes the given fields of a schedule. An empty string removes a field.",
        arguments: SCHEDULE,
        required: &["name"],
        run: schedules::change,
    },
    Tool {
        name: "cancel_schedule",
        about: "Deletes a schedule.",
        arguments: &[NAME],
        required: &["name"],
        run: schedules::cancel,
    },
    Tool {
        name: "send_file",
        about: "Sends a file to the chat. One from outside the working directory needs approval.",
        arguments: &[("path", "string", ""), ("caption", "string", "")],
        required: &["path"],
        run: sending::file,
    },
    Tool {
        name: "send_message",
        about: "Sends a message to the chat now, while you go on working. Your final answer is sent anyway.",
        arguments: &[("text", "string", "Markdown")],
        required: &["text"],
        run: sending::message,
    },
    Tool {
        name: "search_history",
        about: "Finds the turns of earlier conversations that have all the words, best first.",
        arguments: &[("words", "string", "")],
        required: &["words"],
        run: history::search,
    },
    Tool {
        name: "recent_history",
        about: "Reads the owner's recent conversations, oldest first.",
        arguments: &[("period", "string", "Such as 7d"), ("after", "string", "Where the last page ended")],
        required: &[],
        run: history::recent,
    },
];

/// What a call would do, for the same approvals as any other tool.
pub fn action(tool: &str, arguments: &Value, folder: &Path) -> Action {
    let text = |field: &str| arguments[field].as_str().filter(|text| !text.is_empty());
    match (tool, text("check")) {
        ("send_file", _) => Action::Send(resolve(&folder.join(expand(Path::new(text("path").unwrap_or_default()))))),
        ("list_schedules" | "send_message" | "search_history" | "recent_history", _) => Action::Own { changes: false },
        (_, Some(check)) => Action::Check(check.to_owned()),
        _ => Action::Own { changes: true },
    }
}

impl Tool {
    fn listing(&self) -> Value {
        let properties =
            self.arguments.iter().map(|(name, kind, about)| (*name, json!({ "type": kind, "description": about })));
        json!({
            "name": self.name,
            "description": self.about,
            "inputSchema": { "type": "object", "properties": properties.collect::<Value>(), "required": self.required },
            // Otherwise Claude Code hides the tool until the model thinks of searching for it.
            "_meta": { "anthropic/alwaysLoad": true },
        })
    }

    /// An argument that is not listed could be one that a schedule's file may have, such as another chat or lane.
    fn call(&self, p: &mut Processor, caller: &Caller, arguments: Value) -> Result<String> {
        for (name, value) in arguments.as_object().into_iter().flatten() {
            let fits = |kind: &str| if kind == "string" { value.is_string() } else { value.is_boolean() };
            let is_listed = self.arguments.iter().any(|(listed, kind, _)| listed == name && fits(kind));
            anyhow::ensure!(is_listed, "`{name}` is not an argument of this tool, or has the wrong type");
        }
        (self.run)(p, caller, arguments)
    }
}
