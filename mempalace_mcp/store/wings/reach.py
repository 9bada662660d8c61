"""Holds the one rule of which wings a caller reads without naming one: its project's, and those that are no project."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from mempalace_mcp.projects import Project
from mempalace_mcp.store import events, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope, each
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text.validate import folded

ALL = "*"
# The event that ties a diary entry to the project in which it was written. A diary's wing spans projects.
WRITTEN_IN = "written_in"
# Selects the wings that are a project's, here or on another machine. Any other wing has only keys made from names.
PROJECTS = (
    "SELECT wing FROM wing_identities UNION SELECT wing FROM layouts WHERE wing IS NOT NULL"
    " UNION SELECT id FROM wings WHERE key NOT LIKE 'name:%'"
    " UNION SELECT wing FROM wing_keys WHERE key NOT LIKE 'name:%'"
)


@dataclass(frozen=True)
class Reach:
    """Holds what one call may read. The caller's own wing comes first."""

    wings: Sequence[Wing]
    # The ids of all the other wings.
    barred: frozenset[int] = frozenset()
    # The numbers of the diary entries that were written in other projects.
    entries: frozenset[int] = frozenset()
    named: Wing | None = None

    @property
    def sql(self) -> str:
        """Return the wings' ids, for use after `IN`."""
        return f"({', '.join(str(wing.id) for wing in self.wings)})"

    def holds(self, drawer: DrawerRow) -> bool:
        return drawer.wing not in self.barred and drawer.n not in self.entries

    def lists(self, wing_name: str) -> bool:
        return any(wing.name == wing_name for wing in self.wings)

    def scope(self, db: Connection, room: str | None = None) -> Scope:
        """Return the drawers within reach, or those of one room. Raises NotFound."""
        rows = db.execute(f"SELECT id, name, folded FROM rooms WHERE wing IN {self.sql}").fetchall()
        chosen = [row["id"] for row in rows if room is None or row["folded"] == folded(room)]
        commits = f"SELECT 1 FROM commits WHERE wing IN {self.sql}"
        if room is not None and not chosen and not (folded(room) == "commits" and db.execute(commits).fetchone()):
            where = f" in wing {self.named.name!r}" if self.named else " in this project" * bool(self.barred)
            raise wings.missing("room", room, (row["name"] for row in rows), where)
        return Scope(chosen if room or self.barred else None, without=tuple(self.entries))


def of_wing(db: Connection, wing: Wing | None) -> Reach:
    """Return the reach of one wing, or of them all."""
    every = wings.every(db)
    return Reach([wing], frozenset(one.id for one in every) - {wing.id}, named=wing) if wing else Reach(every)


def of_projects(db: Connection, projects: Sequence[Project]) -> Reach:
    """Return the reach of a caller who stands in these projects, which may have no wing yet."""
    own = [wing for project in projects if (wing := wings.of_project(db, project))]
    # `init --wing` gives a project's files a wing of another name.
    chosen = "SELECT wing FROM layouts WHERE wing IS NOT NULL AND project IN (SELECT value FROM json_each(?))"
    known_as = each(one for project in projects for one in wings.own_identities(db, project))
    own += [wings.by_id(db, row[0]) for row in db.execute(chosen, [known_as])]
    barred = frozenset(row[0] for row in db.execute(PROJECTS)) - {wing.id for wing in own}
    reached = dict.fromkeys([*own, *(wing for wing in wings.every(db) if wing.id not in barred)])
    marks = [_mark(key) for wing in reached for key in wings.keys(db, wing)]
    # An entry from before these events were kept goes by its session.
    entries = db.execute(
        "SELECT d.n FROM wings w CROSS JOIN drawers d ON d.wing = w.id AND d.kind = 'diary' WHERE NOT coalesce("
        " (SELECT max(value IN (SELECT value FROM json_each(?1))) FROM events WHERE target = d.id AND kind = ?2),"
        " (SELECT wing NOT IN (SELECT value FROM json_each(?3)) FROM sessions WHERE id = d.session), 1)",
        [each(marks), WRITTEN_IN, each(barred)],
    )
    return Reach(list(reached), barred, frozenset(row[0] for row in entries))


def tie(db: Connection, actor: events.Actor, entry: DrawerRow, project: Project) -> None:
    """Record that a diary entry was written in this project."""
    events.append(db, actor, WRITTEN_IN, entry.id, value=_mark(wings.ensure(db, project).key))


def _mark(wing_key: str) -> str:
    """Hash a wing's key, which may be a path, since the entry outlives a purge of that wing."""
    return hashlib.sha256(wing_key.encode()).hexdigest()[:16]
