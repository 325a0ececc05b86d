//! A conversation is a history, a working directory and an agent session. It belongs to one lane for good.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rusqlite::{Row, params};

use super::{History, LaneState, row_id};
use crate::base::clock::{self, Millis};
use crate::base::text;
use crate::protocol::message::LaneId;

row_id!(ConversationId);

#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    pub id: ConversationId,
    pub lane: LaneId,
    pub name: Option<String>,
    pub project: Option<PathBuf>,
    /// `None` follows the settings.
    pub profile: Option<String>,
    /// `None` follows the profile.
    pub model: Option<String>,
    pub session: Option<String>,
    /// The session is somebody else's, and must be forked.
    pub borrowed: bool,
    pub answered: u32,
    /// How many times in a row the API has refused it.
    pub rejections: u32,
    pub context_used: Option<u64>,
    pub context_size: Option<u64>,
    pub used_at: Millis,
}

impl Conversation {
    pub fn title(&self) -> String {
        format!("#{} {}", self.id, self.name.as_deref().unwrap_or("(new)"))
    }

    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            lane: row.get("lane")?,
            name: row.get("name")?,
            project: row.get::<_, Option<String>>("project")?.map(PathBuf::from),
            profile: row.get("profile")?,
            model: row.get("model")?,
            session: row.get("session")?,
            borrowed: row.get("borrowed")?,
            answered: row.get("answered")?,
            rejections: row.get("rejections")?,
            context_used: row.get("context_used")?,
            context_size: row.get("context_size")?,
            used_at: row.get("used_at")?,
        })
    }
}

impl History {
    pub fn conversation(&self, id: ConversationId) -> Result<Option<Conversation>> {
        self.one("SELECT * FROM conversations WHERE id = ?", [id], Conversation::read)
    }

    /// The conversation that the lane points at, begun if there is none.
    pub fn current_conversation(&self, lane: &LaneId) -> Result<Conversation> {
        self.existing_conversation(lane)?.map_or_else(|| self.begin_conversation(lane, None, None), Ok)
    }

    pub fn existing_conversation(&self, lane: &LaneId) -> Result<Option<Conversation>> {
        Ok(self.lane(lane)?.conversation.map(|id| self.conversation(id)).transpose()?.flatten())
    }

    /// Begins a conversation, and points the lane at it.
    pub fn begin_conversation(
        &self,
        lane: &LaneId,
        name: Option<&str>,
        project: Option<&Path>,
    ) -> Result<Conversation> {
        let insert = "INSERT INTO conversations (lane, name, project, used_at) VALUES (?, ?, ?, ?)";
        self.run(insert, params![lane, name, project.map(Path::to_string_lossy), clock::now()])?;
        let begun = self.conversation(ConversationId(self.0.last_insert_rowid()))?.context("no row was inserted")?;
        self.switch_to(&begun)?;
        Ok(begun)
    }

    pub fn switch_to(&self, conversation: &Conversation) -> Result<()> {
        let state = LaneState { conversation: Some(conversation.id), ..self.lane(&conversation.lane)? };
        self.set_note(conversation.lane.as_str(), &state)
    }

    /// The most recently used first. Without a lane, those of all lanes.
    pub fn conversations(&self, lane: Option<&LaneId>, most: u32) -> Result<Vec<Conversation>> {
        let filter = if lane.is_some() { "lane = ?1" } else { "?1 IS NULL" };
        let sql = format!("SELECT * FROM conversations WHERE {filter} ORDER BY used_at DESC, id DESC LIMIT ?2");
        self.all(&sql, params![lane, most], Conversation::read)
    }

    pub fn latest_conversation_in(&self, lane: &LaneId, project: Option<&Path>) -> Result<Option<Conversation>> {
        let sql = "SELECT * FROM conversations WHERE lane = ? AND project IS ? ORDER BY used_at DESC, id DESC LIMIT 1";
        self.one(sql, params![lane, project.map(Path::to_string_lossy)], Conversation::read)
    }

