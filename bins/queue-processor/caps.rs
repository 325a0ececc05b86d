//! Daily caps on money and tokens. They reset at local midnight.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::config::settings::Settings;
use shared::protocol::message::{Address, Incoming};
use shared::store::guests::{self, Capped};
use shared::store::history::{Note, Spent};

use crate::desk::Desk;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Payer {
    Owner,
    Background,
    /// Has a cap of its own, and counts as background work too.
    Heartbeat,
    Guest(String),
}

impl Payer {
    pub fn of(message: &Incoming) -> Self {
        match guests::id(message) {
            Some(guest) => Self::Guest(guest),
            None if message.yields() => Self::Heartbeat,
            None if message.background => Self::Background,
            None => Self::Owner,
        }
    }

    pub fn key(&self) -> &str {
        match self {
            Self::Owner => "owner",
            Self::Background => "background",
            Self::Heartbeat => "heartbeat",
            Self::Guest(guest) => guest,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cap {
    /// The setting, and for a guest's cap also the guest.
    name: String,
    amount: String,
}

/// The caps that were reached on one day, and those of them that the owner has lifted.
#[derive(Default, Serialize, Deserialize)]
struct Today {
    day: String,
    reached: BTreeSet<String>,
    lifted: BTreeSet<String>,
}

impl Note for Today {
    const TOPIC: &str = "caps";
}

impl Today {
    fn read(desk: &Desk) -> Result<Self> {
        let day = desk.settings().now().date().to_string();
        Ok(desk
            .history
            .note::<Self>("today")?
            .filter(|note| note.day == day)
            .unwrap_or(Self { day, ..Self::default() }))
    }
}

/// What has been spent today.
#[derive(Clone, Copy)]
struct Spending {
    by_all: Spent,
    unattended: f64,
    by_payer: f64,
}

impl Spending {
    fn read(desk: &Desk, payer: &Payer) -> Result<Self> {
        let day = desk.settings().now().date();
        let by = |payer: &Payer| desk.history.spent(day, day, Some(payer.key())).map(|spent| spent.cost);
        Ok(Self {
            by_all: desk.history.spent(day, day, None)?,
            unattended: by(&Payer::Background)? + by(&Payer::Heartbeat)?,
            by_payer: by(payer)?,
        })
    }
}

fn reached(settings: &Settings, payer: &Payer, spent: Spending) -> impl Iterator<Item = Cap> {
    let dollars = |name: &str, cap: Option<f64>, spent: f64| {
        cap.filter(|cap| spent >= *cap)
            .map(|cap| Cap { name: name.into(), amount: shared::base::text::money(Some(cap)) })
    };
    let agent = &settings.agent;
    let tokens = agent.daily_token_cap.filter(|cap| spent.by_all.tokens >= *cap);
    let unattended = dollars("background_cost_cap", agent.background_cost_cap, spent.unattended);
    let own = match payer {
        Payer::Owner => [None, None],
        Payer::Background => [unattended, None],
        Payer::Heartbeat => [unattended, dollars("heartbeat.cost_cap", settings.heartbeat.cost_cap, spent.by_payer)],
        Payer::Guest(guest) => {
            [dollars(&format!("guest_cost_cap for {guest}"), agent.guest_cost_cap, spent.by_payer), None]
        }
    };
    let tokens = tokens.map(|cap| Cap { name: "daily_token_cap".into(), amount: format!("{cap} tokens") });
    [dollars("daily_cost_cap", agent.daily_cost_cap, spent.by_all.cost), tokens].into_iter().chain(own).flatten()
}

/// If `payer` may spend no more today, the words for them. The owner is told once, unless they read `chat`.
pub fn refusal(desk: &Desk, payer: &Payer, chat: &Address) -> Result<Option<String>> {
    let agent = &desk.settings().agent;
    if *payer == Payer::Owner && agent.daily_cost_cap.is_none() && agent.daily_token_cap.is_none() {
        return Ok(None);
    }
    let (mut today, spent) = (Today::read(desk)?, Spending::read(desk, payer)?);
    let Some(cap) = reached(desk.settings(), payer, spent).find(|cap| !today.lifted.contains(&cap.name)) else {
        return Ok(None);
    };
    let for_owner = format!(
        "Today's cap is reached: `{}`, {}. It resets at midnight, and /lift lifts it for today.",
        cap.name, cap.amount
    );
    if today.reached.insert(cap.name) {
        let owner = desk.owners_chat()?;
        if *payer != Payer::Owner || !(owner.is_same_chat(chat) || chat.abilities.fleeting) {
            desk.tell(owner, format!("💸 {for_owner}"))?;
        }
        desk.history.set_note("today", &today)?;
    }
    Ok(Some(match payer {
        Payer::Guest(_) => guests::OVER_THE_CAP.into(),
        _ => for_owner,
    }))
}

/// Tells the channels which guests are over a cap.
pub fn publish(desk: &Desk) -> Result<()> {
    let (day, today) = (desk.settings().now().date(), Today::read(desk)?);
    let is_capped = |payer: &Payer| -> Result<bool> {
        Ok(reached(desk.settings(), payer, Spending::read(desk, payer)?).any(|cap| !today.lifted.contains(&cap.name)))
    };
    // One who has spent nothing stands for all who have not.
    let mut capped = Capped { day, everybody: is_capped(&Payer::Guest(String::new()))?, ..Capped::default() };
    for guest in desk.history.payers(day)?.into_iter().filter(|payer| payer.contains(':')) {
        if is_capped(&Payer::Guest(guest.clone()))? {
            capped.guests.insert(guest);
        }
    }
    capped.publish(&desk.home)
}

/// Lifts every cap that has been reached today, and names them.
pub fn lift(desk: &Desk) -> Result<Vec<String>> {
    let mut today = Today::read(desk)?;
    // The last turn may have used a cap up without being stopped by it.
    today
        .reached
        .extend(reached(desk.settings(), &Payer::Owner, Spending::read(desk, &Payer::Owner)?).map(|cap| cap.name));
    let newly: Vec<_> = today.reached.difference(&today.lifted).cloned().collect();
    today.lifted.extend(newly.iter().cloned());
    desk.history.set_note("today", &today)?;
    publish(desk).map(|()| newly)
}

#[cfg(test)]
mod tests {
    use shared::config::settings::Agent;

    use super::*;

    #[test]
    fn each_payer_meets_their_own_cap_and_everybody_the_daily_ones() {
        let names = |agent: &Agent, payer, cost| {
            let spent = Spending { by_all: Spent { tokens: 100, cost, unpriced: 0 }, unattended: cost, by_payer: cost };
            let settings = Settings { agent: agent.clone(), ..Settings::default() };
            reached(&settings, &payer, spent).map(|cap| cap.name).collect::<Vec<_>>()
        };
        let usual = Agent::default();
        assert_eq!(names(&usual, Payer::Owner, 99.0), [""; 0]);
        assert_eq!(names(&usual, Payer::Background, 4.99), [""; 0]);
        assert_eq!(names(&usual, Payer::Background, 5.0), ["background_cost_cap"]);
        assert_eq!(names(&usual, Payer::Guest("sms:7".into()), 1.0), ["guest_cost_cap for sms:7"]);
        assert_eq!(names(&usual, Payer::Heartbeat, 1.0), ["heartbeat.cost_cap"]);
        let tight = Agent { daily_cost_cap: Some(0.5), daily_token_cap: Some(100), ..usual };
        assert_eq!(names(&tight, Payer::Background, 0.5), ["daily_cost_cap", "daily_token_cap"]);
    }
}
