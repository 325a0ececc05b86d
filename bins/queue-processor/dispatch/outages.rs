//! Putting a profile on hold, telling people of it, and finding out when its model is back.

use crate::worker_id::WorkerId;
use std::time::Duration;

use anyhow::Result;
use shared::base::{clock, text};
use shared::config::settings::Profile;
use shared::protocol::message::{Address, Incoming, Job, Kind, LaneId, MessageId};
use shared::service::owner;
use shared::store::schedule;

use super::Dispatcher;
use crate::agent::Outage;
use crate::lanes::Waiting;

const PROBE_LANE: &str = "availability";
const PROBE: &str = "This only checks that you can be reached. Answer NO_REPLY, and use no tool.";
/// A message that has waited this long may no longer be wanted.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 3600);

/// Who hears of a hold, unless they know.
pub enum Tell<'a> {
    Nobody,
    Owner,
    OwnerAndSender(&'a Address, &'a MessageId),
}

impl Dispatcher {
    /// Asks each model that messages wait for, if it is time to, and forgets the holds that nothing depends on.
    pub(super) fn review_holds(&mut self) -> Result<()> {
        if self.lanes.anybody_waits() {
            for profile in self.holds.begin_probes(clock::now()) {
                self.store.enqueue(&probe(profile))?;
            }
        } else if self.lanes.turns().next().is_none() {
            self.holds.nothing_waits(self.store.settings());
        }
        Ok(())
    }

    /// Begins or prolongs a hold.
    pub(super) fn begin_hold(&mut self, worker: &WorkerId, profile: Profile, outage: Outage, whom: Tell) -> Result<()> {
        let (name, fallback) =
            (profile.name.clone(), self.view().fallback(&worker.lane, &profile).map(|other| other.name));
        self.holds.begin(profile, outage, fallback.is_some(), clock::now());
        let tells_owner = match whom {
            Tell::Nobody => false,
            Tell::Owner => true,
            Tell::OwnerAndSender(chat, about) => {
                self.tell_of_hold(&name, fallback.as_deref(), (chat, about))?;
                // An owner who waits at the terminal has just been told there.
                !chat.abilities.fleeting
            }
        };
        if tells_owner {
            self.tell_of_hold(&name, fallback.as_deref(), (&self.store.owners_chat()?, &MessageId::default()))?;
        }
        Ok(())
    }

    /// Explains a profile's hold to a chat that has not heard of it. Returns whether the chat needs no other notice.
    pub(super) fn tell_of_hold(
        &mut self,
        profile: &str,
        fallback: Option<&str>,
        (chat, about): (&Address, &MessageId),
    ) -> Result<bool> {
        let is_send = chat.is_same_chat(&owner::terminal()) && *about != MessageId::default();
        if is_send && fallback.is_none() && self.holds.get(profile).is_some_and(|hold| hold.is_down()) {
            // It is about to get an error that says the same.
            return Ok(true);
        }
        match self.holds.notice(profile, fallback, (chat, about), &self.store.settings().timezone) {
            Some(notice) => self.store.publish(notice).map(|()| true),
            None => Ok(false),
        }
    }

    /// Ends the messages that wait for a model that is down, and cannot any longer.
    pub(super) fn end_hopeless_waits(&mut self, profile: &str, outage: &Outage) -> Result<()> {
        let Outage::Down(reason) = outage else { return Ok(()) };
        let mut hopeless: Vec<Waiting> = Vec::new();
        for (id, worker) in self.lanes.all() {
            let Some(hold) = self.view().hold_on(id)?.filter(|hold| hold.profile() == profile) else { continue };
            let is_overdue = |waiting: &Waiting| {
                clock::since(hold.began_at()) > LONGEST_WAIT
                    && waiting.place.written.elapsed().is_ok_and(|waited| waited > LONGEST_WAIT)
            };
            hopeless.extend(worker.waiting().filter(|it| !it.can_outwait_outage() || is_overdue(it)).cloned());
        }
        let (waited, mut scheduled) = (clock::span(LONGEST_WAIT), 0);
        for waiting in hopeless {
            let Some(claimed) = self.claim_waiting(&waiting.place.name)? else { continue };
            if !waiting.can_outwait_outage() {
                self.store.fail(claimed, reason)?;
            } else if waiting.yields {
                let error = claimed.message().respond(Kind::Error, reason).quietly();
                self.store.reply(claimed, error)?;
            } else {
                scheduled += usize::from(waiting.background);
                // A schedule counts no failure for an error that is quiet.
                let reason = format!("I have set this aside after waiting {waited}. {reason}");
                self.store.set_aside(claimed, &reason, waiting.background)?;
            }
        }
        if scheduled == 0 {
            return Ok(());
        }
        let runs = text::count(scheduled, "scheduled run");
        self.store.tell_owner(format!(
            "⚠️ The model has been down for {waited}, so I set {runs} aside. `tinyclaw queue list` shows them, and \
             `tinyclaw queue retry` runs them again."
        ))
    }
}

fn probe(Profile { name, model, .. }: Profile) -> Incoming {
    let job = Job { for_lane: LaneId::main(), fresh: true, probe: true, profile: Some(name), model, ..Job::default() };
    let message = Incoming::new(Address::new(schedule::CHANNEL, PROBE_LANE), PROBE);
    Incoming { lane: PROBE_LANE.into(), background: true, job: Some(job), ..message }
}
