"""Keeps a thread for each kind of queued work, so that a long job of one kind never holds up another."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.search.findings import Ranking, Search
from mempalace_mcp.store import embeddings, jobs
from mempalace_mcp.store.database import Store
from mempalace_mcp.vectors import profiles
from mempalace_mcp.worker.background import NICENESS, Background
from mempalace_mcp.worker.runner import Runner

if TYPE_CHECKING:
    from mempalace_mcp.vectors.engine import Engine

log = logging.getLogger(__name__)

_POLL = 0.5
# Writes come in bursts. Letting one finish keeps the write lock free for it.
_GATHER = 0.15
_MOST_GATHERS = 12
# Importing Chroma takes a second, which the call that started the worker should not have to share.
_INDEX_DELAY = 2.0


class Loop:
    """Calls `step` for as long as it finds work, then waits to be woken.

    It waits `delay` seconds before the first call, and after a waking until none has come for `gather` seconds.
    """

    def __init__(self, step: Callable[[], bool], gather: float = 0.0, delay: float = 0.0) -> None:
        self.problem: str | None = None
        self.working = True
        self.worked_at = time.monotonic()
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[step, gather, delay], daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, wait: float) -> None:
        self._stopped.set()
        self._woken.set()
        self._thread.join(wait)

    def _run(self, step: Callable[[], bool], gather: float, delay: float) -> None:
        self._woken.wait(delay)
        while not self._stopped.is_set():
            self._woken.clear()
            try:
                self.working = True
                self.working, self.problem = step(), None
            except Exception as error:  # The top of a thread: report it, and try again later.
                problem = str(error) if isinstance(error, PalaceError) else f"Background work failed: {error!r}"
                if problem != self.problem:
                    log.warning("%s", problem, exc_info=not isinstance(error, PalaceError))
                self.working, self.problem = False, problem
            if self.working:
                self.worked_at = time.monotonic()
            else:
                self._woken.wait(_POLL)
                for _ in range(_MOST_GATHERS if gather else 0):
                    self._woken.clear()
                    if self._stopped.wait(gather) or not self._woken.is_set():
                        break


class Loops:
    def __init__(self, store: Store, settings: SettingsFile, with_index: bool) -> None:
        self.runner = Runner(store, settings, lambda: self.engine)
        self.with_index = with_index
        self._background = Background(store.folder, self.runner)
        self._store = store
        self._settings = settings
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._loops: list[Loop] = []

    def start(self) -> None:
        with self._lock:
            if not self._loops:
                embedding = Loop(lambda: self.engine.embed_some(), _GATHER)
                self._loops = [
                    embedding,
                    *(Loop(partial(self.runner.step, one)) for one in (jobs.URGENT, jobs.CITING, jobs.BACKGROUND)),
                    Loop(partial(self._background.step, jobs.SYNCING)),
                    Loop(partial(self._bulk, embedding)),
                    Loop(self._keep_house, _POLL),
                ]
                if self.with_index:
                    self._loops.append(Loop(self._index, _POLL, _INDEX_DELAY))

    @property
    def engine(self) -> "Engine":
        """Made on first use: a capture should not wait for numpy."""
        with self._lock:
            if self._engine is None:
                from mempalace_mcp.vectors.chroma.index import index_for
                from mempalace_mcp.vectors.engine import Engine

                index = index_for(self._store, self._settings) if self.with_index else None
                self._engine = Engine(self._store, self._settings, index)
            return self._engine

    def rank(self, search: Search) -> Ranking:
        from mempalace_mcp.search.finder import Finder

        return Finder(self._store, self.engine, search, profiles.of(self._settings().embedding)).rank()

    @property
    def idle_for(self) -> float:
        if any(loop.working for loop in self._loops) or (self._engine and self._engine.model.loading):
            return 0.0
        return time.monotonic() - max(loop.worked_at for loop in self._loops)

    @property
    def problems(self) -> list[str]:
        index = self._engine and self._engine.index
        found = [loop.problem for loop in self._loops] + [index.problem if index else None]
        return list(dict.fromkeys(filter(None, found)))

    def wake(self) -> None:
        """Wake the loops that a new memory needs: embedding, capture and citing."""
        for loop in self._loops[:3]:
            loop.wake()

    def warm(self) -> None:
        """Open the index without the usual delay, since a search is expected."""
        for loop in self._loops[-1:]:
            loop.wake()

    def stop(self) -> None:
        self._background.stop()
        for loop in self._loops:
            loop.stop(0)
        for loop in self._loops:
            loop.stop(3)
        if self._engine:
            self._engine.close()
            if self._engine.index:
                self._engine.index.close()

    def _bulk(self, embedding: Loop) -> bool:
        """Run bulk jobs. Mined memories are cited last, since being found matters more than being checked."""
        with self._store.read() as db:
            is_loading = embedding.problem is None and bool(embeddings.waiting(db, True, 1))
        return any(self._background.step(one) for one in jobs.BULK if not (is_loading and one == jobs.CITING_MINED))

    def _keep_house(self) -> bool:
        """Return False, since housekeeping is no reason for a worker to stay."""
        if sys.platform == "linux":  # Only there has a thread a priority of its own.
            with suppress(PermissionError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), NICENESS)
        if self._store.path.exists():
            self.runner.keep_house()
        return False

    def _index(self) -> bool:
        return bool(self.engine.index and self.engine.index.catch_up())
