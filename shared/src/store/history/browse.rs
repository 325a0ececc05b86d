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

/// A query for the ids of the turns that pass one test, in order and from an index. It has one parameter.
type TurnList<'a> = (&'static str, &'a dyn ToSql);

/// A list is counted only this far, to see whether it is a short one.
const LONG_LIST: u32 = 200;

impl TurnFilter {
    /// `words` is the query for the search index.
    fn lists<'a>(&'a self, words: &'a Option<String>) -> Vec<TurnList<'a>> {
        fn given<'a>(list: &'static str, value: &'a Option<impl ToSql>) -> Option<TurnList<'a>> {
            value.as_ref().map(|value| (list, value as _))
        }
        let lists = [
            given("SELECT rowid id FROM search WHERE search MATCH ?", words),
            given("SELECT id FROM turns WHERE conversation = ?", &self.conversation),
            given("SELECT id FROM turns WHERE failed AND ?", &self.failed).filter(|_| self.failed == Some(true)),
            given("SELECT turn id FROM turn_lanes WHERE lane = ?", &self.lane),
            given("SELECT id FROM turns WHERE channel = ?", &self.channel),
        ];
        lists.into_iter().flatten().collect()
    }
}

impl History {
    /// SQLite cannot know which filter is the rare one.
    fn shortest_first<'a>(&self, lists: Vec<TurnList<'a>>) -> Result<Vec<TurnList<'a>>> {
        if lists.len() < 2 {
            return Ok(lists);
        }
        let mut counted = Vec::new();
        for (list, value) in lists {
            let sql = format!("SELECT count(*) FROM ({list} LIMIT {LONG_LIST})");
            counted.push((self.one(&sql, [value], |row| row.get::<_, u32>(0))?, (list, value)));
        }
        counted.sort_by_key(|(length, _)| *length);
        Ok(counted.into_iter().map(|(_, list)| list).collect())
    }

    /// Walks the shortest of the filter's lists, and looks each turn up in the others.
    fn query_for<'a>(
        &self,
        filter: &'a TurnFilter,
        words: &'a Option<String>,
        most: u32,
    ) -> Result<(String, Vec<&'a dyn ToSql>)> {
        let (lists, mut values): (Vec<_>, Vec<_>) = self.shortest_first(filter.lists(words))?.into_iter().unzip();
        values.push(filter.before.as_ref().unwrap_or(&TurnId(i64::MAX)));
        let walked = lists.first().unwrap_or(&"SELECT id FROM turns");
        let in_list = |list| format!(" AND EXISTS (SELECT 1 FROM ({list}) other WHERE other.id = walked.id)");
        let in_others: String = lists.iter().skip(1).map(in_list).collect();
        let outcome = filter.failed.map_or("true", |failed| if failed { "NOT was_stopped" } else { "NOT failed" });
        let sql = format!(
            "SELECT turns.*, c.lane, failed AND EXISTS (SELECT 1 FROM notes WHERE topic = 'turn'
                 AND key = CAST(turns.id AS TEXT) AND value ->> 'was_stopped') was_stopped
             FROM ({walked}) walked CROSS JOIN turns ON turns.id = walked.id CROSS JOIN conversations c ON c.id = conversation
             WHERE {outcome}{in_others} AND walked.id < ? ORDER BY walked.id DESC LIMIT {most}"
        );
        Ok((sql, values))
    }

    /// The newest first.
    pub fn find_turns(&self, filter: &TurnFilter, most: u32) -> Result<Vec<FoundTurn>> {
        let words = search::query(&filter.words, filter.lane.as_ref());
        if words.is_none() && !filter.words.trim().is_empty() {
            return Ok(Vec::new());
        }
        let (sql, values) = self.query_for(filter, &words, most)?;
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

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;
    use crate::config::home::Home;

    /// The ids that a filter finds, and how many steps SQLite took for them.
    fn find(history: &History, filter: &TurnFilter) -> (Vec<i64>, i32) {
        let found = history.find_turns(filter, 3).unwrap().into_iter().map(|it| it.turn.id.0).collect();
        let words = search::query(&filter.words, filter.lane.as_ref());
        let (sql, _) = history.query_for(filter, &words, 3).unwrap();
        (found, history.0.prepare_cached(&sql).unwrap().reset_status(StatementStatus::VmStep))
    }

    #[test]
    fn no_filter_reads_the_turns_that_it_leaves_out() {
        let scratch = tempfile::tempdir().unwrap();
        let history = History::read_only(&Home::at(scratch.path())).unwrap();
        for (lane, channel, turns) in [("rare", "rare", 1), ("main", "rare", 1), ("main", "cli", 1000)] {
            let conversation = history.current_conversation(&lane.into()).unwrap().id;
            for _ in 0..turns {
                let turn = history.begin_turn(conversation, channel, Some("fruit")).unwrap();
                history.end_turn(turn, "", turn == TurnId(2)).unwrap();
            }
        }
        history.index_ended().unwrap();
        for (words, lane, channel, failed, expected) in [
            ("", Some("rare"), None, None, vec![1]),
            ("", None, Some("rare"), None, vec![2, 1]),
            ("", Some("main"), Some("rare"), None, vec![2]),
            ("", Some("rare"), Some("cli"), None, vec![]),
            ("fruit", None, Some("rare"), Some(false), vec![1]),
            ("fruit", Some("main"), None, Some(true), vec![2]),
            ("", Some("main"), None, None, vec![1002, 1001, 1000]),
            ("fruit", Some("main"), Some("cli"), None, vec![1002, 1001, 1000]),
        ] {
            let (lane, channel) = (lane.map(LaneId::from), channel.map(str::to_owned));
            let (found, steps) =
                find(&history, &TurnFilter { words: words.into(), lane, channel, failed, ..TurnFilter::default() });
            assert_eq!(found, expected);
            assert!((1..1000).contains(&steps), "{steps} steps for {expected:?}");
        }
    }
}
