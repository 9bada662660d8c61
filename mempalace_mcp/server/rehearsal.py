"""Takes a new server through one search, so that the agent's first one finds nothing left to load."""

import copy
from typing import cast

from mempalace_mcp import home
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.palace import Palace
from mempalace_mcp.search.finder import Finder
from mempalace_mcp.search.findings import Ranking, Search
from mempalace_mcp.store.database import Store
from mempalace_mcp.worker.handle import WorkerHandle

# Any common words would do: the answer is thrown away.
_QUERY = "why did we change this test after the error in the build"


class _NoWorker:
    """Keeps the search to keywords, so that a window in which nobody types starts no worker and loads no model."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def await_capture(self) -> None:
        pass

    def wake(self) -> None:
        pass

    def rank(self, search: Search) -> Ranking:
        return Finder(self._store, None, search).rank()


def opened(folder: str | None, project: str | None) -> Palace | None:
    """Return the palace after a search that is not logged, or None if the first call had better open it."""
    try:
        if not _is_ready(Store(home.locate(folder))):
            return None
        palace = Palace(folder, project=project, agent=True)
    except PalaceError:
        return None  # The first call meets the same error, and the agent reads it.
    trial = copy.copy(palace)
    trial.worker = cast("WorkerHandle", _NoWorker(palace.store))
    try:
        trial.recall(_QUERY, counted=False)
        # A folder with no commit may become a repository before the first call.
        if palace._context.project.head:
            return palace
    except PalaceError:
        pass
    palace.close()
    return None


def _is_ready(store: Store) -> bool:
    try:
        return store.is_current()
    finally:
        store.close()
