//! A usage limit, an outage or an expired login would fail every message alike, so it puts the profile on hold instead.
//!
//! Its fallback answers meanwhile, or else its messages wait. One message at a time tries it again, and the first sign
//! of life from the model ends the hold.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use shared::base::clock::{self, Millis};
use shared::config::providers::Provider;
use shared::config::settings::Profile;
use shared::protocol::message::{Address, LaneId, MessageId};
use shared::store::history::{Conversation, Note};
use tokio::time::Instant;

use crate::Processor;
use crate::agent::Outage;
use crate::desk::Desk;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(5 * 60);

/// A probe that fails costs nothing.
const SLOWEST_PROBE: Millis = 60_000;
/// Asking for the version calls no model, so an update is noticed soon.
const VERSION_RETRY: Millis = 10_000;

/// By the name of the profile.
pub type Holds = BTreeMap<String, Hold>;

pub struct Hold {
    profile: Profile,
    outage: Outage,
    /// By the wall clock, which goes on while a laptop sleeps.
    retry_at: Millis,
    failures: u32,
    began_at: Millis,
    /// The next try is a probe, and no waiting message. If a probe gets lost, a message follows it.
    needs_probe: bool,
    /// Each with whether it was told of a fallback.
    told: Vec<(Address, bool)>,
}

impl Hold {
    pub fn explain(&self, zone: &TimeZone) -> String {
        let (profile, name) = (&self.profile, &self.profile.name);
        let whose = if name == "claude" { String::new() } else { format!(" of the profile `{name}`") };
        match &self.outage {
            Outage::Login => match profile.provider {
                _ if profile.key().is_some() || profile.endpoint().is_some() => format!(
                    "The endpoint of the profile `{name}` wants a valid key. Correct `api_key` (or `api_key_env`) and \
                     `base_url` under [profiles.{name}] in config.toml."
                ),
                Provider::Codex => "Codex is not logged in. On the computer, run `tinyclaw login openai`.".into(),
                Provider::Acp => format!("`{}` is not logged in. Log in with it on the computer.", profile.program()),
                _ => "Claude Code is not logged in, or its login or API key is no longer valid. On the computer, run \
                      `tinyclaw login claude`, or set a new key and run `tinyclaw restart`."
                    .into(),
            },
            Outage::Credit(said) => format!(
                "The account{whose} has no credit left, or is at its spending limit{}. See the vendor's billing page.",
                quoted(said)
            ),
            Outage::Limit { resets_at: Some(at), .. } => {
                format!("The usage limit{whose} is reached. It resets at {}.", clock::local(*at, zone))
            }
            Outage::Limit { resets_at: None, said } => format!(
                "The usage limit{whose} is reached{}. The API does not say when it resets, so I keep trying.",
                quoted(said)
            ),
            Outage::Outdated(objection) => objection.clone(),
            Outage::Down(reason) if whose.is_empty() => reason.clone(),
            Outage::Down(reason) => format!("The profile `{name}` is down. {reason}"),
        }
    }

    pub fn is_of(&self, profile: &str) -> bool {
        self.profile.name == profile
    }

    pub fn age(&self) -> Duration {
        clock::since(self.began_at)
    }

    pub fn is_due(&self) -> bool {
        self.retry_at <= clock::now()
    }
}

fn quoted(said: &str) -> String {
    if said.is_empty() { String::new() } else { format!(" ({})", shared::base::text::literal(said)) }
}

fn retry_at(outage: &Outage, failures: u32, now: Millis) -> Millis {
    let backoff = now + clock::backoff(failures, FIRST_RETRY, SLOWEST_RETRY).as_millis() as Millis;
    match outage {
        Outage::Limit { resets_at: Some(reset), .. } if *reset > now => reset + 1000,
        Outage::Down(_) if failures < u32::MAX => backoff.min(now + SLOWEST_PROBE),
        Outage::Outdated(_) => backoff.min(now + VERSION_RETRY),
        _ => backoff,
    }
}

fn is_free(p: &Processor, profile: &Profile) -> bool {
    let is_being_tried = || p.lanes.running().any(|turn| turn.profile == profile.name);
    p.holds.get(&profile.name).is_none_or(|hold| hold.is_due() && !hold.needs_probe && !is_being_tried())
}

/// The profiles whose models are to be asked now whether they are back.
pub fn begin_probes(p: &mut Processor) -> Vec<Profile> {
    let due = p.holds.values_mut().filter(|hold| hold.needs_probe && hold.is_due() && p.lanes.anybody_waits());
    let begin = |hold: &mut Hold| {
        (hold.needs_probe, hold.retry_at) = (false, clock::now() + SLOWEST_PROBE);
        hold.profile.clone()
    };
    due.map(begin).collect()
}

