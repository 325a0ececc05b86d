//! What the command line and the console both do.

pub mod agents;
pub mod console;
pub mod invitation;
pub mod linking;
pub mod people;
pub mod status;
pub mod webhooks;
