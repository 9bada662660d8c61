-- store/rules.py says what the columns hold. Only `state`, `since` and `wing` ever change.
CREATE TABLE rules (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    wing INTEGER NOT NULL REFERENCES wings,
    text TEXT NOT NULL,
    at TEXT NOT NULL,
    everywhere INTEGER NOT NULL,
    before_command TEXT,
    unless_ran TEXT,
    unless_edited TEXT,
    after_command TEXT,
    path TEXT,
    on_error TEXT,
    block INTEGER NOT NULL,
    quote TEXT,
    source TEXT,
    session TEXT,
    said_at TEXT,
    said_in INTEGER NOT NULL,
    supersedes TEXT,
    added_by TEXT,
    -- These follow from the events.
    state TEXT NOT NULL,
    since TEXT
);
-- Where a session's start said that its transcript would be. It is not synced or exported.
ALTER TABLE sessions ADD COLUMN transcript TEXT;
