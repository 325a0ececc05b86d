//! What is kept on disk: the queue, the history, schedules, skills and files.

pub mod files;
pub mod guests;
pub mod history;
pub mod live;
pub mod queue;
pub mod schedule;
pub mod skills;
