//! Taking somebody off a list takes effect at once: their turn ends, and their messages and schedules go.

use anyhow::Result;
use shared::base::text;
use shared::protocol::message::{Kind, Role};
use shared::store::schedule::Schedule;

use super::Dispatcher;
use crate::lanes::Stop;
use crate::store::Claimed;

const REASON: &str = "The person that this was for has been removed, so it did not run.";

impl Dispatcher {
    pub(super) fn follow_removals(&mut self) -> Result<()> {
        if !self.store.update_roster() {
            return Ok(());
        }
        self.sort_schedules()?;
        self.store.save_roster()?;
        for worker in self.lanes.running(|message| self.store.roster().bars(message)) {
            self.interrupt(&worker, Stop::asked(REASON))?;
        }
        let waiting =
            self.lanes.all().flat_map(|(_, worker)| worker.waiting()).map(|waiting| waiting.place.name.clone());
        let is_barred = |file: &String| self.store.peek(file).is_ok_and(|message| self.store.roster().bars(&message));
        for file in waiting.filter(is_barred).collect::<Vec<_>>() {
            if let Some(claimed) = self.claim_waiting(&file)? {
                self.refuse_removed(claimed)?;
            }
        }
        let (owners, roster) = (self.store.owners_chat()?, self.store.roster());
        let retractions = self.prompts.leave_chats(|chat| roster.bars_chat(chat, Role::Owner), &owners);
        self.update_prompts(retractions)
    }

    pub(super) fn refuse_removed(&self, claimed: Claimed) -> Result<()> {
        let error = claimed.message().respond(Kind::Error, REASON).quietly();
        self.store.reply(claimed, error)
    }

    /// Schedules are kept, and come back with their owner, as a slip in `config.toml` must cost nobody theirs.
    fn sort_schedules(&self) -> Result<()> {
        let is_barred = |schedule: &Schedule| {
            let role = if schedule.lane().is_confined() { Role::Guest } else { Role::Owner };
            schedule.address().ok().flatten().is_some_and(|chat| self.store.roster().bars_chat(&chat, role))
        };
        let schedules = self.store.schedules();
        schedules.bring_back(|schedule| !is_barred(schedule))?;
        let mut names = schedules.names();
        names.retain(|name| schedules.as_written(name).is_ok_and(|schedule| is_barred(&schedule)));
        names.iter().try_for_each(|name| schedules.set_aside(name))?;
        if names.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = names.iter().map(|name| text::code(name)).collect();
        self.store.tell_owner(format!(
            "I stopped these schedules, because they were for somebody who has been removed: {}. They come back if \
             you add that person again.",
            names.join(", ")
        ))
    }
}
