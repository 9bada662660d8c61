"""Keeps each time that a text was said or filed, and works out its drawer's columns from them.

Read the `standing` view for those that still count: not undone, and not gone from their file.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.store import drawers, events, sessions, wings
from mempalace_mcp.store.database import Connection, Row, insert

# Strongest first. One text can arrive as several of these, and the outcome must not depend on the order.
KINDS = ("note", "diary", "summary", "extracted", "file", "conversation")
ORIGINS = ("human", "tool", "import", "file", "assistant")


@dataclass(frozen=True, kw_only=True)
class Occurrence:
    """Holds one time that a text was said or filed. It holds names, not row numbers, so it suits any palace."""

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
    # Only on the occurrence that made the drawer, once it has been worked out.
    novelty: float | None = None
    # The mine or import that brought it was undone, here or on another machine.
    undone: bool = False
    # Today's rules no longer cut it from its message. Then it is `undone` too.
    outdated: bool = False
    form: str = ""

    @property
    def is_approval(self) -> bool:
        return self.source_key.rpartition(":")[2] == forms.APPROVAL


_ELSEWHERE = {"room": "r.name", "session": "s.key", "client": "s.client", "parent": "s.parent"}
# The columns that a drawer takes from its occurrences.
_INHERITED = [
    "room",
    "kind",
    "origin",
    "added_by",
    "source_file",
    "session",
    "position",
    "recorded_at",
    "clock",
    "emotion",
    "novelty",
    "form",
]
_COLUMNS = ", ".join(f"{_ELSEWHERE.get(f.name, f'o.{f.name}')} AS {f.name}" for f in fields(Occurrence))


def of(db: Connection, drawer: int) -> list[Occurrence]:
    """Return a drawer's occurrences, oldest first."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM occurrences o JOIN rooms r ON r.id = o.room LEFT JOIN sessions s ON s.id = o.session"
        " WHERE o.drawer = ? ORDER BY o.recorded_at, o.clock, o.source_key",
        [drawer],
    )
    return [replace(Occurrence(**row), undone=bool(row["undone"]), outdated=bool(row["outdated"])) for row in rows]


def of_message(db: Connection, key: str) -> list[Row]:
    """Return the occurrences of a message's passages, standing or not, each with its drawer's id and text."""
    return db.execute(
        "SELECT o.*, d.id, d.wing, d.trust_status, t.text, r.folded AS room_name FROM occurrences o"
        " CROSS JOIN drawers d ON d.n = o.drawer CROSS JOIN texts t ON t.drawer = d.n"
        " CROSS JOIN rooms r ON r.id = o.room WHERE o.source_key > ?1 || ':' AND o.source_key < ?1 || ';'",
        [key],
    ).fetchall()


def message_key(source_key: str) -> str:
    return source_key.rpartition(":")[0]


def offset(source_key: str) -> int:
    """Return where a passage began in its message."""
    place = source_key.rpartition(":")[2]
    return int(place) if place.isdecimal() and len(place) < 12 else 0


def outdate(db: Connection, source_key: str, drawer: int) -> None:
    revise(db, source_key, drawer, undone=True, outdated=True, position=None)


def novelty_of(db: Connection, drawer: int, source_key: str | None) -> float | None:
    """Return the novelty that an occurrence must keep when it is filed again after an undo."""
    row = db.execute("SELECT novelty FROM occurrences WHERE source_key = ? AND drawer = ?", [source_key, drawer])
    return next((one[0] for one in row), None)


def add(db: Connection, drawer: int, wing: wings.Wing, said: Sequence[Occurrence], run: str | None) -> None:
    """Save occurrences of a drawer. Each replaces the one that has its source key."""
    before = db.execute("SELECT kind, origin, occurrences FROM drawers WHERE n = ?", [drawer]).fetchone()
    replaced = sum(_save(db, drawer, wing, one, run) for one in said)
    is_more_of_the_same = all(one.kind == one.origin == "file" and one.novelty is None for one in said)
    was_undone = any(one.undone for one in said) or _has_undone(db, drawer)
    if before["kind"] == before["origin"] == "file" and is_more_of_the_same and not replaced and not was_undone:
        # A licence may be in thousands of files, and each would count all the others.
        drawers.change(db, drawer, occurrences=before["occurrences"] + len(said))
        _show(db, drawer, "file", "file", "file", undone=False)
    else:
        derive(db, drawer)


def create_with(db: Connection, identity: str, wing: wings.Wing, text: str, one: Occurrence, run: str | None) -> int:
    """Make a drawer with its first occurrence, and the columns that `derive` would give it. Returns its number."""
    values = _values(db, wing, one)
    number = drawers.create(db, text, id=identity, wing=wing.id, **{name: values[name] for name in _INHERITED})
    insert(db, "occurrences", drawer=number, run=run, **values)
    return number


