//! The driver for agents that speak the Agent Client Protocol: Codex, OpenCode, and any that a profile names.

mod calls;
mod codex_view;
mod failure;
mod instructions;
mod listed;
pub mod mcp_bridge;
mod processor;
mod proxy;
mod recipe;
mod session;
mod updates;

use std::io;
use std::rc::Rc;

use agent_client_protocol::v1::schema::{RequestPermissionRequest, RequestPermissionResponse, SessionNotification};
use agent_client_protocol::{self as acp, Client, Lines, Responder, UntypedMessage};
use anyhow::{Result, bail};
use futures_util::{SinkExt, TryStreamExt, future, stream};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedWrite, LinesCodec};

use self::processor::ProcessorLink;
use self::recipe::Recipe;
use self::session::Session;
use super::process::{self, MAX_OUTPUT_BYTES, Process};
use super::{Launch, Orders, Reporter, Resume, claude};

type Connection = acp::v1::ConnectionTo<acp::Agent>;

/// What an agent says by itself, in the order in which it said it.
enum Heard {
    Update(Box<SessionNotification>),
    Request(Box<(RequestPermissionRequest, acp::v1::Responder<RequestPermissionResponse>)>),
}

pub(super) async fn drive(launch: &Launch, resume: &Resume, orders: Orders, reporter: &Reporter) -> Result<()> {
    let processor = Rc::new(ProcessorLink::new(launch, reporter));
    let (recipe, command) = Recipe::prepare(launch, resume, &processor).await?;
    let (process, stdin, stdout) = Process::spawn(command)?;
    let dismissed = connect(stdin, stdout, async |agent, heard| {
        Session::new(launch, resume, &recipe, agent.clone(), processor).serve(orders, heard).await;
        !agent.is_incoming_closed()
    })
    .await;
    let (status, last_words) = process.end().await?;
    if !dismissed {
        bail!(process::describe_exit(&shared::base::text::code(launch.profile.program()), status, &last_words));
    }
    Ok(())
}

async fn next_line<R: AsyncRead + Unpin>(mut stdout: BufReader<R>) -> io::Result<Option<(Vec<u8>, BufReader<R>)>> {
    let mut line = Vec::new();
    match (&mut stdout).take(MAX_OUTPUT_BYTES).read_until(b'\n', &mut line).await? as u64 {
        0 => Ok(None),
        MAX_OUTPUT_BYTES => Err(io::Error::other("the agent's line has no end")),
        _ => Ok(Some((line, stdout))),
    }
}

/// `None` for a line that is no message, such as a banner. Broken characters cost only themselves, as a lost answer
/// would leave its turn waiting.
fn message_in(line: &[u8]) -> Option<String> {
    let line = line.starts_with(b"{").then(|| String::from_utf8_lossy(line))?;
    // Some agents escape whole pairs too, which must be left alone.
    let is_broken = line.contains("\\ud") && serde_json::from_str::<Value>(&line).is_err();
    Some(if is_broken { claude::without_lone_surrogates(&line) } else { line.into_owned() })
}

/// False if the connection broke.
async fn connect(
    stdin: impl AsyncWrite + Send + Unpin + 'static,
    stdout: impl AsyncRead + Send + Unpin + 'static,
    converse: impl AsyncFnOnce(Connection, mpsc::UnboundedReceiver<Heard>) -> bool,
) -> bool {
    let output = SinkExt::<String>::sink_map_err(FramedWrite::new(stdin, LinesCodec::new()), io::Error::other);
    let input = Box::pin(stream::try_unfold(BufReader::new(stdout), next_line));
    let input = input.try_filter_map(|line| future::ok(message_in(line.trim_ascii_end())));
    let (updates, heard) = mpsc::unbounded_channel();
    let requests = updates.clone();
    let client = Client
        .v1()
        .on_receive_notification(
            // Agents add kinds of their own, which are passed over.
            async move |notification: UntypedMessage, _| {
                if let Ok(update) = serde_json::from_value(notification.params) {
                    let _ = updates.send(Heard::Update(update));
                }
                Ok(())
            },
            acp::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let _ = requests.send(Heard::Request(Box::new((request, responder))));
                Ok(())
            },
            acp::on_receive_request!(),
        )
        .on_receive_request(
            async |_: UntypedMessage, responder: Responder<Value, _>, _| {
                responder.respond_with_error(acp::Error::method_not_found())
            },
            acp::on_receive_request!(),
        );
    let ended = client.connect_with(Lines::new(output, input), async |agent| Ok(converse(agent, heard).await)).await;
    ended.unwrap_or(false)
}

#[cfg(test)]
mod fuzz;
