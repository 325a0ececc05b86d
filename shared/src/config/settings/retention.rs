//! `[retention]`. Zero keeps a kind of file for good.

use std::time::Duration;

use super::values;

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(default)]
pub struct Retention {
    #[serde(deserialize_with = "values::long_duration")]
    pub downloads: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub unclaimed_replies: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        let days = |count: u64| Duration::from_secs(count * 86_400);
        Self { downloads: days(90), unclaimed_replies: days(7) }
    }
}
