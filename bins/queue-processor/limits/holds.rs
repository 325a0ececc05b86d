//! A usage limit, an outage or an expired login would fail every message alike, so it puts the profile on hold instead.
//!
//! Its fallback answers meanwhile, or else its messages wait. One message at a time tries it again, and the first sign
//! of life from the model ends the hold. A model that is down is tried with a probe instead: a waiting message could not
//! tell an outage from a message on which the model always fails, and trying the next one would change their order.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use shared::base::clock::{self, Millis};
use shared::base::text;
use shared::config::settings::{Profile, Settings};
use shared::protocol::message::{Address, Kind, MessageId, Outgoing};

use crate::agent::Outage;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// A probe that fails costs nothing.
const SLOWEST_PROBE: Millis = 60_000;
/// Asking for the version calls no model, so an update is noticed soon.
const VERSION_RETRY: Millis = 10_000;

/// By the name of the profile. Times are by the wall clock, which goes on while a laptop sleeps.
#[derive(Default)]
pub struct Holds(BTreeMap<String, Hold>);

pub struct Hold {
    profile: Profile,
    outage: Outage,
    began_at: Millis,
    retry_at: Millis,
    failures: u32,
    /// The next try is a probe. If a probe gets lost, a waiting message follows it.
    needs_probe: bool,
    /// Each with whether it was told of a fallback.
    told: Vec<(Address, bool)>,
}

