-- What the client stated of a tool call. store/actions.py says what the columns hold.
ALTER TABLE actions ADD COLUMN folder TEXT;
ALTER TABLE actions ADD COLUMN status TEXT;
ALTER TABLE actions ADD COLUMN piped INTEGER NOT NULL DEFAULT 0;
ALTER TABLE actions ADD COLUMN summary TEXT;
-- This follows from the other columns: passed, failed or unknown.
ALTER TABLE actions ADD COLUMN outcome TEXT;

-- Reads and searches nearly double the rows. One session's are quick to sort, so their times need not be kept twice.
DROP INDEX actions_by_session;
CREATE INDEX actions_by_session ON actions (session, kind);