    /// Finds one by its number or its whole name, or says why not.
    pub fn find_conversation(&self, lane: Option<&LaneId>, wanted: &str) -> Result<Conversation> {
        let in_lane = |found: &Conversation| lane.is_none_or(|lane| *lane == found.lane);
        if let Ok(number) = wanted.trim_start_matches('#').parse()
            && let Some(found) = self.conversation(ConversationId(number))?.filter(in_lane)
        {
            return Ok(found);
        }
        let (mut named, folded) = (self.conversations(lane, u32::MAX)?, wanted.to_lowercase());
        named.retain(|it| it.name.as_ref().is_some_and(|name| name.to_lowercase() == folded));
        let numbers: Vec<_> = named.iter().map(|it| format!("#{}", it.id)).collect();
        match named.pop() {
            Some(only) if named.is_empty() => Ok(only),
            Some(_) => bail!("Several conversations have that name. Use a number: {}.", numbers.join(", ")),
            None => bail!("There is no conversation {}. /tasks lists them.", text::code(&text::excerpt(wanted, 60))),
        }
    }

    /// The folders in which a conversation works.
    pub fn projects(&self) -> Result<Vec<PathBuf>> {
        self.all("SELECT DISTINCT project FROM conversations WHERE project NOTNULL", [], |row| {
            row.get::<_, String>(0).map(PathBuf::from)
        })
    }

    pub fn conversation_of(&self, turn: super::TurnId) -> Result<Option<Conversation>> {
        let id = self.one("SELECT conversation FROM turns WHERE id = ?1", [turn], |row| row.get(0))?;
        id.map_or(Ok(None), |id| self.conversation(id))
    }

    pub fn owns_session(&self, session: &str) -> Result<bool> {
        Ok(self.one("SELECT 1 FROM conversations WHERE session = ? AND NOT borrowed", [session], |_| Ok(()))?.is_some())
    }

    pub fn rename_conversation(&self, id: ConversationId, name: &str) -> Result<()> {
        self.run("UPDATE conversations SET name = ? WHERE id = ?", params![name, id])
    }

    pub fn set_session(&self, id: ConversationId, session: Option<&str>, borrowed: bool) -> Result<()> {
        self.run("UPDATE conversations SET session = ?, borrowed = ? WHERE id = ?", params![session, borrowed, id])
    }

    pub fn set_profile(&self, id: ConversationId, profile: Option<&str>, model: Option<&str>) -> Result<()> {
        self.run("UPDATE conversations SET profile = ?, model = ? WHERE id = ?", params![profile, model, id])
    }

    pub fn set_rejections(&self, id: ConversationId, rejections: u32) -> Result<()> {
        self.run("UPDATE conversations SET rejections = ? WHERE id = ?", params![rejections, id])
    }

    pub fn set_context(&self, id: ConversationId, used: u64, size: Option<u64>) -> Result<()> {
        let sql = "UPDATE conversations SET context_used = ?, context_size = coalesce(?, context_size) WHERE id = ?";
        self.run(sql, params![used, size, id])
    }

    pub fn add_file(&self, id: ConversationId, path: &Path) -> Result<()> {
        self.run("INSERT OR IGNORE INTO files VALUES (?, ?)", params![id, path.to_string_lossy()])
    }

    pub fn files(&self, id: ConversationId) -> Result<Vec<PathBuf>> {
        self.all("SELECT path FROM files WHERE conversation = ?", [id], |row| {
            row.get::<_, String>(0).map(PathBuf::from)
        })
    }

    /// Of all conversations.
    pub fn all_files(&self) -> Result<Vec<PathBuf>> {
        self.all("SELECT DISTINCT path FROM files", [], |row| row.get::<_, String>(0).map(PathBuf::from))
    }

    pub fn move_files(&self, moved: impl Fn(&Path) -> PathBuf) -> Result<()> {
        let read = |row: &Row<'_>| Ok((row.get::<_, ConversationId>(0)?, row.get::<_, String>(1)?));
        for (id, path) in self.all("SELECT conversation, path FROM files", [], read)? {
            let sql = "UPDATE OR REPLACE files SET path = ? WHERE conversation = ? AND path = ?";
            self.run(sql, params![moved(path.as_ref()).to_string_lossy(), id, path])?;
        }
        Ok(())
    }

    pub fn delete_conversation(&self, id: ConversationId) -> Result<()> {
        let details = "DELETE FROM notes WHERE topic = 'turn' AND key IN (SELECT CAST(id AS TEXT) FROM turns WHERE conversation = ?)";
        self.run(details, [id])?;
        self.run("DELETE FROM conversations WHERE id = ?", [id])?;
        // Until a checkpoint, the log still holds the deleted text.
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}
