//! A schedule: one JSON file in `schedules/`, which people may edit. `docs/schedules.md` describes each field.

mod store;
pub mod timing;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
pub use store::{Entry, Progress, Schedules};
pub use timing::Timing;

use crate::config::channels;
use crate::config::settings::Settings;
use crate::protocol::message::{Address, Incoming, Job, LaneId, Relay};

/// The channel through which everything that the clock makes due enters the queue.
pub const CHANNEL: &str = "heartbeat";
const CHAT_PREFIX: &str = "schedule:";

/// As it is written. `rules` says whether it makes sense.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tz: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// `false` runs the check outside the sandbox even if the agent can change what it uses. Only the owner sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check_sandbox: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    /// Rules such as `WebSearch`, for what its runs may do unasked. The owner has granted them for this very prompt.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "crate::config::settings::values::rules")]
    pub allow: Vec<String>,
    /// One of the owner's named agents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The lane that made it, if not `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lane: Option<LaneId>,
    /// Run in that lane's conversation, and not in a fresh one.
    #[serde(rename = "continue", skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    pub paused: bool,
    /// Nothing is due before this, and an interval counts from it. By default, when the file was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// What fell into the pause before this was not missed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Timestamp>,
}

/// When a schedule runs.
pub struct Rules {
    pub timing: Timing,
    pub zone: TimeZone,
    pub expires: Option<Timestamp>,
}

impl Schedule {
    pub fn rules(&self, settings: &Settings) -> Result<Rules> {
        let zone = zone(self.tz.as_deref(), settings)?;
        let timing = match (&self.at, &self.every, &self.cron) {
            (Some(at), None, None) => Timing::At(timing::absolute(at, &zone, None)?),
            (None, Some(every), None) => Timing::every(every)?,
            (None, None, Some(cron)) => Timing::cron(cron)?,
            _ => bail!("it needs exactly one of `at`, `every` and `cron`"),
        };
        let says = |words: &Option<String>| words.as_ref().is_some_and(|words| !words.trim().is_empty());
        ensure!(says(&self.text) != says(&self.prompt), "it needs exactly one of `text` and `prompt`");
        ensure!(
            !self.lane().is_confined() || (self.prompt.is_none() && self.check.is_none()),
            "guests and groups can set only plain reminders"
        );
        ensure!(
            !self.continues || (self.profile.is_none() && self.project.is_none()),
            "`continue` cannot be combined with `profile` or `project`"
        );
        self.lane().agent().map(|name| settings.named_agent(name)).transpose()?;
        if let Some(profile) = &self.profile {
            ensure!(settings.profile_named(profile).is_some(), "there is no profile `{profile}`");
        }
        if let Some(to) = self.address()?
            && let Some(meant) = near_miss(&to.channel)
        {
            bail!("there is no channel `{}`; did you mean `{meant}`?", to.channel);
        }
        let expires = self.expires.as_ref().map(|text| timing::absolute(text, &zone, Some(Time::MAX))).transpose()?;
        Ok(Rules { timing, zone, expires })
    }

    /// Pins down what was said relative to now, such as `20m`, and the zone that it was said in.
    pub fn anchor(&mut self, settings: &Settings) -> Result<()> {
        let zone = zone(self.tz.as_deref(), settings)?;
        let now = Timestamp::now().to_zoned_datetime(zone.clone());
        for (field, otherwise) in [(&mut self.at, None), (&mut self.expires, Some(Time::MAX))] {
            if let Some(text) = field {
                let at = timing::moment(text, &now, otherwise)?;
                *text = format!("{:.3}", at.display_with_offset(zone.to_offset(at))).replace(".000", "");
            }
        }
        (self.tz, self.since) = (zone.iana_name().map(str::to_owned), Some(now.timestamp()));
        let rules = self.rules(settings)?;
        let first =
            rules.timing.next(now.timestamp(), now.timestamp(), &zone).or(self.at.as_ref().map(|_| now.timestamp()));
        ensure!(
            first.is_some_and(|first| rules.expires.is_none_or(|end| first <= end)),
            "that would never run; check its date, and when it expires"
        );
        Ok(())
    }

