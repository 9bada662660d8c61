-- `base` is the folder that the relative source files of the run's occurrences are under.
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    base TEXT,
    started_at TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0,
    mode TEXT NOT NULL DEFAULT 'import',
    -- The run, or the undoing of it, has not reached its end.
    unfinished INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX occurrences_by_run ON occurrences (run, drawer) WHERE run IS NOT NULL;

-- An undo takes what it hides off the embedding queue, so whatever brings a drawer back has to put it on again.
CREATE TRIGGER embed_on_return AFTER UPDATE OF trust_status ON drawers
WHEN old.trust_status = 'historical' AND new.trust_status != 'historical' BEGIN
    INSERT INTO unembedded (passage, bulk) SELECT id, 1 FROM passages p WHERE drawer = new.n
        AND NOT EXISTS (SELECT 1 FROM vectors WHERE passage = p.id)
        AND NOT EXISTS (SELECT 1 FROM unembedded WHERE passage = p.id);
END;

-- The rest is this machine's own, and is neither exported nor synced.

-- A run found a known passage gone from its file, or there again, or moved from `lines_before`.
CREATE TABLE sightings (
    n INTEGER PRIMARY KEY,
    source_key TEXT NOT NULL,
    run TEXT NOT NULL REFERENCES runs,
    gone INTEGER NOT NULL,
    lines_before TEXT
);
CREATE INDEX sightings_by_key ON sightings (source_key, n);
CREATE INDEX sightings_by_run ON sightings (run);

-- `seal` is a hash of the file and of what the palace held of it. `forced` files were mined although ignored.
CREATE TABLE mined_files (
    key TEXT PRIMARY KEY,
    seal TEXT NOT NULL,
    base TEXT NOT NULL,
    forced INTEGER NOT NULL
) WITHOUT ROWID;

-- What `init` chose. `project` is one of the project's identities, and `folder` is relative to its top.
CREATE TABLE layouts (
    project TEXT NOT NULL,
    folder TEXT NOT NULL,
    wing INTEGER REFERENCES wings,
    room TEXT,
    PRIMARY KEY (project, folder)
) WITHOUT ROWID;
