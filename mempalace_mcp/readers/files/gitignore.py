"""Asks git which of a project's files and folders it ignores."""

import os
import tempfile
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from mempalace_mcp import decoding, git
from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers.files import filters

_WAIT = 120.0
# A file that was committed before it was listed is left out too.
_LIST = ("ls-files", "-z", "--cached", "--others", "--ignored", "--directory")


class GitFailed(SourceError):
    """Git is missing, or gave no answer."""


@dataclass(frozen=True)
class Ignored:
    """Holds what git ignores in a folder and below it."""

    paths: frozenset[str] = frozenset()
    # Git was asked about this folder or one above it, so the answer covers the .gitignore files below.
    is_asked: bool = False

    def __contains__(self, path: Path) -> bool:
        return _spelled(path) in self.paths

    def within(self, folder: Path) -> "Ignored":
        """Return what is ignored once the walk enters this folder.

        Raises GitFailed or OSError if that cannot be told, since the folder's private files would then be mined.
        """
        file = folder / ".gitignore"
        rules = _read(file)
        found = self
        if os.path.exists(folder / ".git"):
            found = Ignored(_in_repository(folder), True)
        elif rules and not self.is_asked:
            found = Ignored(_by_rules(folder, b""), True)
        # Git would not follow a link or read UTF-16, which PowerShell writes, but the person meant those rules too.
        if rules and (file.is_symlink() or b"\0" in rules or b"\r" in rules.replace(b"\r\n", b"")):
            return Ignored(found.paths | _by_rules(folder, decoding.plain_text(rules).encode()), True)
        return found


def _in_repository(top: Path) -> frozenset[str]:
    if (listed := _list(top, *_LIST, "--exclude-standard")) is not None:
        return listed
    # Git refuses a repository that is damaged or is another user's. Its rules hold without its settings and index.
    return _by_rules(top, _read(top / ".git/info/exclude"), "--exclude-standard")


def _by_rules(folder: Path, more_rules: bytes, which: str = "--exclude-per-directory=.gitignore") -> frozenset[str]:
    """Ask about a folder as if it were the working tree of an empty repository, which is made in a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("objects", "refs"):
            Path(scratch, name).mkdir()
        Path(scratch, "HEAD").write_bytes(b"ref: refs/heads/main\n")
        Path(scratch, "rules").write_bytes(more_rules)
        listed = _list(folder, f"--git-dir={scratch}", *_LIST, which, f"--exclude-from={scratch}/rules")
    if listed is None:
        raise GitFailed(
            f"Cannot tell which files in {folder} are ignored, since git is missing or failed. "
            "Install git, or mine with --no-gitignore to read the ignored files too."
        )
    return listed


def _list(folder: Path, *arguments: str) -> frozenset[str] | None:
    try:
        listed = os.fsdecode(git.read(folder, "--work-tree=.", *arguments, wait=_WAIT))
    except git.Unreadable:
        return None
    paths = {folder / name for name in listed.split("\0") if name}
    # Git also lists a folder that merely holds nothing but ignored files, and then lists those as well.
    holders = {parent for path in paths for parent in path.parents}
    return frozenset(map(_spelled, paths - holders))


def _read(file: Path) -> bytes:
    if not os.path.isfile(file):
        return b""
    with file.open("rb") as opened:
        return opened.read(filters.MAX_FILE)


def _spelled(path: Path) -> str:
    # On macOS, git composes the accents that the file system may keep apart.
    return unicodedata.normalize("NFC", str(path))
