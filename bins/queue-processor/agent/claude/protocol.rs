//! The stream-json dialogue: lines in and events out, orders in and lines out.

use crate::agent::sandbox::HookCall;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use shared::config::settings::Profile;
use shared::protocol::usage::Usage;
use shared::store::history::Model;
use tokio::time::Instant;

use super::failure::{self, PlanLimit};
use super::forms::Forms;
use super::output::{MessageKind, Output, without_mentions};
use super::servers::Servers;
use super::skills::{Skills, Typed, Use};
use super::{hooks, items, string, tools};
use crate::agent::{
    Activity, AgentCommand, BackgroundTask, Block, Event, Failure, Launch, Order, Outage, Period, Prompt, RequestId,
    Resume, Tag, TextBreak, Verdict, Window, own_tools, standing_instructions,
};

/// Our own requests. Each goes by its purpose, as answers are told apart by nothing else.
const START: &str = "start";
const BASELINE: &str = "baseline";
const METER: &str = "meter";
const CONTEXT: &str = "context";
/// The owner is told of an outage instead of waiting longer than this for the CLI to try again.
const LONGEST_RETRY_MS: f64 = 6000.0;
/// What the CLI makes of an empty message.
const NO_CONTENT: &str = "(no content)";

#[derive(Default)]
pub struct Protocol {
    folder: PathBuf,
    profile: Profile,
    output: Output,
    skills: Skills,
    forms: Forms,
    servers: Servers,
    /// The inputs of open questions, which their answers must repeat.
    questions: HashMap<RequestId, Value>,
    side_questions: HashMap<RequestId, Tag>,
    /// The fields that this version of the CLI has been found to lack.
    lacking: HashSet<&'static str>,
    may_be_planning: bool,
    running: bool,
    background_tasks: usize,
    /// The session's totals when the turn began, and how much of the turn has been reported.
    baseline: Usage,
    reported: Usage,
    context_used: Option<u64>,
    context_asked: bool,
    limit: PlanLimit,
    turn: TurnNotes,
}

/// What the stream said on the way that the result does not repeat.
#[derive(Default)]
struct TurnNotes {
    wrote_text: bool,
    error_kind: String,
    /// Why we cut the CLI's retries short.
    outage: Option<Outage>,
    /// For a turn in which the model says nothing.
    reply: Option<String>,
}

impl Protocol {
    pub fn new(launch: &Launch, resume: &Resume) -> Self {
        let mut protocol = Self {
            folder: launch.folder.clone(),
            profile: launch.profile.clone(),
            skills: Skills::new(launch),
            ..Self::default()
        };
        let instructions = standing_instructions(launch, resume);
        let start = json!({
            "subtype": "initialize", "hooks": hooks::wanted(resume), "sdkMcpServers": [own_tools::SERVER],
            "appendSystemPrompt": instructions,
        });
        protocol.output.request(START, start);
        protocol.measure(BASELINE);
        protocol
    }

