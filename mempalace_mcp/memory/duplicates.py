"""Tells whether the palace already holds a text, or something very like it. No write is refused for that."""

from dataclasses import replace

from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.memory.filing import drawer_id
from mempalace_mcp.memory.views import glimpse
from mempalace_mcp.models import Duplicates
from mempalace_mcp.search import legs
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope, each
from mempalace_mcp.vectors.protocol import Vectors

_MATCHES = 5


def check(store: Store, vectors: Vectors, scope: Scope, text: str, threshold: float) -> Duplicates:
    note = None
    try:
        alike = legs.alike(store, vectors, text, scope)
    except ModelUnavailable as error:
        alike, note = {}, f"Degraded: only identical text was looked for. {error}"
    with store.read() as db:
        alike |= {drawer.n: 1.0 for drawer in _identical(db, text) if scope.holds(db, drawer.n)}
        best = sorted((n for n in alike if round(alike[n], 3) >= threshold), key=lambda n: -alike[n])[:_MATCHES]
        stored = drawers.by_number(db, best)
    matches = tuple(replace(glimpse(stored[n]), similarity=round(alike[n], 3)) for n in best)
    return Duplicates(bool(matches), matches, note)


def _identical(db: Connection, text: str) -> list[DrawerRow]:
    """Return the drawers with this very text, by the ids that it would have in any wing. It needs no model."""
    places = db.execute(
        "SELECT key, NULL FROM wings UNION ALL SELECT w.key, r.name FROM rooms r JOIN wings w ON w.id = r.wing"
    )
    ids = [drawer_id(key, text, room) for key, room in places]
    return drawers.select(db, "d.id IN (SELECT value FROM json_each(?))", [each(ids)])
