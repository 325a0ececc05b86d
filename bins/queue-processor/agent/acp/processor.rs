//! Asking the processor and waiting for its answer, so that an ACP agent's calls pass the same checks as Claude Code's.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use tokio::sync::oneshot;

use super::listed;
use crate::agent::{Ask, Event, Gate, Launch, Order, Reporter, RequestId, ToolCall, Verdict};

pub struct ProcessorLink {
    pub reporter: Reporter,
    pub launch: Launch,
    /// Outside a turn, and once it is being stopped, nothing is allowed.
    pub in_turn: Cell<bool>,
    pub planning: Cell<bool>,
    asked: Cell<u64>,
    waiting: RefCell<HashMap<RequestId, oneshot::Sender<Order>>>,
}

/// Takes a question back if its asker goes away.
struct Pending<'a>(&'a ProcessorLink, RequestId);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.0.waiting.borrow_mut().remove(&self.1).is_some() {
            self.0.reporter.send(Event::Withdrawn(self.1.clone()));
        }
    }
}

impl ProcessorLink {
    pub fn new(launch: &Launch, reporter: &Reporter) -> Self {
        let (in_turn, planning, asked, waiting) = Default::default();
        Self { reporter: reporter.clone(), launch: launch.clone(), in_turn, planning, asked, waiting }
    }

    /// `None` if the turn has ended first.
    pub async fn consult(&self, event: impl FnOnce(RequestId) -> Event) -> Option<Order> {
        let (sender, answer) = oneshot::channel();
        let pending = Pending(self, self.next_id());
        self.waiting.borrow_mut().insert(pending.1.clone(), sender);
        self.reporter.send(event(pending.1.clone()));
        answer.await.ok()
    }

    pub fn answer(&self, id: &RequestId, order: Order) {
        let _ = self.waiting.borrow_mut().remove(id).map(|asker| asker.send(order));
    }

    pub fn end_turn(&self) {
        self.in_turn.set(false);
        self.waiting.take().into_keys().for_each(|id| self.reporter.send(Event::Withdrawn(id)));
    }

    /// Puts a call on record that the agent has not asked about, or not yet.
    pub fn announce(&self, call: ToolCall) {
        self.reporter.send(Event::Tool { request: self.next_id(), call, planning: self.planning.get() });
    }

    /// The gate, the lists in the settings, and then the owner. `None` if the turn has ended first.
    pub async fn permit(&self, call: &ToolCall) -> Option<Verdict> {
        let planning = self.in_turn.get().then(|| self.planning.get())?;
        let Order::Gate(_, gate) =
            self.consult(|request| Event::Tool { request, call: call.clone(), planning }).await?
        else {
            return None;
        };
        match gate {
            Gate::Deny(reason) => Some(Verdict::Deny(reason)),
            _ if listed::denies(&self.launch.denied_tools, call) => {
                Some(Verdict::Deny("The settings forbid this.".into()))
            }
            Gate::Pass if listed::allows(&self.launch.allowed_tools, call) => Some(Verdict::Allow),
            gate => {
                self.ask(Ask::Tool { call: call.clone(), routine: gate == Gate::Pass, suggested: Vec::new() }).await
            }
        }
    }

    pub async fn ask(&self, ask: Ask) -> Option<Verdict> {
        match self.in_turn.get().then(|| self.consult(|request| Event::Ask(request, ask)))?.await? {
            Order::Verdict(_, verdict) => Some(verdict),
            _ => None,
        }
    }

    fn next_id(&self) -> RequestId {
        RequestId(self.asked.replace(self.asked.get() + 1).to_string())
    }
}
