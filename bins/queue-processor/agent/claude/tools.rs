//! What Claude Code's tools do, in the processor's terms.

use std::path::{Path, PathBuf};

use serde_json::Value;
use shared::base::claude_settings;
use shared::base::paths::expand;

use super::{items, string};
use crate::agent::own_tools;
use crate::agent::{Action, Ask, Change, Event, Question, ToolCall, locate};

/// Reads a block of a user's message, which may be a call's result.
pub fn result(block: &Value) -> Vec<Event> {
    let (Some(call), failed) = (block["tool_use_id"].as_str(), block["is_error"] == true) else { return Vec::new() };
    let said = block["content"].as_str().or(block["content"][0]["text"].as_str()).filter(|_| failed);
    let error = said.map(|said| Event::ToolError(said.to_owned()));
    error.into_iter().chain([Event::ToolDone { call: call.to_owned(), failed }]).collect()
}

/// Reads a hook's input or a permission request. Relative paths start at `folder`.
pub fn call(name: &str, id: &str, input: &Value, folder: &Path) -> ToolCall {
    let text = |field: &str| string(&input[field]).to_owned();
    let absolute = |field: &str| folder.join(expand(Path::new(string(&input[field]).trim())));
    let path = |field: &str| locate(&absolute(field));
    let action = match name {
        "Bash" | "Monitor" if input["command"].is_string() => {
            let unsandboxed = ![Value::Null, false.into()].contains(&input["dangerouslyDisableSandbox"]);
            Action::Run { command: text("command"), unsandboxed }
        }
        "Read" => Action::Read(path("file_path")),
        "LSP" => Action::Read(path("filePath")),
        "SendMessage" if is_subagent(&text("to")) => Action::Own { changes: false },
        "Grep" => Action::Search { within: path("path"), pattern: text("pattern") },
        "Glob" => {
            let pattern = absolute("path").join(expand(Path::new(&text("pattern"))));
            let fixed = pattern.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '[', '{']));
            Action::Search { within: locate(&fixed.collect::<PathBuf>()), pattern: text("pattern") }
        }
        "Write" => Action::Edit(path("file_path"), Change::Whole(text("content"))),
        "Edit" => {
            let everywhere = input["replace_all"] == true;
            Action::Edit(
                path("file_path"),
                Change::Replace { old: text("old_string"), new: text("new_string"), everywhere },
            )
        }
        "NotebookEdit" => {
            let change = Change::Replace { old: String::new(), new: text("new_source"), everywhere: false };
            Action::Edit(path("notebook_path"), change)
        }
        "WebFetch" => Action::fetch(&text("url")),
        "Skill" => Action::Skill(text("skill").trim_start_matches('/').to_owned()),
        "WebSearch" => Action::WebSearch(text("query")),
        "SandboxNetworkAccess" => Action::Connect(text("host")),
        _ if name.starts_with("mcp__") => match name.strip_prefix(&format!("mcp__{}__", own_tools::SERVER)) {
            Some(own) => own_tools::action(own, input, folder),
            None => Action::Foreign,
        },
        _ => Action::Other,
    };
    ToolCall { id: id.to_owned(), name: name.to_owned(), input: input.clone(), action }
}

pub fn ask(request: &Value, folder: &Path) -> Ask {
    let (name, input) = (string(&request["tool_name"]), &request["input"]);
    match name {
        "ExitPlanMode" => Ask::Plan(string(&input["plan"]).to_owned()),
        "AskUserQuestion" => Ask::Questions(items(&input["questions"]).map(question).collect()),
        _ => {
            let mut call = call(name, string(&request["tool_use_id"]), input, folder);
            if let Action::Run { command, unsandboxed } = &mut call.action {
                // The request does not say whether `excludedCommands` takes it out of the sandbox.
                *unsandboxed |= claude_settings::may_match(command, &claude_settings::excluded_commands(folder));
            }
            let routine = is_routine(request);
            Ask::Tool { call, routine, suggested: suggested_prefixes(request) }
        }
    }
}

fn suggested_prefixes(request: &Value) -> Vec<String> {
    let rules = items(&request["permission_suggestions"]).flat_map(|suggestion| items(&suggestion["rules"]));
    let patterns = rules.filter(|rule| rule["toolName"] == "Bash").map(|rule| string(&rule["ruleContent"]));
    patterns.filter_map(|it| it.strip_suffix(" *").or(it.strip_suffix(":*"))).map(str::to_owned).collect()
}

/// Whether Claude Code asks for no better reason than that nothing has allowed the call.
fn is_routine(request: &Value) -> bool {
    let reasons: &[_] = match string(&request["tool_name"]) {
        // It asks about any command that it cannot take apart, even one that stays in the sandbox.
        "Bash" => &["", "other", "subcommandResults"],
        "Monitor" => &[],
        _ => &["", "workingDir"],
    };
    reasons.contains(&string(&request["decision_reason_type"])) && request["matched_ask_rule"].is_null()
}

/// Any other address may be that of another session.
fn is_subagent(address: &str) -> bool {
    address.strip_prefix('a').is_some_and(|id| id.len() == 16 && id.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

fn question(question: &Value) -> Question {
    let option = |option: &Value| (string(&option["label"]).to_owned(), string(&option["description"]).to_owned());
    Question {
        text: string(&question["question"]).to_owned(),
        options: items(&question["options"]).map(option).collect(),
        multiple: question["multiSelect"] == true,
    }
}
