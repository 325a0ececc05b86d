//! Loopback stand-ins for the remote services that TinyClaw depends on.
//!
//! [`Model`] plays the Anthropic Messages API for the real Claude Code CLI, [`Telegram`] plays the Bot API, and
//! [`WhatsApp`] plays the servers and phones that a linked device talks to.
//! [`Discord`] plays its HTTP API and its gateway.
//! [`Speech`] plays Hugging Face and a transcription service, and [`McpServer`] a remote MCP server with a sign-in.
//! [`Slack`] plays a workspace, with its Web API and Socket Mode.
//! They refuse what the real service refuses, so a test cannot pass on a request that would fail in use.
//! Each serves from a thread of its own until it is dropped, which lets tests be plain `#[test]` functions.

mod discord;
mod mcp;
mod model;
mod server;
mod slack;
mod speech;
mod telegram;
mod wait;
mod whatsapp;

pub use discord::Discord;
pub use mcp::McpServer;
pub use model::{Gate, Model, Step};
pub use slack::{Slack, SlackFault, SlackPost};
pub use speech::Speech;
pub use telegram::{Button, Call, Entity, Fault, Shown, Telegram, Upload};
pub use wait::{wait_for, wait_until};
pub use whatsapp::{Inbound, Media, MediaKind, Sent, WhatsApp};
