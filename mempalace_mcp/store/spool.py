"""Pointers to transcripts, dropped by the hook. They hold no speech, and need no database."""

import json
import os
import time
import zlib

from mempalace_mcp import home

_LONGEST_RESERVED = 40.0

# `typing` would slow the hook on every turn.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NotRequired, TypedDict

    class Pointer(TypedDict):
        """Holds what a hook saw.

        `event` is start, prompt, stop, compact or end, and `ending` is a checksum of the last message or the prompt.
        What came before `since` is not filed. A start with no `cwd` only has capture catch up.
        """

        event: str
        client: str | None
        session: str | None
        transcript: str | None
        cwd: str
        reason: str | None
        ending: int | None
        at: float
        since: NotRequired[str | None]


def drop(folder: str, pointer: "Pointer") -> None:
    home.write_private(_new_path(folder, pointer["event"]), json.dumps(pointer))


def bare_start(client: str | None) -> "Pointer":
    """Return the pointer of a start that names no session and no project."""
    nothing = {"session": None, "transcript": None, "reason": None, "ending": None}
    return {"event": "start", "client": client, "cwd": "", "at": time.time(), **nothing}  # type: ignore[typeddict-item]


def reserve(folder: str, event: str) -> str:
    """Keep a pointer's place with an empty file, while the gate decides whether it may be written."""
    home.write_private(path := _new_path(folder, event), "")
    return path


def is_reserved(path: str) -> bool:
    try:
        return not (found := os.stat(path)).st_size and 0 <= time.time() - found.st_mtime + 1 < _LONGEST_RESERVED
    except FileNotFoundError:
        return True  # It was given up a moment ago.


def _new_path(folder: str, event: str) -> str:
    os.makedirs(spool := os.path.join(folder, home.SPOOL), mode=0o700, exist_ok=True)
    return os.path.join(spool, f"{time.time_ns():020}-{os.getpid()}-{event}.json")


def waiting(folder: str) -> list[str]:
    """List the pointers' paths, oldest first."""
    spool = os.path.join(folder, home.SPOOL)
    try:
        return [os.path.join(spool, name) for name in sorted(os.listdir(spool)) if name.endswith(".json")]
    except OSError:
        return []


def job_key(pointer: "Pointer") -> str:
    return json.dumps([pointer["transcript"] or pointer["client"], pointer["event"]])


def is_of(path: str, event: str) -> bool:
    return path.endswith(f"-{event}.json")


def ending(message: str) -> int:
    """Return a checksum of how a message ends, by which capture knows that it has reached the disk."""
    return zlib.crc32("".join(message[-400:].split())[-40:].encode("utf-8", "replace"))


def report_failure(folder: str, problem: str) -> None:
    """Leave word for `status` and `doctor`; the hook itself must stay silent."""
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    home.write_private(os.path.join(folder, home.HOOK_FAILURE), f"Capture failed at {stamp}: {problem}")


def last_failure(folder: str) -> str | None:
    try:
        with open(os.path.join(folder, home.HOOK_FAILURE), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return None


def clear_failure(folder: str) -> None:
    try:
        os.unlink(os.path.join(folder, home.HOOK_FAILURE))
    except OSError:
        return
