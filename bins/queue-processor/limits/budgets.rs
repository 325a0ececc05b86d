//! Daily caps on money and tokens. They reset at local midnight.

use super::shares::{self, Share};
use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shared::base::clock::{self, Millis};
use shared::base::text;
use shared::config::settings::Settings;
use shared::protocol::message::{Incoming, LaneId};
use shared::store::guests::{self, Capped};
use shared::store::history::{Note, Spent};

use crate::store::Store;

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
    fn read(store: &Store) -> Result<Self> {
        let day = store.settings().now().date().to_string();
        Ok(store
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
    fn read(store: &Store, payer: &Payer) -> Result<Self> {
        let day = store.settings().now().date();
        let by = |payer: &Payer| store.history.spent(day, day, Some(payer.key())).map(|spent| spent.cost);
        Ok(Self {
            by_all: store.history.spent(day, day, None)?,
            unattended: by(&Payer::Background)? + by(&Payer::Heartbeat)?,
            by_payer: by(payer)?,
        })
    }
}

fn reached(settings: &Settings, payer: &Payer, spent: Spending) -> impl Iterator<Item = Cap> {
    let dollars = |name: &str, cap: Option<f64>, spent: f64| {
        cap.filter(|cap| spent >= *cap).map(|cap| Cap { name: name.into(), amount: text::money(Some(cap)) })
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

/// A cap that stops a payer.
pub struct Reached {
    cap: Cap,
    /// It has stopped nobody else today, so the owner does not know yet.
    pub is_news: bool,
}

impl Reached {
    pub fn words_for(&self, payer: &Payer) -> String {
        let Cap { name, amount } = &self.cap;
        match payer {
            Payer::Guest(_) => guests::OVER_THE_CAP.into(),
            _ => format!(
                "Today's cap is reached: `{name}` is {amount}. It resets at midnight. To keep going today, send /lift."
            ),
        }
    }

    /// From now on it is no news, and `/lift` lifts it.
    pub fn record(&self, store: &Store) -> Result<()> {
        let mut today = Today::read(store)?;
        today.reached.insert(self.cap.name.clone());
        store.history.set_note("today", &today)
    }
}

/// The caps of a named agent's own that it has reached.
fn reached_by_agent(store: &Store, name: &str, payer: &Payer) -> Result<Vec<Cap>> {
    let day = store.settings().now().date();
    let shares = shares::between(&store.history, day, day)?;
    let spent = |share: fn(String) -> Share| shares.get(&share(name.to_owned())).copied().unwrap_or_default();
    let spent =
        Spending { by_all: spent(Share::Agent), unattended: spent(Share::AgentInBackground).cost, by_payer: 0.0 };
    let settings = store.settings().seen_from(&LaneId::main().with_agent(Some(name)));
    Ok(reached(&settings, payer, spent).map(|cap| Cap { name: format!("agents.{name}.{}", cap.name), ..cap }).collect())
}

/// The cap at which `payer` may spend no more today, in this lane.
pub fn check(store: &Store, payer: &Payer, lane: &LaneId) -> Result<Option<Reached>> {
    let agent = &store.settings().agent;
    if *payer == Payer::Owner
        && lane.agent().is_none()
        && agent.daily_cost_cap.is_none()
        && agent.daily_token_cap.is_none()
    {
        return Ok(None);
    }
    let (today, spent) = (Today::read(store)?, Spending::read(store, payer)?);
    let own = lane.agent().map(|name| reached_by_agent(store, name, payer)).transpose()?.unwrap_or_default();
    let cap = reached(store.settings(), payer, spent).chain(own).find(|cap| !today.lifted.contains(&cap.name));
    Ok(cap.map(|cap| Reached { is_news: !today.reached.contains(&cap.name), cap }))
}

/// The end of the period in which the owner has been told that a profile's extra usage is billed.
#[derive(Serialize, Deserialize)]
struct ExtraUsageTold(Millis);

impl Note for ExtraUsageTold {
    const TOPIC: &str = "extra-usage";
}

/// The words for the owner, once in each period.
pub fn news_of_extra_usage(store: &Store, profile: &str, until: Option<Millis>) -> Result<Option<String>> {
    const DAY: Millis = 86_400_000;
    let now = clock::now();
    if store.history.note(profile)?.is_some_and(|ExtraUsageTold(until)| until > now) {
        return Ok(None);
    }
    store.history.set_note(profile, &ExtraUsageTold(until.filter(|at| *at > now).unwrap_or(now + DAY)))?;
    let end = until.map(|at| format!(" until {}", clock::local(at, &store.settings().timezone))).unwrap_or_default();
    Ok(Some(format!("💸 Your plan's limit is reached, so extra usage is being billed{end}.")))
}

/// Tells the channels which guests are over a cap.
pub fn publish(store: &Store) -> Result<()> {
    let (day, today) = (store.settings().now().date(), Today::read(store)?);
    let is_capped = |payer: &Payer| -> Result<bool> {
        Ok(reached(store.settings(), payer, Spending::read(store, payer)?).any(|cap| !today.lifted.contains(&cap.name)))
    };
    // One who has spent nothing stands for all who have not.
    let mut capped = Capped { day, everybody: is_capped(&Payer::Guest(String::new()))?, ..Capped::default() };
    for guest in store.history.payers(day)?.into_iter().filter(|payer| payer.contains(':')) {
        if is_capped(&Payer::Guest(guest.clone()))? {
            capped.guests.insert(guest);
        }
    }
    capped.publish(&store.home)
}

/// Lifts every cap that has been reached today, and names them.
pub fn lift(store: &Store) -> Result<Vec<String>> {
    let mut today = Today::read(store)?;
    // The last turn may have used a cap up without being stopped by it.
    today
        .reached
        .extend(reached(store.settings(), &Payer::Owner, Spending::read(store, &Payer::Owner)?).map(|cap| cap.name));
    for name in store.settings().agents.keys() {
        today.reached.extend(reached_by_agent(store, name, &Payer::Owner)?.into_iter().map(|cap| cap.name));
    }
    let newly: Vec<_> = today.reached.difference(&today.lifted).cloned().collect();
    today.lifted.extend(newly.iter().cloned());
    store.history.set_note("today", &today)?;
    publish(store).map(|()| newly)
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
