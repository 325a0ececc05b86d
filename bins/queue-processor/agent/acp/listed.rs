//! `allowed_tools` and `denied_tools`, which Claude Code applies by itself. In doubt, a rule denies and does not allow.

use crate::agent::{Action, ToolCall};

fn parts(rule: &str) -> (&str, Option<&str>) {
    rule.strip_suffix(')').and_then(|rule| rule.split_once('(')).map_or((rule, None), |(tool, what)| (tool, Some(what)))
}

fn subject(call: &ToolCall) -> String {
    match &call.action {
        Action::Run { command, .. } => command.clone(),
        Action::Read(path) | Action::Edit(path, _) | Action::Search { within: path, .. } => path.display().to_string(),
        Action::Fetch { host, .. } => format!("domain:{host}"),
        _ => call.input.to_string(),
    }
}

/// A whole tool, or one exact command or host.
pub fn allows(rules: &[String], call: &ToolCall) -> bool {
    let mut rules = rules.iter().map(|rule| parts(rule));
    rules.any(|(tool, what)| tool == call.name && what.is_none_or(|what| what == subject(call)))
}

/// A whole tool, or any call that has all the literal pieces of the pattern.
pub fn denies(rules: &[String], call: &ToolCall) -> bool {
    let also: &[&str] = match call.action {
        Action::Edit(..) => &["Write"],
        Action::Search { .. } => &["Glob", "Read"],
        _ => &[],
    };
    let names = |tool: &str| {
        let family = tool.strip_suffix('*').or(tool.starts_with("mcp__").then_some(tool));
        tool == call.name || also.contains(&tool) || family.is_some_and(|start| call.name.starts_with(start))
    };
    let subject = subject(call);
    let has = |piece: &str| subject.contains(piece.trim_start_matches("./").trim_matches(['~', '/', ':', ' ']));
    rules.iter().map(|rule| parts(rule)).any(|(tool, what)| names(tool) && what.is_none_or(|it| it.split('*').all(has)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_denies_widely_and_allows_narrowly() {
        let call = |name: &str, action| ToolCall { id: String::new(), name: name.into(), input: ().into(), action };
        let run = |command: &str| call("Bash", Action::Run { command: command.into(), unsandboxed: true });
        for (rule, call, expected) in [
            ("Bash", run("ls"), (true, true)),
            ("Bash(git status)", run("git status"), (true, true)),
            ("Bash(git push:*)", run("cd x && git push -f"), (false, true)),
            ("Bash(git *)", run("ls"), (false, false)),
            ("Read(~/.ssh/**)", call("Read", Action::Read("/home/a/.ssh/id".into())), (false, true)),
            ("WebFetch", run("ls"), (false, false)),
        ] {
            let rules = [rule.to_owned()];
            assert_eq!((allows(&rules, &call), denies(&rules, &call)), expected, "{rule}");
        }
    }
}
