"""Reads and writes the rows of drawers, with their texts and tallies."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.store import tombstones
from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.scope import MEMORY_KINDS, VISIBLE_STATUSES, each
from mempalace_mcp.text import validate

FIRST_CONFIDENCE = 0.8
# The source key of a drawer from another MemPalace program is this and its id there.
OLD_ID = "old:"
# An event whose target is a redacted copy, and whose other is the purged drawer that it was made from.
REDACTED = "redacted"
# The status of a passage that today's rules would not cut. Others hold its words, so it is found only by its id.
OUTDATED = "outdated"


@dataclass(frozen=True, slots=True)
class DrawerRow:
    """Holds a row of `drawers`, with its text and the names of its wing and room."""

    n: int
    id: str
    wing: int
    room: int
    kind: str
    origin: str
    added_by: str | None
    source_file: str | None
    session: int | None
    position: int | None
    recorded_at: str
    clock: int
    occurrences: int
    trust_status: str
    confidence: float
    verifications: int
    challenges: int
    superseded_by: str | None
    archived: int
    importance: float | None
    stated_emotion: str | None
    long_term: int
    memory_clock: int | None
    emotion: str | None
    # None until it is saved, which changes nothing that a reader sees: ask memory/novelty_tags.py.
    novelty: float | None = dataclasses.field(compare=False)
    recalls: int
    form: str
    text: str
    wing_name: str
    room_name: str

    @property
    def visible(self) -> bool:
        return self.trust_status in VISIBLE_STATUSES

    @property
    def is_outdated(self) -> bool:
        return self.trust_status == OUTDATED

    @property
    def is_memory(self) -> bool:
        return self.kind in MEMORY_KINDS

    @property
    def is_hearsay(self) -> bool:
        """Say whether an assistant said it. That may repeat hostile text, so it never overrules a person or a note."""
        return self.origin == "assistant"

    @property
    def order(self) -> tuple[str, int, str]:
        """Return a key that sorts drawers oldest first, by their latest occurrence."""
        return self.recorded_at, self.clock, self.id

    def shares_message_with(self, other: "DrawerRow") -> bool:
        """Say whether both are passages of one message, so that neither is the later word."""
        return self.recorded_at == other.recorded_at and "note" not in (self.kind, other.kind)


_JOINED = {"text": "t.text", "wing_name": "w.name", "room_name": "r.name"}
_COLUMNS = ", ".join(_JOINED.get(name, f"d.{name}") for name in DrawerRow.__slots__)


def select(db: Connection, condition: str, parameters: Sequence[object] = ()) -> list[DrawerRow]:
    """Return the drawers that meet a condition on `d`, which may end with ORDER BY and LIMIT."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM drawers d CROSS JOIN texts t ON t.drawer = d.n"
        f" CROSS JOIN wings w ON w.id = d.wing CROSS JOIN rooms r ON r.id = d.room WHERE {condition}",
        parameters,
    )
    return [DrawerRow(*row) for row in rows]


def by_number(db: Connection, numbers: Iterable[int]) -> dict[int, DrawerRow]:
    if not (wanted := list(numbers)):
        return {}
    return {d.n: d for d in select(db, "d.n IN (SELECT value FROM json_each(?))", [each(wanted)])}


def find(db: Connection, drawer_id: str) -> DrawerRow | None:
    return next(iter(select(db, "d.id = ?", [drawer_id])), None)


def require(db: Connection, drawer_id: object, field: str = "drawer_id") -> DrawerRow:
    wanted = validate.name(field, drawer_id)
    if drawer := find(db, wanted) or _by_old_id(db, wanted) or _redacted(db, wanted) or _by_prefix(db, wanted):
        # Whoever was handed its id finds it as it was.
        return dataclasses.replace(drawer, trust_status="current") if drawer.is_outdated else drawer
    if tombstones.holds(db, wanted):
        raise NotFound(f"The drawer {wanted} was purged, and its text is gone for good.")
    if wanted.startswith("commit_"):
        raise NotFound(f"{wanted!r} names a commit, which only git can change. Search lists those that can be read.")
    if wanted.startswith("rule_"):
        raise NotFound(f"{wanted!r} is a rule's id. 'mempalace rules' shows rules, and 'rules remove' ends one.")
    raise NotFound(f"There is no drawer {wanted!r}. For {field}, use the id from a search result.")


