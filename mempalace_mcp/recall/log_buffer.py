"""Counts and logs what searches hand back. It is buffered, because a search never waits for the write lock."""

import threading
import time

from mempalace_mcp.config import SettingsFile
from mempalace_mcp.derive.speech.echoes import DRAWER_ID
from mempalace_mcp.errors import ConfigError, StorageError
from mempalace_mcp.memory import summaries
from mempalace_mcp.models import Recall
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.store.database import Store

# Writes are this far apart at least. The first comes at once, since a client may kill its server when it is done.
_SPACING = 1.0
# Then the entries go to the spool, where a kill cannot lose them.
_ATTEMPTS = 5


class RecallCounts:
    def __init__(self, store: Store, settings: SettingsFile) -> None:
        self._store = store
        self._settings = settings
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._buffer: list[recall_log.LoggedRecall] = []
        self._timer: threading.Timer | None = None
        self._failures = 0
        self._next_write = 0.0

    def add(self, at: str, source: str, session: str | None, query: str, found: Recall) -> None:
        if recall_log.is_probe(query, self._settings().metrics.probes):
            return
        ids = [hit.id for hit in found.results]
        lists = (hit.text for hit in found.results if hit.text.startswith(summaries.heading(hit.wing, hit.room)))
        listed = [drawer_id for text in lists for drawer_id in DRAWER_ID.findall(text)]
        self._hold([recall_log.LoggedRecall(at, source, session, ids, listed, found.weak, recall_log.as_logged(query))])

    def flush(self, wait: float = 0.2, *, last: bool = False, spooled: bool = False) -> None:
        """Write the buffer out.

        `last` leaves nothing in the buffer. `spooled` takes the hook's entries even if we have none.
        """
        with self._flushing:
            with self._lock:
                entries, self._buffer = self._buffer, []
                if entries:
                    self._next_write = time.monotonic() + _SPACING
                if self._timer:
                    self._timer.cancel()
                    self._timer = None
            if not (entries or self._failures or spooled) or not self._store.path.exists():
                return
            try:
                recall_log.write(self._store, self._settings().metrics.keep_recalls, entries, wait)
                self._failures = 0
            except (StorageError, ConfigError):
                self._failures += bool(entries)
                if entries and (last or self._failures >= _ATTEMPTS):
                    recall_log.spool(self._store.folder, entries)
                elif entries:
                    self._hold(entries)

    def _hold(self, entries: list[recall_log.LoggedRecall]) -> None:
        with self._lock:
            self._buffer += entries
            if self._timer is None:
                self._timer = threading.Timer(max(0.0, self._next_write - time.monotonic()), self.flush)
                self._timer.daemon = True
                self._timer.start()
