-- These tables are this machine's own, and hold no name: a `mark` or an `entry` is a hash.
-- The capture settings that were in force from `since`, and were last seen at `seen`. `listed` maps entries to modes.
CREATE TABLE capture_settings (since TEXT PRIMARY KEY, seen TEXT NOT NULL, listed TEXT NOT NULL) WITHOUT ROWID;
-- What an entry of [capture.projects] was seen to cover, so that it still does after a rename.
CREATE TABLE covered (mark TEXT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (mark, entry)) WITHOUT ROWID;
-- What a project without git is known by after a move.
CREATE TABLE folder_marks (
    wing INTEGER NOT NULL REFERENCES wings ON DELETE CASCADE,
    mark TEXT NOT NULL,
    PRIMARY KEY (wing, mark)
) WITHOUT ROWID;
-- The size and time that a transcript had when it was last found to hold nothing new.
CREATE TABLE caught_up (mark TEXT PRIMARY KEY, version TEXT NOT NULL) WITHOUT ROWID;
-- Earlier releases saved a cursor, with its folders and its branch, for a session that was off. Its marks are enough.
DELETE FROM cursors WHERE NOT coalesce(json_extract(state, '$.withheld'), 0)
    AND json_extract(state, '$.state.session') NOT IN (SELECT key FROM sessions);
