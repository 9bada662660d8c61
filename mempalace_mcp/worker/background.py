"""Runs the jobs of one priority in a child process, at low OS priority.

In a thread, such work would keep searches and captures waiting for the interpreter.
"""

import os
import subprocess
import sys
import threading
import time

from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.store import jobs
from mempalace_mcp.store.database import Store
from mempalace_mcp.worker.runner import BLAMELESS_DELAY, Runner

NICENESS = 10
_WINDOWS_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)
_CAPTURE_PATIENCE, _RETRY = 5.0, 30.0


class Background:
    def __init__(self, folder: str, runner: Runner) -> None:
        self._folder, self._runner = folder, runner
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._failure: tuple[float, str] | None = None
        self._stopped = False

    def step(self, priority: int) -> bool:
        """Have a child run all that is due. Returns False if nothing is, or another process is at it."""
        if self._stopped or not self._runner.due(priority):
            return False
        if self._failure and time.monotonic() < self._failure[0] + _RETRY:
            raise PalaceError(self._failure[1])
        with self._runner.claimed(priority) as is_free:
            if not is_free:
                return False
        command = [sys.executable, "-P", "-m", __name__, self._folder, str(priority)]
        # It ends when its stdin closes, so it never outlives this process.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, creationflags=_WINDOWS_FLAGS
        ) as child:
            self._children[priority] = child
            said = child.stdout.read().decode(errors="replace").strip() if child.stdout else ""
            child.wait()
        # A child that was killed has a negative status, and is simply started again.
        if child.returncode > 0 and not self._stopped:
            self._failure = (time.monotonic(), f"Background work has paused: {said or 'see worker.log.'}")
        return True

    def stop(self) -> None:
        self._stopped = True
        for child in list(self._children.values()):
            child.terminate()


def _work_off(store: Store, priority: int) -> None:
    runner = Runner(store, SettingsFile(store.folder))
    with runner.claimed(priority) as is_ours:
        while is_ours and runner.step(priority):
            store.make_way()
            deadline = time.monotonic() + _CAPTURE_PATIENCE
            while runner.due(jobs.URGENT) and time.monotonic() < deadline:
                time.sleep(0.05)
            with store.read() as db:
                is_put_off = not jobs.due(db, priority) and jobs.waiting(db, priority)
            if is_put_off:  # Waiting for it costs less than starting another child.
                time.sleep(BLAMELESS_DELAY)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform != "win32":
        os.nice(NICENESS)
    try:
        _work_off(Store(sys.argv[1]), int(sys.argv[2]))
    except PalaceError as error:
        print(ascii(str(error))[1:-1], flush=True)
        sys.exit(1)
