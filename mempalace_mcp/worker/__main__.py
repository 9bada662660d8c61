"""Runs the worker, as `python -m mempalace_mcp.worker PALACE [warm]`. It is started on demand, never by hand."""

import gc
import logging
import os
import sys
import time

from filelock import FileLock, Timeout

from mempalace_mcp import YOUNG_OBJECTS, home
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import PalaceError
from mempalace_mcp.worker import link

_ELECTION_WAIT = 30.0
_LOG_LIMIT = 1 << 20


def main(folder: str, warm: bool) -> None:
    # Whatever pipes the agent left open to the hook would keep it waiting for as long as we live.
    os.closerange(3, 4096)
    os.umask(0o077)
    gc.set_threshold(YOUNG_OBJECTS)
    sys.setswitchinterval(0.0005)  # A search should not wait long behind a thread that is capturing.
    os.chdir(os.path.abspath(os.sep))
    lock = FileLock(os.path.join(folder, home.WORKER_LOCK), mode=0o600)
    if (warm and not _answers_searches(folder)) or not _elected(lock, folder, warm):
        return
    _log_to(os.path.join(folder, home.WORKER_LOG))
    from mempalace_mcp.worker.service import Service

    again = Service(folder).run(warm)
    lock.release()
    if again:
        link.start(folder)
    os._exit(0)  # Without waiting for a thread that is in a download or in the model.


def _answers_searches(folder: str) -> bool:
    try:
        return SettingsFile(folder)().worker.enabled
    except PalaceError:
        return False


def _elected(lock: FileLock, folder: str, warm: bool) -> bool:
    """Try to become the palace's one worker.

    The holder may be on its way out, so keep trying until it is known to be listening.
    """
    deadline = time.monotonic() + _ELECTION_WAIT
    while os.path.isdir(folder) and time.monotonic() < deadline:
        try:
            lock.acquire(timeout=0.1, poll_interval=0.02)
        except Timeout:
            if link.nudge(folder, link.WARM if warm else "wake"):
                return False
        else:
            return True
    return False


def _log_to(path: str) -> None:
    too_long = os.path.exists(path) and os.path.getsize(path) > _LOG_LIMIT
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if too_long else 0), 0o600)
    os.dup2(descriptor, 2)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(process)d %(message)s")


if __name__ == "__main__":
    main(sys.argv[1], link.WARM in sys.argv[2:])
