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
use futures_util::{SinkExt, TryStreamExt, future};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

use self::processor::ProcessorLink;
use self::recipe::Recipe;
use self::session::Session;
use super::process::{self, MAX_OUTPUT_BYTES, Process};
use super::{Launch, Orders, Reporter, Resume};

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

/// False if the connection broke.
async fn connect(
    stdin: impl AsyncWrite + Send + Unpin + 'static,
    stdout: impl AsyncRead + Send + Unpin + 'static,
    converse: impl AsyncFnOnce(Connection, mpsc::UnboundedReceiver<Heard>) -> bool,
) -> bool {
    let codec = LinesCodec::new_with_max_length(MAX_OUTPUT_BYTES as usize);
    let output = SinkExt::<String>::sink_map_err(FramedWrite::new(stdin, codec.clone()), io::Error::other);
    let input = FramedRead::new(stdout, codec).map_err(io::Error::other);
    let input = input.try_filter(|line| future::ready(line.starts_with('{')));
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
