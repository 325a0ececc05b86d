//! More than 1,000 new sessions in a day make Discord reset the bot's token. They are counted on disk, so that no crash
//! loop can get there: 200 may come at once, and then one every two minutes, which is 920 in any day.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::clock::{self, Millis};
use shared::config::home::Home;
use shared::config::state;

const INTERVAL: Millis = 120_000;
const BURST: Millis = 200;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Identifies {
    /// When all so far would have been made, had they kept the interval.
    paid_off_at: Millis,
}

impl Identifies {
    fn path(home: &Home) -> PathBuf {
        home.state("discord.identifies.json")
    }

    fn read(home: &Home) -> Self {
        state::read(&Self::path(home)).unwrap_or_default()
    }

    /// How long the next one must wait.
    pub fn wait(home: &Home) -> Duration {
        Duration::from_millis(Self::read(home).wait_at(clock::now()).unsigned_abs())
    }

    /// Must come before the identify is sent.
    pub fn count(home: &Home) -> Result<()> {
        state::write(home, &Self::path(home), &Self::read(home).with_one_at(clock::now()))
    }

    /// The limits hold the wait within reason after the clock was set back.
    fn wait_at(self, now: Millis) -> Millis {
        (self.paid_off_at.saturating_sub(now) - (BURST - 1) * INTERVAL).clamp(0, INTERVAL)
    }

    fn with_one_at(self, now: Millis) -> Self {
        Self { paid_off_at: self.paid_off_at.clamp(now, now + (BURST - 1) * INTERVAL) + INTERVAL }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_crash_loop_stays_under_discords_limit() {
        let (mut identifies, mut now, mut made) = (Identifies::default(), 0, 0);
        while now < 86_400_000 {
            (identifies, made) = (identifies.with_one_at(now), made + 1);
            now += identifies.wait_at(now);
        }
        assert!((900..=920).contains(&made), "{made}");
    }
}
