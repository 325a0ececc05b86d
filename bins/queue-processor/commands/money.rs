//! `/cost` and `/lift`.

use anyhow::Result;
use jiff::ToSpan;
use shared::base::text;

use super::{Call, Effect, Response};
use crate::limits::{Payer, budgets};

pub fn cost(call: &Call) -> Result<Response> {
    let (settings, payer) = (call.store().settings(), Payer::of(call.message));
    let today = settings.now().date();
    let monday = today.checked_sub(today.weekday().to_monday_zero_offset().days())?;
    let (only, cap) = match &payer {
        Payer::Guest(guest) => (Some(guest.as_str()), settings.agent.guest_cost_cap),
        _ if !call.is_private() => anyhow::bail!("/cost shows the owner's figures only in private chats."),
        _ => (None, settings.agent.daily_cost_cap),
    };
    let mut lines = Vec::new();
    for (period, first) in [("Today", today), ("This week", monday), ("This month", today.first_of_month())] {
        let spent = call.store().history.spent(first, today, only)?;
        lines.push(format!("{period}: {} · {} tokens", spent.money(), text::tokens(spent.tokens)));
    }
    lines.extend(cap.map(|cap| format!("Daily cap: {}", text::money(Some(cap)))));
    let profile = call.store().profile(&call.conversation()?);
    lines.extend(settings.unenforceable_caps(&profile).filter(|_| call.is_private()));
    Ok(lines.join("\n").into())
}

pub fn lift(call: &Call) -> Result<Response> {
    let done = match (budgets::lift(call.store())?.as_slice(), call.state.holds.is_empty()) {
        ([], false) => "No cap of mine is reached. I am trying the model again now.".into(),
        ([], true) => "No cap is reached.".into(),
        (lifted, _) => format!("Lifted until midnight: `{}`. Send again what was refused.", lifted.join("`, `")),
    };
    Ok(Response::from(done).with([Effect::RetryHeld]))
}
