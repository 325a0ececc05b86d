//! A usage limit or an expired login would fail every message alike, so it holds the queue instead.
//!
//! While the hold lasts, one message at a time tries again. The first sign of life from the model ends it.

use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use shared::clock::{self, Millis};
use shared::message::{Address, MessageId};
use tokio::time::Instant;

use crate::Processor;
use crate::agent::Outage;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(5 * 60);

pub struct Hold {
    outage: Outage,
    /// By the wall clock, which goes on while a laptop sleeps.
    retry_at: Millis,
    failures: u32,
    told: Vec<Address>,
}

impl Hold {
    pub fn explain(&self, zone: &TimeZone) -> String {
        match self.outage {
            Outage::Login => {
                "Claude Code is not logged in, or its login or API key is no longer valid. On the computer, \
                              run `claude auth login`, or set a new key and run `tinyclaw restart`."
                    .into()
            }
            Outage::Credit => "The Claude account has no credit left. Add some in the Anthropic Console.".into(),
            Outage::Limit { resets_at: Some(at) } => {
                format!("The usage limit is reached. It resets at {}.", clock::local(at, zone))
            }
            Outage::Limit { resets_at: None } => {
                "The usage limit is reached. The API does not say when it resets, so I keep trying.".into()
            }
        }
    }

    pub fn is_due(&self) -> bool {
        self.retry_at <= clock::now()
    }
}

fn retry_at(outage: &Outage, failures: u32, now: Millis) -> Millis {
    let backoff = now + clock::backoff(failures, FIRST_RETRY, SLOWEST_RETRY).as_millis() as Millis;
    match outage {
        Outage::Limit { resets_at: Some(reset) } if *reset > now => reset + 1000,
        _ => backoff,
    }
}

/// Begins or prolongs the hold, and tells the owner and the sender unless they know.
pub fn begin(p: &mut Processor, outage: Outage, sender: Option<(&Address, &MessageId)>) -> Result<()> {
    let (failures, told) = match p.hold.take() {
        Some(hold) if std::mem::discriminant(&hold.outage) == std::mem::discriminant(&outage) => {
            (hold.failures, hold.told)
        }
        _ => (0, Vec::new()),
    };
    p.hold =
        Some(Hold { retry_at: retry_at(&outage, failures + 1, clock::now()), outage, failures: failures + 1, told });
    if let Some((chat, about)) = sender {
        tell(p, chat, about)?;
    }
    let owner = p.desk.owners_chat()?;
    // An owner who waits at the terminal has been told there.
    if sender.is_none_or(|(chat, _)| !chat.abilities.fleeting) {
        tell(p, &owner, &MessageId::default())?;
    }
    Ok(())
}

/// Explains the hold to a chat that has not heard of it. Returns whether it did.
pub fn tell(p: &mut Processor, chat: &Address, about: &MessageId) -> Result<bool> {
    let Some(hold) = &mut p.hold else { return Ok(false) };
    // Each `send` is a new listener.
    let listener = if chat.abilities.fleeting { Address::new(&chat.channel, about.as_str()) } else { chat.clone() };
    if hold.told.iter().any(|told| told.is_same_chat(&listener)) {
        return Ok(false);
    }
    hold.told.push(listener);
    let cause = hold.explain(&p.desk.settings().timezone);
    p.desk.tell_about(chat.clone(), about, format!("⏸ {cause}\n\nMessages wait, and then run by themselves."))?;
    Ok(true)
}

pub fn retry_now(p: &mut Processor) {
    if let Some(hold) = &mut p.hold {
        hold.retry_at = 0;
    }
}

/// Whoever has just logged in or paid will try it out, and should not wait for the next retry.
pub fn person_wrote(p: &mut Processor) {
    if p.hold.as_ref().is_some_and(|hold| !matches!(hold.outage, Outage::Limit { .. })) {
        retry_now(p);
    }
}

pub fn deadline(p: &Processor) -> Option<Instant> {
    let hold = p.hold.as_ref().filter(|hold| !hold.is_due())?;
    Some(Instant::now() + Duration::from_millis(hold.retry_at.abs_diff(clock::now())).min(SLOWEST_RETRY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_reset_is_awaited_and_an_unknown_one_is_tried_ever_more_rarely() {
        let now = 1_000_000;
        assert_eq!(retry_at(&Outage::Limit { resets_at: Some(now + 7_200_000) }, 1, now), now + 7_201_000);
        assert_eq!(retry_at(&Outage::Limit { resets_at: Some(now - 1) }, 2, now), now + 4000);
        assert_eq!([1, 3, 99].map(|failures| retry_at(&Outage::Login, failures, now) - now), [2000, 8000, 300_000]);
    }
}
