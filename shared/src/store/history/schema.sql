-- Version 1. Times are milliseconds since 1970, and costs are dollars.

CREATE TABLE conversations (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    lane         TEXT NOT NULL,
    name         TEXT,
    project      TEXT,                       -- NULL: the lane's own folder
    profile      TEXT,                       -- NULL: that of the settings
    session      TEXT,                       -- the agent's id for it
    borrowed     INTEGER NOT NULL DEFAULT 0, -- the session is somebody else's, and must be forked
    answered     INTEGER NOT NULL DEFAULT 0,
    rejections   INTEGER NOT NULL DEFAULT 0, -- by the API, in a row
    context_used INTEGER,
    context_size INTEGER,
    used_at      INTEGER NOT NULL
);
CREATE INDEX conversations_by_lane ON conversations (lane, used_at);
CREATE INDEX conversations_by_session ON conversations (session);

CREATE TABLE turns (
    id                 INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation       INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    channel            TEXT NOT NULL,
    prompt             TEXT,                 -- NULL: the agent began this turn by itself
    reply              TEXT,
    failed             INTEGER NOT NULL DEFAULT 0,
    started_at         INTEGER NOT NULL,
    ended_at           INTEGER,
    input_tokens       INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    cache_read_tokens  INTEGER NOT NULL DEFAULT 0,
    output_tokens      INTEGER NOT NULL DEFAULT 0,
    cost               REAL                  -- NULL: the agent reports none
);
CREATE INDEX turns_by_conversation ON turns (conversation);

-- One row for each turn that has ended, under the turn's id.
CREATE VIRTUAL TABLE search USING fts5 (words, lane, tokenize = "unicode61 remove_diacritics 2 categories 'L* M* N* Co'");
INSERT INTO search (search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER unindex AFTER DELETE ON turns BEGIN
    DELETE FROM search WHERE rowid = old.id;
END;

-- The files that were sent to a conversation, and that go with it.
CREATE TABLE files (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    path         TEXT NOT NULL,
    PRIMARY KEY (conversation, path)
) WITHOUT ROWID;

CREATE TABLE tool_calls (
    turn    INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    call_id TEXT NOT NULL,
    name    TEXT NOT NULL,
    input   TEXT NOT NULL,                   -- JSON
    failed  INTEGER,                         -- NULL: no result was seen
    at      INTEGER NOT NULL
);
CREATE INDEX tool_calls_by_turn ON tool_calls (turn, call_id);

-- One row for every message ever admitted. It holds no text, and outlives the conversation.
CREATE TABLE receipts (
    id           INTEGER PRIMARY KEY,
    channel      TEXT NOT NULL,
    chat         TEXT NOT NULL,
    message_id   TEXT NOT NULL,
    file         TEXT NOT NULL,
    lane         TEXT NOT NULL,
    conversation INTEGER,                    -- NULL: a command, or an answer to a prompt
    state        TEXT NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    turn         INTEGER,
    reply_file   TEXT,
    received_at  INTEGER NOT NULL,
    UNIQUE (channel, chat, message_id)
);
CREATE INDEX receipts_by_file ON receipts (file);
CREATE INDEX receipts_by_lane ON receipts (lane) WHERE conversation IS NOT NULL;

-- Kept apart from turns, so that deleting a conversation does not reset a cap.
CREATE TABLE spending (
    day    TEXT NOT NULL,                    -- local
    payer  TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost   REAL NOT NULL,
    PRIMARY KEY (day, payer)
) WITHOUT ROWID;

-- Small JSON values that a feature keeps for itself.
CREATE TABLE notes (
    topic TEXT NOT NULL,
    key   TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (topic, key)
) WITHOUT ROWID;
