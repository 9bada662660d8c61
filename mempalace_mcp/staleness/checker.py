"""Checks memories against the working tree as they are recalled.

The hook uses it, so it is standard library only, and loads what reads the code only once a memory cites some.
"""

from typing import TYPE_CHECKING

from mempalace_mcp.config import Settings
from mempalace_mcp.projects import Project
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow

if TYPE_CHECKING:
    from mempalace_mcp.staleness.inspector import Freshness, Inspector, Memo


class StalenessChecker:
    """Checks the memories of one reply. What it cannot tell within `patience` seconds is unknown, never stale."""

    def __init__(
        self, settings: Settings, project: Project, patience: float | None, memo: "Memo | None" = None
    ) -> None:
        # A caller from another machine has no folder, and is told nothing of this one's files.
        self._enabled = settings.staleness.enabled and bool(project.folder)
        self._project = project
        self._patience = patience
        self._memo = memo
        self._verdicts: dict[str, Freshness | None] = {}
        self._inspector: Inspector | None = None

    def reason(self, db: Connection, drawer: DrawerRow) -> str | None:
        verdict = self.verdict(db, drawer)
        return verdict.reason if verdict else None

    def verdict(self, db: Connection, drawer: DrawerRow) -> "Freshness | None":
        """Return whether the code still agrees with a memory, or None if it cites nothing."""
        if drawer.id not in self._verdicts:
            cites = self._enabled and drawer.is_memory and _has_citations(db, drawer.id)
            self._verdicts[drawer.id] = self._inspect(db, drawer) if cites else None
        return self._verdicts[drawer.id]

    def _inspect(self, db: Connection, drawer: DrawerRow) -> "Freshness | None":
        from mempalace_mcp.staleness.inspector import Inspector, Memo

        self._inspector = self._inspector or Inspector(self._project, self._patience, self._memo or Memo())
        return self._inspector.verdict(db, drawer)


def _has_citations(db: Connection, drawer_id: str) -> bool:
    return db.execute("SELECT 1 FROM events WHERE target = ? AND kind = 'cite'", [drawer_id]).fetchone() is not None
