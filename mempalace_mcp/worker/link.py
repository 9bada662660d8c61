"""Finds, wakes and starts the worker. It is on the hook's path, so it imports next to nothing."""

import _socket
import json
import os
import sys
import time

from mempalace_mcp import __version__, home

PROTOCOL = 2
# Asks a worker to get ready for a search, as a request or as an argument to a new one.
WARM = "warm"
BRIEF = "brief"
# A worker at work sends a blank line every second.
_SILENCE = 1.5

# The worker multiplies small matrices on threads of its own, so a BLAS thread pool would only waste CPU.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def numbers(version: str) -> list[int]:
    """Return a version's first three numbers, by which versions compare. A text with none is older than any."""
    return [int(part) for part in "".join(c if c.isdigit() else " " for c in version).split()[:3]]


def connect(folder: str, timeout: float) -> tuple[_socket.socket, str, str]:
    """Return a connection to the worker, the token that requests must carry, and its version. Raises OSError."""
    try:
        with open(os.path.join(folder, home.WORKER_CARD), "rb") as file:
            card = json.loads(file.read())
        address, token = card["address"], card["token"]
        if card["palace"] != folder:
            raise ValueError("the card was copied along with the palace")
    except (ValueError, KeyError, TypeError) as error:
        raise ConnectionRefusedError(f"The worker's card is unusable: {error}") from error
    on_disk = isinstance(address, str)
    connection = _socket.socket(_socket.AF_UNIX if on_disk else _socket.AF_INET)
    try:
        connection.settimeout(timeout)
        connection.connect(address if on_disk else ("127.0.0.1", address))
    except OSError:
        connection.close()
        raise
    return connection, token, str(card.get("version"))


def request(token: str, op: str, arguments: dict[str, object]) -> bytes:
    message = {"token": token, "version": __version__, "protocol": PROTOCOL, "op": op, "arguments": arguments}
    return json.dumps(message).encode() + b"\n"


def nudge(folder: str, op: str = "wake") -> bool:
    """Tell the worker that there is work, without waiting for an answer.

    Returns False if a worker must be started: none is listening, or an older one is, which leaves when it hears us.
    """
    try:
        connection, token, version = connect(folder, 0.2)
        try:
            connection.sendall(request(token, op, {}))
        finally:
            connection.close()
    except OSError:
        return False
    return numbers(version) >= numbers(__version__)


def briefing(folder: str, cwd: str, session: str | None, is_compacted: bool, client: str) -> list[str] | None:
    """Return a briefing and its line for the user from a running worker of this version, or None if it gives none."""
    asked: dict[str, object] = {
        "cwd": cwd,
        "session": session,
        "is_compacted": is_compacted,
        "client": client,
        "zone": time.localtime().tm_gmtoff,
    }
    try:
        connection, token, version = connect(folder, _SILENCE)
        try:
            if version != __version__:
                return None
            connection.sendall(request(token, BRIEF, asked))
            received = b""
            while not received.endswith(b"}\n") and (block := connection.recv(1 << 16)):
                received += block
        finally:
            connection.close()
        result = json.loads(received).get("result")
    except (OSError, ValueError):
        return None
    return result if isinstance(result, list) else None


def expect_search(folder: str) -> None:
    """Have a worker load the model and the index, without waiting for it. If that fails, the search starts one."""
    if os.access(os.path.join(folder, home.DATABASE), os.W_OK) and not nudge(folder, WARM):
        try:
            start(folder, WARM)
        except OSError:
            return


def start(folder: str, *arguments: str) -> int:
    """Start a worker that shares no stream and no session with us, and return its process id."""
    # -P: a module in the user's project must not shadow one of ours.
    command = [sys.executable, "-P", "-m", "mempalace_mcp.worker", folder, *arguments]
    environment = _ENVIRONMENT | dict(os.environ)
    if sys.platform == "linux":
        streams = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
        return os.posix_spawn(command[0], command, environment, file_actions=streams, setsid=True)
    else:  # noqa: RET505 - mypy skips only a branch for another platform, not code after it
        import subprocess

        detached = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        null = subprocess.DEVNULL
        return subprocess.Popen(
            command,
            stdin=null,
            stdout=null,
            stderr=null,
            env=environment,
            start_new_session=True,
            creationflags=detached,
        ).pid
