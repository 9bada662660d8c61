"""Runs the process that files past conversations, whenever some are queued."""

import subprocess
import sys
import time

from mempalace_mcp.errors import PalaceError
from mempalace_mcp.ingest.backfill import state
from mempalace_mcp.store.database import Store

_RETRY = 30.0
_WINDOWS_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)


class Backfilling:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._child: subprocess.Popen[bytes] | None = None
        self._failure: tuple[float, str] | None = None
        self._stopped = False

    def step(self) -> bool:
        """Work off the queue. Returns False if nothing is due, or another process is at it."""
        with self._store.read() as db:
            if self._stopped or not state.due(db):
                return False
        if self._failure and time.monotonic() < self._failure[0] + _RETRY:
            raise PalaceError(self._failure[1])
        with state.claimed(self._store.folder) as is_free:
            if not is_free:
                return False
        command = [sys.executable, "-P", "-m", "mempalace_mcp.ingest.backfill", self._store.folder]
        # It ends when its stdin closes, so it never outlives this process.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, creationflags=_WINDOWS_FLAGS
        ) as child:
            self._child = child
            said = child.stdout.read().decode(errors="replace").strip() if child.stdout else ""
            child.wait()
        # A child that was killed is simply started again.
        if child.returncode > 0 and not self._stopped:
            self._failure = (time.monotonic(), f"Filing past conversations has paused: {said or 'see worker.log.'}")
        return True

    def stop(self) -> None:
        self._stopped = True
        if self._child:
            self._child.terminate()
