//! Running as a service: health, logs, alerts, and reaching the owner.

pub mod alerts;
pub mod checkout;
pub mod disk;
pub mod logging;
pub mod owner;
mod run;
mod services;
pub mod supervisor;

pub use run::{StopCause, block_on, exit_code, next_done, stop_cause, stop_signal, wait_for_other_settings};
pub use services::{Health, Service};
