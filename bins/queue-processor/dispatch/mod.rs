//! The event loop: the only code that holds all state. It asks the other parts for decisions, and carries them out.

mod agents;
mod alongside;
mod arrivals;
mod asking;
mod backlog;
mod changes;
mod doctor;
mod effects;
mod finish;
mod outages;
mod pictures;
mod posting;
mod removals;
mod reports;
mod start;
mod timers;

use crate::limits::backlog::Backlog;
use std::pin::pin;

use anyhow::Result;
use shared::base::clock;
use shared::config::home::Home;
use shared::config::lock::Lock;
use shared::service::{self, Health, Service};
use tokio::sync::mpsc;

use crate::agent::Report;
use crate::lanes::Lanes;
use crate::limits::{GuestRequests, Holds, budgets};
use crate::moves;
use crate::prompts::Prompts;
use crate::store::{Store, background};
use crate::view::StateView;

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    UntilStopped,
    /// Serve until stdin ends, and then finish what runs.
    WhileStdin,
}

type Step = Box<dyn FnOnce(&mut Dispatcher) -> Result<()>>;

struct Dispatcher {
    store: Store,
    lanes: Lanes,
    prompts: Prompts,
    holds: Holds,
    backlog: Backlog,
    guest_requests: GuestRequests,
    /// Each agent's driver gets a copy.
    reports: mpsc::UnboundedSender<Report>,
    snapshots: changes::Snapshots,
    /// For what is to be done once another thread has finished.
    later: mpsc::UnboundedSender<Step>,
    /// No new turn begins.
    closing: bool,
}

pub async fn serve(home: Home, lifetime: Lifetime) -> Result<()> {
    let mut stop = pin!(service::stop_signal()?);
    // An agent of the last processor may still be on its way out.
    Lock::agents(&home).open()?.lock()?;
    let (sender, mut reports) = mpsc::unbounded_channel();
    let (later, mut steps) = mpsc::unbounded_channel();
    let mut dispatcher = Dispatcher::recover(home, sender, later)?;
    let mut inbox = dispatcher.store.inbox()?;
    if lifetime == Lifetime::UntilStopped {
        dispatcher.warm_up()?;
    }
    let mut stdin_ended = pin!(async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await });

    let mut reported = None;
    while !(dispatcher.closing && dispatcher.lanes.turns().next().is_none()) {
        let health = dispatcher.health();
        if reported.as_ref() != Some(&health) {
            Service::Processor.report(&dispatcher.store.home, health.clone());
            reported = Some(health);
        }
        let (deadline, reads_stdin) = (dispatcher.deadline(), lifetime == Lifetime::WhileStdin && !dispatcher.closing);
        tokio::select! {
            () = &mut stop => break,
            _ = &mut stdin_ended, if reads_stdin => dispatcher.closing = true,
            Some(report) = reports.recv() => dispatcher.on_report(report)?,
            Some(step) = steps.recv() => step(&mut dispatcher)?,
            arrivals = inbox.next() => dispatcher.on_arrivals(arrivals?)?,
            () = dispatcher.store.settings_edited() => dispatcher.on_settings_changed()?,
            () = clock::until(deadline) => dispatcher.on_deadline()?,
        }
        dispatcher.start_turns()?;
        dispatcher.store.index_ended_turns()?;
    }
    dispatcher.shut_down().await
}

impl Dispatcher {
    /// Picks up whatever the last processor has left.
    fn recover(home: Home, reports: mpsc::UnboundedSender<Report>, later: mpsc::UnboundedSender<Step>) -> Result<Self> {
        let store = Store::open(home)?;
        moves::follow(&store)?;
        background::recover(&store)?;
        budgets::publish(&store)?;
        let mut dispatcher = Self {
            store,
            lanes: Lanes::default(),
            prompts: Prompts::default(),
            holds: Holds::default(),
            backlog: Backlog::default(),
            guest_requests: GuestRequests::default(),
            reports,
            snapshots: changes::Snapshots::default(),
            later,
            closing: false,
        };
        dispatcher.recover_prompts()?;
        dispatcher.follow_removals()?;
        Ok(dispatcher)
    }

    fn view(&self) -> StateView<'_> {
        StateView {
            store: &self.store,
            lanes: &self.lanes,
            holds: &self.holds,
            backlog: &self.backlog,
            prompts: &self.prompts,
        }
    }

    fn on_settings_changed(&mut self) -> Result<()> {
        self.holds.settings_changed(self.store.settings());
        self.store.adopt_settings()?;
        moves::follow(&self.store)?;
        self.follow_removals()?;
        budgets::publish(&self.store)
    }

    fn health(&self) -> Health {
        let problem = self.holds.problem(self.store.settings(), clock::now());
        problem.map_or(Health::Running, |problem| Health::degraded(&problem))
    }
}

/// The words for a chat, unless the disk or the database has failed: that ends the process instead.
fn refusal(error: anyhow::Error) -> Result<String> {
    if shared::store::is_storage_failure(&error) { Err(error) } else { Ok(format!("{error:#}")) }
}
