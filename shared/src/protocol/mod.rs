//! What the processes say to each other. Nothing here does I/O.

pub mod choices;
pub mod commands;
pub mod message;
pub mod progress;
pub mod sign_in;
pub mod usage;
