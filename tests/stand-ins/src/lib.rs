//! Loopback stand-ins for the two remote services that TinyClaw depends on.
//!
//! [`Model`] plays the Anthropic Messages API for the real Claude Code CLI, and [`Telegram`] plays the Bot API.
//! Both refuse what the real service refuses, so a test cannot pass on a request that would fail in use.
//! Each serves from a thread of its own until it is dropped, which lets tests be plain `#[test]` functions.

mod model;
mod server;
mod telegram;
mod wait;

pub use model::{Gate, Model, Step};
pub use telegram::{Button, Call, Entity, Fault, Shown, Telegram, Upload};
pub use wait::{wait_for, wait_until};
