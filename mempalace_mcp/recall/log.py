"""Keeps the log of what each recall returned. Standard library only: the hook leaves its entries in a spool."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from mempalace_mcp import home
from mempalace_mcp.errors import StorageError
from mempalace_mcp.store import drawers, recalls
from mempalace_mcp.store.database import WRITE_WAIT, Connection, Store, get_meta
from mempalace_mcp.store.scope import MEMORY_KINDS, each
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.words import words

# An agent's search, one over HTTP, and a program's call of `Palace.recall`.
SEARCHES = SEARCH, REMOTE, LIBRARY = "search", "remote", "library"
# What is said unasked: at the start, at a prompt, at a failed command, and at a file.
BRIEFING, REMINDER, FAILURE, FILE = "briefing", "reminder", "failure", "file"
SPOOL = "recall-spool"
_MAX_QUERY = 500
# The seconds that a caller waits for the write lock before it leaves its entry in the spool.
_BRIEF_WAIT = 0.05


class LoggedRecall(NamedTuple):
    at: str
    source: str
    session: str | None
    ids: Sequence[str]
    # The drawers that a summary among them lists.
    listed: Sequence[str] = ()
    weak: bool = False
    query: str | None = None


def is_probe(text: str, probes: Iterable[str]) -> bool:
    """Say whether it starts with one. Further in, "path test" is more likely the end of "happy path test"."""
    opening = words(text[:_MAX_QUERY])
    return any(probe and opening[: len(probe)] == probe for probe in map(words, probes))


def as_logged(query: str) -> str:
    return query.strip()[:_MAX_QUERY]


def spool(folder: str, entries: Iterable[LoggedRecall]) -> None:
    """Leave entries for whoever next writes. They lose their queries, since `purge` would not find them here."""
    path = os.path.join(folder, SPOOL)
    with suppress(OSError):  # A read-only palace keeps no log.
        with suppress(FileExistsError):
            os.mkdir(path, mode=0o700)
        data = json.dumps([entry._replace(query=None)._asdict() for entry in entries])
        home.write_private(os.path.join(path, f"{time.time_ns():020}-{os.getpid()}.json"), data)


def waiting(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(os.path.join(folder, SPOOL)) if name.endswith(".json"))
    except OSError:
        return []


def write_or_spool(store: Store, keep: int, *entries: LoggedRecall) -> None:
    """Log these and all that are spooled, unless that means waiting for another writer."""
    try:
        write(store, keep, entries, _BRIEF_WAIT)
    except StorageError:
        if entries:
            spool(store.folder, entries)


def write(store: Store, keep: int, entries: Sequence[LoggedRecall] = (), wait: float = WRITE_WAIT) -> None:
    """Log these and all that are spooled, and keep the latest `keep`. Raises StorageError."""
    if not entries and not waiting(store.folder):
        return
    with store.write(wait, flush=False) as db:
        names = waiting(store.folder)
        for name in names:
            for place, entry in enumerate(_spooled(os.path.join(store.folder, SPOOL, name))):
                _append(db, entry, f"{name}:{place}")
        purged_at = get_meta(db, "purged_at") or ""
        for entry in entries:
            _append(db, entry if entry.at > purged_at else entry._replace(query=None), None)
        recalls.trim(db, keep)
    for name in names:
        with suppress(OSError):
            os.unlink(os.path.join(store.folder, SPOOL, name))


def _spooled(path: str) -> list[LoggedRecall]:
    try:
        with open(path, encoding="utf-8") as file:
            return [
                LoggedRecall(
                    times.stamp(times.moment(one["at"])),
                    validate.as_name(one["source"]),
                    validate.as_name(one["session"]) if one["session"] else None,
                    [str(drawer_id) for drawer_id in one["ids"]],
                    [str(drawer_id) for drawer_id in one["listed"]],
                    bool(one["weak"]),
                )
                for one in json.load(file)
            ]
    except (OSError, ValueError, KeyError, TypeError):
        return []  # Taken by another process, or left empty by a power cut.


def _append(db: Connection, entry: LoggedRecall, spooled: str | None) -> None:
    if spooled and db.execute("SELECT 1 FROM recalls WHERE spooled = ?", [spooled]).fetchone():
        return
    ids = each(dict.fromkeys([*entry.ids, *entry.listed]))
    decision = db.execute(
        "SELECT 1 FROM json_each(?) j CROSS JOIN drawers d ON d.id = j.value CROSS JOIN rooms r ON r.id = d.room"
        f" WHERE d.kind IN {MEMORY_KINDS} AND r.folded = ?",
        [ids, "decisions"],
    ).fetchone()
    said = {"at": entry.at, "source": entry.source, "session": entry.session, "query": entry.query}
    recalls.add(db, ids=ids, weak=entry.weak, spooled=spooled, has_decision=bool(decision), **said)
    # Only what was asked for, and matched well, makes a drawer fade more slowly.
    if entry.source in SEARCHES and not entry.weak:
        drawers.count_recall(db, entry.ids)
        if entry.session:
            recalls.note_session(db, entry.ids, entry.session)
