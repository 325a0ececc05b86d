//! The hooks that Claude Code calls through its own stream, which costs no process.

use serde_json::{Value, json};

use crate::agent::Resume;
use crate::agent::sandbox::Setup;

/// Goes to the sandbox's support, before and after each command.
pub const SANDBOX: &str = "sandbox";

pub fn wanted(resume: &Resume) -> Value {
    // Every tool call waits for this hook, and so is on record before it runs.
    let gate = json!({ "hookCallbackIds": ["gate"], "timeout": 3600 });
    if !matches!(resume.support, Some(Setup::Owner(_))) {
        return json!({ "PreToolUse": [gate] });
    }
    let sandbox = json!({ "matcher": "Bash|Monitor", "hookCallbackIds": [SANDBOX] });
    json!({ "PreToolUse": [gate, sandbox], "PostToolUse": [sandbox], "PostToolUseFailure": [sandbox] })
}
