//! `queue-processor` turns each message into a reply.
//!
//! It reads `incoming/`, keeps each message in `processing/` while it works, and writes `outgoing/`, `live/` and
//! `history.db`. After a crash it passes on the replies that were ready and puts the other messages back in line.
//!
//! All decisions are made on one thread, one event at a time. An error of the disk or the database ends the process:
//! recovery from a crash is the one way back, and is the one that is tested.

mod agent;
mod approvals;
mod background;
mod caps;
mod commands;
mod deletion;
mod desk;
mod guest_limits;
mod hold;
mod intake;
mod jobs;
mod lanes;
mod moves;
mod prompts;
mod removal;
mod retries;
mod roster;
mod skills;
mod tools;
mod turn;
mod waiting;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use shared::base::clock;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::protocol::message::Incoming;
use shared::service::{self, Health, Service};
use shared::store::queue::Inbox;
use tokio::sync::mpsc;

use crate::agent::acp::mcp_bridge;
use crate::agent::reaper;
use crate::desk::Desk;
use crate::hold::Holds;
use crate::lanes::Lanes;
use crate::prompts::Prompts;
use crate::waiting::Untold;

/// For `tinyclaw send` with nothing started: serve until stdin ends, then finish what runs.
const WHILE_STDIN: &str = "--while-stdin";

/// The state that features share. Each feature is a module of functions over it, and it has no methods.
pub struct Processor {
    desk: Desk,
    lanes: Lanes,
    prompts: Prompts,
    holds: Holds,
    untold: Untold,
    guests_requests: guest_limits::Requests,
    /// No new turn begins.
    closing: bool,
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    match (arguments.next(), arguments.next()) {
        (None, _) => Service::Processor.run(async |home| serve(home, false).await),
        (Some(flag), None) if flag == WHILE_STDIN => Service::Processor.run(async |home| serve(home, true).await),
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

async fn serve(home: Home, while_stdin: bool) -> Result<()> {
    let mut stop = std::pin::pin!(service::stop_signal()?);
    // An agent of the last processor may still be on its way out.
    Lock::agents(&home).open()?.lock()?;
    let desk = Desk::open(home)?;
    desk.recover()?;
    moves::follow(&desk)?;
    background::recover(&desk)?;
    caps::publish(&desk)?;
    let mut inbox = Inbox::<Incoming>::open(desk.queue.clone(), None)?;
    let (reporter, mut reports) = mpsc::unbounded_channel();
    let (lanes, prompts) = (Lanes::new(reporter), Prompts::recover(&desk)?);
    let mut p = Processor {
        desk,
        lanes,
        prompts,
        holds: Holds::new(),
        untold: Untold::default(),
        guests_requests: Default::default(),
        closing: false,
    };
    removal::follow_settings(&mut p)?;
    if !while_stdin {
        turn::warm_up(&mut p)?;
    }
    let mut stdin_ended =
        std::pin::pin!(async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await });

    let mut reported = None;
    while !(p.closing && p.lanes.running().next().is_none()) {
        let health = Some(health(&p));
        if reported != health {
            reported = health.inspect(|health| Service::Processor.report(&p.desk.home, health.clone()));
        }
        let deadlines = [turn::deadline(&p), p.prompts.deadline(), p.untold.deadline(), hold::deadline(&p)];
        tokio::select! {
            () = &mut stop => break,
            _ = &mut stdin_ended, if while_stdin && !p.closing => p.closing = true,
            Some(report) = reports.recv() => turn::on_report(&mut p, report)?,
            arrivals = inbox.next() => intake::admit_all(&mut p, arrivals?)?,
            () = p.desk.current.changed() => settings_changed(&mut p)?,
            () = clock::until(deadlines.into_iter().flatten().min()) => {
                turn::tick(&mut p)?;
                prompts::expire(&mut p)?;
                waiting::tell(&mut p)?;
            }
        }
        turn::start_all(&mut p)?;
        p.desk.tidy_up()?;
    }
    turn::shut_down(&mut p).await
}

fn settings_changed(p: &mut Processor) -> Result<()> {
    hold::settings_changed(p);
    p.desk.settings_changed()?;
    moves::follow(&p.desk)?;
    removal::follow_settings(p)?;
    caps::publish(&p.desk)
}

fn health(p: &Processor) -> Health {
    hold::problem(p).map_or(Health::Running, |problem| Health::degraded(&problem))
}
