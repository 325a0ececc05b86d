//! The few MCP messages that serving tools takes. The drivers carry them, so there is no transport here.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use shared::protocol::message::LaneId;
use shared::store::history::ConversationId;

use super::{Caller, SERVER, TOOLS, Tool};
use crate::{Processor, approvals};

const METHOD_NOT_FOUND: i32 = -32601;

pub fn handle(p: &mut Processor, lane: &LaneId, conversation: ConversationId, request: &Value) -> Value {
    let (id, params) = (request.get("id").cloned().unwrap_or(0.into()), &request["params"]);
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
        }),
        "tools/list" => json!({ "tools": TOOLS.iter().map(Tool::listing).collect::<Value>() }),
        "tools/call" => {
            return tool_result(&id, call(p, lane, conversation, params).map_err(|error| format!("{error:#}")));
        }
        method if method == "ping" || method.starts_with("notifications/") => json!({}),
        _ => {
            return json!({ "jsonrpc": "2.0", "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "Method not found" } });
        }
    };
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

pub fn tool_result(id: &Value, outcome: Result<String, String>) -> Value {
    let (Ok(text) | Err(text)) = &outcome;
    json!({ "jsonrpc": "2.0", "id": id, "result": { "isError": outcome.is_err(), "content": [{ "type": "text", "text": text }] } })
}

fn call(p: &mut Processor, lane: &LaneId, conversation: ConversationId, params: &Value) -> Result<String> {
    let tool = TOOLS.iter().find(|tool| params["name"] == tool.name).context("there is no such tool")?;
    let job = p.lanes.lane(lane).turn.iter().flat_map(|turn| &turn.jobs).find_map(|job| job.filed.message.job.clone());
    let audience = approvals::audience(p, lane)?;
    let caller = Caller {
        lane: lane.clone(),
        for_lane: job.as_ref().map_or_else(|| lane.clone(), |job| job.for_lane.clone()),
        conversation: p.desk.history.conversation(conversation)?.context("the conversation is gone")?,
        chat: job.and_then(|job| job.to).unwrap_or(audience.chat),
        about: audience.about,
    };
    tool.call(p, &caller, params.get("arguments").cloned().unwrap_or_else(|| json!({})))
}
