//! Failures that a test has ordered.

/// How a call fails. In no case is it carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An HTTP status with the whole description, such as `"Forbidden: bot was blocked by the user"`.
    Status(u16, &'static str),
    /// A 429 that asks for a pause of so many seconds.
    RetryAfter(u64),
    /// The group has become the supergroup with this id, which exists from then on.
    Migrated(i64),
    /// The connection closes without an answer.
    Disconnect,
    /// No answer ever comes.
    Hang,
}

/// Planned faults, the oldest taking its turn first.
#[derive(Default)]
pub struct Faults(Vec<Planned>);

struct Planned {
    chat: Option<i64>,
    method: String,
    times: usize,
    fault: Fault,
}

impl Faults {
    pub fn plan(&mut self, chat: Option<i64>, method: &str, times: usize, fault: Fault) {
        self.0.push(Planned { chat, method: method.to_lowercase(), times, fault });
    }

    pub fn take(&mut self, chat: Option<i64>, method: &str) -> Option<Fault> {
        let planned = self.0.iter_mut().find(|planned| {
            planned.times > 0
                && (planned.method.is_empty() || planned.method == method)
                && (planned.chat.is_none() || planned.chat == chat)
        })?;
        planned.times -= 1;
        Some(planned.fault)
    }
}
