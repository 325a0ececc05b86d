//! `[heartbeat]`.

use std::time::Duration;

use jiff::civil::Time;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    /// Zero turns it off.
    #[serde(deserialize_with = "values::duration")]
    pub interval: Duration,
    pub active_hours: Hours,
    pub profile: Option<String>,
    pub check: Option<String>,
    pub check_sandbox: bool,
    #[serde(deserialize_with = "values::cap")]
    pub cost_cap: Option<f64>,
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(5 * 60),
            active_hours: Hours::default(),
            profile: None,
            check: None,
            check_sandbox: true,
            cost_cap: Some(1.0),
        }
    }
}

/// A part of each day, which may reach past midnight. From a time to the same time is the whole day.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hours(Time, Time);

impl Hours {
    pub fn contain(self, time: Time) -> bool {
        let Self(from, until) = self;
        if from < until { from <= time && time < until } else { from <= time || time < until }
    }
}

impl<'de> Deserialize<'de> for Hours {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = values::items(input)?.join("-").to_lowercase();
        let time = |text: &str| match text.trim() {
            "24" | "24:00" => Some(Time::midnight()),
            text => Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H", text)).ok(),
        };
        let hours = text.split_once(['-', '–']).and_then(|(from, until)| Some(Self(time(from)?, time(until)?)));
        let always = ["", "always"].contains(&text.as_str()).then(Self::default);
        hours
            .or(always)
            .ok_or_else(|| Error::custom(format!(r#"`{text}` is not a part of the day such as "08:00-22:00""#)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_may_reach_past_midnight() {
        let active = |text: &str| {
            let hours: Hours = config::Value::from(text).try_deserialize().unwrap();
            [0, 8, 22].map(|hour| hours.contain(jiff::civil::time(hour, 0, 0, 0)))
        };
        assert_eq!(active("8:00 - 22:00"), [false, true, false]);
        assert_eq!(active("22-8"), [true, false, true]);
        assert_eq!([active("always"), active("00:00-24:00")], [[true; 3]; 2]);
    }
}
