CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE wings (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    folded TEXT NOT NULL UNIQUE
);
CREATE TABLE wing_identities (
    identity TEXT PRIMARY KEY,
    wing INTEGER NOT NULL REFERENCES wings
) WITHOUT ROWID;
CREATE TABLE rooms (
    id INTEGER PRIMARY KEY,
    wing INTEGER NOT NULL REFERENCES wings,
    name TEXT NOT NULL,
    folded TEXT NOT NULL,
    UNIQUE (wing, folded)
);
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    client TEXT,
    wing INTEGER NOT NULL REFERENCES wings,
    parent TEXT,
    active_at TEXT NOT NULL,
    ended TEXT
);
CREATE INDEX sessions_by_wing ON sessions (wing, active_at);

CREATE TABLE drawers (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    wing INTEGER NOT NULL REFERENCES wings,
    room INTEGER NOT NULL REFERENCES rooms,
    kind TEXT NOT NULL,
    -- These follow from the occurrences.
    origin TEXT NOT NULL,
    added_by TEXT,
    source_file TEXT,
    session INTEGER REFERENCES sessions,
    position INTEGER,
    recorded_at TEXT NOT NULL,
    clock INTEGER NOT NULL,
    occurrences INTEGER NOT NULL DEFAULT 1,
    -- These follow from the events.
    trust_status TEXT NOT NULL DEFAULT 'current',
    confidence REAL NOT NULL,
    verifications INTEGER NOT NULL DEFAULT 0,
    challenges INTEGER NOT NULL DEFAULT 0,
    superseded_by TEXT,
    archived INTEGER NOT NULL DEFAULT 0,
    importance REAL,
    stated_emotion TEXT,
    long_term INTEGER NOT NULL DEFAULT 0,
    -- The logical time at which it became a note or an extracted memory.
    memory_clock INTEGER,
    -- Tags, which follow from the occurrences too.
    emotion TEXT,
    novelty REAL,
    recalls INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX drawers_by_room ON drawers (room, kind, recorded_at);
CREATE INDEX drawers_by_kind ON drawers (wing, kind, recorded_at);
CREATE INDEX drawers_by_wing ON drawers (wing, n);
CREATE INDEX drawers_by_memory_clock ON drawers (room, memory_clock) WHERE memory_clock IS NOT NULL;
CREATE INDEX drawers_by_trust ON drawers (trust_status) WHERE trust_status != 'current';
CREATE INDEX drawers_reinforced ON drawers (wing, long_term, importance, recalls)
    WHERE memory_clock IS NOT NULL AND (long_term OR importance IS NOT NULL OR recalls > 0);
-- Apart from the drawers, so that filtering and counting never page through text.
CREATE TABLE texts (drawer INTEGER PRIMARY KEY REFERENCES drawers ON DELETE CASCADE, text TEXT NOT NULL);

-- Exact counts without a scan.
CREATE TABLE tallies (
    room INTEGER NOT NULL,
    trust_status TEXT NOT NULL,
    drawers INTEGER NOT NULL,
    PRIMARY KEY (room, trust_status)
) WITHOUT ROWID;
CREATE TRIGGER tally_insert AFTER INSERT ON drawers BEGIN
    INSERT INTO tallies VALUES (new.room, new.trust_status, 1)
        ON CONFLICT (room, trust_status) DO UPDATE SET drawers = drawers + 1;
END;
CREATE TRIGGER tally_update AFTER UPDATE OF room, trust_status ON drawers BEGIN
    UPDATE tallies SET drawers = drawers - 1 WHERE room = old.room AND trust_status = old.trust_status;
    INSERT INTO tallies VALUES (new.room, new.trust_status, 1)
        ON CONFLICT (room, trust_status) DO UPDATE SET drawers = drawers + 1;
END;
CREATE TRIGGER tally_delete AFTER DELETE ON drawers BEGIN
    UPDATE tallies SET drawers = drawers - 1 WHERE room = old.room AND trust_status = old.trust_status;
END;

CREATE TABLE occurrences (
    source_key TEXT NOT NULL,
    drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    kind TEXT NOT NULL,
    room INTEGER NOT NULL REFERENCES rooms,
    emotion TEXT,
    session INTEGER REFERENCES sessions,
    position INTEGER,
    added_by TEXT,
    origin TEXT NOT NULL,
    source_file TEXT,
    topic TEXT,
    novelty REAL,
    recorded_at TEXT NOT NULL,
    clock INTEGER NOT NULL,
    run TEXT REFERENCES runs,
    UNIQUE (source_key, drawer)
);
CREATE INDEX occurrences_by_drawer ON occurrences (drawer, recorded_at, clock);
CREATE INDEX occurrences_by_session ON occurrences (session, position, drawer) WHERE session IS NOT NULL;
CREATE INDEX occurrences_by_time ON occurrences (recorded_at, drawer);

CREATE TABLE events (
    replica TEXT NOT NULL,
    seq INTEGER NOT NULL,
    clock INTEGER NOT NULL,
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    other TEXT,
    value TEXT,
    actor TEXT,
    at TEXT NOT NULL,
    note TEXT,
    -- A palace that was copied, or restored from a backup, uses the same numbers again for other events.
    PRIMARY KEY (replica, seq, at, kind, target)
) WITHOUT ROWID;
CREATE INDEX events_by_target ON events (target);
CREATE INDEX events_by_other ON events (other) WHERE other IS NOT NULL;
CREATE TRIGGER events_stay BEFORE DELETE ON events BEGIN
    SELECT RAISE(ABORT, 'history is append-only');
END;
-- The note is left out: it is free text, which an erasure must be able to reach.
CREATE TRIGGER events_are_fixed
BEFORE UPDATE OF replica, seq, clock, kind, target, other, value, actor, at ON events BEGIN
    SELECT RAISE(ABORT, 'history is append-only');
END;

CREATE TABLE facts (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    wing INTEGER NOT NULL REFERENCES wings,
    subject TEXT NOT NULL,
    predicate TEXT NOT NULL,
    object TEXT NOT NULL,
    subject_folded TEXT NOT NULL,
    object_folded TEXT NOT NULL,
    valid_from TEXT,
    valid_to TEXT,
    source_closet TEXT,
    recorded_at TEXT NOT NULL
);
CREATE INDEX facts_by_subject ON facts (subject_folded, predicate);
CREATE INDEX facts_by_object ON facts (object_folded);
CREATE VIRTUAL TABLE fact_index USING fts5 (words, content='', tokenize='porter unicode61');

-- Conflicts are read off these, so they never depend on the order in which drawers arrived.
CREATE TABLE claims (
    drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    key TEXT NOT NULL,
    wing INTEGER NOT NULL,
    recorded_at TEXT NOT NULL,
    clock INTEGER NOT NULL,
    term TEXT NOT NULL,
    value TEXT NOT NULL,
    shown TEXT NOT NULL,
    says_more INTEGER NOT NULL,
    PRIMARY KEY (drawer, key)
) WITHOUT ROWID;
CREATE INDEX claims_by_key ON claims (wing, key, recorded_at, clock);
CREATE TRIGGER claims_follow AFTER UPDATE OF recorded_at, clock ON drawers BEGIN
    UPDATE claims SET recorded_at = new.recorded_at, clock = new.clock WHERE drawer = new.n;
END;

CREATE TABLE recalled (
    drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    session TEXT NOT NULL,
    PRIMARY KEY (drawer, session)
) WITHOUT ROWID;
-- A summary lists drawers, not their text, so it cannot go on showing one that is hidden.
CREATE TABLE summaries (
    drawer INTEGER PRIMARY KEY REFERENCES drawers ON DELETE CASCADE,
    room INTEGER NOT NULL UNIQUE REFERENCES rooms,
    watermark INTEGER NOT NULL,
    rolled_up INTEGER NOT NULL,
    members TEXT NOT NULL
);

CREATE TABLE passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL
);
CREATE INDEX passages_by_drawer ON passages (drawer);
CREATE VIRTUAL TABLE passage_index USING fts5 (words, parts, content='', tokenize='porter unicode61');
-- Notes and extracted memories alone, so that looking among them costs the same however much talk there is.
-- `marks` find a run of words: see text/fingerprints.py.
CREATE VIRTUAL TABLE memory_index USING fts5 (words, wing, marks, content='', tokenize='porter unicode61');

CREATE TABLE unembedded (
    passage INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE,
    bulk INTEGER NOT NULL,
    error TEXT
);
CREATE INDEX unembedded_by_turn ON unembedded (bulk, passage DESC) WHERE error IS NULL;
CREATE INDEX unembedded_set_aside ON unembedded (passage) WHERE error IS NOT NULL;
CREATE TABLE vectors (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    passage INTEGER NOT NULL UNIQUE REFERENCES passages ON DELETE CASCADE,
    vector BLOB NOT NULL
);
CREATE TABLE token_vectors (passage INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, bits BLOB NOT NULL);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    payload TEXT NOT NULL,
    priority INTEGER NOT NULL,
    run_after REAL NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    UNIQUE (kind, key)
);
CREATE TABLE cursors (path TEXT PRIMARY KEY, state TEXT NOT NULL, read_at TEXT NOT NULL);
