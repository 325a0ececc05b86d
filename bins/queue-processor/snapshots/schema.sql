-- Version 1, of one folder's snapshots. Paths are bytes, relative to the folder, and times are nanoseconds since 1970.

CREATE TABLE contents (id INTEGER PRIMARY KEY AUTOINCREMENT, bytes BLOB NOT NULL);

-- The folder as it was at the last scan.
CREATE TABLE files (
    path    BLOB PRIMARY KEY,
    inode   INTEGER NOT NULL,
    changed INTEGER NOT NULL, -- its ctime, or 0 if that was too recent to rely on
    mode    INTEGER NOT NULL,
    content INTEGER           -- NULL: too large to keep
) WITHOUT ROWID;

CREATE TABLE scan (began INTEGER NOT NULL);

CREATE TABLE turns (
    id           INTEGER PRIMARY KEY, -- as in history.db
    conversation INTEGER NOT NULL,
    began        INTEGER NOT NULL,
    is_working   INTEGER NOT NULL,
    beyond_undo  TEXT NOT NULL DEFAULT '[]',
    undone_at    INTEGER,
    last_request TEXT                 -- the message that last undid or redid it, which a crash may bring again
);

-- A mode of NULL means that there was no such file.
CREATE TABLE changes (
    turn           INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    path           BLOB NOT NULL,
    before_mode    INTEGER,
    before_content INTEGER,
    after_mode     INTEGER,
    after_content  INTEGER,
    is_doubtful    INTEGER NOT NULL, -- somebody else may have had a part in it
    PRIMARY KEY (turn, path)
) WITHOUT ROWID;
