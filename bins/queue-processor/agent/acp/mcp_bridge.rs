//! TinyClaw's own tools for an ACP agent. It starts `queue-processor --bridge SOCKET` as an MCP server, which only
//! passes lines on. Each call is judged on this side, whether or not the agent asks.

use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};

use super::processor::ProcessorLink;
use crate::agent::own_tools;
use crate::agent::process::MAX_OUTPUT_BYTES;
use crate::agent::{Ask, Event, Order, ToolCall, Verdict};

pub const FLAG: &str = "--bridge";

/// Claude Code has this one built in.
const PRESENT_PLAN: &str = "ExitPlanMode";

pub async fn pass_on(socket: &Path) -> Result<ExitCode> {
    let (mut answers, mut requests) = UnixStream::connect(socket).await.context("the processor has gone")?.into_split();
    let (mut stdin, mut stdout) = (tokio::io::stdin(), tokio::io::stdout());
    // The end of the input is passed on as well, and what is answered to it still comes back.
    tokio::spawn(async move { tokio::io::copy(&mut stdin, &mut requests).await });
    let _ = tokio::io::copy(&mut answers, &mut stdout).await;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn listen(listener: UnixListener, processor: Rc<ProcessorLink>) {
    let mut connections = JoinSet::new();
    while let Ok((connection, _)) = listener.accept().await {
        connections.spawn_local(serve(connection, processor.clone()));
    }
}

async fn serve(connection: UnixStream, processor: Rc<ProcessorLink>) -> Option<()> {
    let (input, mut output) = connection.into_split();
    let mut lines = FramedRead::new(input, LinesCodec::new_with_max_length(MAX_OUTPUT_BYTES as usize));
    let (mut answers, mut by_id) = (JoinSet::new(), HashMap::new());
    loop {
        tokio::select! {
            line = lines.next() => {
                let message: Value = serde_json::from_str(&line?.ok()?).unwrap_or_default();
                if let Some(id) = message.get("id").map(Value::to_string) {
                    by_id.insert(id, answers.spawn_local(answer(message, processor.clone())));
                } else if let Some(cancelled) = by_id.remove(&message["params"]["requestId"].to_string()) {
                    cancelled.abort();
                }
            }
            Some(answer) = answers.join_next() => if let Ok(answer) = answer {
                by_id.remove(&answer["id"].to_string());
                output.write_all(format!("{answer}\n").as_bytes()).await.ok()?;
            },
        }
    }
}

async fn answer(request: Value, processor: Rc<ProcessorLink>) -> Value {
    let (name, input) = (request["params"]["name"].as_str().unwrap_or_default(), &request["params"]["arguments"]);
    let refuse = |verdict| match verdict {
        Some(Verdict::Deny(reason)) => own_tools::tool_result(&request["id"], Err(reason)),
        _ => own_tools::tool_result(&request["id"], Err("The turn has ended.".into())),
    };
    let forward = async || match processor.consult(|id| Event::Mcp(id, request.clone())).await {
        Some(Order::Mcp(_, answer)) => answer,
        _ => refuse(None),
    };
    match request["method"].as_str() {
        Some("tools/call") if name == PRESENT_PLAN => {
            let plan = Ask::Plan(input["plan"].as_str().unwrap_or_default().to_owned());
            match if processor.planning.get() { processor.ask(plan).await } else { Some(Verdict::Allow) } {
                Some(Verdict::Allow) => {
                    processor.planning.set(false);
                    own_tools::tool_result(&request["id"], Ok("Go ahead.".into()))
                }
                verdict => refuse(verdict),
            }
        }
        Some("tools/call") => {
            let (id, action) =
                (format!("own/{}", request["id"]), own_tools::action(name, input, &processor.launch.folder));
            let call =
                ToolCall { id, name: format!("mcp__{}__{name}", own_tools::SERVER), input: input.clone(), action };
            let verdict = processor.permit(&call).await;
            let answer = if verdict == Some(Verdict::Allow) { forward().await } else { refuse(verdict) };
            processor.reporter.send(Event::ToolDone { call: call.id, failed: answer["result"]["isError"] == true });
            answer
        }
        _ => {
            let mut answer = forward().await;
            if let Some(Value::Array(listed)) = answer.pointer_mut("/result/tools") {
                listed.push(json!({
                    "name": PRESENT_PLAN,
                    "description": "Shows the user a plan to approve. Use it only when you are told to.",
                    "inputSchema": { "type": "object", "properties": { "plan": { "type": "string" } }, "required": ["plan"] },
                }));
            }
            answer
        }
    }
}
