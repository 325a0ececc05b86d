//! Time as the queue stores it, and as people read it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::time::Instant;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;

pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

static LAST: AtomicI64 = AtomicI64::new(0);

/// Microseconds since the Unix epoch that only grow within a process, so a clock set back cannot reorder its files.
pub fn rising_micros() -> i64 {
    LAST.fetch_max(Timestamp::now().as_microsecond() - 1, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

/// Has `rising_micros` go on from a later millisecond than this one.
pub fn rise_above(micros: i64) {
    LAST.fetch_max(micros.saturating_add(1000), Ordering::Relaxed);
}

pub fn since(then: Millis) -> Duration {
    Duration::from_millis(now().saturating_sub(then).try_into().unwrap_or(0))
}

/// `14:05` today, `Mon 4 Jan 14:05` on another day, and with its year in another year.
pub fn local(at: Millis, zone: &TimeZone) -> String {
    let at = Timestamp::from_millisecond(at).unwrap_or_default().to_zoned_datetime(zone.clone());
    let today = Timestamp::now().to_zoned_datetime(zone.clone()).date();
    let format = match at.date() {
        day if day == today => "%H:%M",
        day if day.year() == today.year() => "%a %-d %b %H:%M",
        _ => "%a %-d %b %Y %H:%M",
    };
    at.strftime(format).to_string()
}

/// `12s`, `3m 5s` or `2h`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, s) => format!("{s}s"),
        (0, m, 0) => format!("{m}m"),
        (0, m, s) => format!("{m}m {s}s"),
        (h, 0, _) => format!("{h}h"),
        (h, m, _) => format!("{h}h {m}m"),
    }
}

/// Without a deadline this never returns, which lets a `select!` arm switch itself off.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// `first`, doubled for each failure after the first, up to `most`.
pub fn backoff(failures: u32, first: Duration, most: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(most)
}

/// Returns whether `condition` came true in time.
pub async fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let poll = async {
        while !condition() {
            tokio::time::sleep(patience.div_f32(2000.0).clamp(Duration::from_millis(4), Duration::from_millis(200)))
                .await;
        }
    };
    tokio::time::timeout(patience, poll).await.is_ok()
}
