//! The queue of updates, and `getUpdates`.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::refusal::{Outcome, Refusal};
use super::{State, integer};
use crate::server::Shared;

const CONFLICT: &str =
    "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running";
/// Kinds of update that a bot gets only if it names them.
const ON_REQUEST: [&str; 3] = ["chat_member", "message_reaction", "message_reaction_count"];

#[derive(Default)]
pub struct Updates {
    pub unconfirmed: Vec<Value>,
    last_id: i64,
    allowed: Vec<Value>,
    polls: u64,
    changed: watch::Sender<()>,
}

impl Updates {
    /// Numbers and queues an update. One that the bot has not allowed is lost for good.
    pub fn push(&mut self, mut update: Value) {
        self.last_id = update["update_id"].as_i64().unwrap_or(self.last_id + 1);
        update["update_id"] = json!(self.last_id);
        let wanted = if self.allowed.is_empty() {
            ON_REQUEST.iter().all(|kind| update.get(kind).is_none())
        } else {
            self.allowed.iter().filter_map(Value::as_str).any(|kind| update.get(kind).is_some())
        };
        if wanted {
            self.unconfirmed.push(update);
            self.changed.send_replace(());
        }
    }

    /// Applies a poll's parameters, ousts any earlier poll and returns this one's number.
    fn begin_poll(&mut self, params: &Value) -> u64 {
        if let Some(allowed) = params["allowed_updates"].as_array() {
            self.allowed.clone_from(allowed);
        }
        match integer(&params["offset"]).unwrap_or(0) {
            from_end @ ..0 => {
                let forgotten = self.unconfirmed.len().saturating_sub(from_end.unsigned_abs() as usize);
                self.unconfirmed.drain(..forgotten);
            }
            // An offset far ahead dates from before the ids restarted, and confirms nothing.
            offset if offset > self.last_id + 10 => {}
            offset => self.unconfirmed.retain(|update| update["update_id"].as_i64() >= Some(offset)),
        }
        self.polls += 1;
        self.changed.send_replace(());
        self.polls
    }

    fn batch(&self, poll: u64, limit: usize) -> Outcome<Vec<Value>> {
        if poll != self.polls {
            return Err(Refusal::new(409, CONFLICT));
        }
        Ok(self.unconfirmed.iter().take(limit).cloned().collect())
    }
}

/// Waits until there are updates, the time is up, or another poll takes over.
pub async fn long_poll(state: &Shared<State>, params: &Value) -> Outcome {
    let limit = integer(&params["limit"]).unwrap_or(100).clamp(1, 100) as usize;
    let deadline = Instant::now() + Duration::from_secs(integer(&params["timeout"]).unwrap_or(0).clamp(0, 50) as u64);
    let poll = state.lock().updates.begin_poll(params);
    let mut changes = state.lock().updates.changed.subscribe();
    loop {
        let batch = state.lock().updates.batch(poll, limit)?;
        if !batch.is_empty() || timeout_at(deadline, changes.changed()).await.is_err() {
            return Ok(batch.into());
        }
    }
}