def spoken_near(db: Connection, drawer: DrawerRow, reach: int) -> list[tuple[int, int]]:
    """Return (distance, drawer number) for what was said around it, in order; earlier turns are negative."""
    if drawer.session is None or drawer.position is None:
        return []
    rows = db.execute(
        "SELECT o.position - ?2, o.drawer FROM standing o CROSS JOIN drawers d ON d.n = o.drawer"
        " WHERE o.session = ?1 AND o.position BETWEEN ?2 - ?3 AND ?2 + ?3 AND o.drawer != ?4 ORDER BY o.position, d.id",
        [drawer.session, drawer.position, reach, drawer.n],
    )
    return [(row[0], row[1]) for row in rows]


def create(db: Connection, text: str, **columns: object) -> int:
    number = insert(db, "drawers", confidence=FIRST_CONFIDENCE, **columns)
    insert(db, "texts", drawer=number, text=text)
    return number


def change(db: Connection, drawer: int | str, **columns: object) -> None:
    """Set columns of the drawer with this number or id."""
    assignments = ", ".join(f"{name} = ?" for name in columns)
    key = "n" if isinstance(drawer, int) else "id"
    db.execute(f"UPDATE drawers SET {assignments} WHERE {key} = ?", [*columns.values(), drawer])


def move(db: Connection, room: int, wing: int, new_room: int) -> None:
    db.execute("UPDATE drawers SET wing = ?, room = ? WHERE room = ?", [wing, new_room, room])
    db.execute("DELETE FROM tallies WHERE room = ?", [room])


def count_recall(db: Connection, ids: Iterable[str]) -> None:
    db.execute("UPDATE drawers SET recalls = recalls + 1 WHERE id IN (SELECT value FROM json_each(?))", [each(ids)])


def erase(db: Connection, drawer_id: str) -> int:
    """Delete a drawer and all that hangs from it. Returns how many there were."""
    return db.execute("DELETE FROM drawers WHERE id = ?", [drawer_id]).rowcount


def recount(db: Connection) -> None:
    """Make the tallies afresh. Triggers keep them from then on."""
    db.execute("DELETE FROM tallies")
    db.execute(
        "INSERT INTO tallies (room, trust_status, drawers)"
        " SELECT room, trust_status, count(*) FROM drawers GROUP BY 1, 2"
    )


def _by_prefix(db: Connection, start: str) -> DrawerRow | None:
    """Find the only drawer whose id starts so, with or without its "d_". Raises InvalidInput if several do."""
    if not re.fullmatch(r"(?:d_)?[0-9a-f]{1,14}", start):
        return None
    found = select(db, "d.id >= ?1 AND d.id < ?1 || 'g' ORDER BY d.id LIMIT 3", ["d_" + start.removeprefix("d_")])
    if len(found) > 1:
        some = ", ".join(one.id for one in found)
        raise InvalidInput(f"Several drawers' ids start with {start!r}, such as {some}. Give more of it.")
    return found[0] if found else None


def _redacted(db: Connection, old: str) -> DrawerRow | None:
    """Find the drawer that took this one's place when it was redacted, however many times."""
    later = (
        "WITH RECURSIVE later (id) AS (SELECT ? UNION SELECT target FROM events e JOIN later ON e.other = later.id"
        f" WHERE kind = '{REDACTED}') SELECT id FROM later"
    )
    return next(iter(select(db, f"d.id IN ({later})", [old])), None)


def _by_old_id(db: Connection, old: str) -> DrawerRow | None:
    """Find a drawer by its id in another MemPalace program, which may have kept it in numbered chunks."""
    keys = [OLD_ID + old, OLD_ID + re.sub(r"_chunk_\d+$", "", old)]
    imported = "d.n IN (SELECT drawer FROM occurrences WHERE source_key IN (?, ?))"
    return max(select(db, imported, keys), key=lambda drawer: (drawer.visible, drawer.n), default=None)
