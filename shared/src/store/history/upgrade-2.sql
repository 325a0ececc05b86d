-- Version 2.

ALTER TABLE conversations ADD COLUMN model TEXT;                       -- NULL: that of its profile
ALTER TABLE spending ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;   -- turns whose cost is unknown
