"""Memories that the code no longer agrees with."""

from collections.abc import Callable
from dataclasses import dataclass

from mempalace_mcp.config import Settings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import Stored
from mempalace_mcp.store.projects import Project
from mempalace_mcp.store.site import Site


@dataclass(frozen=True)
class StaleMemory:
    id: str
    text: str
    wing: str
    room: str
    date: str
    stale: str


@dataclass(frozen=True)
class StaleReport:
    """`count` of the `checked` memories are stale. The `unknown` cite code that is not on this machine."""

    memories: tuple[StaleMemory, ...]
    count: int
    checked: int
    unknown: int
    note: str | None = None


class Inspector:
    """Checks memories for one reply."""

    def __init__(self, settings: Settings, project: Project, patience: float = 2.0) -> None:
        self._patience = patience
        self._enabled = settings.staleness.enabled
        self._project = project

    def reason(self, db: Connection, drawer: Stored) -> str | None:
        return None


UNCHECKED = Inspector(Settings(), Project("", ""))


class Staleness:
    """`Palace.staleness`."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def check(self, wing: str | None = None, *, progress: Callable[[int, int], None] | None = None) -> StaleReport:
        """Hold every visible memory that cites code against the working tree. The stale come newest first."""
        return StaleReport((), 0, 0, 0)

    def inspector(self) -> Inspector:
        return Inspector(self._site.settings(), self._site.project)
