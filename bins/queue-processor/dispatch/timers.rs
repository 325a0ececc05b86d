//! What falls due by the clock: previews, timeouts, idle agents, unanswered prompts and notices of a wait.

use anyhow::Result;
use shared::base::{clock, text};
use shared::protocol::message::LaneId;
use shared::store::guests;
use tokio::time::Instant;

use super::Dispatcher;
use crate::agent::Failure;
use crate::lanes::{Due, Stop, Waiting};

impl Dispatcher {
    pub(super) fn deadline(&self) -> Option<Instant> {
        let retry = self.holds.next_retry(clock::now()).map(|wait| Instant::now() + wait);
        [self.lanes.deadline(self.store.settings()), self.prompts.deadline(), retry].into_iter().flatten().min()
    }

    pub(super) fn on_deadline(&mut self) -> Result<()> {
        for (lane, due) in self.lanes.due(self.store.settings(), Instant::now()) {
            self.on_due(&lane, due)?;
        }
        self.expire_prompts()?;
        while let Some((lane, first, count)) = self.lanes.next_wait_notice(Instant::now()) {
            self.tell_of_wait(&lane, &first, count)?;
        }
        Ok(())
    }

    fn on_due(&mut self, lane: &LaneId, due: Due) -> Result<()> {
        match due {
            Due::Kill => {
                self.release(lane)?;
                self.fail(lane, Failure::Interrupted)
            }
            Due::Timeout => {
                let limit = clock::span(self.store.settings().agent.turn_timeout);
                let why = format!(
                    "I stopped, as this took longer than {limit} (`agent.turn_timeout`). Say “continue” to go on."
                );
                self.interrupt(lane, Stop { why, is_known: false })
            }
            Due::Preview => {
                if let Some(turn) = self.lanes.turn_mut(lane) {
                    let snapshot = turn.snapshot(self.prompts.holds_up(lane));
                    self.store.write_snapshot(turn.preview().path(&self.store.home), &snapshot);
                }
                Ok(())
            }
            Due::MeasureFolder => self.measure_guests_folder(lane),
            Due::ReleaseAgent => {
                tracing::debug!("releasing the idle agent of {lane}");
                self.release(lane)
            }
        }
    }

    fn measure_guests_folder(&mut self, lane: &LaneId) -> Result<()> {
        let Some(turn) = self.lanes.turn_mut(lane) else { return Ok(()) };
        let (has_room, shown) = (guests::used(turn.folder()).is_some(), text::code(&turn.folder().to_string_lossy()));
        turn.note_folder_measured(has_room);
        if has_room {
            return Ok(());
        }
        self.interrupt(lane, Stop::asked(format!("I stopped. {}", guests::NO_ROOM)))?;
        self.store.tell_owner(format!("⚠️ A guest has filled {shown}, and gets no answer until you make room there."))
    }

    /// One notice stands for `count` messages of the chat.
    fn tell_of_wait(&mut self, lane: &LaneId, first: &Waiting, count: usize) -> Result<()> {
        if let Some(profile) = self.view().hold_on(lane)?.map(|hold| hold.profile().to_owned())
            && self.tell_of_hold(&profile, None, (&first.from, &first.message_id))?
        {
            return Ok(());
        }
        let what = if count == 1 { "Queued".into() } else { format!("Queued {}", text::count(count, "message")) };
        let notice = format!("⏳ {what}, waiting for {}. See /queue.", self.view().cause_of_wait(lane)?);
        self.store.tell_about(first.from.clone(), &first.message_id, notice)
    }
}
