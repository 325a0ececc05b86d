-- Version 4.

-- Lists a lane's turns in order, across its conversations.
CREATE TABLE turn_lanes (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    lane TEXT NOT NULL
);
INSERT INTO turn_lanes SELECT turns.id, lane FROM turns JOIN conversations c ON c.id = conversation;
CREATE INDEX turns_by_lane ON turn_lanes (lane);

CREATE TRIGGER list_turn AFTER INSERT ON turns BEGIN
    INSERT INTO turn_lanes SELECT new.id, lane FROM conversations WHERE id = new.conversation;
END;

-- Costs for charts, in the quarter hours of `tallies`. The days of `spending` are those of whichever zone was set then,
-- so the past is filled in from the turns that are still here.
CREATE TABLE cost_tallies (
    quarter  INTEGER PRIMARY KEY,
    cost     REAL NOT NULL,
    unpriced INTEGER NOT NULL                -- turns whose cost is unknown
);
INSERT INTO cost_tallies
SELECT coalesce(ended_at, started_at) / 900000, total(cost), sum(ended_at NOTNULL AND NOT failed AND cost ISNULL)
FROM turns GROUP BY 1;
