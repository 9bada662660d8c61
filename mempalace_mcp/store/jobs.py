"""Queued work. It lives in the database, so a kill loses none of it."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mempalace_mcp.store.database import Connection

MAX_ATTEMPTS = 5
# The priorities. Each has a lock of its own, so that neither a slow judge nor a slow remote holds up a capture.
URGENT, BACKGROUND, CITING, SYNCING, UPGRADING, BACKFILLING, CITING_MINED = range(7)
# Work on the whole past. Each of these waits for those before it.
BULK = (UPGRADING, BACKFILLING, CITING_MINED)
# No job is put off for longer, so a later time can only come from a clock that has since been set back.
_LONGEST_DELAY = 86_400
_PROBLEM_LIFE, _PROBLEMS_SHOWN = 7 * 86_400, 5


@dataclass(frozen=True)
class Job:
    id: int
    kind: str
    key: str
    payload: dict[str, Any]
    attempts: int
    error: str | None


def enqueue(db: Connection, kind: str, key: str, payload: Mapping[str, Any], priority: int, delay: float = 0.0) -> None:
    """Queue a job. It replaces one of the same kind and key, even one that is running or was set aside."""
    db.execute(
        "INSERT OR REPLACE INTO jobs (kind, key, payload, priority, run_after) VALUES (?, ?, ?, ?, ?)",
        [kind, key, json.dumps(payload), priority, time.time() + min(delay, _LONGEST_DELAY)],
    )


def due(db: Connection, priority: int) -> Job | None:
    now = time.time()
    condition = "priority = ? AND attempts < ? AND (run_after <= ? OR run_after > ?) ORDER BY id LIMIT 1"
    return next(iter(_select(db, condition, priority, MAX_ATTEMPTS, now, now + _LONGEST_DELAY)), None)


def of_kind(db: Connection, kind: str, key: str | None) -> list[Job]:
    """Return the jobs of a kind, due or not, without those that were set aside."""
    return _select(db, "kind = ?1 AND key = coalesce(?2, key) AND attempts < ?3", kind, key, MAX_ATTEMPTS)


def begin(db: Connection, job: Job) -> None:
    """Count the attempt first: a job that kills its process must not be tried for ever."""
    db.execute("UPDATE jobs SET attempts = attempts + 1 WHERE id = ?", [job.id])


def finish(db: Connection, job: Job) -> None:
    db.execute("DELETE FROM jobs WHERE id = ?", [job.id])


def cancel(db: Connection, priority: int, field: str, value: str) -> None:
    """Delete the jobs of one priority whose payload has this value."""
    db.execute("DELETE FROM jobs WHERE priority = ? AND json_extract(payload, '$.' || ?) = ?", [priority, field, value])


def put_off(db: Connection, job: Job, delay: float, error: str | None = None) -> None:
    """Run it again later. Without an error, the attempt is not held against it."""
    db.execute(
        "UPDATE jobs SET run_after = ?, error = ?, attempts = ? WHERE id = ?",
        [time.time() + delay, error, job.attempts + bool(error), job.id],
    )


def waiting(db: Connection, priority: int | None = None) -> int:
    count = "SELECT count(*) FROM jobs WHERE attempts < ?1 AND (?2 IS NULL OR priority = ?2)"
    return int(db.execute(count, [MAX_ATTEMPTS, priority]).fetchone()[0])


def waiting_of_kind(db: Connection, kind: str) -> int:
    return int(
        db.execute("SELECT count(*) FROM jobs WHERE kind = ? AND attempts < ?", [kind, MAX_ATTEMPTS]).fetchone()[0]
    )


def failing(db: Connection) -> list[Job]:
    return _select(db, "error IS NOT NULL OR attempts >= ? ORDER BY id DESC", MAX_ATTEMPTS)


def revive(db: Connection, kind: str | None = None, error_start: str = "") -> int:
    """Give failing jobs a fresh start."""
    return db.execute(
        "UPDATE jobs SET attempts = 0, error = NULL, run_after = 0"
        " WHERE (error IS NOT NULL OR attempts >= ?1) AND (?2 IS NULL OR kind = ?2)"
        " AND coalesce(error, '') LIKE ?3 || '%'",
        [MAX_ATTEMPTS, kind, error_start],
    ).rowcount


def note_problem(db: Connection, message: str) -> None:
    """Leave word for `status` of something that was passed over so that the rest could go on."""
    now = time.time()
    db.execute("DELETE FROM problems WHERE at < ?", [now - _PROBLEM_LIFE])
    db.execute("INSERT OR REPLACE INTO problems (message, at) VALUES (?, ?)", [message, now])


def problems(db: Connection) -> list[str]:
    """List what was passed over in the last week, the latest few first."""
    rows = db.execute("SELECT message FROM problems WHERE at >= ? ORDER BY at DESC", [time.time() - _PROBLEM_LIFE])
    found = [row["message"] for row in rows]
    more = [f"{len(found) - _PROBLEMS_SHOWN:,} more things were passed over."] if len(found) > _PROBLEMS_SHOWN else []
    return found[:_PROBLEMS_SHOWN] + more


def clear_problems(db: Connection) -> None:
    db.execute("DELETE FROM problems")


def erase_naming(db: Connection, folders: Iterable[str]) -> None:
    """Delete the jobs that are for one of these folders, or a folder below."""
    place = "coalesce(json_extract(payload, '$.cwd'), json_extract(payload, '$.folder')) || '/'"
    for folder in folders:
        db.execute(f"DELETE FROM jobs WHERE instr({place}, ? || '/') = 1", [folder])


def erase_reading(db: Connection, folders: Iterable[str]) -> None:
    """Delete the jobs that would read the code or the commits in one of these folders."""
    db.executemany("DELETE FROM jobs WHERE json_extract(payload, '$.folder') = ?", [[folder] for folder in folders])


def erase_captures(db: Connection) -> None:
    db.execute("DELETE FROM jobs WHERE kind = 'capture'")


def erase_errors(db: Connection) -> None:
    clear_problems(db)
    db.execute("UPDATE jobs SET error = 'the cause was erased by a purge.' WHERE error IS NOT NULL")


def _select(db: Connection, condition: str, *parameters: object) -> list[Job]:
    rows = db.execute(f"SELECT id, kind, key, payload, attempts, error FROM jobs WHERE {condition}", parameters)
    return [Job(**dict(row) | {"payload": json.loads(row["payload"])}) for row in rows]
