//! Has the CLI expand a skill, once its shell snippets are on record and allowed. The CLI runs a snippet with no hook and
//! asks nobody, so they are read from the skill's file and put to the processor first, as Bash calls.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;

use serde_json::{Value, json};
use shared::base::text;
use shared::store::skills::{self, Found, Origin, Skill};

use super::output::{MessageKind, Output, without_mentions};
use super::{items, string, tools};
use crate::agent::{Action, Ask, Block, Event, Failure, Gate, Launch, RequestId, Tag, ToolCall, Verdict};

#[derive(Default)]
pub struct Skills {
    folder: PathBuf,
    found: Vec<Found>,
    is_sandboxed: bool,
    allowed_tools: Vec<String>,
    /// The CLI's list of its commands, once it has started.
    offered: Option<Vec<Value>>,
    /// What waits for that list.
    early: Option<Typed>,
    /// The model's Skill calls that wait for their gate.
    picked: HashMap<RequestId, Use>,
    /// Each under the id of the answer that it waits for.
    held: HashMap<RequestId, Held>,
    /// The calls that the CLI may carry out just now.
    granted: Vec<ToolCall>,
}

/// A skill with its arguments.
pub struct Use {
    pub skill: Skill,
    pub arguments: String,
    pub planning: bool,
}

/// A message that calls a skill. The blocks go before the call.
pub struct Typed {
    pub tag: Tag,
    pub blocks: Vec<Block>,
    pub call: Use,
}

struct Held {
    name: String,
    planning: bool,
    unchecked: VecDeque<ToolCall>,
    /// The last of these is the one that is being decided.
    reported: Vec<ToolCall>,
    then: Then,
}

enum Then {
    Send(Tag, Vec<Block>),
    AnswerHook(RequestId, Gate),
}

impl Use {
    /// Whether the CLI would change the arguments on their way into a snippet, so that it is not known what would run.
    fn has_unsure_snippet(&self) -> bool {
        let is_odd = self.arguments.contains(['`', '!']) || self.has_mention();
        is_odd && self.skill.snippets().into_iter().any(|snippet| self.goes_into(snippet))
    }

    /// Whether the arguments could have the CLI inline a file. A mention is defused instead if snippets need the CLI.
    fn must_stay_text(&self) -> bool {
        let mut mentions = self.skill.body.split_whitespace().filter(|word| word.contains('@'));
        mentions.any(|word| self.goes_into(word)) || (self.has_mention() && self.skill.snippets().is_empty())
    }

    fn has_mention(&self) -> bool {
        without_mentions(&self.arguments) != self.arguments
    }

    fn goes_into(&self, text: &str) -> bool {
        self.skill.fill(text, &self.arguments) != self.skill.fill(text, "")
    }
}

impl Skills {
    pub fn new(launch: &Launch) -> Self {
        Self {
            folder: launch.folder.clone(),
            found: launch.knowledge.skills.clone(),
            is_sandboxed: launch.sandbox.is_some(),
            allowed_tools: launch.allowed_tools.clone(),
            ..Self::default()
        }
    }

    pub fn on_start(&mut self, commands: &Value, output: &mut Output) {
        self.offered = Some(items(commands).cloned().collect());
        if let Some(typed) = self.early.take() {
            self.run(typed, output);
        }
    }

    pub fn run(&mut self, typed: Typed, output: &mut Output) {
        let Some(offered) = &self.offered else { return self.early = Some(typed) };
        let Typed { tag, mut blocks, call } = typed;
        let (skill, is_known) = (&call.skill, is_offered(offered, &call.skill));
        if skill.origin == Origin::BuiltIn {
            if !is_known {
                return output.fail(tag, Failure::Other(format!("This Claude Code has no /{}.", skill.name)));
            }
        } else if !is_known || skill.is_ambiguous || call.must_stay_text() || call.has_unsure_snippet() {
            blocks.push(Block::Text(skill.instructions(&call.arguments)));
            return output.message(tag, &blocks, MessageKind::Text);
        }
        blocks.push(Block::Text(format!("/{} {}", skill.name, without_mentions(&call.arguments))));
        let mut held = self.hold(&call, Then::Send(tag, blocks));
        if skill.grants_tools {
            // The processor must know, to end these rights when the agent picks another skill.
            held.unchecked.push_front(self.call("Skill", &json!({ "skill": skill.name })));
        }
        self.advance(held, output);
    }

