"""Remembers what each session has been told. It uses empty files, so that a hint never waits for the database."""

import os
import time
import zlib

from mempalace_mcp import home

_KEPT_SECONDS = 14 * 86_400


class Told:
    def __init__(self, folder: str, session: str | None) -> None:
        self._top = os.path.join(folder, home.TOLD)
        self._folder = os.path.join(self._top, checksum(session or ""))

    def count(self, kind: str) -> int:
        return sum(name.startswith(kind) for name in os.listdir(self._folder)) if os.path.isdir(self._folder) else 0

    def add(self, kind: str, item: str) -> bool:
        """Note an item, and return False if it was noted already. A read-only palace notes nothing."""
        try:
            self._create(os.path.join(self._folder, f"{kind}-{checksum(item)}"))
        except OSError as error:
            return not isinstance(error, FileExistsError)
        return True

    def marks(self, kind: str) -> set[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return {name.removeprefix(kind) for name in names if name.startswith(kind)}

    def change(self, kind: str, old: set[str], new: set[str]) -> bool:
        """Add and remove marks, which are fit to be files' names. Returns False if that could not be done."""
        for mark in old ^ new:
            path = os.path.join(self._folder, kind + mark)
            try:
                self._create(path) if mark in new else os.unlink(path)
            except OSError:
                # A call that runs at the same time may have got there first.
                if os.path.exists(path) != (mark in new):
                    return False
        return True

    def forget_old_sessions(self) -> None:
        try:
            old = [one.path for one in os.scandir(self._top) if one.stat().st_mtime < time.time() - _KEPT_SECONDS]
        except OSError:
            return
        for path in old:
            import shutil

            shutil.rmtree(path, ignore_errors=True)

    def _create(self, path: str) -> None:
        os.makedirs(self._top, mode=0o700, exist_ok=True)
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def checksum(text: str) -> str:
    data = text.encode("utf-8", "replace")
    return f"{zlib.crc32(data):08x}{zlib.adler32(data):08x}"
