//! Taking somebody off a list takes effect at once: their turn ends, and their messages and schedules go.

use anyhow::Result;
use shared::admin::people;
use shared::base::{clock, text};
use shared::protocol::message::{Kind, Role};
use shared::store::schedule::Schedule;

use crate::desk::{Desk, Filed};
use crate::{Processor, prompts, turn};

pub const KEY: &str = "all";
const REASON: &str = "Whoever this was for may no longer use the assistant.";

pub fn follow_settings(p: &mut Processor) -> Result<()> {
    let roster = p.desk.roster.updated(&people::roles(p.desk.settings()), clock::now());
    if roster == p.desk.roster {
        return Ok(());
    }
    p.desk.roster = roster;
    sort_schedules(&p.desk)?;
    p.desk.history.set_note(KEY, &p.desk.roster)?;
    for id in p.lanes.ids() {
        let lane = p.lanes.lane(&id);
        let waiting: Vec<_> = lane.waiting.keys().map(|place| place.name.clone()).collect();
        if lane.turn.iter().flat_map(|turn| &turn.jobs).any(|job| p.desk.roster.bars(&job.filed.message)) {
            turn::interrupt(p, &id, turn::Stop::asked(REASON))?;
        }
        for name in waiting {
            if let Some(filed) = p.desk.read(&name).ok().filter(|filed| p.desk.roster.bars(&filed.message))
                && p.desk.claim(&name)?
            {
                p.lanes.step_out(&name);
                refuse(&p.desk, &filed)?;
            }
        }
    }
    prompts::leave_barred_chats(p)
}

pub fn refuse(desk: &Desk, filed: &Filed) -> Result<()> {
    desk.answer(&filed.name, filed.message.respond(Kind::Error, REASON).quietly())
}

/// They are kept, and come back with their owner, as a slip in `config.toml` must cost nobody their schedules.
fn sort_schedules(desk: &Desk) -> Result<()> {
    let is_barred = |schedule: &Schedule| {
        let role = if schedule.lane().is_confined() { Role::Guest } else { Role::Owner };
        schedule.address().ok().flatten().is_some_and(|chat| desk.roster.bars_chat(&chat, role))
    };
    let schedules = desk.schedules();
    schedules.bring_back(|schedule| !is_barred(schedule))?;
    let mut names = schedules.names();
    names.retain(|name| schedules.as_written(name).is_ok_and(|schedule| is_barred(&schedule)));
    names.iter().try_for_each(|name| schedules.set_aside(name))?;
    if names.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = names.iter().map(|name| text::code(name)).collect();
    let news = format!(
        "I ended these schedules, as they were for somebody who has been removed: {}. They come back if you add that \
         person again.",
        names.join(", ")
    );
    desk.tell(desk.owners_chat()?, news)
}