    /// Notes a tool call of the model's, in case it is for a skill.
    pub fn on_tool(&mut self, request: &RequestId, call: &ToolCall, planning: bool) {
        let Action::Skill(name) = &call.action else { return };
        if let Some(skill) = skills::named(skills::load_runnable(&self.found), name.trim()) {
            let arguments = string(&call.input["args"]).trim().to_owned();
            self.picked.insert(request.clone(), Use { skill, arguments, planning });
        }
    }

    /// Takes every gate. Those that are not about skills go straight to the CLI.
    pub fn on_gate(&mut self, request: RequestId, gate: Gate, output: &mut Output) {
        if let Some(held) = self.held.remove(&request) {
            return self.check(held, request, gate, output);
        }
        match self.picked.remove(&request).filter(|_| !matches!(gate, Gate::Deny(_))) {
            Some(call) if call.has_unsure_snippet() => {
                let reason = "Its arguments go into a shell command, and so may not hold `, ! or @.";
                output.gate(&request, &Gate::Deny(reason.into()));
            }
            Some(call) => self.advance(self.hold(&call, Then::AnswerHook(request, gate)), output),
            None => output.gate(&request, &gate),
        }
    }

    /// Returns whether the verdict was about a snippet.
    pub fn on_verdict(&mut self, request: &RequestId, verdict: &Verdict, output: &mut Output) -> bool {
        let Some(held) = self.held.remove(request) else { return false };
        match verdict {
            Verdict::Deny(reason) => held.refuse(reason, output),
            Verdict::Allow | Verdict::Answers(_) => self.advance(held, output),
        }
        true
    }

    /// The CLI has answered a request, which may be the one that lets some snippets run.
    pub fn on_response(&mut self, request: &RequestId, output: &mut Output) {
        if let Some(held) = self.held.remove(request) {
            self.granted.extend(held.reported);
            held.then.go_on(output);
        }
    }

    /// Ends the snippets' rights. Any sign of the agent at work means that the skill has been expanded.
    pub fn on_expanded(&mut self, failed: bool, output: &mut Output) {
        if !self.granted.is_empty() {
            allow(&Value::Null, output);
            output.events.extend(self.granted.drain(..).map(|call| Event::ToolDone { call: call.id, failed }));
        }
    }

    pub fn on_withdrawn(&mut self, hook: &RequestId, output: &mut Output) {
        self.picked.remove(hook);
        self.abandon(|held| matches!(&held.then, Then::AnswerHook(id, _) if id == hook), output);
    }

    pub fn interrupt(&mut self, output: &mut Output) {
        if let Some(typed) = self.early.take() {
            output.fail(typed.tag, Failure::Interrupted);
        }
        self.abandon(|_| true, output);
    }

    fn abandon(&mut self, is_meant: impl Fn(&Held) -> bool, output: &mut Output) {
        for (request, held) in self.held.extract_if(|_, held| is_meant(held)) {
            allow(&Value::Null, output);
            output.events.push(Event::Withdrawn(request));
            held.end(Failure::Interrupted, "The turn is being stopped.", output);
        }
    }

    fn hold(&self, Use { skill, arguments, planning }: &Use, then: Then) -> Held {
        let project = self.folder.to_string_lossy();
        let command = |snippet: &str| skill.fill(&snippet.replace("${CLAUDE_PROJECT_DIR}", &project), arguments);
        let calls = skill.snippets().into_iter().map(|it| self.call("Bash", &json!({ "command": command(it).trim() })));
        Held { name: skill.name.clone(), planning: *planning, unchecked: calls.collect(), reported: Vec::new(), then }
    }

    fn call(&self, tool: &str, input: &Value) -> ToolCall {
        tools::call(tool, &uuid::Uuid::new_v4().to_string(), input, &self.folder)
    }

