//! The few MCP messages that serving tools takes. The drivers carry them, so there is no transport here.

use serde_json::{Value, json};

use super::TOOLS;
use crate::agent::own_tools::{SERVER, tool_result};

const METHOD_NOT_FOUND: i32 = -32601;

pub enum Message {
    /// It needs nothing of the processor, and this is the answer.
    Answered(Value),
    Call(Call),
}

pub struct Call {
    id: Value,
    pub tool: String,
    pub arguments: Value,
}

impl Call {
    pub fn answer(&self, outcome: Result<String, String>) -> Value {
        tool_result(&self.id, outcome)
    }
}

pub fn read(request: &Value) -> Message {
    let (id, params) = (request.get("id").cloned().unwrap_or(0.into()), &request["params"]);
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
        }),
        "tools/list" => json!({ "tools": TOOLS.iter().map(|tool| (tool.listing)()).collect::<Value>() }),
        "tools/call" => {
            let arguments = params.get("arguments").filter(|it| !it.is_null()).cloned().unwrap_or_else(|| json!({}));
            return Message::Call(Call { id, tool: params["name"].as_str().unwrap_or_default().to_owned(), arguments });
        }
        method if method == "ping" || method.starts_with("notifications/") => json!({}),
        _ => {
            let error = json!({ "code": METHOD_NOT_FOUND, "message": "Method not found" });
            return Message::Answered(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        }
    };
    Message::Answered(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}
