//! What TinyClaw's processes share. Nothing here knows an agent's wire format or a chat network's library.
//!
//! Each layer imports only from those after it: `admin`, `channel`, `service`, `store`, `config`, `protocol`, `base`.

pub mod admin;
pub mod base;
pub mod channel;
pub mod config;
#[cfg(test)]
mod fuzz;
#[cfg(test)]
#[path = "../../tests/fuzz/inputs.rs"]
mod fuzz_inputs;
pub mod protocol;
pub mod service;
pub mod store;
