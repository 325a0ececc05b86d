//! A model that is overloaded or out of reach: messages wait, and a question of our own finds out when it is back.
//!
//! Asking with a waiting message could not tell an outage from a message on which the model always fails, and asking with
//! the one behind it would change their order.

use std::time::Duration;

use anyhow::Result;
use shared::base::clock;
use shared::config::settings::Profile;
use shared::protocol::message::{Address, Incoming, Job, Kind, LaneId};
use shared::service::owner;
use shared::store::history::ReceiptState;
use shared::store::schedule;

use super::{Turn, end};
use crate::agent::Outage;
use crate::lanes::Waiting;
use crate::{Processor, hold};

const PROBE_LANE: &str = "availability";
const PROBE: &str = "This only checks that you can be reached. Answer NO_REPLY, and use no tool.";
/// A message that has waited this long may no longer be wanted.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);
/// How often a message may fail, with the model answering others in between.
pub const MAX_FAILURES: u32 = 5;

/// A script waits for `send`, and is better off with an error.
pub fn cannot_wait(from: &Address) -> bool {
    from.is_same_chat(&owner::terminal())
}

/// Asks each model that messages wait for, if it is time to.
pub fn probe(p: &mut Processor) -> Result<()> {
    for profile in hold::begin_probes(p) {
        let job = Job {
            for_lane: LaneId::main(),
            fresh: true,
            probe: true,
            profile: Some(profile.name),
            model: profile.model,
            ..Job::default()
        };
        let probe = Incoming::new(Address::new(schedule::CHANNEL, PROBE_LANE), PROBE);
        p.desk.queue.enqueue(&Incoming { lane: PROBE_LANE.into(), background: true, job: Some(job), ..probe })?;
    }
    Ok(())
}

/// Ends a turn that has found the model down.
pub fn hold_on(p: &mut Processor, lane: &LaneId, mut turn: Turn, profile: Profile, reason: &str) -> Result<()> {
    let (name, outage) = (profile.name.clone(), Outage::Down(reason.to_owned()));
    if turn.is_probe() {
        end::end_probe(p, lane, &turn, reason)?;
        hold::begin(p, lane, profile, outage, hold::Tell::Owner)?;
    } else {
        // With no hold, the model has answered since this last failed, so the message itself may be the cause.
        let is_suspect = turn.failures() > 0 && !p.holds.contains_key(&name);
        turn.jobs.iter_mut().for_each(|job| job.waiting.failures += 1);
        if is_suspect {
            hold::begin(p, lane, profile, outage, hold::Tell::Nobody)?;
            return end::line_up_again(p, lane, turn, ReceiptState::Waiting, clock::now());
        }
        end::suspend(p, lane, turn, profile, outage)?;
    }
    give_up_waiting(p, &name, reason)
}

/// Ends the messages that wait for this profile, and cannot any longer.
fn give_up_waiting(p: &mut Processor, profile: &str, reason: &str) -> Result<()> {
    let mut ended: Vec<Waiting> = Vec::new();
    for (id, lane) in p.lanes.all() {
        let Some(hold) = hold::on(p, id).filter(|hold| hold.is_of(profile)) else { continue };
        let is_overdue = |waiting: &Waiting| {
            hold.age() > LONGEST_WAIT && waiting.place.written.elapsed().is_ok_and(|waited| waited > LONGEST_WAIT)
        };
        ended.extend(lane.waiting.values().filter(|it| cannot_wait(&it.from) || is_overdue(it)).cloned());
    }
    let (waited, mut scheduled) = (clock::span(LONGEST_WAIT), 0);
    for name in ended.iter().map(|waiting| &waiting.place.name) {
        let Ok(filed) = p.desk.read(name) else { continue };
        if !p.desk.claim(name)? {
            continue;
        }
        p.lanes.step_out(name);
        if cannot_wait(&filed.message.from) {
            p.desk.answer(name, p.desk.failure(&filed, reason)?)?;
        } else if filed.message.yields() {
            p.desk.answer(name, filed.message.respond(Kind::Error, reason).quietly())?;
        } else {
            scheduled += usize::from(filed.message.background);
            let error = p.desk.failure(&filed, &format!("I have set this aside after waiting {waited}. {reason}"))?;
            // A schedule counts no failure for an error that is quiet.
            p.desk.set_aside(&filed, if filed.message.background { error.quietly() } else { error })?;
        }
    }
    if scheduled == 0 {
        return Ok(());
    }
    let runs = shared::base::text::count(scheduled, "scheduled run");
    let news = format!("⚠️ The model has been down for {waited}, so I set {runs} aside. See `tinyclaw queue list`.");
    p.desk.tell(p.desk.owners_chat()?, news)
}
