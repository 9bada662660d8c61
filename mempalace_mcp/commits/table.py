"""Keeps the commits that were read from git.

`clone` is a hash of the repository that it was read from, `at` is when it was written, and `landed_at` when it was
committed. `is_own` says that the person wrote it. A commit that may not be shown keeps its row with no text, so that
it is not read again. A deleted row's words stay in the index until that is rebuilt, and lead nowhere.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from mempalace_mcp.store import fulltext
from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.scope import each

PREFIX = "commit_"
# In the trunk, on another branch, or on a branch that was deleted.
MERGED, COMMITTED, GONE = "merged", "committed", "gone"
_ID_LENGTH = 12
_NUMBERED = re.compile(r"(?: \(#\d+\)){1,3}$")
_NAMED = re.compile(rf"(?:{PREFIX})?([0-9a-f]{{7,64}})")


@dataclass(frozen=True)
class Commit:
    n: int | None
    sha: str
    wing: int
    clone: str
    state: str
    branch: str
    at: str
    landed_at: str
    is_own: bool
    author: str
    message: str
    # One on each line.
    paths: str

    @property
    def id(self) -> str:
        return PREFIX + self.sha[:_ID_LENGTH]

    @cached_property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    def lists(self, subjects: Iterable[str]) -> bool:
        """Say whether it has one of these subjects, or lists one as a squash does."""
        held = {one for one in subjects if one and one in self.message}
        return bool(held) and not held.isdisjoint(map(as_subject, self.message.split("\n")))

    @property
    def is_merge(self) -> bool:
        return not self.paths and self.message.startswith("Merge")

    def is_called(self, name: str) -> bool:
        return self.sha.startswith(name.lower().removeprefix(PREFIX))

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(self.paths.splitlines())


def select(db: Connection, condition: str, *parameters: object) -> list[Commit]:
    return [Commit(*row) for row in db.execute(f"SELECT * FROM commits WHERE {condition}", parameters)]


def with_hash(db: Connection, named: str) -> list[Commit]:
    """Return the commits that an id, a hash or the start of one names, in any wing."""
    found = _NAMED.fullmatch(named.lower())
    return select(db, "sha >= ?1 AND sha < ?1 || 'g'", found[1]) if found else []


def add(db: Connection, found: Sequence[Commit]) -> None:
    """Save the commits that no other process has saved meanwhile."""
    new = [one for one in found if not select(db, "sha = ? AND wing = ?", one.sha, one.wing)]
    numbers = [insert(db, "commits", **asdict(one) | {"n": None}) for one in new]
    for number, one in zip(numbers, new, strict=True):
        fulltext.add_commit(db, number, one.message)


def move(db: Connection, number: int, clone: str, state: str) -> None:
    db.execute("UPDATE commits SET clone = ?, state = ? WHERE n = ?", [clone, state, number])


def withhold(db: Connection, numbers: Iterable[int | None]) -> int:
    blank = "UPDATE commits SET branch = '', author = '', message = '', paths = ''"
    return db.execute(f"{blank} WHERE n IN (SELECT value FROM json_each(?))", [each(numbers)]).rowcount


def erase(db: Connection, numbers: Iterable[int | None]) -> None:
    db.execute("DELETE FROM commits WHERE n IN (SELECT value FROM json_each(?))", [each(numbers)])


def erase_clone(db: Connection, wing: int, clone: str) -> None:
    db.execute("DELETE FROM commits WHERE wing = ? AND clone = ?", [wing, clone])
    db.execute("DELETE FROM commit_reads WHERE wing = ? AND clone = ?", [wing, clone])


def last_read(db: Connection, wing: int, clone: str) -> tuple[str, str] | None:
    row = db.execute("SELECT settings, stamp FROM commit_reads WHERE wing = ? AND clone = ?", [wing, clone]).fetchone()
    return (row[0], row[1]) if row else None


def note_read(db: Connection, wing: int, clone: str, settings: str, stamp: str) -> None:
    db.execute("INSERT OR REPLACE INTO commit_reads VALUES (?, ?, ?, ?)", [wing, clone, settings, stamp])


def expect_reading(db: Connection) -> None:
    db.execute("UPDATE commit_reads SET stamp = ''")


def as_subject(line: str) -> str:
    """Return a line without what a squash or a forge adds to a subject: a bullet, or a pull request's number."""
    line = line.strip().removeprefix("* ")
    return _NUMBERED.sub("", line) if line.endswith(")") else line


def unwrapped(text: str) -> str:
    """Join the lines that were broken only to fit git's margin."""
    return re.sub(r"(?<=[^\n]{40})\n[ \t]*(?![-*\s]|\d+\. |$)", " ", text)
