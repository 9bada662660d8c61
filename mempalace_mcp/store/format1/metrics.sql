-- The latest recalls. `query` is the only text of a user's in this file, and may be NULL.
CREATE TABLE recalls (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    source TEXT NOT NULL,
    session TEXT,
    query TEXT,
    ids TEXT NOT NULL,
    weak INTEGER NOT NULL,
    has_decision INTEGER NOT NULL,
    -- The file that brought it, so that taking the file twice logs it once.
    spooled TEXT UNIQUE,
    -- What useful-scan found: a hash of its place in a transcript, and the kinds of evidence, if it is measured.
    place TEXT UNIQUE,
    measured INTEGER NOT NULL DEFAULT 0,
    evidence TEXT NOT NULL DEFAULT '',
    settled INTEGER NOT NULL DEFAULT 0
);
-- A query that some process was still holding must not be written after a purge.
CREATE TRIGGER queries_predate_purge AFTER INSERT ON events WHEN new.kind = 'purge' BEGIN
    INSERT INTO meta VALUES ('purged_at', strftime('%Y-%m-%dT%H:%M:%f999Z'))
        ON CONFLICT (key) DO UPDATE SET value = excluded.value;
END;

-- What remains of the recalls that the log has dropped: counts by day, and when each drawer was returned.
CREATE TABLE recall_days (
    day TEXT NOT NULL,
    source TEXT NOT NULL,
    hit INTEGER NOT NULL,
    weak INTEGER NOT NULL,
    has_decision INTEGER NOT NULL,
    measured INTEGER NOT NULL,
    evidence TEXT NOT NULL,
    last_at TEXT NOT NULL,
    recalls INTEGER NOT NULL,
    PRIMARY KEY (day, source, hit, weak, has_decision, measured, evidence)
) WITHOUT ROWID;
CREATE TABLE recall_spans (
    drawer INTEGER PRIMARY KEY REFERENCES drawers ON DELETE CASCADE,
    first_at TEXT NOT NULL,
    last_at TEXT NOT NULL
);

-- How far useful-scan has got with a transcript, which is known by a hash of its path.
CREATE TABLE scanned_transcripts (path TEXT PRIMARY KEY, version TEXT NOT NULL, last_recall INTEGER NOT NULL) WITHOUT ROWID;

-- An assistant said a stored memory word for word. Capture takes that for an echo, and files no occurrence.
CREATE TABLE repeats (
    drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    session TEXT NOT NULL,
    at TEXT NOT NULL,
    run TEXT,
    PRIMARY KEY (session, drawer),
    UNIQUE (drawer, at)
) WITHOUT ROWID;

-- What the scans found. `entity` is a hash. A person's marks are events.
CREATE TABLE re_derivations (
    id TEXT PRIMARY KEY,
    earlier INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    earlier_session TEXT NOT NULL,
    earlier_at TEXT NOT NULL,
    later INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    later_session TEXT NOT NULL,
    later_at TEXT NOT NULL,
    days_apart REAL NOT NULL,
    overlap REAL NOT NULL,
    entity TEXT NOT NULL,
    entity_sessions INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX re_derivations_by_earlier ON re_derivations (earlier);
CREATE INDEX re_derivations_by_later ON re_derivations (later);
-- Their denominator, so that a time which no scan covered has no rate.
CREATE TABLE scanned_decisions (drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE, at TEXT NOT NULL);
CREATE INDEX scanned_decisions_by_drawer ON scanned_decisions (drawer);
