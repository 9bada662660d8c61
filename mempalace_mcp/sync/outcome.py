"""Says what a sync did, and keeps how the last one ended."""

import json
from dataclasses import dataclass

from mempalace_mcp.store.database import Connection, get_meta, set_meta
from mempalace_mcp.text import times
from mempalace_mcp.text.display import counted
from mempalace_mcp.transfer.counts import Counts

# By file of the repository: how many of its lines could not be read, and why the first could not.
Refused = dict[str, tuple[int, str]]


@dataclass(frozen=True)
class Synced:
    """Says what one sync did. `problems` names the lines that could not be read; all the rest was taken."""

    url: str
    received: Counts
    sent: Counts
    problems: tuple[str, ...]
    note: str | None = None
    dry_run: bool = False


def note_attempt(db: Connection, at: str, clock: int, error: str | None) -> None:
    set_meta(db, "sync_clock", clock)
    set_meta(db, "sync_error", error and f"Sync failed at {times.second(at)}: {error}")
    if not error:
        set_meta(db, "sync_succeeded", at)


def last_error(db: Connection) -> str | None:
    """Return why the last sync failed, and what in the repository is still unread; None if all is well."""
    said = [get_meta(db, "sync_error"), history_problem(db)]
    if files := refused(db):
        lines = counted(sum(count for count, _ in files.values()), "line")
        example = next((message for _, message in files.values() if message), min(files))
        said.append(
            f"Sync cannot read {lines}, and tries again each time. If a later version of mempalace is in use on "
            f"another machine, upgrade this one. The first is {example}"
        )
    return " ".join(filter(None, said)) or None


def history_problem(db: Connection) -> str | None:
    """Return why the repository's history still holds purged text, if it does."""
    return get_meta(db, "sync_history") or None


def note_history(db: Connection, problem: str | None) -> None:
    set_meta(db, "sync_history", problem)


def refused(db: Connection) -> Refused:
    noted = json.loads(get_meta(db, "sync_refused") or "{}")
    return {path: (count, message) for path, (count, message) in noted.items()}


def note_refused(db: Connection, files: Refused) -> None:
    set_meta(db, "sync_refused", json.dumps(files))


def has_changed(db: Connection) -> bool:
    """Return whether anything was written since the last attempt. Every write moves the logical clock."""
    return bool(get_meta(db, "clock") != get_meta(db, "sync_clock"))
