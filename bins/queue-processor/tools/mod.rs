//! TinyClaw's own tools for the agent. They know no provider: a driver only carries their MCP messages.

mod history;
pub mod mcp;
mod schedules;
mod sending;
mod upkeep;

use crate::worker_id::WorkerId;
use anyhow::{Context, Result};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use shared::protocol::message::{Address, LaneId, MessageId, Outgoing};
use shared::store::history::Conversation;

use crate::store::Store;
use crate::view::StateView;

const TOOLS: &[Entry] = &[
    Entry::of::<schedules::Create>(),
    Entry::of::<schedules::List>(),
    Entry::of::<schedules::Change>(),
    Entry::of::<schedules::Cancel>(),
    Entry::of::<sending::SendFile>(),
    Entry::of::<sending::SendMessage>(),
    Entry::of::<history::Search>(),
    Entry::of::<history::Recent>(),
    Entry::of::<upkeep::ReadChecklist>(),
    Entry::of::<upkeep::ChangeChecklist>(),
    Entry::of::<upkeep::CheckHealth>(),
];

/// For whom the agent is working. A tool acts for this lane and in this chat, and takes neither as an argument.
pub struct Caller<'a> {
    state: StateView<'a>,
    /// The lane whose agent calls. In a scheduled run, that is not `for_lane`.
    lane: LaneId,
    for_lane: LaneId,
    conversation: Conversation,
    chat: Address,
    about: MessageId,
}

impl<'a> Caller<'a> {
    pub fn new(state: StateView<'a>, worker: &WorkerId) -> Result<Self> {
        let WorkerId { lane, conversation } = worker;
        let job = state.lanes.turn(worker).and_then(|turn| turn.messages().find_map(|message| message.job.clone()));
        let audience = state.audience(worker)?;
        Ok(Self {
            state,
            lane: lane.clone(),
            for_lane: job.as_ref().map_or_else(|| lane.clone(), |job| job.for_lane.clone()),
            conversation: state.store.history.conversation(*conversation)?.context("the conversation is gone")?,
            chat: job.and_then(|job| job.to).unwrap_or(audience.chat),
            about: audience.about,
        })
    }

    pub fn is_scheduled(&self) -> bool {
        self.lane != self.for_lane
    }

    fn store(&self) -> &'a Store {
        self.state.store
    }
}

/// What a tool has to say to the agent, and what the dispatcher is to send for it.
pub struct Done {
    pub text: String,
    pub notice: Option<Outgoing>,
    /// The outcome of `tinyclaw doctor` is to follow the text.
    pub adds_checks: bool,
}

impl<T: Into<String>> From<T> for Done {
    fn from(text: T) -> Self {
        Self { text: text.into(), notice: None, adds_checks: false }
    }
}

/// A tool's arguments. The comments on their fields are what the model reads. Each type refuses unknown fields, as such
/// a field could be one that a schedule's file may have, like another chat or lane.
trait Tool: DeserializeOwned + JsonSchema {
    const NAME: &str;
    const ABOUT: &str;
    fn run(self, caller: &Caller) -> Result<Done>;
}

struct Entry {
    name: &'static str,
    listing: fn() -> Value,
    run: fn(&Caller, &Value) -> Result<Done>,
}

impl Entry {
    const fn of<T: Tool>() -> Self {
        Self { name: T::NAME, listing: listing::<T>, run: |caller, arguments| T::deserialize(arguments)?.run(caller) }
    }
}

pub fn run(caller: &Caller, call: &mcp::Call) -> Result<Done> {
    let tool = TOOLS.iter().find(|tool| tool.name == call.tool).context("there is no such tool")?;
    (tool.run)(caller, &call.arguments)
}

fn listing<T: Tool>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    // Not every vendor takes `["string", "null"]`, and leaving an argument out says the same.
    for property in properties.values_mut().filter(|property| property["type"].is_array()) {
        property["type"] = property["type"][0].take();
    }
    json!({
        "name": T::NAME,
        "description": T::ABOUT,
        "inputSchema": { "type": "object", "properties": properties, "required": schema.get("required").unwrap_or(&json!([])) },
        // Otherwise Claude Code hides the tool until the model thinks of searching for it.
        "_meta": { "anthropic/alwaysLoad": true },
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[test]
    fn a_tool_lists_its_arguments_plainly_and_takes_no_others() {
        let listed = listing::<schedules::Change>();
        assert_eq!(listed["inputSchema"]["required"], json!(["name"]));
        assert_eq!(
            listed["inputSchema"]["properties"]["every"],
            json!({ "type": "string", "description": "An interval such as 2h" })
        );
        for (arguments, is_taken) in
            [(json!({ "at": "5m" }), true), (json!({ "lane": "other" }), false), (json!({ "at": 5 }), false)]
        {
            assert_eq!(schedules::Create::deserialize(&arguments).is_ok(), is_taken, "{arguments}");
        }
    }
}
