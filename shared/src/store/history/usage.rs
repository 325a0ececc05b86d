//! Tokens and dollars, for each turn and for each day.

use std::ops::Range;

use anyhow::Result;
use jiff::civil::Date;
use rusqlite::params;

use super::browse::QUARTER_HOUR;
use super::{History, TurnId};
use crate::base::clock::{self, Millis};
use crate::base::text;
use crate::protocol::message::LaneId;
use crate::protocol::usage::Usage;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub tokens: u64,
    pub cost: f64,
    /// Turns whose cost is unknown, and so not in `cost`.
    pub unpriced: u64,
}

impl Spent {
    pub fn money(&self) -> String {
        match self.unpriced {
            0 => text::money(Some(self.cost)),
            _ if self.cost == 0.0 => text::money(None),
            turns => {
                format!("{} and {} of unknown cost", text::money(Some(self.cost)), text::count(turns as usize, "turn"))
            }
        }
    }
}

impl History {
    pub fn add_usage(&self, turn: TurnId, day: Date, payer: &str, usage: Usage) -> Result<()> {
        let Usage { input, cache_write, cache_read, output, cost } = usage;
        self.run(
            "UPDATE turns SET input_tokens = input_tokens + ?, cache_write_tokens = cache_write_tokens + ?,
                 cache_read_tokens = cache_read_tokens + ?, output_tokens = output_tokens + ?,
                 cost = coalesce(coalesce(cost, 0) + ?, cost)
             WHERE id = ?",
            params![input, cache_write, cache_read, output, cost, turn],
        )?;
        self.add_spending(day, payer, Spent { tokens: usage.tokens(), cost: cost.unwrap_or(0.0), unpriced: 0 })
    }

    pub fn add_spending(&self, day: Date, payer: &str, spent: Spent) -> Result<()> {
        self.run(
            "INSERT INTO spending VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET tokens = tokens + ?3, cost = cost + ?4, unpriced = unpriced + ?5",
            params![day.to_string(), payer, spent.tokens, spent.cost, spent.unpriced],
        )?;
        self.run(
            "INSERT INTO cost_tallies VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET cost = cost + ?2, unpriced = unpriced + ?3",
            params![clock::now() / QUARTER_HOUR, spent.cost, spent.unpriced],
        )
    }

    /// The cost between two instants, whichever zone was set then. It counts no tokens.
    pub fn cost_tally(&self, time: Range<Millis>) -> Result<Spent> {
        let sql = "SELECT total(cost), coalesce(sum(unpriced), 0) FROM cost_tallies WHERE quarter >= ? AND quarter < ?";
        let quarters = [time.start / QUARTER_HOUR, time.end / QUARTER_HOUR];
        let spent = self.one(sql, quarters, |row| Ok(Spent { tokens: 0, cost: row.get(0)?, unpriced: row.get(1)? }))?;
        Ok(spent.unwrap_or_default())
    }

    /// What the turns since a time have cost, by their lane and project. Those of deleted conversations are missing.
    pub fn cost_by_place(&self, since: Millis) -> Result<Vec<(LaneId, Option<String>, f64)>> {
        let sql = "SELECT lane, project, total(cost) FROM conversations c JOIN turns ON conversation = c.id
                   WHERE used_at >= ?1 AND started_at >= ?1 GROUP BY lane, project";
        self.all(sql, [since], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }

    pub fn payers(&self, day: Date) -> Result<Vec<String>> {
        self.all("SELECT payer FROM spending WHERE day = ?", [day.to_string()], |row| row.get(0))
    }

    /// What one payer, or everybody, has spent on the days from `first` to `last`.
    pub fn spent(&self, first: Date, last: Date, payer: Option<&str>) -> Result<Spent> {
        let sql = "SELECT coalesce(sum(tokens), 0), total(cost), coalesce(sum(unpriced), 0) FROM spending
                   WHERE day BETWEEN ?1 AND ?2 AND (?3 IS NULL OR payer = ?3)";
        let values = params![first.to_string(), last.to_string(), payer];
        Ok(self
            .one(sql, values, |row| Ok(Spent { tokens: row.get(0)?, cost: row.get(1)?, unpriced: row.get(2)? }))?
            .unwrap_or_default())
    }
}
