//! What a waiting message waits for, and what would help.

use anyhow::Result;
use shared::config::lock::Lock;
use shared::protocol::message::Offer;

use super::StateView;
use crate::lanes::{Task, Turn, Waiting};
use crate::limits::Payer;
use crate::worker_id::WorkerId;

pub enum Wait {
    /// Its own conversation has asked something.
    Answer,
    OwnTurn,
    Restart,
    Model,
    Folder(WorkerId),
    Slot,
}

impl StateView<'_> {
    pub fn wait_of(self, worker: &WorkerId, waiting: &Waiting) -> Result<Wait> {
        let holder =
            self.lanes.holder_of(&waiting.folder, worker, &self.prompts.asking()).filter(|_| !waiting.is_alongside);
        Ok(if self.prompts.holds_up(worker) {
            Wait::Answer
        } else if self.lanes.turn(worker).is_some() {
            Wait::OwnTurn
        } else if Lock::pause(&self.store.home).is_held() {
            Wait::Restart
        } else if self.hold_on(worker)?.is_some() {
            Wait::Model
        } else {
            holder.map_or(Wait::Slot, |holder| Wait::Folder(holder.clone()))
        })
    }

    /// To follow "waiting for".
    pub fn explain_wait(self, worker: &WorkerId, waiting: &Waiting) -> Result<String> {
        Ok(match self.wait_of(worker, waiting)? {
            Wait::Answer => "an answer to my question".into(),
            Wait::OwnTurn => "the current work to finish".into(),
            Wait::Restart => "a restart".into(),
            Wait::Model => "the model to be available again".into(),
            Wait::Folder(holder) if !worker.is_confined() => {
                format!("{}, which works in the same folder", self.describe(&holder)?)
            }
            Wait::Folder(_) | Wait::Slot => "another task to end".into(),
        })
    }

    pub fn ways_to_hurry(self, worker: &WorkerId, waiting: &Waiting) -> Result<Vec<Offer>> {
        let is_blocked = matches!(self.wait_of(worker, waiting)?, Wait::Answer | Wait::OwnTurn | Wait::Folder(_));
        let is_owners = waiting.payer == Payer::Owner && !worker.is_confined() && waiting.task == Task::Chat;
        let may_steer = self.lanes.turn(worker).is_some_and(|turn: &Turn| turn.may_be_joined_by(waiting));
        let all =
            [("Run alongside", "alongside", true), ("Steer", "steer", may_steer), ("Interrupt", "interrupt", true)];
        let helpful = all.into_iter().filter(|(.., helps)| *helps && is_blocked && is_owners);
        Ok(helpful
            .map(|(label, way, _)| Offer::new(label, format!("/queue {way} id:{}", waiting.message_id)))
            .collect())
    }
}