def tag(db: Connection, drawer: int, novelty: float) -> None:
    """Give a drawer and the occurrence that made it their novelty, unless they have one by now."""
    if db.execute("SELECT 1 FROM drawers WHERE n = ? AND novelty IS NULL", [drawer]).fetchone():
        first = "SELECT rowid FROM occurrences WHERE drawer = ? ORDER BY clock, source_key LIMIT 1"
        db.execute(f"UPDATE occurrences SET novelty = ? WHERE rowid = ({first})", [novelty, drawer])
        drawers.change(db, drawer, novelty=novelty)


def revise(db: Connection, source_key: str, drawer: int, **columns: object) -> None:
    """Change an occurrence. Its fresh clock has sync send it again."""
    assignments = "".join(f"{name} = ?, " for name in columns)
    db.execute(
        f"UPDATE occurrences SET {assignments}clock = ? WHERE source_key = ? AND drawer = ?",
        [*columns.values(), events.tick(db), source_key, drawer],
    )
    derive(db, drawer)


def demote(db: Connection, source_key: str, drawer: int, form: str) -> None:
    """Make an occurrence plain conversation, which is found by search and is never a rule or a decision."""
    wing = db.execute("SELECT wing FROM drawers WHERE n = ?", [drawer]).fetchone()[0]
    room = wings.ensure_room(db, wings.by_id(db, wing), "conversation")
    revise(db, source_key, drawer, kind="conversation", room=room, emotion=None, form=form)


def move(db: Connection, room: int, new_room: int) -> None:
    db.execute("UPDATE occurrences SET room = ? WHERE room = ?", [new_room, room])


def undo(db: Connection, run: str) -> None:
    """Mark all that a run filed as undone. The caller then derives each of its drawers again."""
    db.execute("UPDATE occurrences SET undone = 1, clock = ? WHERE run = ? AND NOT undone", [events.tick(db), run])


def derive(db: Connection, drawer: int) -> None:
    """Work the drawer's columns out afresh. The result does not depend on the order of arrival.

    Occurrences that were undone count only if there is no other.
    """
    groups = db.execute(
        "SELECT kind, origin, undone, count(*) AS count, max(novelty) AS novelty FROM occurrences"
        " WHERE drawer = ? GROUP BY 1, 2, 3",
        [drawer],
    ).fetchall()
    novelty = max((group["novelty"] for group in groups if group["novelty"] is not None), default=None)
    groups = [group for group in groups if not group["undone"]] or groups
    best = min(groups, key=lambda group: (KINDS.index(group["kind"]), ORIGINS.index(group["origin"])))
    origin = min((group["origin"] for group in groups), key=ORIGINS.index)
    count = sum(group["count"] for group in groups)
    drawers.change(db, drawer, kind=best["kind"], origin=origin, occurrences=count, novelty=novelty)
    _show(db, drawer, best["kind"], best["origin"], origin, best["undone"])


def _has_undone(db: Connection, drawer: int) -> bool:
    return db.execute("SELECT 1 FROM occurrences WHERE drawer = ? AND undone", [drawer]).fetchone() is not None


def _save(db: Connection, drawer: int, wing: wings.Wing, one: Occurrence, run: str | None) -> bool:
    """Save one occurrence, and return whether it replaced another."""
    values = _values(db, wing, one)
    gone = db.execute("DELETE FROM occurrences WHERE source_key = ? AND drawer = ?", [one.source_key, drawer])
    insert(db, "occurrences", drawer=drawer, run=run, **values)
    return bool(gone.rowcount)


def _values(db: Connection, wing: wings.Wing, one: Occurrence) -> dict[str, object]:
    """Return an occurrence's columns, making its room and its session if they are new."""
    values = {name: value for name, value in vars(one).items() if name not in _ELSEWHERE}
    session = None
    if one.session:
        session = sessions.touch(db, one.session, one.client, wing.id, one.recorded_at)
        if one.position is None and not one.outdated:
            values["position"] = sessions.next_position(db, session)
        if one.parent:
            sessions.set_parent(db, one.session, one.parent)
    return values | {"room": wings.ensure_room(db, wing, one.room), "session": session}


def _show(db: Connection, drawer: int, kind: str, kind_origin: str, origin: str, undone: bool) -> None:
    """Give the drawer the room of its first occurrence, and the date and source of its latest."""
    latest = "recorded_at DESC, clock DESC, source_key DESC"
    # A file's passage follows its file to another room.
    first = latest if kind == "file" else "recorded_at, clock, source_key"
    among = "FROM occurrences WHERE drawer = ? AND undone = ?"
    # Words that were once said plainly are no paste, and are not taken back.
    place = db.execute(
        f"SELECT room, emotion, form {among} AND kind = ? AND origin = ?"
        f" ORDER BY form != '', form = '{forms.TAKEN_BACK}', {first} LIMIT 1",
        [drawer, undone, kind, kind_origin],
    ).fetchone()
    # An assistant's echo does not make a person's old words new.
    source = db.execute(
        f"SELECT added_by, source_file, session, position, recorded_at, clock {among}"
        f" AND (origin != 'assistant' OR ? = 'assistant') ORDER BY {latest} LIMIT 1",
        [drawer, undone, origin],
    ).fetchone()
    drawers.change(db, drawer, **place, **source)
