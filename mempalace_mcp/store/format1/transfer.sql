-- The ids that drawers had in another MemPalace program.
CREATE TABLE aliases (old TEXT PRIMARY KEY, drawer INTEGER NOT NULL REFERENCES drawers ON DELETE CASCADE) WITHOUT ROWID;
CREATE INDEX aliases_by_drawer ON aliases (drawer);

-- The hashes that purge events hold, for looking up.
CREATE TABLE tombstones (mark TEXT PRIMARY KEY) WITHOUT ROWID;
