//! What falls due by the clock: previews, timeouts, idle agents, unanswered prompts and notices of a wait.

use crate::worker_id::WorkerId;
use anyhow::Result;
use shared::base::{clock, text};
use shared::protocol::message::{Kind, Outgoing};
use shared::store::guests;
use tokio::time::Instant;

use super::Dispatcher;
use crate::agent::Failure;
use crate::lanes::{Due, Stop, Waiting};

impl Dispatcher {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let retry = self.holds.next_retry(clock::now()).map(|wait| Instant::now() + wait);
        [self.lanes.deadline(self.store.settings()), self.prompts.deadline(), self.backlog.deadline(), retry]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn on_deadline(&mut self) -> Result<()> {
        for (worker, due) in self.lanes.due(self.store.settings(), Instant::now()) {
            self.on_due(&worker, due)?;
        }
        self.expire_prompts()?;
        self.ask_about_backlogs()?;
        while let Some((worker, first, count)) = self.lanes.next_wait_notice(Instant::now()) {
            self.tell_of_wait(&worker, &first, count)?;
        }
        Ok(())
    }

    fn on_due(&mut self, worker: &WorkerId, due: Due) -> Result<()> {
        match due {
            Due::Kill => {
                self.release(worker)?;
                self.fail(worker, Failure::Interrupted)
            }
            Due::Timeout => {
                let limit = clock::span(self.store.settings().agent_of(&worker.lane).turn_timeout);
                let why = format!(
                    "I stopped, as this took longer than {limit} (`agent.turn_timeout`). Say “continue” if I should \
                     keep going."
                );
                self.interrupt(worker, Stop { why, is_known: false })
            }
            Due::Preview => {
                if let Some(turn) = self.lanes.turn_mut(worker) {
                    let snapshot = turn.snapshot(self.prompts.holds_up(worker));
                    self.store.write_snapshot(turn.preview().path(&self.store.home), &snapshot);
                }
                Ok(())
            }
            Due::MeasureFolder => self.measure_guests_folder(worker),
            Due::ReleaseAgent => {
                tracing::debug!("releasing the idle agent of {worker}");
                self.release(worker)
            }
        }
    }

    fn measure_guests_folder(&mut self, worker: &WorkerId) -> Result<()> {
        let Some(turn) = self.lanes.turn_mut(worker) else { return Ok(()) };
        let (has_room, shown) = (guests::used(turn.folder()).is_some(), text::code(&turn.folder().to_string_lossy()));
        turn.note_folder_measured(has_room);
        if has_room {
            return Ok(());
        }
        self.interrupt(worker, Stop::asked(format!("I stopped. {}", guests::NO_ROOM)))?;
        self.store.tell_owner(format!("⚠️ A guest has filled {shown}, and gets no answer until you make room there."))
    }

    /// One notice stands for `count` messages of the chat.
    fn tell_of_wait(&mut self, worker: &WorkerId, first: &Waiting, count: usize) -> Result<()> {
        if let Some(profile) = self.view().hold_on(worker)?.map(|hold| hold.profile().to_owned())
            && self.tell_of_hold(&profile, None, (&first.from, &first.message_id))?
        {
            return Ok(());
        }
        let what = if count == 1 { "Queued".into() } else { format!("Queued {}", text::count(count, "message")) };
        let (view, cause) = (self.view(), self.view().explain_wait(worker, first)?);
        let offers = if count == 1 { view.ways_to_hurry(worker, first)? } else { Vec::new() };
        let see = if offers.is_empty() { " See /queue." } else { "" };
        let notice = Outgoing::new(first.from.clone(), Kind::Notice, format!("⏳ {what}, waiting for {cause}.{see}"));
        self.store.publish(Outgoing { message_id: first.message_id.clone(), offers, ..notice })
    }
}
