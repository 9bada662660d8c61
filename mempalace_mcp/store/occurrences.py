"""Each time that a text was said or filed, and the columns of its drawer that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from mempalace_mcp.store import sessions, wings
from mempalace_mcp.store.database import Connection, insert

# Strongest first. One text can arrive as several of these, and the outcome must not depend on the order.
KINDS = ("note", "diary", "summary", "extracted", "file", "conversation")
ORIGINS = ("human", "tool", "import", "file", "assistant")
# The source key of a drawer from another MemPalace program is this and its id there.
OLD_ID = "old:"


@dataclass(frozen=True, kw_only=True)
class Occurrence:
    """In names, not row numbers, so that it means the same in any palace."""

    source_key: str
    kind: str
    room: str
    origin: str
    recorded_at: str
    clock: int
    added_by: str | None = None
    source_file: str | None = None
    session: str | None = None
    client: str | None = None
    parent: str | None = None
    position: int | None = None
    topic: str | None = None
    emotion: str | None = None
    # Only on the occurrence that made the drawer.
    novelty: float | None = None


_ELSEWHERE = {"room": "r.name", "session": "s.key", "client": "s.client", "parent": "s.parent"}
_COLUMNS = ", ".join(f"{_ELSEWHERE.get(f.name, f'o.{f.name}')} AS {f.name}" for f in fields(Occurrence))


def of(db: Connection, drawer: int) -> list[Occurrence]:
    """Oldest first."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM occurrences o JOIN rooms r ON r.id = o.room LEFT JOIN sessions s ON s.id = o.session"
        " WHERE o.drawer = ? ORDER BY o.recorded_at, o.clock, o.source_key",
        [drawer],
    )
    return [Occurrence(**row) for row in rows]


def novelty_of(db: Connection, drawer: int, source_key: str | None) -> float | None:
    """What an occurrence that is filed again, after an undo, must keep."""
    row = db.execute("SELECT novelty FROM occurrences WHERE source_key = ? AND drawer = ?", [source_key, drawer])
    return next((one[0] for one in row), None)


def add(db: Connection, drawer: int, wing: wings.Wing, said: Sequence[Occurrence], run: str | None) -> None:
    """Each replaces the drawer's occurrence of the same source key."""
    before = db.execute("SELECT kind, origin FROM drawers WHERE n = ?", [drawer]).fetchone()
    replaced = sum(_save(db, drawer, wing, one, run) for one in said)
    is_more_of_the_same = all(one.kind == one.origin == "file" and one.novelty is None for one in said)
    if tuple(before) == ("file", "file") and is_more_of_the_same and not replaced:
        # A licence may be in thousands of files, and each would count all the others.
        db.execute("UPDATE drawers SET occurrences = occurrences + ? WHERE n = ?", [len(said), drawer])
        _show(db, drawer, "file", "file", "file")
    else:
        derive(db, drawer)


def _save(db: Connection, drawer: int, wing: wings.Wing, one: Occurrence, run: str | None) -> bool:
    """Returns whether it replaced one."""
    values = {name: value for name, value in vars(one).items() if name not in _ELSEWHERE}
    session = None
    if one.session:
        session = sessions.touch(db, one.session, one.client, wing.id, one.recorded_at)
        values["position"] = sessions.next_position(db, session) if one.position is None else one.position
        if one.parent:
            sessions.set_parent(db, one.session, one.parent)
    gone = db.execute("DELETE FROM occurrences WHERE source_key = ? AND drawer = ?", [one.source_key, drawer])
    room = wings.ensure_room(db, wing, one.room)
    insert(db, "occurrences", drawer=drawer, room=room, session=session, run=run, **values)
    return bool(gone.rowcount)


def derive(db: Connection, drawer: int) -> None:
    """Work the drawer's columns out afresh. The result does not depend on the order of arrival."""
    groups = db.execute(
        "SELECT kind, origin, count(*), max(novelty) FROM occurrences WHERE drawer = ? GROUP BY 1, 2", [drawer]
    ).fetchall()
    kind, kind_origin, *_ = min(groups, key=lambda group: (KINDS.index(group[0]), ORIGINS.index(group[1])))
    origin = min((group[1] for group in groups), key=ORIGINS.index)
    novelty = max((group[3] for group in groups if group[3] is not None), default=None)
    db.execute(
        "UPDATE drawers SET kind = ?, origin = ?, occurrences = ?, novelty = ? WHERE n = ?",
        [kind, origin, sum(group[2] for group in groups), novelty, drawer],
    )
    _show(db, drawer, kind, kind_origin, origin)


def _show(db: Connection, drawer: int, kind: str, kind_origin: str, origin: str) -> None:
    """Give the drawer the room of its first occurrence, and the date and source of its latest."""
    latest = "recorded_at DESC, clock DESC, source_key DESC"
    # A file's passage follows its file to another room.
    first = latest if kind == "file" else "recorded_at, clock, source_key"
    db.execute(
        f"""UPDATE drawers SET (room, emotion) = (
            SELECT room, emotion FROM occurrences WHERE drawer = ?1 AND kind = ?2 AND origin = ?3
            ORDER BY {first} LIMIT 1
        ),
        -- An assistant's echo does not make a person's old words new.
        (added_by, source_file, session, position, recorded_at, clock) = (
            SELECT added_by, source_file, session, position, recorded_at, clock FROM occurrences
            WHERE drawer = ?1 AND (origin != 'assistant' OR ?4 = 'assistant') ORDER BY {latest} LIMIT 1
        ) WHERE n = ?1""",
        [drawer, kind, kind_origin, origin],
    )
