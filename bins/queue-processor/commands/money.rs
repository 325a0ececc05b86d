//! `/cost`, `/lift` and `/usage`.

use crate::limits::shares::{self, Share};
use anyhow::Result;
use jiff::ToSpan;
use shared::base::text;
use shared::store::history::Spent;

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
    if only.is_none() {
        let line = |(share, spent): (Share, Spent)| {
            let (kind, name) = match share {
                Share::Agent(name) => ("Agent", name),
                Share::Project(name) => ("Project", name),
                Share::Schedule(name) => ("Schedule", name),
                Share::AgentInBackground(_) => return None,
            };
            Some(format!("\n- {kind} {}: {} · {} tokens", text::code(&name), spent.money(), text::tokens(spent.tokens)))
        };
        let parts: String = shares::between(&call.store().history, today.first_of_month(), today)?
            .into_iter()
            .filter_map(line)
            .collect();
        lines.extend((!parts.is_empty()).then(|| format!("\nThis month in detail:{parts}\n")));
    }
    let profile = call.store().profile(&call.conversation()?);
    lines.extend(settings.unenforceable_caps(&profile).filter(|_| call.is_private()));
    Ok(lines.join("\n").into())
}

pub fn lift(call: &Call) -> Result<Response> {
    let done = match (budgets::lift(call.store())?.as_slice(), call.state.holds.is_empty()) {
        ([], false) => "No spending cap has been reached. I am trying the model again now.".into(),
        ([], true) => "No spending cap has been reached, so there is nothing to lift.".into(),
        (lifted, _) => {
            format!("Lifted until midnight: `{}`. If a message was refused, send it again.", lifted.join("`, `"))
        }
    };
    Ok(Response::from(done).with([Effect::RetryHeld]))
}

pub fn usage(call: &Call) -> Result<Response> {
    let profile = call.store().profile(&call.conversation()?);
    let none = "I have no figures yet. Claude Code reports them with each answer, but only for a subscription. /cost shows what was spent.";
    Ok(crate::limits::subscription::summary(call.store(), &profile.name)?.unwrap_or_else(|| none.into()).into())
}
