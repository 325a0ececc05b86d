//! Plumbing that knows nothing of TinyClaw's own data.

pub mod claude_settings;
pub mod clock;
pub mod crash;
pub mod credentials;
pub mod durable;
pub mod fields;
pub mod handle;
pub mod named_files;
pub mod network;
pub mod os;
pub mod paths;
pub mod process;
pub mod qr;
pub mod secrets;
pub mod text;
pub mod text_file;
pub mod watch;
