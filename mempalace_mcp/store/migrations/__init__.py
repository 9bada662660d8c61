"""Brings a database to the current format. Never edit a migration that has been released: add the next."""

import hashlib
import json
import os
import secrets
import sqlite3
import time
from pathlib import Path

from sqlite_utils import Database, Migrations

from mempalace_mcp import home
from mempalace_mcp.text import fact_names
from mempalace_mcp.text.words import words

migrations = Migrations("mempalace")
_FORMAT_1 = ("core", "mining", "transfer", "staleness", "metrics", "access", "browsing")
_FORMAT_2 = ("standing", "projects", "work", "speed")
_FORMAT_3 = ("record", "calls", "gate", "machines", "rules", "lookup", "commits")
# `jobs.UPGRADING`, which cannot be imported from here.
_UPGRADING = 4


@migrations(name="0001_palace")
def first_schema(db: Database) -> None:
    _run(db, "format1", _FORMAT_1)
    db.execute("INSERT INTO meta (key, value) VALUES ('replica', ?), ('clock', 0)", [secrets.token_hex(6)])
    db.execute("PRAGMA user_version = 1")


@migrations(name="0002_work")
def second_schema(db: Database) -> None:
    _run(db, "format2", _FORMAT_2)
    _fold_names_in_facts(db)
    _keep_marks_of_purges(db)
    _queue_upgrade(db, "2", _purged_sessions(db))
    db.execute("PRAGMA user_version = 2")


@migrations(name="0003_record")
def third_schema(db: Database) -> None:
    _run(db, "format3", _FORMAT_3)
    for row in list(db.query("SELECT id, path FROM sync_files")):
        db.table("sync_files").update(row["id"], {"path": hashlib.sha256(row["path"].encode()).hexdigest()})
    _index_actions(db)
    _queue_upgrade(db, "3", {})
    db.execute("PRAGMA user_version = 3")


def apply(connection: sqlite3.Connection) -> None:
    migrations.apply(Database(connection, execute_plugins=False, recursive_triggers=False))


def safeguard(connection: sqlite3.Connection, folder: str, version: int) -> None:
    """Keep what the coming migration could cost. Hold the write lock. Raises OSError."""
    backups = Path(folder, home.BACKUPS)
    if version == 0:
        # A new database beside backups means that the old one was lost. Under these names they are never rotated out.
        for backup in [*backups.glob("palace-*.db"), *backups.glob("palace-*.db.zst")]:
            backup.rename(backup.with_name(home.LOST_BACKUP + backup.name.removeprefix("palace-")))
        return
    backups.mkdir(mode=0o700, exist_ok=True)
    draft = backups / "migration.tmp"
    draft.unlink(missing_ok=True)
    try:
        draft.touch(mode=0o600)
        connection.execute("VACUUM INTO ?", [str(draft)])
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(backups / f"{home.OLD_FORMAT_BACKUP}{version}.db")
    finally:
        draft.unlink(missing_ok=True)


def _queue_upgrade(db: Database, key: str, payload: dict[str, object]) -> None:
    """Leave to the worker what would take too long for one transaction."""
    if db.table("wings").count:
        job = {"kind": "upgrade", "key": key, "priority": _UPGRADING, "run_after": time.time()}
        db.table("jobs").insert(job | {"payload": json.dumps(payload)})


def _purged_sessions(db: Database) -> dict[str, object]:
    """Name the sessions that purges have left with no drawer, since format 1's purges name only drawers."""
    at = db.execute("SELECT max(at) FROM events WHERE kind = 'purge'").fetchone()[0]
    silent = "SELECT key FROM sessions s WHERE NOT EXISTS (SELECT 1 FROM occurrences WHERE session = s.id)"
    return {"purged_at": at, "sessions": [row[0] for row in db.execute(silent)]} if at else {}


def _fold_names_in_facts(db: Database) -> None:
    for row in list(db.query("SELECT n, subject, object FROM facts")):
        folded = {f"{end}_folded": fact_names.entity(row[end]) for end in ("subject", "object")}
        db.table("facts").update(row["n"], folded)


def _index_actions(db: Database) -> None:
    rows = db.execute("SELECT n, text, detail, kind FROM actions WHERE kind NOT IN ('title', 'todos', 'stop')")
    for n, text, detail, kind in rows.fetchall():
        said = text if kind in ("commit", "branch") else f"{text} {detail or ''}"
        db.execute("INSERT INTO action_index (rowid, words) VALUES (?, ?)", [n, " ".join(words(said))])


def _keep_marks_of_purges(db: Database) -> None:
    """Keep the tombstones that other machines' purges call for, which release 1.0 only passed on."""
    for event in list(db.query("SELECT other FROM events WHERE kind = 'purge' AND other IS NOT NULL")):
        for mark in event["other"].split():
            if mark.startswith(("q", "a:", "w:")):
                db.execute("INSERT OR IGNORE INTO tombstones (mark) VALUES (?)", [mark])


def _run(db: Database, folder: str, scripts: tuple[str, ...]) -> None:
    """Run scripts a statement at a time. `executescript` would commit, and a half-made schema must roll back."""
    statement = ""
    for name in scripts:
        script = Path(__file__).parent.parent / folder / f"{name}.sql"
        for line in script.read_text(encoding="utf-8").splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                db.execute(statement)
                statement = ""
