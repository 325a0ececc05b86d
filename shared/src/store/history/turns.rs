//! Turns and their tool calls.

use anyhow::Result;
use rusqlite::{Row, params};
use serde::Serialize;
use serde_json::Value;

use super::{ConversationId, History, row_id};
use crate::base::clock::{self, Millis};
use crate::base::{secrets, text};
use crate::protocol::usage::Usage;

row_id!(TurnId);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnRecord {
    pub id: TurnId,
    pub channel: String,
    /// `None` if the agent began the turn by itself.
    pub prompt: Option<String>,
    pub reply: Option<String>,
    pub failed: bool,
    pub started_at: Millis,
    pub ended_at: Option<Millis>,
    /// `None` if the agent reports none.
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolRecord {
    pub name: String,
    pub input: Value,
    /// `None` if no result was seen.
    pub failed: Option<bool>,
}

impl TurnRecord {
    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let tokens = |kind: &str| row.get(&*format!("{kind}_tokens"));
        let (input, output) = (tokens("input")?, tokens("output")?);
        let (cache_write, cache_read) = (tokens("cache_write")?, tokens("cache_read")?);
        let usage = Usage { input, cache_write, cache_read, output, cost: row.get("cost")? };
        Ok(Self {
            id: row.get("id")?,
            channel: row.get("channel")?,
            prompt: row.get("prompt")?,
            reply: row.get("reply")?,
            failed: row.get("failed")?,
            started_at: row.get("started_at")?,
            ended_at: row.get("ended_at")?,
            usage: Some(usage).filter(|usage| *usage != Usage::default()),
        })
    }
}

impl History {
    /// A conversation that has no name yet takes one from the prompt.
    pub fn begin_turn(&self, conversation: ConversationId, channel: &str, prompt: Option<&str>) -> Result<TurnId> {
        let (now, prompt) = (clock::now(), prompt.map(secrets::redact));
        let name = prompt.as_ref().map(|prompt| text::excerpt(prompt, 40)).filter(|name| !name.is_empty());
        let touch = "UPDATE conversations SET used_at = ?, name = coalesce(name, ?) WHERE id = ?";
        self.run(touch, params![now, name, conversation])?;
        let insert = "INSERT INTO turns (conversation, channel, prompt, started_at) VALUES (?, ?, ?, ?)";
        self.run(insert, params![conversation, channel, prompt, now])?;
        Ok(TurnId(self.0.last_insert_rowid()))
    }

    pub fn end_turn(&self, turn: TurnId, reply: &str, failed: bool) -> Result<()> {
        if !failed {
            let count = "UPDATE conversations SET answered = answered + 1, rejections = 0
                         WHERE id = (SELECT conversation FROM turns WHERE id = ? AND ended_at IS NULL)";
            self.run(count, [turn])?;
        }
        let end = "UPDATE turns SET reply = ?, failed = ?, ended_at = ? WHERE id = ?";
        self.run(end, params![secrets::redact(reply), failed, clock::now(), turn])?;
        self.run("INSERT OR IGNORE INTO unindexed VALUES (?)", [turn])
    }

    pub fn turn(&self, turn: TurnId) -> Result<Option<TurnRecord>> {
        self.one("SELECT * FROM turns WHERE id = ?", [turn], TurnRecord::read)
    }

    /// Up to `most` turns that came after `after`, the oldest first.
    pub fn turns(&self, conversation: ConversationId, after: TurnId, most: u32) -> Result<Vec<TurnRecord>> {
        let sql = "SELECT * FROM turns WHERE conversation = ? AND id > ? ORDER BY id LIMIT ?";
        self.all(sql, params![conversation, after, most], TurnRecord::read)
    }

    /// The last turns that ended well, the newest first.
    pub fn latest_answers(&self, conversation: ConversationId, most: u32) -> Result<Vec<TurnRecord>> {
        let sql = "SELECT * FROM turns WHERE conversation = ? AND reply IS NOT NULL AND NOT failed
                   ORDER BY id DESC LIMIT ?";
        self.all(sql, params![conversation, most], TurnRecord::read)
    }

    /// An agent may tell of a call more than once before it ends, and the last word counts.
    pub fn begin_tool_call(&self, turn: TurnId, call: &str, name: &str, input: &Value) -> Result<()> {
        let values = (turn, call, name, &secrets::redact(&input.to_string()).into_owned(), clock::now());
        let again =
            "UPDATE tool_calls SET name = ?3, input = ?4, at = ?5 WHERE turn = ?1 AND call_id = ?2 AND failed ISNULL";
        match self.0.prepare_cached(again)?.execute(values)? {
            0 => self.run("INSERT INTO tool_calls (turn, call_id, name, input, at) VALUES (?, ?, ?, ?, ?)", values),
            _ => Ok(()),
        }
    }

    /// Gives the tool's name.
    pub fn end_tool_call(&self, turn: TurnId, call: &str, failed: bool) -> Result<Option<String>> {
        let sql = "UPDATE tool_calls SET failed = ? WHERE turn = ? AND call_id = ? RETURNING name";
        self.one(sql, params![failed, turn, call], |row| row.get(0))
    }

    pub fn tool_calls(&self, turn: TurnId) -> Result<Vec<ToolRecord>> {
        self.all("SELECT name, input, failed FROM tool_calls WHERE turn = ? ORDER BY rowid", [turn], |row| {
            let input = serde_json::from_str(&row.get::<_, String>(1)?).unwrap_or_default();
            Ok(ToolRecord { name: row.get(0)?, input, failed: row.get(2)? })
        })
    }
}
