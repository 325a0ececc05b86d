//! From the CLI's reports of trouble to what the processor should do about it.

use serde_json::Value;
use shared::base::clock::Millis;
use shared::base::text;
use shared::config::settings::Profile;

use super::{items, string};
use crate::agent::{Failure, Outage};

/// What the CLI last said of a subscription's limit. It does not repeat a state that has not changed.
#[derive(Clone, Copy, Default)]
pub struct PlanLimit {
    pub resets_at: Option<Millis>,
    /// It was said in this turn, and no extra usage makes up for it.
    pub refuses_now: bool,
}

/// `kind` is the CLI's own word for an API error, such as `rate_limit`.
pub fn outage(status: Option<u64>, kind: &str, said: &str, resets_at: Option<Millis>) -> Option<Outage> {
    const SPENDING_LIMIT: [&str; 3] = ["api usage limit", "spend limit", "spending limit"];
    let is_spending_limit = SPENDING_LIMIT.iter().any(|sign| said.to_lowercase().contains(sign));
    match (status, kind) {
        (_, "billing_error") | (Some(402), _) => Some(Outage::Credit(said.into())),
        (Some(400), _) if is_spending_limit => Some(Outage::Credit(said.into())),
        (Some(429), _) | (_, "rate_limit") => Some(Outage::Limit { resets_at, said: said.into() }),
        (Some(401), _) | (_, "authentication_failed") => Some(Outage::Login),
        _ => None,
    }
}

/// Plain `claude -p` reports in words only. A held command is run again from its start, so this knows just the one
/// outage that is certain to come before any tool.
pub fn outage_in_text(output: &str) -> Option<Outage> {
    output.starts_with("Not logged in").then_some(Outage::Login)
}

pub fn of_result(profile: &Profile, result: &Value, kind: &str, limit: PlanLimit) -> Failure {
    let (status, cause) = (result["api_error_status"].as_u64(), string(&result["api_error"]));
    let said =
        result["result"].as_str().or(items(&result["errors"]).find_map(Value::as_str)).unwrap_or("no reason given");
    let said = text::excerpt(said, 500);
    let resets_at = limit.resets_at.filter(|_| limit.refuses_now || cause == "usage_limit_reached");
    let is_about_long_context = cause == "long_context_credits_required" || said.contains("for long context");
    match (string(&result["terminal_reason"]), outage(status, kind, &said, resets_at)) {
        ("aborted_streaming" | "aborted_tools", _) => Failure::Interrupted,
        ("api_error", _) if cause == "no_credential" => Failure::Outage(Outage::Login),
        ("api_error", _) if is_about_long_context => Failure::Other(format!(
            "Your plan does not cover a context this long ({said}). Use /compact or /new, or pick another model with \
             /models."
        )),
        ("api_error", Some(outage)) => Failure::Outage(outage),
        ("max_turns", _) => Failure::too_many_steps(),
        ("prompt_too_long" | "image_error", _) => Failure::of_status(profile, Some(400), &said),
        ("api_error", None) if kind != "max_output_tokens" => {
            Failure::of_status(profile, status.and_then(|it| it.try_into().ok()), &said)
        }
        _ => Failure::Other(format!("Claude Code could not finish ({said}).")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure(status: u16, cause: Option<&str>, said: &str) -> Failure {
        let result =
            json!({ "terminal_reason": "api_error", "api_error_status": status, "api_error": cause, "result": said });
        of_result(&Profile::default(), &result, "", PlanLimit { resets_at: Some(7), refuses_now: false })
    }

    #[test]
    fn only_a_used_up_plan_waits_for_its_reset() {
        let limit = |resets_at| Failure::Outage(Outage::Limit { resets_at, said: "No.".into() });
        assert_eq!(failure(429, Some("usage_limit_reached"), "No."), limit(Some(7)));
        assert_eq!(failure(429, None, "No."), limit(None));
        let long = failure(429, Some("long_context_credits_required"), "Buy credits.");
        assert!(matches!(&long, Failure::Other(words) if words.contains("Buy credits.")), "{long:?}");
    }

    #[test]
    fn a_spending_limit_is_no_fault_of_the_conversation() {
        let said = "API Error: 400 You have reached your specified workspace API usage limits.";
        assert_eq!(failure(400, None, said), Failure::Outage(Outage::Credit(said.into())));
        assert!(matches!(failure(400, None, "messages: too many images"), Failure::Rejected(_)));
    }
}
