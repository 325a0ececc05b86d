//! What the command line and the console both do.

pub mod console;
pub mod people;
pub mod status;
