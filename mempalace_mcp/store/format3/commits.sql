-- The repositories' own commits. They come from git, so they are not synced or exported.
-- commits/table.py says what the columns hold.
CREATE TABLE commits (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    sha TEXT NOT NULL,
    wing INTEGER NOT NULL REFERENCES wings ON DELETE CASCADE,
    clone TEXT NOT NULL,
    state TEXT NOT NULL,
    branch TEXT NOT NULL,
    at TEXT NOT NULL,
    landed_at TEXT NOT NULL,
    is_own INTEGER NOT NULL,
    author TEXT NOT NULL,
    message TEXT NOT NULL,
    paths TEXT NOT NULL,
    UNIQUE (sha, wing)
);
CREATE INDEX commits_by_time ON commits (wing, landed_at);
-- A row is one part of a message. store/fulltext.py says how it is numbered.
CREATE VIRTUAL TABLE commit_index USING fts5 (subject, words, content='', tokenize='porter unicode61');
-- How each clone's references and the settings stood when it was last read, as hashes.
CREATE TABLE commit_reads (
    wing INTEGER NOT NULL REFERENCES wings ON DELETE CASCADE,
    clone TEXT NOT NULL,
    settings TEXT NOT NULL,
    stamp TEXT NOT NULL,
    PRIMARY KEY (wing, clone)
) WITHOUT ROWID;
