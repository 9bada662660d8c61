-- The keys that a wing has in other palaces, where it was made in another way: by name, say, and here by git.
CREATE TABLE wing_keys (key TEXT PRIMARY KEY, wing INTEGER NOT NULL REFERENCES wings ON DELETE CASCADE) WITHOUT ROWID;

-- The ids and hashes that purge events hold, for looking up.
CREATE TABLE tombstones (mark TEXT PRIMARY KEY) WITHOUT ROWID;

-- What the sync repository is known to hold: each file as it was last read, and a hash for each record in it.
CREATE TABLE sync_files (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, blob TEXT);
CREATE TABLE published (
    mark INTEGER PRIMARY KEY,
    file INTEGER NOT NULL REFERENCES sync_files ON DELETE CASCADE
);
CREATE INDEX published_by_file ON published (file);
