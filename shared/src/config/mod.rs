//! The settings, the layout of the home, and what is known of each channel and provider.

pub mod agents;
pub mod channels;
pub mod claude_version;
pub mod home;
pub mod lock;
pub mod providers;
pub mod sandbox;
pub mod settings;
pub mod state;
