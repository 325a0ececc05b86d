//! Switches the sandbox on once Claude Code runs. Started with it on, Claude Code spends 150 ms on Linux setting it up,
//! before it reads any message. This way it does so at the first command, and the model is told exactly the same.
//!
//! Only at its start does Claude Code refuse to work without a sandbox. So no message reaches it until it has confirmed
//! that the sandbox is on, and after any other answer it is started anew in the usual way.

use serde_json::{Value, json};

use super::output::request;

const SWITCH: &str = "sandbox-switch";
const QUESTION: &str = "sandbox-question";

pub fn requests(sandbox: &Value) -> [Value; 2] {
    [
        request(SWITCH, &json!({ "subtype": "apply_flag_settings", "settings": { "sandbox": sandbox } })),
        request(QUESTION, &json!({ "subtype": "get_sandbox_dialog" })),
    ]
}

/// Whether the sandbox is on, if this line of Claude Code's settles that.
pub fn is_on(line: &[u8]) -> Option<bool> {
    let response = super::line::parse(line)?.get_mut("response")?.take();
    let has_succeeded = response["subtype"] == "success";
    match response["request_id"].as_str()? {
        SWITCH if !has_succeeded => Some(false),
        QUESTION => Some(has_succeeded && response["response"]["enabled"] == true),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_yes_counts() {
        for (id, subtype, answer, expected) in [
            (QUESTION, "success", json!({ "enabled": true }), Some(true)),
            (QUESTION, "success", json!({ "enabled": false, "enabled_in_settings": true }), Some(false)),
            (QUESTION, "success", json!({}), Some(false)),
            (QUESTION, "error", Value::Null, Some(false)),
            (SWITCH, "error", Value::Null, Some(false)),
            (SWITCH, "success", Value::Null, None),
            ("start-1", "success", json!({ "enabled": true }), None),
        ] {
            let line = json!({ "response": { "request_id": id, "subtype": subtype, "response": answer } });
            assert_eq!(is_on(line.to_string().as_bytes()), expected, "{line}");
        }
    }
}
