"""Counting what searches hand back. Buffered and best-effort, because a search never waits for the write lock."""

import threading
from collections import Counter
from collections.abc import Iterable

from mempalace_mcp.errors import StorageError
from mempalace_mcp.store.database import Store

_FLUSH_AFTER = 1.0
_MAX_BUFFERED = 10_000


class RecallCounts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._flushing = threading.Lock()
        self._buffer: Counter[tuple[str, str | None]] = Counter()
        self._timer: threading.Timer | None = None

    def add(self, drawer_ids: Iterable[str], session: str | None) -> None:
        with self._lock:
            if len(self._buffer) < _MAX_BUFFERED:
                self._buffer.update((drawer_id, session) for drawer_id in drawer_ids)
            if self._buffer and self._timer is None:
                self._timer = threading.Timer(_FLUSH_AFTER, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self, wait: float = 0.2) -> None:
        with self._flushing:
            with self._lock:
                counts, self._buffer = self._buffer, Counter()
                if self._timer:
                    self._timer.cancel()
                    self._timer = None
            if not counts or not self._store.path.exists():
                return
            try:
                with self._store.write(wait) as db:
                    for (drawer_id, session), count in counts.items():
                        db.execute("UPDATE drawers SET recalls = recalls + ? WHERE id = ?", [count, drawer_id])
                        if session:
                            seen = "INSERT OR IGNORE INTO recalled SELECT n, ? FROM drawers WHERE id = ?"
                            db.execute(seen, [session, drawer_id])
            except StorageError:
                with self._lock:
                    self._buffer.update(counts)  # For the next search, or the close.
