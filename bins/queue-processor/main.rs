//! `queue-processor` turns each message into a reply.
//!
//! It reads `incoming/`, keeps each message in `processing/` while it works, and writes `outgoing/`, `live/` and
//! `history.db`. After a crash it passes on the replies that were ready and puts the other messages back in line.
//!
//! All decisions are made on one thread, one event at a time. An error of the disk or the database ends the process:
//! recovery from a crash is the one way back, and is the one that is tested.

mod agent;
mod approvals;
mod commands;
mod dispatch;
mod intake;
mod lanes;
mod limits;
mod moves;
mod prepare;
mod prompts;
mod routing;
mod snapshots;
mod store;
mod tools;
mod view;
mod worker_id;

use std::process::ExitCode;

use shared::service::{self, Service};

use crate::agent::acp::mcp_bridge;
use crate::agent::reaper;
use crate::dispatch::Lifetime;

/// For `tinyclaw send` with nothing started.
const WHILE_STDIN: &str = "--while-stdin";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    match (arguments.next(), arguments.next()) {
        (None, _) => Service::Processor.run(async |home| dispatch::serve(home, Lifetime::UntilStopped).await),
        (Some(flag), None) if flag == WHILE_STDIN => {
            Service::Processor.run(async |home| dispatch::serve(home, Lifetime::WhileStdin).await)
        }
        (Some(flag), Some(program)) if flag == reaper::FLAG => {
            service::exit_code("tinyclaw", service::block_on(reaper::keep(program, arguments)).flatten())
        }
        (Some(flag), Some(socket)) if flag == mcp_bridge::FLAG => {
            service::exit_code("tinyclaw", service::block_on(mcp_bridge::pass_on(socket.as_ref())).flatten())
        }
        _ => {
            service::exit_code("queue-processor", Err(anyhow::anyhow!("it takes no arguments; see `tinyclaw --help`")))
        }
    }
}

#[cfg(test)]
#[path = "../../tests/fuzz/inputs.rs"]
mod fuzz_inputs;
