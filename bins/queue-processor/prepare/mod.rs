//! What an agent is given: how it is started, its workspace and skills, and each message with its context.

pub mod compose;
pub mod launch;
pub mod skills;
pub mod workspace;
