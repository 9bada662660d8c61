-- Where on this machine the repositories that memories cite were seen. It is never exported.
CREATE TABLE checkouts (
    repository TEXT NOT NULL,
    folder TEXT NOT NULL,
    seen_at TEXT NOT NULL,
    PRIMARY KEY (repository, folder)
) WITHOUT ROWID;