    /// Reports the next call, or after the last has the CLI allow them.
    fn advance(&mut self, mut held: Held, output: &mut Output) {
        let awaited = match held.unchecked.pop_front() {
            Some(call) => {
                let request = output.new_id("snippet");
                output.events.push(Event::Tool {
                    request: request.clone(),
                    call: call.clone(),
                    planning: held.planning,
                });
                held.reported.push(call);
                request
            }
            None if held.reported.is_empty() => return held.then.go_on(output),
            None => {
                let rules: Vec<_> =
                    held.reported.iter().filter_map(|it| it.input["command"].as_str()).map(rule).collect();
                allow(&json!({ "allow": rules }), output)
            }
        };
        self.held.insert(awaited, held);
    }

    /// After the gate, as for any command: one in the sandbox or in `allowed_tools` is free, and the rest is asked about.
    fn check(&mut self, held: Held, request: RequestId, gate: Gate, output: &mut Output) {
        if let Gate::Deny(reason) = &gate {
            return held.refuse(reason, output);
        }
        let Some(call) = held.reported.last() else { return };
        let ask =
            tools::ask(&json!({ "tool_name": call.name, "tool_use_id": call.id, "input": call.input }), &self.folder);
        let is_free = match &ask {
            Ask::Tool { call: ToolCall { action: Action::Run { command, unsandboxed }, .. }, .. } => {
                let is_listed = |rule: &String| rule == "Bash" || *rule == format!("Bash({command})");
                gate == Gate::Pass && ((self.is_sandboxed && !unsandboxed) || self.allowed_tools.iter().any(is_listed))
            }
            _ => true,
        };
        if is_free {
            return self.advance(held, output);
        }
        output.events.push(Event::Ask(request.clone(), ask));
        self.held.insert(request, held);
    }
}

impl Held {
    /// `reason` is worded for the model.
    fn refuse(self, reason: &str, output: &mut Output) {
        let command = self.reported.last().map(|call| string(&call.input["command"])).unwrap_or_default();
        let why = if self.planning { "may not run before a plan is approved" } else { "was not allowed" };
        let words = format!("I did not run /{}, as its command {} {why}.", self.name, text::code(command));
        self.end(Failure::Other(words), reason, output);
    }

    fn end(self, failure: Failure, reason: &str, output: &mut Output) {
        output.events.extend(self.reported.into_iter().map(|call| Event::ToolDone { call: call.id, failed: true }));
        match self.then {
            Then::Send(tag, _) => output.fail(tag, failure),
            Then::AnswerHook(request, _) => output.gate(&request, &Gate::Deny(reason.into())),
        }
    }
}

impl Then {
    fn go_on(self, output: &mut Output) {
        match self {
            Self::Send(tag, blocks) => output.message(tag, &blocks, MessageKind::Command),
            Self::AnswerHook(request, gate) => output.gate(&request, &gate),
        }
    }
}

/// Whether `/name` is this skill to the CLI, and not one of its local commands.
fn is_offered(offered: &[Value], skill: &Skill) -> bool {
    let name = skill.name.as_str();
    let by_alias = || offered.iter().find(|command| items(&command["aliases"]).any(|alias| alias == name));
    let meant = offered.iter().find(|command| command["name"] == name).or_else(by_alias);
    meant.is_some_and(|command| (command["builtin"] == true) == (skill.origin == Origin::BuiltIn))
}

/// Lays `permissions` over those of the command line. `Null` takes them away again.
fn allow(permissions: &Value, output: &mut Output) -> RequestId {
    output.request("allow", json!({ "subtype": "apply_flag_settings", "settings": { "permissions": permissions } }))
}

/// The rule for exactly this command. There is none for one with a `*`, or with a value that only the CLI knows.
fn rule(command: &str) -> String {
    if command.contains('*') || command.contains("${CLAUDE_") {
        return "Bash".into();
    }
    format!("Bash({})", command.replace('\\', "\\\\").replace('(', "\\(").replace(')', "\\)"))
}
