-- What the client stated of a tool call. store/actions.py says what the columns hold.
ALTER TABLE actions ADD COLUMN folder TEXT;
ALTER TABLE actions ADD COLUMN status TEXT;
ALTER TABLE actions ADD COLUMN piped INTEGER NOT NULL DEFAULT 0;
