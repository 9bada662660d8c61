"""Runs an elected worker, which answers, works, and leaves when idle or when the last window has closed."""

import logging
import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any

from mempalace_mcp import __version__, home
from mempalace_mcp.config import SettingsFile, Worker
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.search.findings import Search
from mempalace_mcp.store import jobs, spool
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.worker import link, windows
from mempalace_mcp.worker.listener import Listener
from mempalace_mcp.worker.loops import Loops
from mempalace_mcp.worker.speaker import Speaker

log = logging.getLogger(__name__)

_TICK = 0.25
# A worker with no socket only does what a hook queued, so it leaves after this many idle seconds.
_ERRAND_IDLE = 1.0
_JOB_PATIENCE = 300.0


class Service:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._store = Store(folder)
        self._settings = SettingsFile(folder)
        self._claim = self._lock_file()
        self._loops = Loops(self._store, self._settings, with_index=self._options().enabled)
        self._leaving = threading.Event()
        self._asked_at = time.monotonic()
        # A window has closed, and nobody has searched or typed since.
        self._dismissed = self._loops.runner.session_ended
        self._open_windows = 0

    def run(self, warm: bool = False) -> bool:
        """Returns whether a successor is needed, for work that arrived as we left."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._leaving.set())
        listener = None
        self._count_windows()
        if self._options().enabled:
            try:
                listener = Listener(self._folder, self._answer, self._leaving.set)
            except OSError as error:
                log.warning("Working without a socket: %s", error)
                self._loops.with_index = False
        self._loops.start()
        if warm:
            self._answer(link.WARM, {})
        while not self._leaving.wait(_TICK) and not self._is_idle(listener):
            if self._lock_file() != self._claim:
                if listener:
                    listener.close(remove_files=False)
                return False  # The palace was removed. To touch it now would bring it back.
            if listener:
                listener.beat()
            self._count_windows()
        if listener:
            listener.close(remove_files=True)
        stuck = bool(self._loops.problems)
        with suppress(PalaceError):
            self._loops.stop()
        self._store.close()
        return not self._leaving.is_set() and not stuck and bool(spool.waiting(self._folder))

    def _answer(self, op: str, arguments: dict[str, Any]) -> object:
        if op == "health":
            index = self._loops.engine.index
            return {
                "pid": os.getpid(),
                "version": __version__,
                "indexed": index.size if index and index.is_open else 0,
                "problems": self._loops.problems,
            }
        self._asked_at = time.monotonic()
        if op != "wake":
            self._dismissed.clear()
        if op == link.WARM:
            self._loops.warm()
        if op == link.BRIEF:
            # In another time zone than the hook's, "today" would be wrong.
            if arguments["zone"] != time.localtime().tm_gmtoff:
                return None
            speaker = Speaker(self._folder, arguments["cwd"], arguments["session"])
            said = speaker.at_start(arguments["is_compacted"], arguments.get("client"))
            return [said.text, said.message]
        if op == "nearest":
            return self._loops.engine.nearest(scope=Scope(**arguments.pop("scope")), **arguments)
        if op == "vector":
            return self._loops.engine.vector(**arguments)
        if op == "rank":
            return self._loops.rank(Search.unpacked(**arguments))
        self._loops.wake()
        return True

    def _count_windows(self) -> None:
        self._open_windows, closed = windows.sweep(self._folder)
        if closed:
            self._dismissed.set()

    def _is_idle(self, listener: Listener | None) -> bool:
        options = self._options()
        limit = options.idle_seconds if listener and options.enabled else _ERRAND_IDLE
        if self._dismissed.is_set() and not self._open_windows:
            limit = min(limit, _ERRAND_IDLE)
        idle = min(self._loops.idle_for, time.monotonic() - self._asked_at)
        if idle <= limit or (listener and listener.busy):
            return False
        with suppress(PalaceError), self._store.read() as db:
            return not jobs.waiting(db) or idle > _JOB_PATIENCE
        return True

    def _options(self) -> Worker:
        try:
            return self._settings().worker
        except PalaceError:
            return Worker(idle_seconds=_ERRAND_IDLE)

    def _lock_file(self) -> int | None:
        try:
            return os.stat(os.path.join(self._folder, home.WORKER_LOCK)).st_ino
        except OSError:
            return None
