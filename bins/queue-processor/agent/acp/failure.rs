//! From an endpoint's status, or an agent's words for it, to what the processor should do about it.

use agent_client_protocol::{Error, ErrorCode};
use shared::base::text;
use shared::config::settings::Profile;

use crate::agent::{Failure, Outage};

/// Codex's code for a used-up plan or budget.
const QUOTA_EXCEEDED: ErrorCode = ErrorCode::new(-32003);

/// Passing limits mention billing too, to advertise a higher tier.
const NO_CREDIT: [&str; 4] = ["insufficient_quota", "insufficient balance", "credit balance", "billing_hard_limit"];

/// Without a status, the endpoint could not be reached.
pub fn of_status(profile: &Profile, status: Option<u16>, said: &str) -> Failure {
    let is_out_of_credit = NO_CREDIT.iter().any(|sign| said.to_lowercase().contains(sign));
    let quoted = text::excerpt(said, 500);
    match status {
        Some(401) => Failure::Outage(Outage::Login),
        Some(403) if said.to_lowercase().contains("key") => Failure::Outage(Outage::Login),
        Some(402) => Failure::Outage(Outage::Credit(quoted)),
        Some(400 | 429) if is_out_of_credit => Failure::Outage(Outage::Credit(quoted)),
        Some(429) => Failure::Outage(Outage::Limit { resets_at: None, said: quoted }),
        _ => Failure::of_status(profile, status, said),
    }
}

pub fn of_words(profile: &Profile, words: &str) -> Failure {
    let digits = words.split_once("status").map(|(_, after)| after.trim_start_matches([':', '"', ' ']));
    let status = digits.and_then(|digits| digits.get(..3)?.parse().ok());
    let refused = words.starts_with('{') || words.contains("context window");
    of_status(profile, status.or(refused.then_some(400)), words.trim())
}

pub fn of_error(profile: &Profile, error: &Error) -> Failure {
    match error.code {
        ErrorCode::AUTH_REQUIRED => Failure::Outage(Outage::Login),
        QUOTA_EXCEEDED => Failure::Outage(Outage::Limit { resets_at: None, said: text::excerpt(&error.message, 500) }),
        _ => {
            let details = error.data.as_ref().and_then(|data| data["details"].as_str()).unwrap_or(&error.message);
            let program = text::code(profile.program());
            Failure::Other(format!("{program} could not finish ({}).", text::excerpt(details, 500)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_mentions_billing_is_not_a_lack_of_credit() {
        let of = |said| of_status(&Profile::default(), Some(429), said);
        assert!(matches!(
            of("Try again in 2s, or upgrade at /settings/billing"),
            Failure::Outage(Outage::Limit { .. })
        ));
        assert!(matches!(of("You exceeded your quota. [insufficient_quota]"), Failure::Outage(Outage::Credit(_))));
    }
}
