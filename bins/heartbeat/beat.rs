//! The heartbeat proper: `heartbeat.md` goes to the agent now and then, and ever more rarely while all is quiet.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use shared::base::{clock, text};
use shared::config::home::Home;
use shared::config::settings::Settings;
use shared::config::state;
use shared::protocol::message::{Address, Incoming, Job, Kind, LaneId, Outgoing};
use shared::service::{next_done, owner};
use shared::store::schedule::CHANNEL;
use tokio::task::JoinSet;

use crate::check::{self, Check};
use crate::{checklist, enqueue, is_in_queue, tell};

const SLOWEST: Duration = Duration::from_secs(2 * 3600);
const LOOK_AGAIN: Duration = Duration::from_secs(60);
const ALERTS_REMEMBERED: SignedDuration = SignedDuration::from_hours(24);
const MOST_ALERTS: usize = 5;
const STATE: &str = "heartbeat.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    last_beat: Timestamp,
    quiet_beats: u32,
    in_queue: Option<String>,
    /// The start of each recent alert, and when it was passed on.
    alerts: Vec<(Timestamp, String)>,
}

pub struct Beat {
    memory: Memory,
    /// Looking costs nothing, so that happens at every interval even while beats are rarer.
    last_look: Timestamp,
    check: JoinSet<Result<Result<Option<String>>>>,
}

/// Whether the time for a beat has come. `stirred` is when the owner last wrote or edited the checklist.
fn is_due(memory: &Memory, interval: Duration, stirred: Timestamp, now: Timestamp) -> bool {
    let quiet_beats = if stirred > memory.last_beat { 0 } else { memory.quiet_beats };
    let pause = clock::backoff(quiet_beats.saturating_add(1), interval, SLOWEST.max(interval));
    // Looks come one interval apart, and a beat may be recorded a moment after its look.
    now.duration_since(memory.last_beat).unsigned_abs() + interval / 2 >= pause
}

impl Beat {
    /// Counts on from the last beat, so that restarts cannot put the next one off for ever.
    pub fn open(home: &Home) -> Result<Self> {
        let memory =
            state::read(&home.state(STATE)).unwrap_or(Memory { last_beat: Timestamp::now(), ..Memory::default() });
        let beat = Self { last_look: memory.last_beat, memory, check: JoinSet::new() };
        beat.save(home).map(|()| beat)
    }

    pub fn next_at(&self, settings: &Settings) -> Option<Timestamp> {
        let interval = Some(settings.heartbeat.interval).filter(|interval| !interval.is_zero())?;
        self.last_look.min(Timestamp::now()).checked_add(interval).ok()
    }

    pub async fn checked(&mut self) -> Result<Result<Option<String>>> {
        next_done(&mut self.check).await
    }

    pub fn run_if_due(&mut self, home: &Home, settings: &Settings) -> Result<()> {
        let (now, heartbeat) = (Timestamp::now(), &settings.heartbeat);
        self.last_look = self.last_look.min(now);
        if self.next_at(settings).is_none_or(|at| at > now) {
            return Ok(());
        }
        self.last_look = now;
        let is_under_way = !self.check.is_empty() || is_in_queue(home, self.memory.in_queue.as_deref());
        if is_under_way || !heartbeat.active_hours.contain(settings.now().time()) {
            // Looking again only a whole interval later could miss the active hours every day.
            self.last_look = now.checked_sub(heartbeat.interval.saturating_sub(LOOK_AGAIN))?;
            return Ok(());
        }
        match heartbeat.check.clone().filter(|command| !command.trim().is_empty()) {
            _ if !is_due(&self.memory, heartbeat.interval, stirred_at(home), now) => Ok(()),
            Some(command) if checklist::tasks(&home.checklist()).is_ok_and(|tasks| tasks.is_some()) => {
                let output = Check { command, may_be_sandboxed: heartbeat.check_sandbox }.run(home, settings);
                self.check.spawn_local(async { Ok(output.await) });
                Ok(())
            }
            _ => self.beat(home, settings, ""),
        }
    }

    pub fn after_check(&mut self, home: &Home, settings: &Settings, output: Result<Option<String>>) -> Result<()> {
        match output {
            Ok(output) => output.map_or(Ok(()), |output| self.beat(home, settings, &check::quoted(&output))),
            Err(cause) => self.complain(home, &cause),
        }
    }

