//! Tokens and dollars, for each turn and for each day.

use anyhow::Result;
use jiff::civil::Date;
use rusqlite::params;
use serde::Serialize;

use super::{History, TurnId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    pub output: u64,
    pub cost: f64,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input + self.cache_write + self.cache_read + self.output
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add, self.cost + other.cost)
    }

    /// Never less than nothing.
    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub, (self.cost - other.cost).max(0.0))
    }

    fn combine(self, other: Self, tokens: fn(u64, u64) -> u64, cost: f64) -> Self {
        Self {
            input: tokens(self.input, other.input),
            cache_write: tokens(self.cache_write, other.cache_write),
            cache_read: tokens(self.cache_read, other.cache_read),
            output: tokens(self.output, other.output),
            cost,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub tokens: u64,
    pub cost: f64,
}

impl History {
    pub fn add_usage(&self, turn: TurnId, day: Date, payer: &str, usage: Usage) -> Result<()> {
        let Usage { input, cache_write, cache_read, output, cost } = usage;
        self.run(
            "UPDATE turns SET input_tokens = input_tokens + ?, cache_write_tokens = cache_write_tokens + ?,
                 cache_read_tokens = cache_read_tokens + ?, output_tokens = output_tokens + ?, cost = coalesce(cost, 0) + ?
             WHERE id = ?",
            params![input, cache_write, cache_read, output, cost, turn],
        )?;
        self.run(
            "INSERT INTO spending VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET tokens = tokens + ?3, cost = cost + ?4",
            params![day.to_string(), payer, usage.tokens(), cost],
        )
    }

    /// What one payer, or everybody, has spent on the days from `first` to `last`.
    pub fn spent(&self, first: Date, last: Date, payer: Option<&str>) -> Result<Spent> {
        let sql = "SELECT coalesce(sum(tokens), 0), total(cost) FROM spending
                   WHERE day BETWEEN ?1 AND ?2 AND (?3 IS NULL OR payer = ?3)";
        let values = params![first.to_string(), last.to_string(), payer];
        Ok(self.one(sql, values, |row| Ok(Spent { tokens: row.get(0)?, cost: row.get(1)? }))?.unwrap_or_default())
    }
}
