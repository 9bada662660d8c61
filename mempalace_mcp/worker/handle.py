"""Gets vectors and queued work done for a process: by the worker, or failing that by itself."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import ModelUnavailable, WorkerUnavailable
from mempalace_mcp.search.findings import Ranking, Search
from mempalace_mcp.store import derivation, embeddings, jobs, spool
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.vectors.protocol import Nearest, Vectors
from mempalace_mcp.worker.client import WorkerClient
from mempalace_mcp.worker.loops import Loops

T = TypeVar("T")

_SHUN_SECONDS = 60.0
_CAPTURE_WAIT = 6.0
_STALL = 90.0


class WorkerHandle:
    def __init__(self, store: Store, settings: SettingsFile) -> None:
        self._store = store
        self._settings = settings
        self._client = WorkerClient(store.folder)
        self._own = Loops(store, settings, with_index=False)
        self._shunned: tuple[float, str] | None = None
        self._stuck_capture = False

    def nearest(self, text: str, scope: Scope, count: int, is_query: bool = True) -> Nearest:
        return self._ask(lambda vectors: vectors.nearest(text, scope, count, is_query))

    def rank(self, search: Search) -> Ranking:
        """Run a whole search where the model is, so that it takes one round trip."""
        return self._either(lambda: self._client.rank(search), lambda: self._own.rank(search))

    def vector(self, text: str) -> list[float]:
        return self._ask(lambda vectors: vectors.vector(text))

    def wake(self, surely: bool = False) -> None:
        """Get queued work under way. Unless `surely`, it neither waits nor loads a model."""
        if self._worker_allowed():
            try:
                self._client.call("wake") if surely else self._client.wake()
                return
            except WorkerUnavailable as error:
                self._shun(error)
        if surely:
            self._work_alone()
        self._own.wake()

    def await_capture(self) -> None:
        """Give what a hook has just queued a moment to be filed, so that the next read includes it."""
        if not self._store.writable or not self._own.runner.due():
            self._stuck_capture = False
            return
        if self._stuck_capture or not self._store.is_free():
            self.wake()
            return
        self.wake(surely=True)
        deadline = time.monotonic() + _CAPTURE_WAIT
        while self._own.runner.due() and time.monotonic() < deadline:
            time.sleep(0.02)
        self._stuck_capture = self._own.runner.due()

    def capture_missed(self) -> None:
        """Return once all that the clients have written is filed, whether or not a hook told of it."""
        from mempalace_mcp.ingest.backfill import catch_up

        if self._store.writable:
            self._finish(jobs.URGENT, _STALL)  # A client's first event is what wires it.
            catch_up.run(self._store, self._settings(), None)
            self._finish(jobs.URGENT, _STALL)

    def finish_upgrade(self) -> None:
        """Return once the work that a new release calls for is done, doing it here unless another process is."""
        derivation.expect(self._store)
        self._finish(jobs.UPGRADING)

    def _finish(self, priority: int, patience: float = math.inf) -> None:
        deadline = time.monotonic() + patience
        while self._store.writable and self._own.runner.due(priority) and time.monotonic() < deadline:
            if not self._own.runner.step(priority):
                time.sleep(0.05)

    def pending(self) -> int:
        with self._store.read() as db:
            return len(spool.waiting(self._store.folder)) + jobs.waiting(db) + embeddings.backlog(db)

    def drain(self, progress: Callable[[int], None] | None = None) -> None:
        """Return when all that is saved or spooled is searchable. Raises ModelUnavailable."""
        derivation.expect(self._store)
        best, since, checked = None, time.monotonic(), 0.0
        while True:
            captures = len(spool.waiting(self._store.folder))
            with self._store.read() as db:
                captures += sum(jobs.waiting(db, lane) for lane in (jobs.URGENT, jobs.UPGRADING, jobs.BACKFILLING))
                left = captures + embeddings.backlog(db) + derivation.backlog(db)
            if progress:
                progress(left)
            if not left:
                return
            if time.monotonic() > checked + 1:
                checked = time.monotonic()
                self.wake(surely=True)
                if not captures:
                    self.vector("is there a model")
            if left != best:
                best, since = left, time.monotonic()
            elif time.monotonic() > since + _STALL:
                raise ModelUnavailable("Indexing has stopped. Run 'mempalace doctor' to see why.")
            time.sleep(min(0.05 + left / 10_000, 0.5))  # Counting a long queue takes time from working it off.

    def health(self) -> dict[str, Any] | None:
        return self._client.health()

    def problems(self) -> list[str]:
        found = self._own.problems + ((self.health() or {}).get("problems") or [])
        if self._shunned and not self._worker_allowed():
            found.append(f"{self._shunned[1]} This process is doing its own embedding meanwhile.")
        if (settings := self._settings()).index.url and settings.worker.enabled:
            from mempalace_mcp.vectors.chroma import health as index_health

            found += index_health.outage(settings.index, found)
        return found

    def close(self) -> None:
        self._own.stop()

    def _ask(self, question: Callable[[Vectors], T]) -> T:
        return self._either(lambda: question(self._client), lambda: question(self._own.engine))

    def _either(self, by_worker: Callable[[], T], here: Callable[[], T]) -> T:
        if self._worker_allowed():
            try:
                return by_worker()
            except WorkerUnavailable as error:
                self._shun(error)
        self._work_alone()
        return here()

    def _work_alone(self) -> None:
        if self._store.writable:
            self._own.start()

    def _worker_allowed(self) -> bool:
        shunned = self._shunned is not None and time.monotonic() < self._shunned[0] + _SHUN_SECONDS
        return not shunned and self._settings().worker.enabled and self._store.writable

    def _shun(self, error: WorkerUnavailable) -> None:
        self._shunned = (time.monotonic(), str(error))
