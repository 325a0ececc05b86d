//! From the CLI's reports of trouble to what the processor should do about it.

use serde_json::Value;
use shared::clock::Millis;
use shared::settings::Profile;
use shared::text;

use super::{items, string};
use crate::agent::{Failure, Outage};

/// `kind` is the CLI's own word for an API error, such as `rate_limit`.
pub fn outage(status: Option<u64>, kind: &str, resets_at: Option<Millis>) -> Option<Outage> {
    match (status, kind) {
        (_, "billing_error") => Some(Outage::Credit),
        (Some(429), _) | (_, "rate_limit") => Some(Outage::Limit { resets_at }),
        (Some(401), _) | (_, "authentication_failed" | "no_credential") => Some(Outage::Login),
        _ => None,
    }
}

/// Plain `claude -p` reports in words only. A held command is run again from its start, so this knows just the one
/// outage that is certain to come before any tool.
pub fn outage_in_text(output: &str) -> Option<Outage> {
    output.starts_with("Not logged in").then_some(Outage::Login)
}

pub fn of_result(profile: &Profile, result: &Value, kind: &str, resets_at: Option<Millis>) -> Failure {
    let status = result["api_error_status"].as_u64();
    let said =
        result["result"].as_str().or(items(&result["errors"]).find_map(Value::as_str)).unwrap_or("no reason given");
    let said = text::excerpt(said, 500);
    let outage =
        outage(status, result["api_error"].as_str().filter(|it| *it == "no_credential").unwrap_or(kind), resets_at);
    match (string(&result["terminal_reason"]), outage, status) {
        ("aborted_streaming" | "aborted_tools", ..) => Failure::Interrupted,
        ("api_error", Some(outage), _) => Failure::Outage(outage),
        ("max_turns", ..) => Failure::too_many_steps(),
        ("prompt_too_long" | "image_error", ..) => Failure::of_status(profile, Some(400), &said),
        ("api_error", _, status) => Failure::of_status(profile, status.and_then(|it| it.try_into().ok()), &said),
        _ => Failure::Other(format!("Claude Code could not finish ({said}). Try again.")),
    }
}
