"""Reads a repository's files, now or at a commit. It writes nothing, follows no link, and runs no program but git.

Git is never asked to compare the working tree with anything, since that runs the repository's filters.
"""

import json
import os
import re
import stat
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby

from mempalace_mcp import git
from mempalace_mcp.git import Unreadable

_LARGEST = 2 << 20
_WAIT = 60.0
# The reparse tag of a junction, which is a link to a folder on Windows.
_JUNCTION = 0xA0000003
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\:\ud800-\udfff]|(?:^|/)(?:\.{0,2}|(?i:\.git))(?:/|$)")
_PROBES = 8
_GREP = "grep -I -z --no-color --no-textconv --no-line-number --no-column --no-recurse-submodules"
_BULKY = [f":!*.{suffix}" for suffix in ("min.js", "map", "svg", "lock", "csv", "ipynb", "po")]

Stamp = tuple[int, ...] | None


@lru_cache(maxsize=64)  # A search gives each file's lines together.
def is_inside(path: str) -> bool:
    return len(path) <= 500 and not _UNSAFE.search(path)


def digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


class Tree(ABC):
    def __init__(self, top: str, deadline: float | None = None) -> None:
        self.top = top
        self.deadline = deadline
        self._probed: dict[str, bool] = {}

    @cached_property
    def files(self) -> frozenset[str]:
        """Return the paths of the files, without what git ignores, which differs from machine to machine."""
        return self._files_at()

    def has(self, path: str) -> bool:
        """Say whether it is one of the files. The first few are asked for singly, which spares listing them all."""
        if "files" in vars(self) or len(self._probed) >= _PROBES:
            return path in self.files
        if path not in self._probed:
            self._probed[path] = is_inside(path) and path in self._files_at(f":(literal){path}")
        return self._probed[path]

    @abstractmethod
    def _files_at(self, *pathspecs: str) -> frozenset[str]:
        """List the files that match, or all of them."""

    @abstractmethod
    def read(self, path: str) -> str | None:
        """Return a file's text, or None if there is no such file. Raises Unreadable."""

    @abstractmethod
    def lines_with(self, words: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield the path and the line wherever one of the words or phrases stands, and perhaps some more."""

    def version(self, path: str) -> str | None:
        """Return what tells a file's text from its text at other commits, or None for the working tree."""
        return None

    def mind_the_time(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise Unreadable

    def _grep(self, words: Sequence[str], where: str, prefix: str = "") -> Iterator[tuple[str, str]]:
        def search(*patterns: str) -> bytes:
            return self._git(*_GREP.split(), *patterns, where, "--", ".", *_BULKY, allowed=(1,))

        try:
            # Git reads the text once for each pattern, so one pattern for all the words is far faster.
            found = search("-P", "-e", rf"(?:(?<![A-Za-z0-9_])|(?<=\\[nt])){_any_of(words)}(?![A-Za-z0-9_])")
        except Unreadable:  # Some builds of git lack -P.
            found = search("-F", *(part for word in words for part in ("-e", word)))
        for record in found.split(b"\n"):
            path, _, line = record.partition(b"\0")
            if is_inside(name := os.fsdecode(path).removeprefix(prefix)):
                yield name, line[:1000].decode(errors="replace")

    def _git(self, *arguments: str, allowed: Sequence[int] = ()) -> bytes:
        wait = _WAIT if self.deadline is None else self.deadline - time.monotonic()
        if wait <= 0:
            raise Unreadable
        return git.read(self.top, f"--work-tree={self.top}", *arguments, wait=wait, allowed=allowed)


class Commit(Tree):
    def __init__(self, top: str, commit: str, deadline: float | None = None) -> None:
        super().__init__(top, deadline)
        self.id = commit
        self._blobs: dict[str, str] = {}

    def _files_at(self, *pathspecs: str) -> frozenset[str]:
        entries = os.fsdecode(self._git("ls-tree", "-r", "-z", self.id, "--", *pathspecs)).split("\0")
        parts = (entry.partition("\t") for entry in entries if entry.startswith("100"))
        blobs = {path: about.rpartition(" ")[2] for about, _, path in parts if is_inside(path)}
        self._blobs |= blobs
        return frozenset(blobs)

    def version(self, path: str) -> str:
        return self._blobs[path] if self.has(path) else ""

    def read(self, path: str) -> str | None:
        return _text(self._git("cat-file", "blob", f"{self.id}:{path}")) if self.has(path) else None

    def lines_with(self, words: Sequence[str]) -> Iterator[tuple[str, str]]:
        return self._grep(words, self.id, f"{self.id}:")


class WorkingTree(Tree):
    def _files_at(self, *pathspecs: str) -> frozenset[str]:
        listing = self._git(
            "ls-files", "-z", "-t", "--cached", "--deleted", "--others", "--exclude-standard", "--", *pathspecs
        )
        listed = {entry[2:]: entry[:1] for entry in os.fsdecode(listing).split("\0")}
        return frozenset(path for path, state in listed.items() if state != "R" and is_inside(path))

    @cached_property
    def is_sparse(self) -> bool:
        """Say whether some of the code is not checked out, so that not finding a thing proves nothing."""
        entries = os.fsdecode(self._git("ls-files", "-z", "-t", "--cached")).split("\0")
        return any(one.startswith("S") and is_inside(one[2:]) and self.status(one[2:]) is None for one in entries)

    def status(self, path: str) -> os.stat_result | None:
        """Return a path's status, or None if it is not there. Raises Unreadable at a link, wherever that leads."""
        if not is_inside(path):
            raise Unreadable
        reached, found = self.top, None
        for part in path.split("/"):
            reached = f"{reached}/{part}"
            try:
                found = os.lstat(reached)
            except (FileNotFoundError, NotADirectoryError):
                return None
            except (OSError, ValueError) as error:
                raise Unreadable from error
            if stat.S_ISLNK(found.st_mode) or getattr(found, "st_reparse_tag", None) == _JUNCTION:
                raise Unreadable
        return found

    def holds_files(self, folder: str) -> bool:
        """Say whether a folder still has files. One that is left with nothing but caches is as good as gone."""
        try:
            with os.scandir(f"{self.top}/{folder}") as entries:
                if any(entry.is_file(follow_symlinks=False) and entry.name[0] != "." for entry in entries):
                    return True
        except OSError:
            return False
        return any(path.startswith(f"{folder}/") for path in self.files)

    def stamp(self, path: str) -> Stamp:
        """Return a stamp that changes whenever the file does. The first number is when it last did."""
        try:
            found = self.status(path)
        except Unreadable:
            return (0,)
        return found and (found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino)

    def changed_at(self, path: str) -> float:
        """Return when a path last changed. For a missing file, its folder tells."""
        while path and self.stamp(path) is None:
            path = path.rpartition("/")[0]
        stamp = self.stamp(path) if path else (os.stat(self.top).st_ctime_ns,)
        return stamp[0] / 1e9 if stamp else time.time()

    @cached_property
    def last_change(self) -> float:
        """Return when anything last changed in the folders that hold the files."""
        latest = os.stat(self.top).st_ctime
        for folder in {"", *(path.rpartition("/")[0] for path in self.files)}:
            try:
                if folder and not self.status(folder):
                    return time.time()
                with os.scandir(f"{self.top}/{folder}") as entries:
                    times = [entry.stat(follow_symlinks=False).st_ctime for entry in entries if entry.name != ".git"]
            except (OSError, Unreadable):
                return time.time()
            latest = max([latest, self.changed_at(folder), *times])
        return latest

    def read(self, path: str) -> str | None:
        found = self.status(path)
        if found is None or stat.S_ISDIR(found.st_mode):
            return None
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST:
            raise Unreadable
        try:
            flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
            with open(f"{self.top}/{path}", "rb", opener=lambda name, usual: os.open(name, usual | flags)) as file:
                return _text(file.read(_LARGEST + 1))
        except OSError as error:
            raise Unreadable from error

    def lines_with(self, words: Sequence[str]) -> Iterator[tuple[str, str]]:
        return self._grep(words, "--untracked")

    def commit_before(self, moment: float | None = None) -> Commit | None:
        """Return the last commit on this branch by that moment, or its latest."""
        limit = [] if moment is None else [f"--min-age={max(int(moment), 1)}"]
        found = self._git("rev-list", "-1", "--first-parent", "--ignore-missing", *limit, "HEAD", "--").decode().strip()
        return Commit(self.top, found, self.deadline) if found else None


def _any_of(words: Sequence[str], depth: int = 3) -> str:
    """Return a pattern for any of the words, grouped by their first letters so that few are tried at each place."""
    if not depth or len(words) == 1:
        return f"(?:{'|'.join(map(re.escape, words))})"
    groups = groupby(sorted(words), key=lambda word: word[:1])
    return f"(?:{'|'.join(re.escape(first) + _any_of([one[1:] for one in rest], depth - 1) for first, rest in groups)})"


def _text(data: bytes) -> str:
    if len(data) > _LARGEST:
        raise Unreadable
    # No code page is guessed: an edit elsewhere in the file could change the guess, and so a cited value.
    return data.decode(json.detect_encoding(data), errors="replace")
