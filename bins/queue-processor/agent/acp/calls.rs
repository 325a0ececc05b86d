//! What an ACP tool call does, in the processor's terms. Tools go by Claude Code's names, as the settings' rules do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{ToolCallContent, ToolCallStatus, ToolCallUpdateFields, ToolKind};
use serde_json::{Map, Value};
use shared::base::paths::{expand, resolve};

use crate::agent::{Action, Change, ToolCall};

/// All that the agent has said of one call so far.
#[derive(Default)]
pub struct Call {
    kind: ToolKind,
    pub title: String,
    pub status: ToolCallStatus,
    input: Map<String, Value>,
    paths: Vec<PathBuf>,
    changes: BTreeMap<PathBuf, Change>,
    /// How many parts of it are on record.
    pub announced: usize,
}

impl Call {
    pub fn merge(&mut self, fields: ToolCallUpdateFields) {
        self.kind = fields.kind.filter(|kind| *kind != ToolKind::Other).unwrap_or(self.kind);
        self.status = fields.status.unwrap_or(self.status);
        if self.title.is_empty() {
            self.title = fields.title.unwrap_or_default();
        }
        if let Some(Value::Object(input)) = fields.raw_input {
            self.input.extend(input);
        }
        self.paths.extend(fields.locations.into_iter().flatten().map(|location| location.path));
        for content in fields.content.into_iter().flatten() {
            if let ToolCallContent::Diff(diff) = content {
                let change = match diff.old_text.filter(|old| !old.is_empty()) {
                    Some(old) => Change::Replace { old, new: diff.new_text, everywhere: false },
                    None => Change::Whole(diff.new_text),
                };
                self.changes.insert(diff.path, change);
            }
        }
    }

    /// One part for each file that it touches, so that each is judged.
    pub fn parts(&self, id: &str, folder: &Path) -> Vec<ToolCall> {
        let named = self.actions(folder).into_iter().enumerate();
        let input = Value::Object(self.input.clone());
        named.map(|(n, (name, action))| ToolCall { id: part_id(id, n), name, input: input.clone(), action }).collect()
    }

    fn text(&self, fields: &[&str]) -> Option<&str> {
        fields.iter().find_map(|field| self.input.get(*field)?.as_str())
    }

    fn actions(&self, folder: &Path) -> Vec<(String, Action)> {
        let locate = |path: &Path| super::super::locate(&folder.join(expand(path)));
        let moves = self.input.get("files").and_then(Value::as_array).into_iter().flatten();
        let given = self.text(&["filePath", "path"]).into_iter().chain(moves.filter_map(|it| it["movePath"].as_str()));
        let all = self.paths.iter().chain(self.changes.keys()).map(PathBuf::as_path).chain(given.map(Path::new));
        let mut paths: Vec<_> = all.map(locate).collect();
        paths.sort();
        paths.dedup();
        let each = |name: &str, action: &dyn Fn(PathBuf) -> Action| {
            paths.iter().map(|path| (name.to_owned(), action(path.clone()))).collect()
        };
        let pattern = self.text(&["pattern", "query"]).unwrap_or(&self.title).to_owned();
        let one = match (self.kind, self.command(folder), self.text(&["url"])) {
            (_, Some(command), _) => ("Bash", Action::Run { command, unsandboxed: true }),
            (ToolKind::Read, ..) if !paths.is_empty() => return each("Read", &Action::Read),
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, ..) if !paths.is_empty() => {
                let change = |path: &Path| self.changes.iter().find(|it| locate(it.0) == path).map(|it| it.1.clone());
                let unknown = Change::Replace { old: String::new(), new: self.title.clone(), everywhere: false };
                return each("Edit", &|path| Action::Edit(path.clone(), change(&path).unwrap_or(unknown.clone())));
            }
            (ToolKind::Search, ..) if !paths.is_empty() => {
                return each("Grep", &|within| Action::Search { within, pattern: pattern.clone() });
            }
            (ToolKind::Search, ..) if self.input.contains_key("pattern") => {
                ("Grep", Action::Search { within: folder.to_owned(), pattern })
            }
            (ToolKind::Fetch, _, Some(url)) => ("WebFetch", Action::fetch(url)),
            _ => (self.title.as_str(), Action::Foreign),
        };
        vec![(one.0.to_owned(), one.1)]
    }

    /// Where it runs is part of what the owner allows.
    fn command(&self, folder: &Path) -> Option<String> {
        let command = match self.input.get("command").filter(|_| self.kind != ToolKind::Other)? {
            Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok()?,
            command => command.as_str()?.to_owned(),
        };
        Some(match self.text(&["workdir", "cwd"]).filter(|place| resolve(&folder.join(place)) != folder) {
            Some(place) => format!("cd {} && {command}", shlex::try_quote(place).ok()?),
            None => command,
        })
    }
}

pub fn part_id(id: &str, number: usize) -> String {
    format!("{id}/{number}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn actions(updates: Value) -> Vec<Action> {
        let mut call = Call::default();
        serde_json::from_value::<Vec<ToolCallUpdateFields>>(updates).unwrap().into_iter().for_each(|it| call.merge(it));
        call.parts("id", Path::new("/w")).into_iter().map(|part| part.action).collect()
    }

    #[test]
    fn a_call_is_judged_by_all_that_was_said_of_it() {
        let read = json!([{ "kind": "read", "rawInput": { "filePath": "../x" } }, { "rawInput": {}, "locations": [] }]);
        assert_eq!(actions(read), [Action::Read("/x".into())]);
        let run =
            json!([{ "kind": "execute", "rawInput": { "workdir": "/a b" } }, { "rawInput": { "command": "ls" } }]);
        assert_eq!(actions(run), [Action::Run { command: "cd '/a b' && ls".into(), unsandboxed: true }]);
        let moved = json!([{ "kind": "edit", "locations": [{ "path": "a" }, { "path": "/b" }] }]);
        assert_eq!(actions(moved).len(), 2);
        assert_eq!(actions(json!([{ "kind": "edit" }])), [Action::Foreign]);
    }
}