/// The profile's fallback, if that can work in this lane now.
pub fn fallback(p: &Processor, lane: &LaneId, profile: &Profile) -> Option<Profile> {
    let can_start = |other: &Profile| {
        p.lanes.all().any(|(_, lane)| lane.warm.as_ref().is_some_and(|warm| warm.agent.launch.profile == *other))
            || shared::config::agents::obstacle(&p.desk.home, other).is_none()
    };
    p.desk
        .settings()
        .fallback_of(profile)
        .filter(|it| is_free(p, it) && crate::turn::may_serve(it, lane) && can_start(it))
}

/// The profile that answers in this conversation now. `None` if it has to wait.
pub fn serving(p: &Processor, conversation: &Conversation) -> Option<Profile> {
    let chosen = p.desk.profile(conversation);
    if is_free(p, &chosen) { Some(chosen) } else { fallback(p, &conversation.lane, &chosen) }
}

/// The lanes whose next message has to wait. Forgets the holds that nothing depends on.
pub fn review(p: &mut Processor) -> Result<Vec<LaneId>> {
    if !p.lanes.anybody_waits() && p.lanes.running().next().is_none() {
        p.holds.retain(|_, hold| p.desk.settings().fallback_of(&hold.profile).is_some());
    }
    let mut held = Vec::new();
    for (id, lane) in p.lanes.all().filter(|_| !p.holds.is_empty()) {
        let next = lane
            .waiting
            .values()
            .next()
            .filter(|it| !it.is_probe)
            .map(|it| p.desk.history.conversation(it.conversation))
            .transpose()?;
        held.extend(next.flatten().filter(|conversation| serving(p, conversation).is_none()).map(|_| id.clone()));
    }
    Ok(held)
}

/// The hold for which the lane's messages wait.
pub fn on<'a>(p: &'a Processor, lane: &LaneId) -> Option<&'a Hold> {
    let conversation = (!p.holds.is_empty()).then(|| p.desk.history.existing_conversation(lane).ok())???;
    let profile = p.desk.profile(&conversation);
    p.holds.get(&profile.name).filter(|_| fallback(p, lane, &profile).is_none())
}

/// Who hears of a hold, unless they know.
pub enum Tell<'a> {
    Nobody,
    Owner,
    OwnerAndSender(&'a Address, &'a MessageId),
}

/// Begins or prolongs the hold.
pub fn begin(p: &mut Processor, lane: &LaneId, profile: Profile, outage: Outage, whom: Tell) -> Result<()> {
    let earlier = p.holds.remove(&profile.name);
    let alike = earlier.filter(|hold| std::mem::discriminant(&hold.outage) == std::mem::discriminant(&outage));
    let (failures, began_at, told) =
        alike.map_or((1, clock::now(), Vec::new()), |hold| (hold.failures + 1, hold.began_at, hold.told));
    // Each try costs two handovers, and nobody waits meanwhile.
    let (stand_in, name) = (fallback(p, lane, &profile), profile.name.clone());
    let retry_at = retry_at(&outage, if stand_in.is_some() { u32::MAX } else { failures }, clock::now());
    let needs_probe = matches!(outage, Outage::Down(_)) && stand_in.is_none();
    p.holds.insert(name.clone(), Hold { profile, outage, retry_at, failures, began_at, needs_probe, told });
    let tells_owner = match whom {
        Tell::Nobody => false,
        Tell::Owner => true,
        // An owner who waits at the terminal is told there.
        Tell::OwnerAndSender(chat, about) => {
            tell(p, &name, stand_in.as_ref(), chat, about).map(|_| !chat.abilities.fleeting)?
        }
    };
    if tells_owner {
        let owner = p.desk.owners_chat()?;
        tell(p, &name, stand_in.as_ref(), &owner, &MessageId::default())?;
    }
    Ok(())
}

/// Explains the hold of the profile `name` to a chat that has not heard of it. Returns whether it did.
pub fn tell(
    p: &mut Processor,
    name: &str,
    stand_in: Option<&Profile>,
    chat: &Address,
    about: &MessageId,
) -> Result<bool> {
    let Some(hold) = p.holds.get_mut(name) else { return Ok(false) };
    if matches!(hold.outage, Outage::Down(_))
        && stand_in.is_none()
        && crate::turn::outage::cannot_wait(chat)
        && !about.as_str().is_empty()
    {
        return Ok(true);
    }
    // Each `send` is a new listener.
    let listener = Address {
        chat_id: if chat.abilities.fleeting { about.as_str().into() } else { chat.chat_id.clone() },
        ..chat.clone()
    };
    if hold.told.iter().any(|(told, of_fallback)| told.is_same_chat(&listener) && *of_fallback == stand_in.is_some()) {
        return Ok(false);
    }
    hold.told.push((listener, stand_in.is_some()));
    let cause = hold.explain(&p.desk.settings().timezone);
    let words = match stand_in {
        Some(other) => format!("↪️ {cause}\n\nThe fallback `{}` answers meanwhile.", other.name),
        None => format!("⏸ {cause}\n\nMessages wait, and then run by themselves."),
    };
    p.desk.tell_about(chat.clone(), about, words).map(|()| true)
}

