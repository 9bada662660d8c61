"""Knows which versions of the rules the stored past was worked out with, and queues the job that catches up."""

from collections.abc import Iterable

from mempalace_mcp.derive import versions
from mempalace_mcp.store import jobs, messages
from mempalace_mcp.store.database import Connection, Store, get_meta, set_meta

JOB = "derive"


def resume_at(db: Connection, name: str) -> int | None:
    """Return the last row that today's rules have been through, or None if they have been through all."""
    version, _, row = str(get_meta(db, f"derived:{name}")).partition(" ")
    return 0 if version != str(versions.TABLES[name]) else int(row) if row else None


def note(db: Connection, name: str, row: int | None) -> None:
    set_meta(db, f"derived:{name}", f"{versions.TABLES[name]} {'' if row is None else row}".strip())


def backlog(db: Connection) -> int:
    """Count the messages that wait for today's rules."""
    return int(db.execute("SELECT count(*) FROM messages WHERE derived < ?", [versions.PASSAGES]).fetchone()[0])


def is_behind(db: Connection) -> bool:
    stale = db.execute("SELECT 1 FROM messages WHERE derived < ?", [versions.PASSAGES]).fetchone()
    return bool(stale) or any(resume_at(db, name) is not None for name in versions.TABLES)


def expect(store: Store) -> None:
    """Queue the job if the rules have changed. One that was set aside stays so, until `doctor --retry`."""
    with store.read() as db:
        is_due = is_behind(db) and not db.execute("SELECT 1 FROM jobs WHERE kind = ?", [JOB]).fetchone()
    if is_due and store.writable:
        with store.write() as db:
            expect_for(db, [])


def expect_for(db: Connection, keys: Iterable[str]) -> None:
    """Have these messages worked out again."""
    messages.set_derived(db, keys, messages.STALE)
    jobs.enqueue(db, JOB, "", {}, jobs.UPGRADING)
