//! What is kept on disk: the queue, the history, schedules, skills and files.

pub mod files;
pub mod guests;
pub mod history;
pub mod live;
pub mod queue;
pub mod retries;
pub mod schedule;
pub mod skills;
pub mod snapshots;

/// Whether the disk or the database has failed, as opposed to a request that cannot be met.
pub fn is_storage_failure(error: &anyhow::Error) -> bool {
    error.is::<crate::base::durable::Failed>() || error.is::<rusqlite::Error>()
}
