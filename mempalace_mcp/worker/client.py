"""Calls the worker over its socket."""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from mempalace_mcp import errors
from mempalace_mcp.errors import PalaceError, WorkerUnavailable
from mempalace_mcp.search.findings import Ranking, Search
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.vectors.protocol import Nearest
from mempalace_mcp.worker import link

_START_WAIT = 15.0
# A worker at work sends a blank line every second, so this much silence means that it is stuck.
_SILENCE = 5.0
_ANSWER_WAIT = 45.0
_MOMENT = 0.6
_ATTEMPTS = 3
_RESTART_GAP = 2.0


class WorkerClient:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._child: threading.Thread | None = None
        self._started_at = -_RESTART_GAP

    def nearest(self, text: str, scope: Scope, count: int, is_query: bool = True) -> Nearest:
        return Nearest(**self.call("nearest", text=text, scope=vars(scope), count=count, is_query=is_query))

    def rank(self, search: Search) -> Ranking:
        return Ranking.unpacked(**self.call("rank", **search.packed()))

    def vector(self, text: str) -> list[float]:
        return list(self.call("vector", text=text))

    def wake(self) -> None:
        if not link.nudge(self._folder) and time.monotonic() > self._started_at + _RESTART_GAP:
            self._start()

    def health(self) -> dict[str, Any] | None:
        """Return what a running worker says of itself. It starts none."""
        try:
            result: dict[str, Any] | None = self._exchange("health", {}, 1.0).get("result")
        except OSError:
            return None
        return result

    def call(self, op: str, **arguments: object) -> Any:
        """Ask the worker, starting one if none is running or the running one is older than we are."""
        deadline = time.monotonic() + _START_WAIT
        starts = 0
        _check_sockets()
        while time.monotonic() < deadline:
            try:
                reply = self._exchange(op, arguments, _SILENCE)
            except (FileNotFoundError, ConnectionError):
                if not (self._child and self._child.is_alive()):
                    if (starts := starts + 1) > _ATTEMPTS:
                        break
                    self._start()
                time.sleep(0.02)
                continue
            except OSError as error:
                raise WorkerUnavailable(f"The worker cannot be reached: {error}.") from error
            if "error" in reply:
                kind = getattr(errors, reply["error"], PalaceError)
                raise kind(reply["message"])
            if "result" in reply:
                return reply["result"]
            time.sleep(0.05)  # The worker is older, and is leaving so that we can start a newer one.
        raise WorkerUnavailable("The worker does not start or keeps stopping. See worker.log in the palace.")

    def _exchange(self, op: str, arguments: dict[str, object], silence: float) -> dict[str, Any]:
        deadline = time.monotonic() + _ANSWER_WAIT
        connection, token, _ = link.connect(self._folder, silence)
        try:
            connection.sendall(link.request(token, op, arguments))
            received = b""
            while not received.endswith(b"}\n"):
                if not (block := connection.recv(1 << 18)):
                    raise ConnectionResetError("The worker ended in mid-answer")
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                received += block
        finally:
            connection.close()
        reply: dict[str, Any] = json.loads(received)
        return reply

    def _start(self) -> None:
        self._started_at = time.monotonic()
        try:
            pid = link.start(self._folder)
        except OSError as error:
            raise WorkerUnavailable(f"The worker cannot be started: {error}.") from error
        self._child = threading.Thread(target=_reap, args=[pid], daemon=True)
        self._child.start()


class RunningWorker(WorkerClient):
    """Asks a worker only if one is up, for a caller that cannot wait. Otherwise a search goes by keyword."""

    def rank(self, search: Search) -> Ranking:
        try:
            return Ranking.unpacked(**self._exchange("rank", search.packed(), _MOMENT)["result"])
        except (OSError, KeyError):
            from mempalace_mcp.search.finder import Finder

            return Finder(Store(self._folder, read_wait=0.2), None, search).rank()


def _check_sockets() -> None:
    """Fail early if sockets are denied.

    In a sandbox that denies sockets, a worker that we started could not listen either.
    """
    try:
        socket.socket(getattr(socket, "AF_UNIX", socket.AF_INET)).close()
    except OSError as error:
        raise WorkerUnavailable(f"Sockets are not allowed here: {error}.") from error


def _reap(pid: int) -> None:
    if os.name == "nt":
        time.sleep(_START_WAIT / _ATTEMPTS)  # Windows waits by handle, and leaves no zombies.
        return
    with suppress(OSError):
        os.waitpid(pid, 0)
