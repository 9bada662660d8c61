-- Who may call the HTTP server. It is this palace's alone: never exported, never synced.
CREATE TABLE tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    folded TEXT NOT NULL,
    -- SHA-256 of the secret, which is random and so needs no salt or stretching.
    digest TEXT NOT NULL UNIQUE,
    read_only INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    revoked_at TEXT
);
CREATE UNIQUE INDEX tokens_in_force ON tokens (folded) WHERE revoked_at IS NULL;
