-- The session's work was read from a transcript on this machine. It is not synced or exported.
ALTER TABLE sessions ADD COLUMN read_here INTEGER NOT NULL DEFAULT 0;
