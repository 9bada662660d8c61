"""Presents the palace as a graph. A tunnel is a topic room that two or more wings share."""

from dataclasses import replace
from math import comb

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.derive.speech import cues
from mempalace_mcp.store import wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.wings.reach import Reach
from mempalace_mcp.text import validate

# Every wing gets these without anyone choosing them, so sharing one says nothing.
_AUTOMATIC = frozenset([*cues.ROOMS, cues.CONVERSATION, "general", "diary"])


class Graph:
    """Walks the rooms that join wings, as `Palace.graph`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def traverse(self, start_room: str, max_hops: int = 2) -> list[models.Room]:
        """Return the room, then the topic rooms that share a wing with it, and so on outwards."""
        name = validate.name("start_room", start_room)
        validate.whole("max_hops", max_hops, 0, 20)
        with self._context.store.read() as db:
            rooms = _rooms(db, self._context.reach(db))
        start = rooms.pop(validate.folded(name), None)
        if start is None:
            raise wings.missing("room", name, (room.room for room in rooms.values()))
        reached, entered = [replace(start, hop=0)], set(start.wings if _is_topic(start) else ())
        unvisited = [room for room in rooms.values() if _is_topic(room)]
        for hop in range(1, max_hops + 1):
            adjoining = [room for room in unvisited if entered & set(room.wings)]
            unvisited = [room for room in unvisited if not entered & set(room.wings)]
            reached += [replace(room, hop=hop) for room in adjoining]
            entered.update(wing for room in adjoining for wing in room.wings)
        return reached

    def tunnels(self, wing_a: str | None = None, wing_b: str | None = None) -> list[models.Room]:
        with self._context.store.read() as db:
            ends = {wing.name for name in (wing_a, wing_b) if (wing := self._context.reach(db, name).named)}
            rooms = _rooms(db, self._context.reach(db, wing_a or wing_b))
            return [room for room in rooms.values() if _is_tunnel(room) and ends <= set(room.wings)]

    def stats(self) -> models.GraphStats:
        """Count rooms, tunnels and edges. An edge is one pair of wings that one tunnel joins."""
        with self._context.store.read() as db:
            rooms = _rooms(db, self._context.reach(db)).values()
        tunnels = [room for room in rooms if _is_tunnel(room)]
        edges = sum(comb(len(room.wings), 2) for room in tunnels)
        return models.GraphStats(len(rooms), len(tunnels), edges, tuple(tunnels[:10]))


def _rooms(db: Connection, reach: Reach) -> dict[str, models.Room]:
    """Return the rooms that a wing within reach has, by folded name, the most widely shared first."""
    counts: dict[str, dict[str, int]] = {}
    for wing, rooms in wings.taxonomy(db).items():
        for room, count in rooms.items():
            counts.setdefault(room, {})[wing] = count
    names = {wing.name for wing in reach.wings}
    found = (models.Room(room, tuple(sorted(of)), sum(of.values())) for room, of in counts.items() if names & set(of))
    return {validate.folded(r.room): r for r in sorted(found, key=lambda r: (-len(r.wings), -r.count, r.room))}


def _is_topic(room: models.Room) -> bool:
    return validate.folded(room.room) not in _AUTOMATIC


def _is_tunnel(room: models.Room) -> bool:
    return _is_topic(room) and len(room.wings) > 1