    fn beat(&mut self, home: &Home, settings: &Settings, addition: &str) -> Result<()> {
        let tasks = match checklist::tasks(&home.checklist()) {
            Ok(Some(tasks)) => tasks,
            Ok(None) => return Ok(()),
            Err(cause) => return self.complain(home, &cause),
        };
        self.forget_old_alerts();
        let told: String = self.memory.alerts.iter().map(|(_, alert)| format!("\n- {alert}")).collect();
        let told = if told.is_empty() {
            told
        } else {
            format!("\n\nThe owner has been told this already, so do not repeat it:{told}")
        };
        let prompt = format!(
            "This is a heartbeat. Go through the checklist, and answer only HEARTBEAT_OK if nothing needs the owner.{told}\n\n{tasks}{addition}"
        );
        let job = Job {
            for_lane: LaneId::main(),
            fresh: true,
            yields: true,
            profile: settings.heartbeat.profile.clone(),
            ..Job::default()
        };
        let beat = Incoming {
            lane: CHANNEL.into(),
            background: true,
            job: Some(job),
            ..Incoming::new(Address::new(CHANNEL, CHANNEL), prompt)
        };
        if stirred_at(home) > self.memory.last_beat {
            self.memory.quiet_beats = 0;
        }
        (self.memory.in_queue, self.memory.last_beat) = (enqueue(home, &beat)?, Timestamp::now());
        self.save(home)
    }

    pub fn answered(&mut self, home: &Home, reply: &Outgoing) -> Result<()> {
        if reply.to.chat_id.as_str() != CHANNEL {
            return Ok(());
        }
        let text = if reply.kind == Kind::Error {
            format!("⚠️ The heartbeat failed: {}", reply.message)
        } else {
            reply.message.clone()
        };
        let is_news = !reply.quiet && self.alert(home, reply.message_id.as_str(), text, Some(reply))?;
        self.memory.quiet_beats =
            if is_news && reply.kind == Kind::Reply { 0 } else { self.memory.quiet_beats.saturating_add(1) };
        self.save(home)
    }

    fn complain(&mut self, home: &Home, cause: &anyhow::Error) -> Result<()> {
        tracing::warn!("the heartbeat cannot run: {cause:#}");
        let is_news =
            self.alert(home, &Timestamp::now().to_string(), format!("⚠️ The heartbeat cannot run: {cause:#}"), None)?;
        if is_news { self.save(home) } else { Ok(()) }
    }

    /// Passes an alert on unless the owner has had it lately. Returns whether it did.
    fn alert(&mut self, home: &Home, id: &str, text: String, reply: Option<&Outgoing>) -> Result<bool> {
        self.forget_old_alerts();
        let (start, alerts) = (text::excerpt(&text, 500), &mut self.memory.alerts);
        if alerts.iter().any(|(_, earlier)| earlier.eq_ignore_ascii_case(&start)) {
            return Ok(false);
        }
        alerts.push((Timestamp::now(), start));
        alerts.drain(..alerts.len().saturating_sub(MOST_ALERTS));
        tell(home, None, id, text, reply).map(|()| true)
    }

    fn forget_old_alerts(&mut self) {
        self.memory.alerts.retain(|(at, _)| Timestamp::now().duration_since(*at) < ALERTS_REMEMBERED);
    }

    fn save(&self, home: &Home) -> Result<()> {
        state::write(home, &home.state(STATE), &self.memory)
    }
}

fn stirred_at(home: &Home) -> Timestamp {
    let changed_at = |path: &Path| path.metadata().ok()?.modified().ok()?.try_into().ok();
    changed_at(&home.checklist()).max(changed_at(&owner::activity_path(home))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quiet_beats_double_the_interval_up_to_two_hours_until_something_stirs() {
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let pause = |quiet_beats, stirred| {
            let memory = Memory { last_beat: minute(0), quiet_beats, ..Memory::default() };
            (1..)
                .map(|look| look * 5)
                .find(|now| is_due(&memory, Duration::from_secs(300), minute(stirred), minute(*now)))
                .unwrap()
        };
        assert_eq!([0, 1, 2, 3, 4, 5, 99].map(|quiet_beats| pause(quiet_beats, -1)), [5, 10, 20, 40, 80, 120, 120]);
        assert_eq!(pause(99, 1), 5);
    }
}