impl Hold {
    pub fn explain(&self, zone: &TimeZone) -> String {
        let (profile, name) = (&self.profile, &self.profile.name);
        let whose = if name == "claude" { String::new() } else { format!(" of the profile `{name}`") };
        match &self.outage {
            Outage::Login if profile.key().is_some() || profile.endpoint().is_some() => format!(
                "The endpoint of the profile `{name}` needs a valid API key. On the computer, run `tinyclaw config set \
                 profiles.{name}.api_key -`. Check its `base_url` too."
            ),
            Outage::Login => match profile.descriptor().login_advice {
                Some(advice) => advice.into(),
                None => format!("`{}` is not logged in. Log in with it on the computer.", profile.program()),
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

    pub fn profile(&self) -> &str {
        &self.profile.name
    }

    pub fn began_at(&self) -> Millis {
        self.began_at
    }

    pub fn is_down(&self) -> bool {
        matches!(self.outage, Outage::Down(_))
    }
}

fn quoted(said: &str) -> String {
    if said.is_empty() { String::new() } else { format!(" ({})", text::literal(said)) }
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

impl Holds {
    pub fn get(&self, profile: &str) -> Option<&Hold> {
        self.0.get(profile)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a message may go to the profile now.
    pub fn lets_through(&self, profile: &str, is_being_tried: bool, now: Millis) -> bool {
        self.get(profile).is_none_or(|hold| hold.retry_at <= now && !hold.needs_probe && !is_being_tried)
    }

    /// Begins or prolongs a hold.
    pub fn begin(&mut self, profile: Profile, outage: Outage, has_fallback: bool, now: Millis) {
        let earlier = self.0.remove(&profile.name);
        let alike = earlier.filter(|hold| std::mem::discriminant(&hold.outage) == std::mem::discriminant(&outage));
        let (failures, began_at, told) =
            alike.map_or((1, now, Vec::new()), |hold| (hold.failures + 1, hold.began_at, hold.told));
        // With a fallback, each try costs two handovers, and nobody waits meanwhile.
        let retry_at = retry_at(&outage, if has_fallback { u32::MAX } else { failures }, now);
        let needs_probe = matches!(outage, Outage::Down(_)) && !has_fallback;
        self.0.insert(profile.name.clone(), Hold { profile, outage, began_at, retry_at, failures, needs_probe, told });
    }

    /// The notice that explains a hold to a chat, unless that has heard of it.
    pub fn notice(
        &mut self,
        profile: &str,
        fallback: Option<&str>,
        (chat, about): (&Address, &MessageId),
        zone: &TimeZone,
    ) -> Option<Outgoing> {
        let hold = self.0.get_mut(profile)?;
        // Each `send` is a new listener.
        let chat_id = if chat.abilities.fleeting { about.as_str().into() } else { chat.chat_id.clone() };
        let listener = Address { chat_id, ..chat.clone() };
        if hold
            .told
            .iter()
            .any(|(told, of_fallback)| told.is_same_chat(&listener) && *of_fallback == fallback.is_some())
        {
            return None;
        }
        hold.told.push((listener, fallback.is_some()));
        let cause = hold.explain(zone);
        let words = match fallback {
            Some(other) => format!("↪️ {cause}\n\nThe fallback `{other}` will answer in the meantime."),
            None => format!("⏸ {cause}\n\nMessages wait in the queue, and I will answer them as soon as I can."),
        };
        Some(Outgoing { message_id: about.clone(), ..Outgoing::new(chat.clone(), Kind::Notice, words) })
    }

    /// The profile's model has shown life. Gives the notices for those who were told of a fallback.
    pub fn end(&mut self, profile: &str) -> Vec<Outgoing> {
        let told = self.0.remove(profile).into_iter().flat_map(|hold| hold.told);
        let chats = told.filter(|(chat, of_fallback)| *of_fallback && !chat.abilities.fleeting);
        let news = || format!("↩️ The profile `{profile}` works again, so I have switched back to it.");
        chats.map(|(chat, _)| Outgoing::new(chat, Kind::Notice, news())).collect()
    }

    /// The profiles whose models are to be asked now whether they are back.
    pub fn begin_probes(&mut self, now: Millis) -> Vec<Profile> {
        let mut profiles = Vec::new();
        for hold in self.0.values_mut().filter(|hold| hold.needs_probe && hold.retry_at <= now) {
            (hold.needs_probe, hold.retry_at) = (false, now + SLOWEST_PROBE);
            profiles.push(hold.profile.clone());
        }
        profiles
    }

    pub fn retry_now(&mut self) {
        self.0.values_mut().for_each(|hold| hold.retry_at = 0);
    }

    /// Whoever has just logged in, paid or gone online will try it out, and should not wait for the next retry.
    pub fn person_wrote(&mut self, settings: &Settings) {
        for hold in self.0.values_mut().filter(|hold| settings.fallback_of(&hold.profile).is_none()) {
            match hold.outage {
                Outage::Login | Outage::Credit(_) | Outage::Outdated(_) => hold.retry_at = 0,
                Outage::Down(_) if hold.needs_probe => hold.retry_at = 0,
                Outage::Down(_) | Outage::Limit { .. } => {}
            }
        }
    }

    /// A profile that has been edited or removed may be mended.
    pub fn settings_changed(&mut self, settings: &Settings) {
        self.0.retain(|name, hold| settings.profile_named(name).is_some_and(|now| now == hold.profile));
    }

    /// With no message left, only a fallback still depends on a hold.
    pub fn nothing_waits(&mut self, settings: &Settings) {
        self.0.retain(|_, hold| settings.fallback_of(&hold.profile).is_some());
    }

    /// For `status`. A hold that a fallback has bridged is of no more interest once its time is up.
    pub fn problem(&self, settings: &Settings, now: Millis) -> Option<String> {
        let matters = |hold: &&Hold| hold.retry_at > now || settings.fallback_of(&hold.profile).is_none();
        self.0.values().find(matters).map(|hold| hold.explain(&settings.timezone))
    }

    /// How long until the next try.
    pub fn next_retry(&self, now: Millis) -> Option<Duration> {
        let soonest = self.0.values().map(|hold| hold.retry_at).filter(|at| *at > now).min()?;
        Some(Duration::from_millis(soonest.abs_diff(now)).min(SLOWEST_RETRY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Millis = 1_000_000;

    fn limit(resets_at: Millis) -> Outage {
        Outage::Limit { resets_at: Some(resets_at), said: String::new() }
    }

    fn held(outage: &Outage, failures: u32, has_fallback: bool) -> Holds {
        let mut holds = Holds::default();
        (0..failures)
            .for_each(|_| holds.begin(Settings::default().default_profile(), outage.clone(), has_fallback, NOW));
        holds
    }

    #[test]
    fn a_known_reset_is_awaited_and_anything_else_is_tried_ever_more_rarely() {
        let down = Outage::Down(String::new());
        for (outage, failures, has_fallback, wait) in [
            (&limit(NOW + 7_200_000), 1, false, 7_201_000),
            (&limit(NOW - 1), 2, false, 4000),
            (&Outage::Login, 1, false, 2000),
            (&Outage::Login, 3, false, 8000),
            (&Outage::Login, 99, false, 300_000),
            (&Outage::Outdated(String::new()), 99, false, 10_000),
            (&down, 1, true, 300_000),
        ] {
            let holds = held(outage, failures, has_fallback);
            let passes = [wait - 1, wait].map(|after| holds.lets_through("claude", false, NOW + after));
            assert_eq!(passes, [false, true], "{outage:?} {failures}");
            assert!(!holds.lets_through("claude", true, NOW + wait) && holds.lets_through("other", true, NOW));
        }
    }

    #[test]
    fn a_model_that_is_down_gets_a_probe_first_and_a_message_only_if_that_is_lost() {
        let mut holds = held(&Outage::Down(String::new()), 1, false);
        assert!(holds.begin_probes(NOW).is_empty() && !holds.lets_through("claude", false, NOW + 2000));
        assert_eq!([(); 2].map(|()| holds.begin_probes(NOW + 2000).len()), [1, 0]);
        holds.person_wrote(&Settings::default());
        assert_eq!([61_999, 62_000].map(|after| holds.lets_through("claude", false, NOW + after)), [false, true]);
    }

    #[test]
    fn each_chat_is_told_once_and_of_the_end_only_if_a_fallback_answered() {
        let (mut holds, about) = (held(&Outage::Login, 1, false), MessageId::default());
        let mut tell = |chat: &str, fallback| {
            holds.notice("claude", fallback, (&Address::new("sms", chat), &about), &TimeZone::UTC).is_some()
        };
        assert_eq!([tell("a", None), tell("a", None), tell("b", Some("spare"))], [true, false, true]);
        let told: Vec<_> = holds.end("claude").into_iter().map(|notice| notice.to.chat_id.to_string()).collect();
        assert_eq!(told, ["b"]);
    }
}
