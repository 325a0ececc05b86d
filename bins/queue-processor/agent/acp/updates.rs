//! What an agent says during a turn: text, tool calls, usage and requests for permission.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use agent_client_protocol::v1::schema::{
    ContentBlock, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SelectedPermissionOutcome, SessionUpdate, ToolCallStatus, ToolCallUpdate,
};
use serde_json::Value;
use shared::config::providers::Provider;
use tokio::sync::watch;

use super::calls::{Call, part_id};
use super::processor::ProcessorLink;
use crate::agent::own_tools;
use crate::agent::{Event, TextBreak, Verdict};

/// How long OpenCode gets to send a call's arguments, which may follow the request that they belong to.
const ARGUMENTS_AWAITED: std::time::Duration = std::time::Duration::from_secs(2);

#[derive(Default)]
pub struct PromptState {
    /// What has been written since the last tool call.
    pub text: String,
    /// The next text begins a paragraph.
    follows_text: bool,
    calls: HashMap<String, Call>,
    /// Codex reports a failure as if it were the answer.
    pub failed: bool,
    /// What Codex said each time in a row that it found no network.
    pub retries: Vec<String>,
    pub denial: Option<String>,
    pub agent_gave_cost: bool,
}

impl PromptState {
    pub fn take_in(&mut self, update: SessionUpdate, processor: &ProcessorLink) {
        let (report, proxied) = (&processor.reporter, processor.launch.profile.provider == Provider::OpenAi);
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                let ContentBlock::Text(more) = chunk.content else { return };
                // Codex's own remarks come as parts of no message.
                if chunk.message_id.is_none()
                    && more.text.starts_with("Warning: ")
                    && processor.launch.profile.provider == Provider::Codex
                {
                    return tracing::info!("Codex: {}", more.text.trim());
                }
                if std::mem::take(&mut self.follows_text) {
                    report.send(Event::Text("\n\n".into()));
                }
                self.text += &more.text;
                if !self.failed {
                    self.retries.clear();
                    report.send(Event::Text(more.text));
                }
            }
            SessionUpdate::AgentThoughtChunk(chunk) => {
                if let ContentBlock::Text(more) = chunk.content {
                    report.send(Event::Thinking(more.text));
                }
            }
            SessionUpdate::ToolCall(call) => {
                self.calls.retain(|id, known| **id != *call.tool_call_id.0 || known.announced == 0);
                self.on_call(call.into(), processor);
            }
            SessionUpdate::ToolCallUpdate(update) => self.on_call(update, processor),
            SessionUpdate::UsageUpdate(usage) if !proxied => {
                report.send(Event::Context { used: usage.used, size: Some(usage.size) });
                // An agent that has no prices says zero.
                if let Some(cost) = usage.cost.filter(|cost| cost.currency == "USD" && cost.amount > 0.0) {
                    self.agent_gave_cost = true;
                    report.send(Event::SessionCost(cost.amount));
                }
            }
            SessionUpdate::SessionInfoUpdate(info) => {
                let codex = &Value::from(info.meta)["codex"];
                if codex["threadStatus"]["type"] == "systemError" {
                    (self.failed, self.text) = (true, String::new());
                }
                let is_offline =
                    codex["error"]["message"].as_str().is_some_and(|it| it.contains("waiting for network"));
                self.retries
                    .extend(codex["error"]["additionalDetails"].as_str().filter(|_| is_offline).map(str::to_owned));
            }
            _ => {}
        }
    }

    fn on_call(&mut self, update: ToolCallUpdate, processor: &ProcessorLink) {
        self.retries.clear();
        let id = update.tool_call_id.0.to_string();
        if !self.text.is_empty() && !self.calls.contains_key(&id) {
            self.follows_text = true;
            processor.reporter.send(Event::Passage(std::mem::take(&mut self.text)));
            processor.reporter.send(Event::Break(TextBreak::ToolCall));
        }
        let call = self.calls.entry(id.clone()).or_default();
        call.merge(update.fields);
        // The bridge puts TinyClaw's own tools on record.
        if call.announced == 0 && call.status != ToolCallStatus::Pending && !is_ours(&call.title) {
            let parts = call.parts(&id, &processor.launch.folder);
            call.announced = parts.len();
            parts.into_iter().for_each(|part| processor.announce(part));
        }
        if let ToolCallStatus::Completed | ToolCallStatus::Failed = call.status {
            let failed = call.status == ToolCallStatus::Failed;
            (0..call.announced)
                .for_each(|n| processor.reporter.send(Event::ToolDone { call: part_id(&id, n), failed }));
            self.calls.remove(&id);
        }
    }
}

fn is_ours(title: &str) -> bool {
    title.strip_prefix(own_tools::SERVER).is_some_and(|rest| rest.starts_with(['_', ':']))
}

/// Always "once": what is allowed for good is TinyClaw's to remember.
pub async fn decide(
    mut request: RequestPermissionRequest,
    turn: watch::Sender<PromptState>,
    processor: Rc<ProcessorLink>,
    tickets: Option<PathBuf>,
) -> RequestPermissionResponse {
    let id = request.tool_call.tool_call_id.0.to_string();
    if processor.launch.profile.provider == Provider::OpenAi {
        let has_begun =
            |turn: &PromptState| turn.calls.get(&id).is_some_and(|call| call.status != ToolCallStatus::Pending);
        let _ = tokio::time::timeout(ARGUMENTS_AWAITED, turn.subscribe().wait_for(has_begun)).await;
    }
    let mut parts = Vec::new();
    turn.send_modify(|turn| {
        let call = turn.calls.entry(id.clone()).or_default();
        request.tool_call.fields.status = None;
        call.merge(request.tool_call.fields);
        parts = call.parts(&id, &processor.launch.folder);
        call.announced = parts.len();
    });
    let mut kind = Some(PermissionOptionKind::AllowOnce);
    for part in parts {
        kind = match processor.permit(&part).await {
            Some(Verdict::Deny(reason)) => {
                turn.send_modify(|turn| turn.denial = Some(reason));
                Some(PermissionOptionKind::RejectOnce)
            }
            Some(_) => {
                if let (Some(tickets), Some(command)) = (&tickets, part.input["command"].as_str()) {
                    let _ = std::fs::write(tickets.join(format!("ticket-{}", shared::base::secrets::token())), command);
                }
                continue;
            }
            None => None,
        };
        break;
    }
    let option = request.options.into_iter().find(|option| Some(option.kind) == kind);
    let chosen = option.map(|it| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(it.option_id)));
    RequestPermissionResponse::new(chosen.unwrap_or(RequestPermissionOutcome::Cancelled))
}
