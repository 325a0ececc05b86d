//! How to take up a message, given what has happened to it before. No tool is ever replayed.

use shared::config::settings::Profile;
use shared::store::history::{Receipt, ReceiptState};

pub const MAX_ATTEMPTS: u32 = 3;

pub const CRASHED_TOO_OFTEN: &str = "TinyClaw was cut off three times while working on this message, so I have set it \
    aside. On the computer, `tinyclaw logs` may show why, and `tinyclaw queue retry` tries it again.";

pub const CANNOT_REPLAY: &str = "TinyClaw was cut off while working on this message. The command may have done part of \
    its work, so I did not run it again. Send the message again if it is safe to repeat.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approach {
    /// Give the agent the message.
    Fresh,
    /// Its session has the message already, and the model would not serve it then.
    Retry,
    /// Tell the agent that it was cut off.
    Resume,
    /// Nobody knows what the command did.
    UnsafeToReplay,
    TooManyCrashes,
}

pub fn approach(receipt: &Receipt, used_tools: bool, has_session: bool, profile: &Profile) -> Approach {
    let agent = profile.descriptor();
    match receipt.state {
        _ if receipt.attempts >= MAX_ATTEMPTS => Approach::TooManyCrashes,
        ReceiptState::Running if !agent.keeps_session && !profile.replay => Approach::UnsafeToReplay,
        ReceiptState::Held if agent.keeps_unanswered_message && has_session => Approach::Retry,
        state if !agent.keeps_session && used_tools && state != ReceiptState::SetAside => Approach::UnsafeToReplay,
        _ if !agent.keeps_session => Approach::Fresh,
        // A message that steered a turn may have led to that turn's tools.
        ReceiptState::Steered => Approach::Resume,
        ReceiptState::Running if !agent.reports_tools => Approach::Resume,
        _ if used_tools => Approach::Resume,
        _ => Approach::Fresh,
    }
}

/// For a message whose agent has died before any tool call.
pub fn may_run_again(receipt: &Receipt, profile: &Profile) -> bool {
    approach(receipt, false, true, profile) == Approach::Fresh
}

#[cfg(test)]
mod tests {
    use ReceiptState::*;
    use shared::config::providers::Provider;

    use super::*;

    #[test]
    fn no_tool_is_replayed() {
        let claude = Profile::default();
        let command = Profile { provider: Provider::Command, ..Profile::default() };
        let replay = Profile { replay: true, ..command.clone() };
        for (profile, state, attempts, used_tools, has_session, expected) in [
            (&claude, Waiting, 0, false, true, Approach::Fresh),
            (&claude, Running, 2, false, true, Approach::Fresh),
            (&claude, Running, 1, true, true, Approach::Resume),
            (&claude, Running, 1, true, false, Approach::Resume),
            (&claude, Steered, 1, false, true, Approach::Resume),
            (&claude, Running, 3, false, true, Approach::TooManyCrashes),
            (&claude, Held, 0, true, true, Approach::Retry),
            (&claude, Held, 0, true, false, Approach::Resume),
            (&claude, Held, 0, false, false, Approach::Fresh),
            (&Profile { provider: Provider::Codex, ..Profile::default() }, Running, 1, false, true, Approach::Fresh),
            (&Profile { provider: Provider::Acp, ..Profile::default() }, Running, 1, false, true, Approach::Resume),
            (&command, Running, 1, false, false, Approach::UnsafeToReplay),
            (&command, Held, 0, false, false, Approach::Fresh),
            (&replay, Running, 1, false, false, Approach::Fresh),
            (&replay, Running, 1, true, false, Approach::UnsafeToReplay),
        ] {
            let (file, reply_file) = (String::new(), None);
            let receipt = Receipt { file, conversation: None, state, attempts, turn: None, reply_file, received_at: 0 };
            assert_eq!(
                approach(&receipt, used_tools, has_session, profile),
                expected,
                "{state:?} {attempts} {used_tools}"
            );
        }
    }
}
