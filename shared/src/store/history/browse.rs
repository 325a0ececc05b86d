//! Looking through the history, and counting it. No query here reads more than a page, or an index.

use std::ops::Range;

use anyhow::Result;
use rusqlite::{Row, ToSql, params};

use super::{Conversation, ConversationId, History, LaneState, TurnId, TurnRecord, search};
use crate::base::clock::Millis;
use crate::protocol::message::LaneId;

/// The steps in which `tallies` counts. Every zone's midnight begins one.
pub(super) const QUARTER_HOUR: Millis = 900_000;

#[derive(Default)]
pub struct TurnFilter {
    pub words: String,
    pub lane: Option<LaneId>,
    pub channel: Option<String>,
    pub conversation: Option<ConversationId>,
    pub failed: Option<bool>,
    pub before: Option<TurnId>,
}

pub struct FoundTurn {
    pub turn: TurnRecord,
    pub conversation: ConversationId,
    pub lane: LaneId,
    pub was_stopped: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub failed: u64,
}

impl Tally {
    pub fn percent_well(&self) -> Option<u64> {
        (100 * self.count.saturating_sub(self.failed)).checked_div(self.count)
    }

    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { count: row.get("count")?, failed: row.get("failed")? })
    }
}

impl History {
    /// The newest first.
    pub fn find_turns(&self, filter: &TurnFilter, most: u32) -> Result<Vec<FoundTurn>> {
        let words = search::query(&filter.words, filter.lane.as_ref());
        if words.is_none() && !filter.words.trim().is_empty() {
            return Ok(Vec::new());
        }
        let (source, order) = match words {
            Some(_) => ("search CROSS JOIN turns ON turns.id = search.rowid", "search.rowid"),
            None => ("turns", "turns.id"),
        };
        fn given<'a>(test: &str, value: &'a Option<impl ToSql>) -> Option<(String, &'a dyn ToSql)> {
            value.as_ref().map(|value| (format!(" AND {test} ?"), value as _))
        }
        let tests = [
            given("search MATCH", &words),
            given("c.lane =", &filter.lane),
            given("channel =", &filter.channel),
            given("conversation =", &filter.conversation),
            given(&format!("{order} <"), &filter.before),
        ];
        let (tests, values): (String, Vec<_>) = tests.into_iter().flatten().unzip();
        let outcome =
            filter.failed.map_or("true", |failed| if failed { "failed AND NOT was_stopped" } else { "NOT failed" });
        let sql = format!(
            "SELECT turns.*, c.lane, failed AND EXISTS (SELECT 1 FROM notes WHERE topic = 'turn'
                 AND key = CAST(turns.id AS TEXT) AND value ->> 'was_stopped') was_stopped
             FROM {source} CROSS JOIN conversations c ON c.id = conversation
             WHERE {outcome}{tests} ORDER BY {order} DESC LIMIT {most}"
        );
        self.all(&sql, values.as_slice(), |row| {
            Ok(FoundTurn {
                turn: TurnRecord::read(row)?,
                conversation: row.get("conversation")?,
                lane: row.get("lane")?,
                was_stopped: row.get("was_stopped")?,
            })
        })
    }

    /// The most recently used first.
    pub fn page_of_conversations(&self, skipped: u32, most: u32) -> Result<Vec<Conversation>> {
        self.all(
            "SELECT * FROM conversations ORDER BY used_at DESC, id DESC LIMIT ? OFFSET ?",
            [most, skipped],
            Conversation::read,
        )
    }

    pub fn lanes(&self) -> Result<Vec<(LaneId, LaneState)>> {
        let lanes: Vec<LaneId> =
            self.all("SELECT key FROM notes WHERE topic = 'lane' LIMIT 200", [], |row| row.get(0))?;
        lanes.into_iter().map(|lane| Ok((lane.clone(), self.lane(&lane)?))).collect()
    }

    pub fn channels(&self) -> Result<Vec<String>> {
        let hop = "WITH RECURSIVE each(name) AS (
                       SELECT min(channel) FROM turns
                       UNION ALL SELECT (SELECT min(channel) FROM turns WHERE channel > name) FROM each WHERE name NOTNULL)
                   SELECT name FROM each WHERE name NOTNULL";
        self.all(hop, [], |row| row.get(0))
    }

    pub fn turn_tally(&self, ended: Range<Millis>) -> Result<Tally> {
        let sql = "SELECT coalesce(sum(count), 0) count, coalesce(sum(failed), 0) failed FROM tallies
                   WHERE quarter >= ? AND quarter < ? AND tool = ''";
        Ok(self.one(sql, [ended.start / QUARTER_HOUR, ended.end / QUARTER_HOUR], Tally::read)?.unwrap_or_default())
    }

    /// The most used first.
    pub fn tool_tallies(&self, since: Millis) -> Result<Vec<(String, Tally)>> {
        let sql = "SELECT tool, sum(count) count, 0 failed FROM tallies WHERE quarter >= ? AND tool != '' GROUP BY tool ORDER BY 2 DESC";
        self.all(sql, [since / QUARTER_HOUR], |row| Ok((row.get(0)?, Tally::read(row)?)))
    }

    /// `outcome` is Markdown.
    pub fn add_approval(&self, turn: TurnId, outcome: &str) -> Result<()> {
        self.run("INSERT INTO approvals VALUES (?, ?)", params![turn, outcome])
    }

    pub fn approvals(&self, turn: TurnId) -> Result<Vec<String>> {
        self.all("SELECT outcome FROM approvals WHERE turn = ? ORDER BY rowid", [turn], |row| row.get(0))
    }
}
