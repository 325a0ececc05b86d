-- Version 3.

-- How each request for approval ended.
CREATE TABLE approvals (
    turn    INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    outcome TEXT NOT NULL                    -- Markdown
);
CREATE INDEX approvals_by_turn ON approvals (turn);

-- Turns that have ended, and are not in `search` yet.
CREATE TABLE unindexed (turn INTEGER PRIMARY KEY);

CREATE INDEX turns_by_channel ON turns (channel);
CREATE INDEX turns_that_failed ON turns (id) WHERE failed;
CREATE INDEX receipts_by_turn ON receipts (turn) WHERE turn NOTNULL;

-- Counts for charts, so that none has to read the turns. They hold no text, and outlive a conversation.
CREATE TABLE tallies (
    quarter INTEGER NOT NULL,                -- quarter hours since 1970
    tool    TEXT NOT NULL,                   -- empty: turns that ended
    count   INTEGER NOT NULL,
    failed  INTEGER NOT NULL,
    PRIMARY KEY (quarter, tool)
) WITHOUT ROWID;
INSERT INTO tallies SELECT ended_at / 900000, '', count(*), sum(failed) FROM turns WHERE ended_at NOTNULL GROUP BY 1;
INSERT INTO tallies SELECT at / 900000, name, count(*), 0 FROM tool_calls WHERE name != '' GROUP BY 1, 2;

CREATE TRIGGER tally_turn AFTER UPDATE OF ended_at ON turns WHEN old.ended_at ISNULL BEGIN
    INSERT INTO tallies VALUES (new.ended_at / 900000, '', 1, new.failed)
    ON CONFLICT DO UPDATE SET count = count + 1, failed = failed + new.failed;
END;
CREATE TRIGGER tally_tool AFTER INSERT ON tool_calls WHEN new.name != '' BEGIN
    INSERT INTO tallies VALUES (new.at / 900000, new.name, 1, 0) ON CONFLICT DO UPDATE SET count = count + 1;
END;
