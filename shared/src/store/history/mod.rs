//! `history.db`. The processor is its only writer, and anybody may read.

mod browse;
mod conversations;
mod details;
mod export;
mod notes;
mod receipts;
mod search;
mod turns;
mod usage;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use browse::{FoundTurn, Tally, TurnFilter};
pub use conversations::{Conversation, ConversationId};
pub use details::TurnDetails;
pub use export::Format;
pub use notes::{LaneState, Model, Models, Note};
pub use receipts::{Receipt, ReceiptState};
use rusqlite::{Connection, OptionalExtension, Params, Row, Transaction, TransactionBehavior};
pub use search::Hit;
pub use turns::{ToolRecord, TurnId, TurnRecord};
pub use usage::Spent;

use crate::config::home::Home;

/// Step `n` takes a database from version `n` to `n + 1`. Released steps never change.
const MIGRATIONS: &[&str] = &[
    include_str!("schema.sql"),
    include_str!("upgrade-2.sql"),
    include_str!("upgrade-3.sql"),
    include_str!("upgrade-4.sql"),
];

pub struct History(Connection);

impl History {
    /// For the processor: creates the database, or brings it up to date.
    pub fn open(home: &Home) -> Result<Self> {
        let path = home.history();
        let open = || -> Result<Self> {
            OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            let history = Self(Connection::open(&path)?);
            history.0.set_prepared_statement_cache_capacity(48);
            history.0.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
                 PRAGMA secure_delete = ON; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 4194304",
            )?;
            history.migrate()?;
            Ok(history)
        };
        open().with_context(|| {
            format!("cannot open {} (if it is damaged, move it away and a new one is made)", path.display())
        })
    }

    /// For everybody else. A home that has no history yet reads as an empty one.
    pub fn read_only(home: &Home) -> Result<Self> {
        if home.history().exists() {
            let history = Self(Connection::open(home.history())?);
            history.0.pragma_update(None, "query_only", true)?;
            match history.version()? {
                0 => {}
                version if version == MIGRATIONS.len() => return Ok(history),
                _ => return Self::upgraded_copy(home),
            }
        }
        let empty = Self(Connection::open_in_memory()?);
        empty.migrate()?;
        Ok(empty)
    }

    /// No processor has run since the upgrade, and only a processor may change the file.
    fn upgraded_copy(home: &Home) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let path = scratch.path().join("history.db");
        copy_database(&home.history(), &path)?;
        let copy = Self(Connection::open(path)?);
        copy.migrate()?;
        // Locked for good, it can be read on after its file has gone.
        copy.0.execute_batch("PRAGMA locking_mode = EXCLUSIVE; SELECT count(*) FROM notes; PRAGMA query_only = ON")?;
        Ok(copy)
    }

    pub fn check(&self) -> Result<()> {
        let verdict: String = self.0.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        ensure!(verdict == "ok", "{verdict}");
        Ok(())
    }

    fn version(&self) -> Result<usize> {
        let version = self.0.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version <= MIGRATIONS.len(), "a newer TinyClaw wrote this history; upgrade to read it");
        Ok(version)
    }

    fn migrate(&self) -> Result<()> {
        while self.version()? < MIGRATIONS.len() {
            let transaction = Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)?;
            let step = self.version()?;
            if let Some(sql) = MIGRATIONS.get(step) {
                self.0.execute_batch(&format!("{sql}; PRAGMA user_version = {}", step + 1))?;
            }
            transaction.commit()?;
        }
        Ok(())
    }

    /// One transaction that survives a power cut, as every write outside a transaction does.
    pub fn with_sync<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.0.unchecked_transaction()?;
        let outcome = work()?;
        transaction.commit()?;
        Ok(outcome)
    }

    /// One transaction that survives a killed process at once, and a power cut from the next durable write on.
    /// For bookkeeping on which no promise rests.
    pub fn without_sync<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.pragma_update(None, "synchronous", "NORMAL")?;
        let outcome = self.with_sync(work);
        self.0.pragma_update(None, "synchronous", "FULL")?;
        outcome
    }

    fn run(&self, sql: &str, values: impl Params) -> Result<()> {
        self.0.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    fn one<T>(&self, sql: &str, values: impl Params, read: fn(&Row<'_>) -> rusqlite::Result<T>) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(values, read).optional()?)
    }

    fn all<T>(&self, sql: &str, values: impl Params, read: fn(&Row<'_>) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }
}

/// A consistent, private copy of any SQLite database, even while it is written.
pub fn copy_database(from: &Path, to: &Path) -> Result<()> {
    OpenOptions::new().create_new(true).write(true).mode(0o600).open(to)?;
    let copied = Connection::open(from).and_then(|database| database.execute("VACUUM INTO ?", [to.to_string_lossy()]));
    copied.map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

/// A typed row id.
macro_rules! row_id {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(out)
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    };
}
use row_id;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_of_the_first_version_opens_whole() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::at(scratch.path());
        let rows = "PRAGMA user_version = 1;
            INSERT INTO conversations (lane, name, used_at) VALUES ('main', 'old', 1);
            INSERT INTO turns (conversation, channel, prompt, reply, started_at, ended_at, cost) VALUES (1, 'cli', 'hi', 'ho', 1, 2, 0.5);
            INSERT INTO spending VALUES ('2027-01-01', 'owner', 7, 0.5)";
        Connection::open(home.history()).unwrap().execute_batch(&format!("{}; {rows}", MIGRATIONS[0])).unwrap();
        let (history, day) = (History::read_only(&home).unwrap(), jiff::civil::date(2027, 1, 1));
        assert_eq!(history.conversation(ConversationId(1)).unwrap().unwrap().title(), "#1 old");
        assert_eq!(history.turn(TurnId(1)).unwrap().unwrap().usage.unwrap().cost, Some(0.5));
        assert_eq!(history.turn_tally(0..1_000_000).unwrap(), Tally { count: 1, failed: 0 });
        assert_eq!(history.spent(day, day, None).unwrap(), Spent { tokens: 7, cost: 0.5, unpriced: 0 });
        let stored_version = || History(Connection::open(home.history()).unwrap()).version().unwrap();
        assert_eq!(stored_version(), 1, "a reader has changed the file");
        assert_eq!(History::open(&home).unwrap().turn_tally(0..1_000_000).unwrap().count, 1);
        assert_eq!(stored_version(), MIGRATIONS.len());
    }

    #[test]
    fn a_database_of_the_first_release_gains_its_lanes_and_costs() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::at(scratch.path());
        let rows = "PRAGMA user_version = 3;
            INSERT INTO conversations (lane, used_at) VALUES ('side', 1), ('main', 1);
            INSERT INTO turns (conversation, channel, started_at, ended_at, cost)
            VALUES (1, 'cli', 1, 2, 0.5), (2, 'cli', 3, 4, NULL), (2, 'cli', 5, 900000, 2)";
        let released = MIGRATIONS[..3].join(";");
        Connection::open(home.history()).unwrap().execute_batch(&format!("{released}; {rows}")).unwrap();
        let history = History::open(&home).unwrap();
        assert_eq!(history.cost_tally(0..900_000).unwrap(), Spent { tokens: 0, cost: 0.5, unpriced: 1 });

        let new = history.begin_turn(ConversationId(1), "cli", None).unwrap();
        let in_side = || {
            let found = history.find_turns(&TurnFilter { lane: Some("side".into()), ..TurnFilter::default() }, 9);
            found.unwrap().into_iter().map(|it| it.turn.id).collect::<Vec<_>>()
        };
        assert_eq!(in_side(), [new, TurnId(1)]);
        history.delete_conversation(ConversationId(1)).unwrap();
        assert_eq!(in_side(), []);
    }
}
