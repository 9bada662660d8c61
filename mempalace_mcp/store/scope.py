"""Holds the one rule of what is visible. Every leg, count and briefing takes its SQL from here."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times

VISIBLE_STATUSES = ("current", "contested")
MEMORY_KINDS = ("note", "extracted")
# A date with no time is stored as midnight UTC, and belongs to that day in every zone. `edges` gives the parameters.
IN_PERIOD = "{0} >= ? AND {0} < ? AND ({0} >= ? OR {0} = ?) AND {0} != ?"


def edges(since: str | None, before: str | None) -> list[object]:
    start, first_day = since or "", times.bare_date(since)
    return [min(start, first_day or start), before or "~", start, first_day, times.bare_date(before)]


def visible(alias: str = "d") -> str:
    return f"{alias}.trust_status IN {VISIBLE_STATUSES}"


def each(values: Iterable[object]) -> str:
    """Pack any number of values as one parameter, for `IN (SELECT value FROM json_each(?))`."""
    return json.dumps(list(values))


@dataclass(frozen=True)
class Scope:
    """Holds which drawers a search may return. `rooms` holds room ids, and None means all."""

    rooms: list[int] | None = None
    since: str | None = None
    before: str | None = None
    include_hidden: bool = False
    # Only what was said in these sessions. None means any drawer.
    sessions: list[int] | None = None
    # The numbers of drawers to leave out.
    without: Sequence[int] = ()

    @property
    def dated(self) -> bool:
        return bool(self.since or self.before)

    @property
    def period(self) -> list[object]:
        return [self.since or "", self.before or "~"]

    @property
    def edges(self) -> list[object]:
        return edges(self.since, self.before)

    @property
    def _said(self) -> str:
        chosen = ", ".join(str(int(session)) for session in self.sessions or ())
        return f"{'occurrences' if self.include_hidden else 'standing'} WHERE session IN ({chosen})"

    def where(self) -> tuple[str, list[object]]:
        """Return a condition on `drawers d`, and its parameters."""
        conditions = ["1" if self.include_hidden else visible()]
        if self.rooms is not None:
            conditions.append(f"d.room IN ({', '.join(str(int(room)) for room in self.rooms)})")
        if self.without:
            conditions.append(f"d.n NOT IN ({', '.join(str(int(drawer)) for drawer in self.without)})")
        if self.sessions is not None:
            conditions.append(f"d.n IN (SELECT drawer FROM {self._said})")
        if self.dated:
            said = f"SELECT 1 FROM {'occurrences' if self.include_hidden else 'standing'} o WHERE o.drawer = d.n"
            conditions.append(f"EXISTS ({said} AND {IN_PERIOD.format('o.recorded_at')})")
        return " AND ".join(conditions), self.edges if self.dated else []

    def holds(self, db: Connection, drawer: int) -> bool:
        condition, parameters = self.where()
        return bool(
            db.execute(f"SELECT 1 FROM drawers d WHERE {condition} AND d.n = ?", [*parameters, drawer]).fetchone()
        )

    def admit(self, db: Connection, passages: Iterable[int]) -> set[int]:
        """Return those of the passages that are in scope."""
        condition, parameters = self.where()
        rows = db.execute(
            "SELECT p.id FROM json_each(?) j CROSS JOIN passages p ON p.id = j.value"
            f" CROSS JOIN drawers d ON d.n = p.drawer WHERE {condition}",
            [each(passages), *parameters],
        )
        return {row[0] for row in rows}

    def members(self, db: Connection, most: int = -1) -> list[int] | None:
        """Return the passages in scope, or None if there are more than `most`."""
        condition, parameters = self.where()
        if self.dated:
            condition += f" AND d.n IN (SELECT drawer FROM occurrences WHERE {IN_PERIOD.format('recorded_at')})"
            parameters = parameters + self.edges
        rows = db.execute(
            f"SELECT p.id FROM drawers d CROSS JOIN passages p ON p.drawer = d.n WHERE {condition} LIMIT ?",
            [*parameters, most + 1 if most >= 0 else -1],
        ).fetchall()
        return None if 0 <= most < len(rows) else [row[0] for row in rows]

    def size(self, db: Connection) -> tuple[int, int]:
        """Return at most how many drawers are in scope, and how many there are in all."""
        condition, _ = Scope(self.rooms, include_hidden=self.include_hidden).where()
        inside, total = db.execute(
            f"SELECT total(drawers) FILTER (WHERE {condition}), total(drawers) FROM tallies d"
        ).fetchone()
        if self.dated:
            count = f"SELECT count(*) FROM occurrences WHERE {IN_PERIOD.format('recorded_at')}"
            inside = min(inside, db.execute(count, self.edges).fetchone()[0])
        if self.sessions is not None:
            inside = min(inside, db.execute(f"SELECT count(*) FROM {self._said}").fetchone()[0])
        return int(inside), int(total)