    pub fn lane(&self) -> LaneId {
        self.lane.clone().unwrap_or_else(LaneId::main).with_agent(self.agent.as_deref())
    }

    pub fn set_lane(&mut self, lane: &LaneId) {
        self.agent = lane.agent().map(str::to_owned);
        self.lane = Some(lane.with_agent(None)).filter(|lane| *lane != LaneId::main());
    }

    pub fn words(&self) -> &str {
        [&self.text, &self.prompt]
            .into_iter()
            .flatten()
            .find(|words| !words.trim().is_empty())
            .map_or("", String::as_str)
    }

    /// `None` stands for the owner's last chat.
    pub fn address(&self) -> Result<Option<Address>> {
        self.to.as_ref().map(|to| channels::parse_chat(to, CHANNEL)).transpose()
    }

    /// Has it delivered in this chat, unless that will be gone by then.
    pub fn deliver_in(&mut self, chat: &Address) {
        self.to = (!chat.abilities.fleeting).then(|| format!("{}:{}", chat.channel, chat.chat_id));
    }

    /// One run. `run` tells it from the others, so that the processor drops one that is enqueued twice.
    pub fn message(&self, name: &str, run: &str, note: &str) -> Result<Incoming> {
        let (to, for_lane, words) = (self.address()?, self.lane(), format!("{}{note}", self.words()));
        let message = Incoming {
            message_id: run.into(),
            background: true,
            agent: self.agent.clone(),
            ..Incoming::new(chat_of(name), words)
        };
        if self.prompt.as_ref().is_none_or(|prompt| prompt.trim().is_empty()) {
            return Ok(Incoming {
                message: format!("⏰ {}", message.message),
                relay: Some(Relay {
                    to,
                    reminder: Some(self.words().to_owned()),
                    lane: Some(for_lane).filter(LaneId::is_confined),
                    ..Relay::default()
                }),
                ..message
            });
        }
        let lane = if self.continues { for_lane.name().to_owned() } else { format!("schedule-{name}") };
        let job = Job {
            to,
            for_lane,
            fresh: !self.continues,
            profile: self.profile.clone(),
            project: self.project.clone(),
            allow: self.allow.clone(),
            ..Job::default()
        };
        Ok(Incoming { lane, job: Some(job), ..message })
    }
}

/// The built-in channel of which this is a misspelling. A script may add a number to such a name for its own.
fn near_miss(channel: &str) -> Option<&'static str> {
    let channel = channel.to_lowercase();
    channels::ALL.iter().map(|it| it.name).find(|name| {
        let is_own = channel.strip_prefix(name).is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
        // With one letter replaced, a short name is often another word, as `stack` is.
        let is_slip = match strsim::damerau_levenshtein(name, &channel) {
            1 => name.len() >= 8 || strsim::hamming(name, &channel).ok() != Some(1),
            slips => name.len() >= 8 && slips == 2,
        };
        !is_own && is_slip
    })
}

/// The chat, on `CHANNEL`, in which a schedule's runs are answered.
pub fn chat_of(name: &str) -> Address {
    Address::new(CHANNEL, format!("{CHAT_PREFIX}{name}"))
}

pub fn name_in(chat: &Address) -> Option<&str> {
    chat.chat_id.as_str().strip_prefix(CHAT_PREFIX)
}

pub fn zone(name: Option<&str>, settings: &Settings) -> Result<TimeZone> {
    let named = |name: &str| {
        TimeZone::get(name.trim()).ok().with_context(|| format!("`{name}` is not a time zone such as `Europe/Berlin`"))
    };
    name.map_or_else(|| Ok(settings.timezone.clone()), named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_a_scripts_own_channel() {
        let slips = ["telgram", "watsap", "discrod", "slak"].map(near_miss);
        assert_eq!(slips, ["telegram", "whatsapp", "discord", "slack"].map(Some));
        assert_eq!(["clock", "stack", "discard", "telegram2"].map(near_miss), [None; 4]);
    }
}
