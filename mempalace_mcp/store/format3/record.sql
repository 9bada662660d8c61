-- Every message, whole. store/messages.py says what the columns hold.
CREATE TABLE messages (
    n INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    session INTEGER NOT NULL REFERENCES sessions,
    position INTEGER NOT NULL,
    wing INTEGER NOT NULL REFERENCES wings,
    role TEXT NOT NULL,
    at TEXT NOT NULL,
    added_by TEXT,
    source INTEGER REFERENCES sources,
    run TEXT REFERENCES runs,
    undone INTEGER NOT NULL,
    clock INTEGER NOT NULL,
    derived INTEGER NOT NULL,
    facts TEXT,
    text NOT NULL
);
CREATE INDEX messages_by_session ON messages (session, position);
CREATE INDEX messages_by_run ON messages (run) WHERE run IS NOT NULL;
CREATE INDEX messages_by_version ON messages (derived);
-- The transcripts' paths, which are longer than many a message.
CREATE TABLE sources (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE);

-- Today's rules no longer cut this passage from its message. It is `undone` too, so that it does not stand.
ALTER TABLE occurrences ADD COLUMN outdated INTEGER NOT NULL DEFAULT 0;
CREATE INDEX events_purging ON events (at) WHERE kind = 'purge';

-- The record makes these notes needless.
DELETE FROM meta WHERE key GLOB 'former:*' OR key GLOB 'unfinished:*';

-- These two name a wing by its key, which may be its name or its folder, so a purge of the wing must reach them.
DROP TRIGGER events_stay;
CREATE TRIGGER events_stay BEFORE DELETE ON events WHEN old.kind NOT IN ('join', 'unasked') BEGIN
    SELECT RAISE(ABORT, 'history is append-only');
END;
