"""Keeps how far the hook has read each transcript, and which messages must never be filed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import Cursor, Reading, speech_and_work
from mempalace_mcp.readers.turns import Step, Turn, digest
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import times

_UNMARKED = "coalesce(json_extract(state, '$.withheld'), 0)"


def find(db: Connection, path: str) -> str | None:
    row = db.execute("SELECT state FROM cursors WHERE path = ?", [path]).fetchone()
    return row["state"] if row else None


def save(db: Connection, path: str, state: str) -> None:
    at = times.stamp(times.now())
    db.execute("INSERT OR REPLACE INTO cursors (path, state, read_at) VALUES (?, ?, ?)", [path, state, at])


def paths_of(db: Connection, client: str) -> list[Path]:
    found = db.execute("SELECT path FROM cursors WHERE json_extract(state, '$.client') = ?", [client])
    return [Path(row["path"]) for row in found]


def versions(db: Connection) -> dict[str, str]:
    """Return the version that each transcript had when it last held nothing new, by the hash of its path."""
    return dict(db.execute("SELECT mark, version FROM caught_up").fetchall())


def save_versions(db: Connection, found: Iterable[tuple[Path, str]]) -> None:
    rows = [(digest(path), version) for path, version in found]
    db.executemany("INSERT OR REPLACE INTO caught_up (mark, version) VALUES (?, ?)", rows)


def erase(db: Connection, session_keys: Iterable[str], folders: Iterable[str]) -> None:
    """Delete the cursors of these sessions and their subagents, and of any that began in these folders or below."""
    db.execute(
        "DELETE FROM cursors WHERE json_extract(state, '$.state.session') IN (SELECT value FROM json_each(?1))"
        " OR json_extract(state, '$.state.started_by') IN (SELECT value FROM json_each(?1))"
        " OR EXISTS (SELECT 1 FROM json_each(?2)"
        " WHERE instr(json_extract(state, '$.state.cwd') || '/', value || '/') = 1)",
        [each(session_keys), each(folders)],
    )


def marks(turns: Iterable[Turn]) -> list[str]:
    """Return the hashes by which turns are known again in a copy or a fork, which may renew their ids or times."""
    return [mark for turn in turns for mark in _marks(turn, turn.session)]


def marks_of(reading: Reading) -> list[str]:
    """Return the hashes of all that was said and done, and one that says that the session has such a gap."""
    said = [*reading.turns, *reading.plans_and_summaries]
    gap = [gap_in(reading.cursor.state.session)] if reading.turns else []
    return [*marks(said), *(step.key for step in reading.work), *gap]


def gap_in(session: str | None) -> str:
    return digest("gap", session)


def prompt_mark(session: str | None, ending: int | None) -> str:
    """Return the mark of a prompt that was typed with capture off, and may not be in its transcript yet."""
    return digest("prompt", session, ending)


def release(db: Connection, found: Iterable[str]) -> None:
    db.execute("DELETE FROM withheld WHERE mark IN (SELECT value FROM json_each(?))", [each(found)])


def among_withheld(db: Connection, found: Iterable[str]) -> set[str]:
    held = "SELECT mark FROM withheld WHERE mark IN (SELECT value FROM json_each(?))"
    return {row[0] for row in db.execute(held, [each(found)])}


def withholds_any(db: Connection) -> bool:
    return db.execute("SELECT 1 FROM withheld").fetchone() is not None


def withhold(db: Connection, found: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO withheld (mark) VALUES (?)", ([mark] for mark in found))


def is_withheld(db: Connection, turn: Turn, parent: str | None) -> bool:
    """Say whether the turn was withheld, in this session or in the one that it forks."""
    # Words that were withheld in this very session may be said again on purpose.
    found = _marks(turn, parent if parent != turn.session else None)
    return bool(among_withheld(db, found))


def catch_up_on_withheld(store: Store) -> None:
    """Mark what release 1.0 passed over while capture was off. It noted only that a transcript had some of that."""
    with store.read() as db:
        unmarked = db.execute(f"SELECT path, state FROM cursors WHERE {_UNMARKED}").fetchall()
    for path, state in unmarked if store.writable else ():
        cursor, passed = Cursor.load(state), Reading(Cursor())
        with suppress(OSError, SourceError):  # What is gone cannot be forked or mined either.
            passed = _up_to(Path(path), cursor)
        cursor.withheld = False
        with store.write() as db:
            filed = "SELECT 1 FROM occurrences WHERE source_key >= ?1 || ':' AND source_key < ?1 || ';'"
            unfiled = [step for step in passed.steps if not db.execute(filed, [step.key]).fetchone()]
            withhold(db, marks_of(replace(passed, steps=unfiled)))
            save(db, path, cursor.dump())


def _up_to(path: Path, cursor: Cursor) -> Reading:
    """Read what was said and done before a cursor, by the session and by its subagents."""
    later = transcripts.read(path, cursor, speech_and_work).steps
    whole, keys = transcripts.read(path, keep=speech_and_work), {step.key for step in later}
    # If the cursor no longer fits its file, nothing says where the off period ended.
    if not (before := [step for step in whole.steps if step.key not in keys]):
        before, later = whole.steps, []
    end = min((step.at for step in later if step.at), default=None)
    delegated: list[Step] = []
    for child in transcripts.subagent_files(path):
        with suppress(OSError, SourceError):
            delegated += transcripts.read(child, keep=speech_and_work).work
    return replace(whole, steps=[*before, *(one for one in delegated if not (end and one.at and one.at >= end))])


def _marks(turn: Turn, session: str | None) -> list[str]:
    salts = [turn.at and f"{times.stamp(turn.at)} {turn.cwd}", session]
    return [turn.key, *(digest(salt, turn.role, turn.text) for salt in salts if salt)]
