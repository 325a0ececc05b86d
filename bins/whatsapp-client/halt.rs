//! The states from which the client does not come back by itself, each with its cure.

use crate::SERVICE;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::{clock, durable};
use shared::config::home::Home;
use shared::config::state;
use shared::service::Health;
use shared::service::alerts::Alert;
use whatsapp_rust::prelude::Event;
use whatsapp_rust::types::events::ConnectFailureReason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub name: String,
    pub problem: String,
}

const TOLD: &str = "whatsapp-halt.json";
const UNLINKED: &str = "unlinked";
const LOGGED_OUT: &str = "logged-out";

impl Halt {
    fn new(name: &str, problem: &str) -> Self {
        Self { name: name.into(), problem: problem.into() }
    }

    pub fn unlinked(why: &str) -> Self {
        Self::new(UNLINKED, format!("{why} Run `tinyclaw pair whatsapp` on the computer.").trim_start())
    }

    pub fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::LoggedOut(_) => Self::new(
                LOGGED_OUT,
                "WhatsApp has logged this device out. Run `tinyclaw pair whatsapp` on the computer.",
            ),
            Event::StreamReplaced(_) => Self::new(
                "replaced",
                "Another program has taken over the WhatsApp session. Stop that program, then run `tinyclaw restart`.",
            ),
            Event::TemporaryBan(ban) => {
                let length = ban.expire.to_std().ok().filter(|it| !it.is_zero()).map_or("a while".into(), clock::span);
                Self::new(
                    "banned",
                    &format!(
                        "WhatsApp has banned this account for {length}. When the ban has ended, run `tinyclaw restart`."
                    ),
                )
            }
            Event::ClientOutdated(_) => Self::new(
                "outdated",
                "WhatsApp no longer accepts this client. Run `tinyclaw upgrade` to get a newer one.",
            ),
            Event::ConnectFailure(failure) if !failure.reason.should_reconnect() => {
                let name = if failure.reason == ConnectFailureReason::TempBanned { "banned" } else { "refused" };
                let why = format!(
                    "WhatsApp refuses the login ({:?}). Check WhatsApp on your phone for a notice, then run `tinyclaw restart`.",
                    failure.reason
                );
                Self::new(name, &why)
            }
            Event::PairingQrCodesExhausted(codes) if codes.disconnected => {
                Self::unlinked("No code was scanned in time.")
            }
            Event::PairingCodeError(refusal) => {
                Self::unlinked(&format!("WhatsApp gave no code for that number ({}).", refusal.error))
            }
            Event::PairError(refusal) => Self::unlinked(&format!(
                "Linking failed ({}). Some Business accounts that a provider hosts cannot be linked.",
                refusal.error
            )),
            Event::PairPasskeyRequest(_) => Self::unlinked(
                "This account links only with a passkey, which TinyClaw cannot use. Try another account.",
            ),
            _ => return None,
        })
    }

    pub fn is_unlinked(&self) -> bool {
        self.name == UNLINKED
    }

    pub fn needs_new_link(&self) -> bool {
        [UNLINKED, LOGGED_OUT].contains(&self.name.as_str())
    }

    /// Shows it in `status`, and tells the owner elsewhere unless they have been told since it last worked.
    pub fn announce(&self, home: &Home) -> Result<()> {
        SERVICE.report(home, Health::Halted { name: self.name.clone(), problem: self.problem.clone() });
        if self.is_unlinked() || Self::last(home).is_some_and(|told| told.name == self.name) {
            return Ok(());
        }
        Alert::Disconnected(SERVICE).raise(home, &self.problem);
        state::write(home, &home.state(TOLD), self)
    }

    /// The halt that the owner was last told of, if the client has not worked since.
    pub fn last(home: &Home) -> Option<Self> {
        state::read(&home.state(TOLD))
    }

    pub fn forget(home: &Home) -> Result<()> {
        durable::remove(&home.state(TOLD))
    }
}
