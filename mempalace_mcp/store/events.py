"""Keeps the append-only history. Events hold ids, never a drawer's text."""

import hashlib
from dataclasses import dataclass

from mempalace_mcp.store.database import Connection, get_meta, insert, set_meta


@dataclass(frozen=True)
class Actor:
    """Holds who is changing something, and when."""

    name: str | None
    at: str


@dataclass(frozen=True)
class Event:
    kind: str
    target: str
    other: str | None
    value: str | None
    actor: str | None
    at: str
    note: str | None


@dataclass(frozen=True)
class Stored(Event):
    replica: str
    seq: int

    @property
    def id(self) -> str:
        """Return an id that is the same on every machine. A copied palace reuses numbers, so the time is part of it."""
        return "e_" + hashlib.sha256(f"{self.replica} {self.seq} {self.at} {self.kind}".encode()).hexdigest()[:14]


def tick(db: Connection) -> int:
    """Advance the logical clock, which orders changes however wrong the wall clock is."""
    clock = int(get_meta(db, "clock")) + 1
    set_meta(db, "clock", clock)
    return clock


def witness(db: Connection, clock: int) -> None:
    """Move the clock up to one from elsewhere, so that what happens here next is later."""
    if clock > get_meta(db, "clock"):
        set_meta(db, "clock", clock)


def append(
    db: Connection,
    actor: Actor,
    kind: str,
    target: str,
    *,
    other: str | None = None,
    value: str | None = None,
    note: str | None = None,
) -> Stored:
    replica = get_meta(db, "replica")
    last = db.execute("SELECT max(seq) FROM events WHERE replica = ?", [replica]).fetchone()[0]
    event = Stored(kind, target, other, value, actor.name, actor.at, note, replica, (last or 0) + 1)
    insert(db, "events", clock=tick(db), **vars(event))
    return event


def adopt(db: Connection, event: Event, replica: str, seq: int, clock: int) -> None:
    """Save an event that happened in another palace."""
    insert(db, "events", replica=replica, seq=seq, clock=clock, **vars(event))
    witness(db, clock)


def erase_notes(db: Connection, record_id: str) -> int:
    """Remove the free text of the events that name a record. Returns how many had any."""
    notes = "UPDATE events SET note = NULL WHERE (target = ?1 OR other = ?1) AND note IS NOT NULL"
    return db.execute(notes, [record_id]).rowcount


def erase_about_wing(db: Connection, key: str) -> list[tuple[str, int, str]]:
    """Delete the events that name a wing. Returns the replica, number and time of each."""
    gone = "DELETE FROM events WHERE target = ? AND kind IN ('join', 'unasked') RETURNING replica, seq, at"
    return [tuple(row) for row in db.execute(gone, [key]).fetchall()]


def are_about(db: Connection, record_id: str) -> bool:
    either = "SELECT 1 FROM events WHERE target = ?1 UNION ALL SELECT 1 FROM events WHERE other = ?1"
    return db.execute(either, [record_id]).fetchone() is not None


def about(db: Connection, record_id: str) -> list[Stored]:
    """Return every event that names the record, in an order that does not depend on their arrival."""
    rows = db.execute(
        "SELECT kind, target, other, value, actor, at, note, replica, seq FROM events"
        " WHERE target = ?1 OR other = ?1 ORDER BY clock, replica, seq, at, kind, target",
        [record_id],
    )
    return [Stored(**row) for row in rows]