/// Explains to a chat why the lane's messages wait, if a hold is the cause.
pub fn tell_waiting(p: &mut Processor, lane: &LaneId, chat: &Address, about: &MessageId) -> Result<bool> {
    let name = on(p, lane).map(|hold| hold.profile.name.clone());
    name.map_or(Ok(false), |name| tell(p, &name, None, chat, about))
}

/// The profile's model has shown life.
pub fn end(p: &mut Processor, name: &str) -> Result<()> {
    let told = p.holds.remove(name).into_iter().flat_map(|hold| hold.told);
    let mut chats = told.filter(|(chat, of_fallback)| *of_fallback && !chat.abilities.fleeting);
    chats.try_for_each(|(chat, _)| {
        p.desk.tell(chat, format!("↩️ The profile `{name}` works again, and has taken over."))
    })
}

/// The end of the period in which the owner has been told that a profile's extra usage is billed.
#[derive(Serialize, Deserialize)]
struct ExtraUsageTold(Millis);

impl Note for ExtraUsageTold {
    const TOPIC: &str = "extra-usage";
}

pub fn tell_of_extra_usage(desk: &Desk, profile: &str, until: Option<Millis>) -> Result<()> {
    const DAY: Millis = 86_400_000;
    if desk.history.note(profile)?.is_some_and(|ExtraUsageTold(until)| until > clock::now()) {
        return Ok(());
    }
    let end = until.map(|at| format!(" until {}", clock::local(at, &desk.settings().timezone))).unwrap_or_default();
    desk.tell(desk.owners_chat()?, format!("💸 Your plan's limit is reached, so extra usage is being billed{end}."))?;
    desk.history.set_note(profile, &ExtraUsageTold(until.filter(|at| *at > clock::now()).unwrap_or(clock::now() + DAY)))
}

pub fn retry_now(p: &mut Processor) {
    p.holds.values_mut().for_each(|hold| hold.retry_at = 0);
}

/// Whoever has just logged in, paid or gone online will try it out, and should not wait for the next retry.
pub fn person_wrote(p: &mut Processor) {
    let settings = p.desk.settings();
    let mendable = p.holds.values_mut().filter(|hold| match hold.outage {
        Outage::Login | Outage::Credit(_) | Outage::Outdated(_) => true,
        Outage::Down(_) => hold.needs_probe,
        Outage::Limit { .. } => false,
    });
    mendable.filter(|hold| settings.fallback_of(&hold.profile).is_none()).for_each(|hold| hold.retry_at = 0);
}

/// A profile that has been edited or removed may be mended.
pub fn settings_changed(p: &mut Processor) {
    let settings = p.desk.settings();
    p.holds.retain(|name, hold| settings.profile_named(name).is_some_and(|now| now == hold.profile));
}

/// A hold whose fallback has bridged it is of no more interest once its time is up.
pub fn problem(p: &Processor) -> Option<String> {
    let matters = |hold: &&Hold| !hold.is_due() || p.desk.settings().fallback_of(&hold.profile).is_none();
    p.holds.values().find(matters).map(|hold| hold.explain(&p.desk.settings().timezone))
}

pub fn deadline(p: &Processor) -> Option<Instant> {
    let soonest = p.holds.values().filter(|hold| !hold.is_due()).map(|hold| hold.retry_at).min()?;
    Some(Instant::now() + Duration::from_millis(soonest.abs_diff(clock::now())).min(SLOWEST_RETRY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_reset_is_awaited_and_an_unknown_one_is_tried_ever_more_rarely() {
        let (now, limit) = (1_000_000, |at| Outage::Limit { resets_at: Some(at), said: String::new() });
        assert_eq!(retry_at(&limit(now + 7_200_000), 1, now), now + 7_201_000);
        assert_eq!(retry_at(&limit(now - 1), 2, now), now + 4000);
        assert_eq!([1, 3, 99].map(|failures| retry_at(&Outage::Login, failures, now) - now), [2000, 8000, 300_000]);
    }
}
