//! What the supervisor and the command line agree on.

use std::time::Duration;

use rustix::process::Signal;

pub const PROGRAM: &str = "service-supervisor";

/// Has the supervisor restart in place: it keeps its environment, and whatever runs it sees no exit.
pub const RESTART: Signal = Signal::USR1;

pub const TIME_TO_STOP: Duration = Duration::from_secs(5);
