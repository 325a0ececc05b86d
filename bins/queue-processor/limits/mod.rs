//! What keeps a message from the model: outages, daily budgets, its own age, and a guest's share of the owner's attention.

pub mod backlog;
pub mod budgets;
mod guest_requests;
mod holds;
pub mod schedules;
pub mod shares;
pub mod subscription;

pub use budgets::Payer;
pub use guest_requests::GuestRequests;
pub use holds::{Hold, Holds};
