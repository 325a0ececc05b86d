//! What a test tells the model to do, and which step a conversation has come to.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use tokio::sync::watch;

use super::conversation::Exchange;

/// A phrase from the prompt with which the CLI compacts a session.
const COMPACTION_CUE: &str = "create a detailed summary of the conversation";
const SUMMARY: &str = "<summary>The user and the assistant talked for a while.</summary>";

/// The model's response to one request.
#[derive(Clone, Debug)]
pub struct Step {
    pub(super) action: Action,
    pub(super) thinking: Option<String>,
    pub(super) preface: Option<String>,
    pub(super) is_cut_off: bool,
    pub(super) gate: Option<Gate>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    Reply(Reply),
    Fail(u16),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reply {
    Text(String),
    Tool { name: String, input: Value },
}

impl Step {
    /// Replies with `text`, which ends the turn.
    pub fn say(text: impl Into<String>) -> Self {
        Self::new(Action::Reply(Reply::Text(text.into())))
    }

    /// Calls a tool. The next step answers its result.
    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::new(Action::Reply(Reply::Tool { name: name.into(), input }))
    }

    /// Fails with an HTTP status, and so does every retry.
    pub fn fail(status: u16) -> Self {
        Self::new(Action::Fail(status))
    }

    /// Puts a thinking block before the text or tool call.
    pub fn thinking(self, text: impl Into<String>) -> Self {
        Self { thinking: Some(text.into()), ..self }
    }

    /// Writes `text` before the tool call.
    pub fn after_saying(self, text: impl Into<String>) -> Self {
        Self { preface: Some(text.into()), ..self }
    }

    /// Ends the text at the output limit. The next step is the rest.
    pub fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }

    /// Waits for `gate`: after the first word of a text, or before a tool call or failure. Thinking comes before that.
    pub fn paused(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    fn new(action: Action) -> Self {
        Self { action, thinking: None, preface: None, is_cut_off: false, gate: None }
    }
}

/// Holds an answer part-way, so that a test can act in the middle of a turn without sleeping.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    open: watch::Sender<bool>,
    reached: Arc<AtomicBool>,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets waiting answers go on, and all later ones too.
    pub fn open(&self) {
        self.open.send_replace(true);
    }

    /// Whether an answer has come as far as this gate.
    pub fn reached(&self) -> bool {
        self.reached.load(Ordering::SeqCst)
    }

    pub(crate) async fn pass(&self) {
        self.reached.store(true, Ordering::SeqCst);
        let _ = self.open.subscribe().wait_for(|open| *open).await;
    }
}

/// Steps by cue. It keeps no position: like the real model, it goes by the request alone.
#[derive(Default)]
pub(super) struct Script(HashMap<String, Vec<Step>>);

impl Script {
    pub fn set(&mut self, cue: &str, steps: Vec<Step>) {
        self.0.insert(cue.to_owned(), steps);
    }

    pub fn step(&self, turn: &Exchange) -> Step {
        if turn.typed.contains(COMPACTION_CUE) {
            return Step::say(SUMMARY);
        }
        let Some(steps) = self.rule(&turn.typed) else {
            return Step::say(format!("echo: {}", turn.typed));
        };
        match (steps.get(turn.results.len()), turn.results.last()) {
            (Some(step), _) => step.clone(),
            (None, Some(result)) if !result.is_empty() => Step::say(result),
            (None, _) => Step::say("(no output)"),
        }
    }

    /// Compares where cues end, then their lengths, so a cue beats any that is only a part of it.
    fn rule(&self, typed: &str) -> Option<&[Step]> {
        let matches =
            self.0.iter().filter_map(|(cue, steps)| Some(((typed.rfind(cue)? + cue.len(), cue.len()), steps)));
        matches.max_by_key(|(rank, _)| *rank).map(|(_, steps)| steps.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(typed: &str, results: &[&str], expected: Step) {
        let mut script = Script::default();
        script.set("list", vec![Step::fail(500)]);
        script.set("list", vec![Step::tool("Glob", json!({})), Step::tool("Read", json!({}))]);
        script.set("wish list", vec![Step::say("a pony")]);
        script.set("greet", vec![Step::say("hello")]);
        let turn = Exchange { typed: typed.to_owned(), results: results.iter().map(ToString::to_string).collect() };
        assert_eq!(script.step(&turn).action, expected.action);
    }

    #[test]
    fn text_without_a_cue_is_echoed() {
        check("good morning", &[], Step::say("echo: good morning"));
    }

    #[test]
    fn the_latest_and_then_the_longest_cue_wins() {
        check("you said list, now greet", &[], Step::say("hello"));
        check("greet, then my wish list", &[], Step::say("a pony"));
    }

    #[test]
    fn tool_results_move_through_the_steps() {
        check("list", &[], Step::tool("Glob", json!({})));
        check("list", &["a.txt"], Step::tool("Read", json!({})));
        check("list", &["a.txt", "contents"], Step::say("contents"));
        check("list", &["a.txt", ""], Step::say("(no output)"));
    }

    #[test]
    fn compaction_comes_before_any_rule() {
        check(&format!("Please {COMPACTION_CUE} and list the files"), &[], Step::say(SUMMARY));
    }
}
