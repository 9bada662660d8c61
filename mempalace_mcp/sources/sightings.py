"""Where mined passages stand now. A drawer is retired exactly when none of its occurrences stands."""

from collections.abc import Iterable
from dataclasses import dataclass

from mempalace_mcp.memory import trust
from mempalace_mcp.store import events
from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.events import Act
from mempalace_mcp.store.scope import live


def stands(without: str = "''") -> str:
    """A condition on `occurrences o`. What an undone run saw counts no more than what it filed.

    `without` is SQL for the id of a run to treat as undone.
    """
    last_seen = (
        f"SELECT s.gone FROM sightings s WHERE s.source_key = o.source_key AND {live('s')} AND s.run != {without}"
        " ORDER BY s.n DESC LIMIT 1"
    )
    return f"{live()} AND o.run IS NOT {without} AND NOT coalesce(({last_seen}), 0)"


@dataclass(frozen=True)
class Placed:
    """A live occurrence of a file's passage."""

    source_key: str
    drawer: int
    source_file: str
    trust_status: str
    stands: bool

    @property
    def path(self) -> str:
        return self.source_file.rpartition(":")[0]

    @property
    def lines(self) -> str:
        return self.source_file.rpartition(":")[2]


def under(db: Connection, prefix: str) -> Iterable[Placed]:
    """Those whose source key starts with the prefix and a colon, in the order of their keys."""
    rows = db.execute(
        f"SELECT o.source_key, o.drawer, coalesce(o.source_file, ''), d.trust_status, {stands()} FROM occurrences o"
        " CROSS JOIN drawers d ON d.n = o.drawer"
        f" WHERE o.source_key >= ?1 || ':' AND o.source_key < ?1 || ';' AND {live()} ORDER BY o.source_key",
        [prefix],
    )
    return (Placed(*row) for row in rows)


def standing_keys(db: Connection, drawer: int) -> Iterable[str]:
    return (
        row[0] for row in db.execute(f"SELECT source_key FROM occurrences o WHERE drawer = ? AND {stands()}", [drawer])
    )


def see_gone(db: Connection, run: str, placed: Placed) -> None:
    insert(db, "sightings", source_key=placed.source_key, run=run, gone=True)


def see_at(db: Connection, run: str, placed: Placed, lines: str) -> None:
    insert(db, "sightings", source_key=placed.source_key, run=run, gone=False, lines_before=placed.lines)
    _move(db, placed.source_key, lines)


def move_back(db: Connection, sighting: int) -> None:
    """Give a passage the lines that it had before, unless a later run has seen it since."""
    row = db.execute(
        "SELECT source_key, lines_before FROM sightings mine WHERE n = ? AND NOT EXISTS (SELECT 1 FROM sightings s"
        f" WHERE s.source_key = mine.source_key AND s.n > mine.n AND NOT s.gone AND {live('s')})",
        [sighting],
    ).fetchone()
    if row:
        _move(db, *row)


def settle(db: Connection, act: Act, run: str, drawer: int) -> str | None:
    """Retire the drawer or bring it back, as its occurrences now call for. Returns the event, if there was one."""
    identity, kind, shown = db.execute("SELECT id, kind, source_file FROM drawers WHERE n = ?", [drawer]).fetchone()
    standing = f"SELECT source_key FROM occurrences o WHERE drawer = ? AND {stands()}"
    latest = db.execute(f"{standing} ORDER BY recorded_at DESC, clock DESC LIMIT 1", [drawer]).fetchone()
    if latest and kind == "file" and not db.execute(f"{standing} AND source_file IS ?", [drawer, shown]).fetchone():
        _show(db, latest[0], drawer)
    if event := due(db, identity, bool(latest)):
        trust.record(db, act, event, identity, value=run)
    return event


def due(db: Connection, drawer_id: str, stands_somewhere: bool) -> str | None:
    if trust.standing(db, drawer_id).retired != stands_somewhere:
        return None
    return "reinstate" if stands_somewhere else "retire"


def _move(db: Connection, source_key: str, lines: str) -> None:
    rows = db.execute(f"SELECT drawer, source_file FROM occurrences o WHERE source_key = ? AND {live()}", [source_key])
    for drawer, before in rows.fetchall():
        after, clock = f"{before.rpartition(':')[0]}:{lines}", events.tick(db)
        db.execute(
            "UPDATE occurrences SET source_file = ?, clock = ? WHERE source_key = ? AND drawer = ?",
            [after, clock, source_key, drawer],
        )
        db.execute(
            "UPDATE drawers SET source_file = ?, clock = ? WHERE n = ? AND source_file = ?",
            [after, clock, drawer, before],
        )


def _show(db: Connection, source_key: str, drawer: int) -> None:
    """Make this occurrence the drawer's latest, so that a hit names a place where the text still is."""
    db.execute(
        "UPDATE occurrences SET clock = ?3,"
        " recorded_at = max(recorded_at, (SELECT recorded_at FROM drawers WHERE n = ?2))"
        " WHERE source_key = ?1 AND drawer = ?2",
        [source_key, drawer, events.tick(db)],
    )
    db.execute(
        "UPDATE drawers SET (source_file, room, clock) = (SELECT source_file, room, clock FROM occurrences"
        " WHERE source_key = ?1 AND drawer = ?2) WHERE n = ?2",
        [source_key, drawer],
    )