    pub fn take_output(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.output.lines)
    }

    pub fn take_hook_calls(&mut self) -> Vec<HookCall> {
        std::mem::take(&mut self.output.hook_calls)
    }

    pub fn obey(&mut self, order: Order) -> Vec<Event> {
        let output = &mut self.output;
        match order {
            Order::Prompt(prompt) => self.prompt(prompt),
            Order::Compact(tag, focus) => {
                let command = Block::Text(format!("/compact {}", without_mentions(&focus)));
                output.message(tag, &[command], MessageKind::Command);
            }
            Order::Mcp(request, answer) => output.respond(&request, &json!({ "mcp_response": answer })),
            Order::SideQuestion(tag, question) => {
                let id = self.output.request("btw", json!({ "subtype": "side_question", "question": question }));
                self.side_questions.insert(id, tag);
            }
            Order::StopTask(task) => {
                drop(self.output.request("stop", json!({ "subtype": "stop_task", "task_id": task })))
            }
            Order::Interrupt => {
                self.interrupt();
                self.skills.interrupt(&mut self.output);
                self.forms.interrupt(&mut self.output);
                self.servers.interrupt(&mut self.output);
            }
            Order::Gate(request, gate) => self.skills.on_gate(request, gate, output),
            Order::Verdict(request, verdict) => {
                if !(self.skills.on_verdict(&request, &verdict, output)
                    || self.forms.on_verdict(&request, &verdict, output))
                {
                    self.permit(&request, verdict);
                }
            }
        }
        std::mem::take(&mut self.output.events)
    }

    /// When `on_time` is to be called.
    pub fn deadline(&self) -> Option<Instant> {
        self.servers.deadline()
    }

    pub fn on_time(&mut self, now: Instant) -> Event {
        self.servers.on_time(now, &mut self.output);
        self.activity()
    }

    fn permit(&mut self, request: &RequestId, verdict: Verdict) {
        let mut input = self.questions.remove(request).unwrap_or_default();
        let answer = match verdict {
            Verdict::Allow => json!({ "behavior": "allow" }),
            Verdict::Deny(reason) => json!({ "behavior": "deny", "message": reason }),
            Verdict::Answers(answers) => {
                let questions = items(&input["questions"]).map(|it| string(&it["question"]).to_owned());
                input["answers"] = questions.zip(answers).collect();
                json!({ "behavior": "allow", "updatedInput": input })
            }
        };
        self.output.respond(request, &answer);
    }

    fn prompt(&mut self, prompt: Prompt) {
        if !prompt.steers && (std::mem::replace(&mut self.may_be_planning, prompt.planning) || prompt.planning) {
            let mode = if prompt.planning { "plan" } else { "default" };
            self.output.request("mode", json!({ "subtype": "set_permission_mode", "mode": mode }));
        }
        let (Prompt { tag, blocks, planning, steers, command, .. }, output) = (prompt, &mut self.output);
        match command {
            None => output.message(tag, &blocks, if steers { MessageKind::Steering } else { MessageKind::Text }),
            Some(AgentCommand::Skill(skill, arguments)) => {
                self.skills.run(Typed { tag, blocks, call: Use { skill: *skill, arguments, planning } }, output);
            }
            Some(AgentCommand::Servers(request)) => self.servers.begin(tag, blocks, request, output),
        }
    }

    fn interrupt(&mut self) {
        self.output.request("interrupt", json!({ "subtype": "interrupt", "cancel_queued": true }));
    }

    fn measure(&mut self, purpose: &str) {
        // Unless it is detached, prompts and interrupts wait for this answer, which may need the network.
        self.output.request(purpose, json!({ "subtype": "get_usage", "skip_behaviors": true, "detached": true }));
    }

    /// Lines and fields that are not known here are passed over.
    pub fn read(&mut self, line: &[u8]) -> Vec<Event> {
        let Some(line) = super::line::parse(line) else {
            tracing::debug!("the agent printed {} bytes that are not JSON", line.len());
            return Vec::new();
        };
        if shows_agent_at_work(&line) {
            let has_failed = line["num_turns"] == 0 && string(&line["result"]).starts_with("Shell command");
            self.skills.on_expanded(has_failed, &mut self.output);
        }
        let events = self.events_in(&line);
        self.output.events.drain(..).chain(events).collect()
    }

    fn events_in(&mut self, line: &Value) -> Vec<Event> {
        let event = match string(&line["type"]) {
            "result" => return self.result(line),
            "user" => return items(&line["message"]["content"]).flat_map(tools::result).collect(),
            "stream_event" if line["parent_tool_use_id"].is_null() => self.stream(&line["event"]),
            "assistant" => return self.assistant(line),
            "system" if line["subtype"] == "background_tasks_changed" => {
                let task = |it: &Value| BackgroundTask {
                    id: string(&it["task_id"]).into(),
                    description: string(&it["description"]).into(),
                };
                let tasks = items(&line["tasks"]).map(task).collect();
                return [Event::BackgroundTasks(tasks)].into_iter().chain(self.system(line)).collect();
            }
            "system" => self.system(line),
            "control_request" => self.control_request(RequestId(string(&line["request_id"]).into()), &line["request"]),
            "control_cancel_request" => {
                let id = RequestId(string(&line["request_id"]).into());
                self.skills.on_withdrawn(&id, &mut self.output);
                self.forms.on_withdrawn(&id);
                Some(Event::Withdrawn(id))
            }
            "control_response" => self.control_response(&line["response"]),
            "rate_limit_event" => self.rate_limit(&line["rate_limit_info"]),
            _ => None,
        };
        event.into_iter().collect()
    }

    /// The CLI also puts words of its own into this form, such as its reports of errors.
    fn assistant(&mut self, line: &Value) -> Vec<Event> {
        self.turn.error_kind = string(&line["error"]).to_owned();
        let message = &line["message"];
        if !(line["parent_tool_use_id"].is_null() && line["error"].is_null()) || message["model"] == "<synthetic>" {
            return Vec::new();
        }
        let event = |block: &Value| match string(&block["type"]) {
            "text" if block["text"] != NO_CONTENT => Some(Event::Passage(string(&block["text"]).to_owned())),
            "tool_use" => Some(Event::Break(TextBreak::ToolCall)),
            _ => None,
        };
        items(&message["content"]).filter_map(event).collect()
    }

    fn rate_limit(&mut self, limit: &Value) -> Option<Event> {
        let window = |(period, key): (Period, &str)| {
            let reported = &limit["unifiedWindows"][key];
            Some(Window {
                period,
                used: reported["utilization"].as_f64()?,
                resets_at: reported["resetsAt"].as_i64()?.checked_mul(1000)?,
            })
        };
        let windows: Vec<_> =
            [(Period::FiveHours, "five_hour"), (Period::Week, "seven_day")].into_iter().filter_map(window).collect();
        self.output.events.extend((!windows.is_empty()).then_some(Event::Windows(windows)));
        let (is_reached, is_paid_for) = (limit["status"] == "rejected", limit["isUsingOverage"] == true);
        let resets_at = limit["resetsAt"].as_i64().and_then(|second| second.checked_mul(1000)).filter(|_| is_reached);
        self.limit = PlanLimit { resets_at, refuses_now: is_reached && !is_paid_for };
        is_paid_for.then_some(Event::ExtraUsage { until: resets_at })
    }

    fn stream(&mut self, event: &Value) -> Option<Event> {
        let delta = &event["delta"];
        match (string(&event["type"]), string(&delta["type"])) {
            ("message_start", _) => {
                let usage = &event["message"]["usage"];
                let kinds = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
                self.context_used =
                    Some(kinds.iter().filter_map(|kind| usage[kind].as_u64()).fold(0, u64::saturating_add));
                None
            }
            // Asking what the turn has cost so far lets a cap stop it, and keeps a crash from hiding it.
            ("message_delta", _) if delta["stop_reason"] == "tool_use" => {
                self.measure(METER);
                None
            }
            ("message_delta", _) if delta["stop_reason"] == "max_tokens" => Some(Event::Break(TextBreak::OutputLimit)),
            ("content_block_start", _) if event["content_block"]["type"] == "text" => {
                std::mem::replace(&mut self.turn.wrote_text, true).then(|| Event::Text("\n\n".into()))
            }
            ("content_block_start", _) if event["content_block"]["type"] == "thinking" => {
                Some(Event::Thinking(String::new()))
            }
            (_, "text_delta") => Some(Event::Text(string(&delta["text"]).to_owned())),
            (_, "thinking_delta") => Some(Event::Thinking(string(&delta["thinking"]).to_owned())),
            _ => None,
        }
    }

    fn system(&mut self, line: &Value) -> Option<Event> {
        match string(&line["subtype"]) {
            "init" => return line["session_id"].as_str().map(|id| Event::Session(id.to_owned())),
            "session_state_changed" => self.running = line["state"] != "idle",
            "background_tasks_changed" => self.background_tasks = items(&line["tasks"]).count(),
            "compact_boundary" => {
                let [before, after] = ["pre_tokens", "post_tokens"].map(|field| &line["compact_metadata"][field]);
                self.turn.reply = Some(format!("Compacted the context from {before} tokens to a summary of {after}."));
                self.context_asked = false;
                return None;
            }
            "api_retry" => {
                let resets_at = self.limit.resets_at.filter(|_| self.limit.refuses_now);
                let outage = failure::outage(line["error_status"].as_u64(), string(&line["error"]), "", resets_at);
                // One quick retry renews a login. Of a limit, only the result tells which kind it is.
                let lasting = line["retry_delay_ms"].as_f64() > Some(LONGEST_RETRY_MS)
                    || (outage == Some(Outage::Login) && line["attempt"].as_u64() > Some(1));
                if lasting && outage.is_some() && std::mem::replace(&mut self.turn.outage, outage).is_none() {
                    self.interrupt();
                }
                return Some(Event::Retrying(line["error_status"].as_u64()));
            }
            _ => return None,
        }
        Some(self.activity())
    }

    /// An open sign-in counts as background work, which keeps this process from being ended.
    fn activity(&self) -> Event {
        Event::Activity(match (self.background_tasks > 0 || self.servers.awaits_sign_in(), self.running) {
            (true, _) => Activity::Background,
            (false, true) => Activity::InTurn,
            (false, false) => Activity::Idle,
        })
    }

    fn control_request(&mut self, id: RequestId, request: &Value) -> Option<Event> {
        match string(&request["subtype"]) {
            "hook_callback" if request["callback_id"] == hooks::SANDBOX => {
                self.output.hook_calls.push((id, request["input"].clone()));
                None
            }
            "hook_callback" => {
                let input = &request["input"];
                if input["agent_id"].is_string() {
                    // A subagent's stream is not shown, so its tool calls are the moments to measure.
                    self.measure(METER);
                }
                let (name, planning) = (string(&input["tool_name"]), input["permission_mode"] == "plan");
                self.may_be_planning |= name == "EnterPlanMode";
                let folder = input["cwd"].as_str().map_or(self.folder.as_path(), Path::new);
                let call = tools::call(name, string(&input["tool_use_id"]), &input["tool_input"], folder);
                self.skills.on_tool(&id, &call, planning);
                Some(Event::Tool { request: id, call, planning })
            }
            "mcp_message" => Some(Event::Mcp(id, request["message"].clone())),
            "elicitation" => {
                self.forms.open(id, request, &mut self.output);
                None
            }
            "can_use_tool" => {
                if request["tool_name"] == "AskUserQuestion" && request["input"].is_object() {
                    self.questions.insert(id.clone(), request["input"].clone());
                }
                Some(Event::Ask(id, tools::ask(request, &self.folder)))
            }
            _ => {
                let refusal =
                    json!({ "subtype": "error", "request_id": id.0, "error": "TinyClaw does not support this" });
                self.output.lines.push(json!({ "type": "control_response", "response": refusal }));
                None
            }
        }
    }

    fn control_response(&mut self, response: &Value) -> Option<Event> {
        let (id, answer) = (RequestId(string(&response["request_id"]).into()), &response["response"]);
        self.skills.on_response(&id, &mut self.output);
        self.servers.on_response(&id, response, &mut self.output);
        if let Some(tag) = self.side_questions.remove(&id) {
            let words = answer["response"].as_str().filter(|words| !words.trim().is_empty()).map(str::to_owned);
            return Some(Event::SideAnswer(tag, words.ok_or_else(|| string(&response["error"]).to_owned())));
        }
        let purpose = id.0.split('-').next()?;
        if purpose == START {
            self.skills.on_start(&answer["commands"], &mut self.output);
        }
        match purpose {
            // Its list is of Anthropic's models, wherever it is pointed.
            START if self.profile.base_url.is_none() => {
                let model =
                    |it: &Value| Model { id: string(&it["value"]).into(), name: string(&it["displayName"]).into() };
                Some(Event::Models(items(&answer["models"]).map(model).filter(|it| it.id != "default").collect()))
            }
            BASELINE => {
                self.baseline = usage(&answer["session"]["model_usage"]);
                None
            }
            METER => self.report(usage(&answer["session"]["model_usage"]).minus(self.baseline)).map(Event::Usage),
            CONTEXT => {
                Some(Event::Context { used: answer["totalTokens"].as_u64()?, size: answer["maxTokens"].as_u64() })
            }
            _ => None,
        }
    }

    fn report(&mut self, so_far: Usage) -> Option<Usage> {
        let new = so_far.minus(self.reported);
        self.reported = self.reported.plus(new);
        (new.tokens() > 0).then_some(new)
    }

    fn result(&mut self, result: &Value) -> Vec<Event> {
        if result["startup_failure_reason"] == "resume_target_not_found" {
            return vec![Event::SessionLost];
        }
        let mut notes = std::mem::take(&mut self.turn);
        let (mut spent, cost_is_missing) = self.spent(result);
        let (tags, tags_are_missing) = self.answered(result);
        if let Some(reply) = self.servers.take_reply(&tags) {
            (notes.reply, spent) = (Some(reply), spent.or(Some(Usage { cost: Some(0.0), ..Usage::default() })));
            self.output.events.push(self.activity());
        }
        (self.baseline, self.reported) = (usage(&result["modelUsage"]), Usage::default());
        let context = self.context_used.take().map(|used| Event::Context { used, size: None });
        if !std::mem::replace(&mut self.context_asked, true) {
            // Any other detail makes dozens of API calls.
            self.output.request(CONTEXT, json!({ "subtype": "get_context_usage", "detail": "summary" }));
        }
        let outcome = match (result["is_error"] == true, notes.outage) {
            (false, _) => Ok(result["result"]
                .as_str()
                .filter(|it| !["", NO_CONTENT].contains(it))
                .map(str::to_owned)
                .or(notes.reply)),
            (true, Some(outage)) => Err(Failure::Outage(outage)),
            (true, None) => Err(failure::of_result(&self.profile, result, &notes.error_kind, self.limit)),
        };
        self.limit.refuses_now = false;
        let gaps = [
            (cost_is_missing, "what a turn costs, so the daily caps do not hold"),
            (tags_are_missing, "which message it answers, so answers may be mixed up"),
        ];
        let news =
            gaps.into_iter().filter(|(is_missing, what)| *is_missing && outcome.is_ok() && self.lacking.insert(what));
        let warning = |(_, what)| {
            Event::Warning(format!("This version of Claude Code no longer says {what}. Update TinyClaw with /upgrade."))
        };
        let mut events: Vec<_> = news.map(warning).collect();
        events.push(Event::End { tags, outcome: outcome.map(Option::unwrap_or_default), spent });
        events.extend(context);
        events
    }

    /// What the turn has spent and not yet reported, and whether the result fails to say.
    fn spent(&mut self, result: &Value) -> (Option<Usage>, bool) {
        let (table, before) = match &result["model_usage_since_last_result"] {
            Value::Null => (&result["modelUsage"], self.baseline),
            of_turn => (of_turn, Usage::default()),
        };
        let is_whole =
            |model: &Value| ["inputTokens", "outputTokens", "costUSD"].iter().all(|it| model[it].is_number());
        let is_missing = !table.as_object().is_some_and(|models| models.values().all(is_whole));
        (self.report(usage(table).minus(before)), is_missing)
    }

    /// The messages that a result answers, and whether that had to be guessed. Turns that the CLI begins by itself have an
    /// origin.
    fn answered(&mut self, result: &Value) -> (Vec<Tag>, bool) {
        let named = &result["user_message_uuids"];
        let is_guess = !named.is_array() && result["origin"].is_null() && !self.output.unanswered.is_empty();
        let tags: Vec<_> = if is_guess {
            self.output.unanswered.clone()
        } else {
            items(named).map(|tag| Tag(string(tag).into())).collect()
        };
        self.output.unanswered.retain(|tag| !tags.contains(tag));
        (tags, is_guess)
    }
}

fn shows_agent_at_work(line: &Value) -> bool {
    line["type"] == "result"
        || line["subtype"] == "task_started"
        || line["request"]["subtype"] == "hook_callback"
        || (line["event"]["type"] == "message_start" && line["parent_tool_use_id"].is_null())
}

/// Adds up a table of usage by model.
fn usage(models: &Value) -> Usage {
    let of_model = |model: &Value| {
        let tokens = |kind: &str| model[kind].as_u64().unwrap_or(0);
        Usage {
            input: tokens("inputTokens"),
            cache_write: tokens("cacheCreationInputTokens"),
            cache_read: tokens("cacheReadInputTokens"),
            output: tokens("outputTokens"),
            cost: model["costUSD"].as_f64(),
        }
    };
    models.as_object().into_iter().flat_map(|table| table.values()).map(of_model).fold(Usage::default(), Usage::plus)
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
