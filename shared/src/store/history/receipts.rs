//! What became of each message. Receipts are how repeats are dropped and crashes are counted.

use anyhow::{Context, Result};
use rusqlite::types::Type;
use rusqlite::{Row, params};

use super::{ConversationId, History, TurnId};
use crate::base::clock::{self, Millis};
use crate::protocol::message::{Address, Incoming, LaneId, MessageId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ReceiptState {
    Waiting,
    Running,
    /// Handed to a turn that was running already.
    Steered,
    /// The agent has the message, but the model would not serve it yet.
    Held,
    Answered,
    Failed,
    /// In `failed/`, from where the owner may send it round again.
    SetAside,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub file: String,
    pub conversation: Option<ConversationId>,
    pub state: ReceiptState,
    /// How often it was begun and did not end.
    pub attempts: u32,
    pub turn: Option<TurnId>,
    pub reply_file: Option<String>,
    pub received_at: Millis,
}

impl Receipt {
    pub fn has_failed(&self) -> bool {
        matches!(self.state, ReceiptState::Failed | ReceiptState::SetAside)
    }

    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let unknown = |error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error));
        Ok(Self {
            file: row.get("file")?,
            conversation: row.get("conversation")?,
            state: row.get::<_, String>("state")?.parse::<ReceiptState>().map_err(unknown)?,
            attempts: row.get("attempts")?,
            turn: row.get("turn")?,
            reply_file: row.get("reply_file")?,
            received_at: row.get("received_at")?,
        })
    }
}

impl History {
    pub fn receipt(&self, chat: &Address, id: &MessageId) -> Result<Option<Receipt>> {
        let sql = "SELECT * FROM receipts WHERE channel = ? AND chat = ? AND message_id = ?";
        self.one(sql, params![chat.channel, chat.chat_id, id], Receipt::read)
    }

    pub fn receipt_for_file(&self, file: &str) -> Result<Option<Receipt>> {
        self.one("SELECT * FROM receipts WHERE file = ? ORDER BY id DESC", [file], Receipt::read)
    }

    pub fn receipt_for_turn(&self, turn: TurnId) -> Result<Option<Receipt>> {
        self.one("SELECT * FROM receipts WHERE turn = ?", [turn], Receipt::read)
    }

    pub fn latest_receipt_in(&self, chat: &Address) -> Result<Option<Receipt>> {
        let sql = "SELECT * FROM receipts WHERE id = (SELECT max(id) FROM receipts WHERE channel = ? AND chat = ?)";
        self.one(sql, params![chat.channel, chat.chat_id], Receipt::read)
    }

    /// Records that `file` carries this message. One that is known already keeps what was recorded of it.
    pub fn admit(&self, message: &Incoming, file: &str, conversation: Option<ConversationId>) -> Result<Receipt> {
        let sql = "INSERT INTO receipts (channel, chat, message_id, file, lane, conversation, state, received_at)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'waiting', ?7)
                   ON CONFLICT DO UPDATE SET file = ?4, conversation = coalesce(
                       (SELECT id FROM conversations WHERE id = receipts.conversation), ?6)
                   RETURNING *";
        let Incoming { from, message_id, .. } = message;
        let values =
            params![from.channel, from.chat_id, message_id, file, message.lane_id(), conversation, clock::now()];
        self.one(sql, values, Receipt::read)?.context("no receipt was written")
    }

    pub fn update_receipt(&self, receipt: &Receipt) -> Result<()> {
        let sql = "UPDATE receipts SET state = ?, attempts = ?, turn = ?, reply_file = ?
                   WHERE id = (SELECT max(id) FROM receipts WHERE file = ?)";
        self.run(sql, params![receipt.state.as_ref(), receipt.attempts, receipt.turn, receipt.reply_file, receipt.file])
    }

    /// The lane's last messages for the agent, the newest first.
    pub fn latest_receipts(&self, lane: &LaneId, most: u32) -> Result<Vec<Receipt>> {
        let sql = "SELECT * FROM receipts WHERE lane = ? AND conversation IS NOT NULL ORDER BY id DESC LIMIT ?";
        self.all(sql, params![lane, most], Receipt::read)
    }
}
