//! What TinyClaw's processes share. Nothing here knows an agent's wire format or a chat network's library.

pub mod agents;
pub mod alerts;
pub mod channel;
pub mod checkout;
pub mod claude_settings;
pub mod claude_version;
pub mod clock;
pub mod commands;
pub mod console;
pub mod crash;
pub mod credentials;
pub mod disk;
pub mod durable;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod history;
pub mod home;
pub mod live;
pub mod logging;
pub mod markup;
pub mod message;
pub mod os;
pub mod owner;
pub mod people;
pub mod process;
pub mod qr;
pub mod queue;
pub mod schedule;
pub mod secrets;
pub mod service;
pub mod settings;
pub mod skills;
pub mod state;
pub mod status;
pub mod text;
pub mod watch;
