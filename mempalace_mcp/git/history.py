"""Reads commits from a working tree's repository. It writes nothing, and runs no program but git.

Only a hash or a checked name reaches git as a revision, and a path goes after "--", to be taken literally.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import cached_property
from itertools import islice, takewhile

from mempalace_mcp import git
from mempalace_mcp.derive.speech.commit_messages import without_trailers
from mempalace_mcp.text import validate
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.secrets import redact

REVISION = re.compile(r"(?:[0-9a-fA-F]{7,64}|HEAD)(?:[~^]\d{0,4}){0,4}")
_FORMAT = "--format=@%H %at %ct %P%x00%aN%x00%aE%x00%B"
_RECENT_AUTHORS = 2000
# The repository's settings could change the output, or name a program to run.
_PLAINLY = ("--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-notes", "--no-color", "--encoding=UTF-8")
_BOT = re.compile(r"(?i)\[bot\]|(?:^|[\s_-])bot(?:@|$)")
_LAST_SECOND = 250_000_000_000
_SUBJECT, _MESSAGE = 200, 20_000
_RECENT_MOVES, _CONTEXT = 200, 10
_MOST_CHANGED_LINES, _MOST_DELETIONS = 2000, 2000


@dataclass(frozen=True)
class GitCommit:
    sha: str
    authored: datetime
    committed: datetime
    is_merge: bool
    # The author's name and address, as the mailmap gives them, in lower case.
    author: frozenset[str]
    raw_message: str
    paths: tuple[str, ...]
    added: frozenset[str]
    # A shallow clone lacks its parent, so what it changed is unknown, and it has no paths.
    is_cut: bool = False
    # The author's name, as it is spelt.
    name: str = ""

    @cached_property
    def message(self) -> str:
        """Return the message without secrets or trailers. Nothing else reads the raw one."""
        return without_trailers(redact(self.raw_message[:_MESSAGE]).text)

    @cached_property
    def subject(self) -> str:
        return shorten(self.message.partition("\n")[0], _SUBJECT)

    @property
    def is_by_a_bot(self) -> bool:
        return any(map(_BOT.search, self.author))


class Repository:
    """Reads one repository's history. Its methods raise Unreadable if one git command takes over `wait` seconds."""

    def __init__(self, tree: str, wait: float = 5.0) -> None:
        self.tree, self._wait = tree, wait

    def head(self) -> str | None:
        """Return the commit that is checked out. Git is started only if the usual files do not say."""
        return git.head(self.tree) or self.resolve("HEAD")

    def resolve(self, revision: str) -> str | None:
        if not REVISION.fullmatch(revision):
            return None
        return self._git("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}", allowed=(1, 128)).strip() or None

    def branches(self) -> dict[str, str]:
        listed = self._git("for-each-ref", "--sort=-committerdate", "--format=%(objectname) %(refname)", "refs/heads")
        return {line.partition(" refs/heads/")[2]: line.partition(" ")[0] for line in listed.split("\n") if line}

    def trunk_tips(self, trunk: str) -> list[str]:
        """Return the trunk's tips. Another remote's branch of that name may be a fork's, or another project's."""
        shape, patterns = "--format=%(refname) %(objectname) %(upstream)", ("refs/heads/", "refs/remotes/*/")
        listed = self._git("for-each-ref", shape, *(start + trunk for start in patterns))
        rows = [row for line in listed.splitlines() if (row := line.split(" "))[0].endswith(f"/{trunk}")]
        own = {start + trunk for start in ("refs/heads/", "refs/remotes/origin/", "refs/remotes/upstream/")}
        own |= {followed for _, _, followed in rows}
        return list(dict.fromkeys([tip for ref, tip, _ in rows if ref in own] or [tip for _, tip, _ in rows]))

    @cached_property
    def person(self) -> frozenset[str]:
        """Return the names and addresses that commits are made under here: by the settings, and of late."""
        settings = [self._git("config", "--get", f"user.{name}", allowed=(1,)) for name in ("name", "email")]
        contact = "{} <{}>".format(*map(str.strip, settings))
        settings += re.split(r"[<>]", self._git("check-mailmap", "--", contact, allowed=(128,)))
        moves = self._git(
            "log", *_PLAINLY, "-g", f"-n{_RECENT_MOVES}", "--format=%aN%x00%aE%x00%gs", "HEAD", "--", allowed=(128,)
        )
        # An amended, picked or rebased commit may be someone else's, and so may one commit made with --author.
        made = [one.split("\0")[:2] for one in moves.split("\n") if re.search(r"\0commit(?: \(initial\))?: ", one)]
        usual = [name for one in made[:20] if made[:20].count(one) * 2 >= len(made[:20]) for name in one]
        names = frozenset(filter(None, (name.strip().lower() for name in (*settings, *usual))))
        if not names or usual:
            return names
        # A name that is on no recent commit tells none apart, and then only files and times can.
        authors = self._git("log", *_PLAINLY, f"-n{_RECENT_AUTHORS}", "--format=%aN%n%aE", "HEAD", "--", allowed=(128,))
        return names if names & set(authors.lower().split("\n")) else frozenset()

    def commit(self, sha: str) -> GitCommit:
        return self._log(["-n1", "--no-renames", sha])[0]

    def since(
        self, tips: Sequence[str], start: datetime, most: int, authors: frozenset[str] = frozenset()
    ) -> list[GitCommit]:
        """Return the latest commits that were committed since then, without merges. Git stops walking there."""
        by = [f"--author={name}" for name in sorted(authors)]
        return self._since(start, most, "--no-merges", "--use-mailmap", "-F", "-i", *by, *tips)

    def _since(self, start: datetime, most: int, *options: str) -> list[GitCommit]:
        return self._log([f"-n{most}", _after(start), "--no-renames", *options])

    def first_authored(self, tips: Sequence[str], seen: Sequence[str], start: datetime, most: int) -> datetime | None:
        """Return when the oldest commit was written that the tips have gained since `seen`, if there is one."""
        known = [f"^{one}" for one in seen if git.HASH.fullmatch(one)]
        options = (f"-n{most}", _after(start), "--ignore-missing", "--format=%at")
        return min(map(_moment, self._git("log", *_PLAINLY, *options, *tips, *known, "--").split()), default=None)

    def merged_by(self, merge: str, most: int) -> list[GitCommit]:
        return self._log([f"-n{most}", "--no-merges", "--no-renames", f"{merge}^1..{merge}"])

    def of_file(
        self, path: str, start: datetime, most: int, word: str | None = None, tip: str = "HEAD"
    ) -> list[GitCommit]:
        """Return a file's latest commits, through its renames. With `word`, only those that add or remove that."""
        holding = [f"-S{word}"] if word else []
        found = self._log([f"-n{most}", _after(start), "--no-merges", "--follow", *holding, tip], path)
        # Git also follows a copy back to its source, whose past is another file's.
        return found[: next((place + 1 for place, one in enumerate(found) if one.added), None)]

    def blame(self, path: str, line: int, text: str) -> tuple[str, str] | None:
        """Return the commit that last changed a line of the file's present text, and its path there.

        Returns None for a line that is not committed. Blaming the working tree would run the repository's filters.
        """
        committed = self._git("cat-file", "blob", f"HEAD:{path}", allowed=(128,))
        if not committed or (number := _line_before(committed, text, line)) is None:
            return None
        last = committed.removesuffix("\n").count("\n") + 1
        # Git recognises moved code only by a run of lines.
        around = f"-L{max(1, number - _CONTEXT)},{min(number + _CONTEXT, last)}"
        blame = ("blame", "--line-porcelain", "--no-textconv", "-w", "-M", "-C", around)
        # The first fails if the settings name a list of commits to pass over, and the list is missing.
        found = self._git(*blame, "HEAD", "--", path, allowed=(128,)) or self._git(
            *blame, "--no-ignore-revs-file", "HEAD", "--", path
        )
        entry = re.search(rf"^([0-9a-f]{{40,64}}) \d+ {number}\b(?:.*\n)+?filename (.*)", found, re.MULTILINE)
        return (entry[1], entry[2]) if entry else None

    def moves(self, start: datetime) -> Iterator[tuple[str, datetime, str]]:
        """Yield where HEAD went since then, latest first: the commit, the time, and git's words for the move."""
        listed = self._git("log", *_PLAINLY, "-g", "--date=unix", "--format=%H %gd %gs", "HEAD", "--", allowed=(128,))
        found = re.finditer(r"^(\w+) \S*@\{(\d+)\} (.*)", listed, re.MULTILINE)
        return takewhile(lambda move: move[1] >= start, ((one[1], _moment(one[2]), one[3]) for one in found))

    def changed_lines(self, *commits: str) -> set[tuple[str, str]]:
        """Return the lines that one commit adds and removes, or that differ between two, each with its file."""
        found, file = set[tuple[str, str]](), ""
        for line in self._git("diff-tree", "-p", "-U0", "--no-ext-diff", "--no-textconv", *commits, "--").split("\n"):
            if line.startswith("diff --git "):
                file = line
            elif line.startswith(("+", "-", "Binary")) and line[1:].strip() and not line.startswith(("+++ ", "--- ")):
                found.add((file, line.rstrip()))
        return found

    def origins(self, path: str) -> dict[str, tuple[str, datetime]]:
        """Return the commit that wrote each line of a committed file, and when, by the line's text."""
        blame = ("blame", "--line-porcelain", "--no-textconv", "--no-ignore-revs-file", "-w", "-M", "HEAD", "--", path)
        entry = r"^([0-9a-f]{40,64}) \d+ \d+.*\n(?:.*\n){2}author-time (\d*)\n(?:[^\t].*\n)*\t\ufeff?(.*)"
        found = re.findall(entry, self._git(*blame, allowed=(128,)), re.MULTILINE)
        return {text.strip(): (sha, _moment(seconds)) for sha, seconds, text in found}

    def deleted(self) -> dict[str, str]:
        """Return each path that was deleted or moved on this branch, with the last commit that did so, latest first."""
        options = (f"-n{_MOST_DELETIONS}", "--no-renames", "--diff-filter=D", "HEAD")
        found: dict[str, str] = {}
        for commit in self._log(options) if self.head() else ():
            found |= {path: commit.sha for path in commit.paths if path not in found}
        return found

    def renamed(self, sha: str) -> dict[str, str]:
        """Return the new path of each file that a commit moved, by its old one."""
        fields = self._git("show", *_PLAINLY, "-z", "-M", "--diff-filter=R", "--name-status", "--format=", sha, "--")
        return dict(zip(fields.split("\0")[1::3], fields.split("\0")[2::3], strict=False))

    def ignores(self, path: str) -> bool:
        """Say whether git ignores a file or a folder at this path. It need not exist."""
        found = git.read(self.tree, "check-ignore", "--", f"./{path}", wait=self._wait, allowed=(1, 128))
        is_there = os.path.lexists(os.path.join(self.tree, path))
        return bool(found) or (not is_there and bool(git.ask(self.tree, "check-ignore", "--", f"./{path}/_")))

    def is_shallow(self) -> bool:
        return self._git("rev-parse", "--is-shallow-repository").strip() == "true"

    def is_partial(self) -> bool:
        """Say whether it was cloned with a filter, and so lacks old files that only a fetch would bring."""
        return bool(self._git("config", "--get-regexp", r"^remote\..*\.promisor$|^extensions\.partial", allowed=(1,)))

    def _log(self, options: Sequence[str], *paths: str) -> list[GitCommit]:
        found = self._git("log", *_PLAINLY, "-z", "--root", "--name-status", _FORMAT, *options, "--", *paths)
        return [self._first(one) if is_first else one for one, is_first in _parsed(found)]

    def _first(self, commit: GitCommit) -> GitCommit:
        """Git shows a shallow clone's oldest commit as adding every file, but the commit itself names a parent."""
        is_cut = "\nparent " in self._git("cat-file", "commit", commit.sha).partition("\n\n")[0]
        return replace(commit, paths=(), added=frozenset(), is_cut=True) if is_cut else commit

    def _git(self, *arguments: str, allowed: Sequence[int] = ()) -> str:
        settings = ("--literal-pathspecs", "-c", "log.follow=false", "-c", "core.quotePath=false")
        return git.read(self.tree, *settings, *arguments, wait=self._wait, allowed=allowed).decode(errors="replace")


def _parsed(log: str) -> Iterator[tuple[GitCommit, bool]]:
    """Yield each commit, and whether git shows it without a parent."""
    fields = iter(log.split("\0"))
    field = next(fields, "")
    while field.startswith("@"):
        # A damaged date is printed as nothing.
        sha, authored, committed, parents = field[1:].split(" ", 3)
        name, address, message = islice(fields, 3)
        paths, added = list[str](), set[str]()
        while (field := next(fields, "").lstrip("\n")) and not field.startswith("@"):
            named = list(islice(fields, 2 if field[0] in "RC" else 1))
            paths += named[-1:] if field[0] == "C" else named
            added.update(named[-1:] if field[0] in "AC" else ())
        author = frozenset(filter(None, [name.lower(), address.lower()]))
        when = _moment(authored), _moment(committed)
        text = validate.storable(message)
        yield (
            GitCommit(sha, *when, " " in parents, author, text, tuple(paths), frozenset(added), name=name),
            not parents,
        )


def _line_before(old: str, new: str, line: int) -> int | None:
    """Return the number that a line had in the old text, or None if it is new."""
    before, after = ([one.strip() for one in text.split("\n")] for text in (old, new))
    same = sum(takewhile(bool, map(str.__eq__, before, after)))
    ending = sum(takewhile(bool, map(str.__eq__, before[same:][::-1], after[same:][::-1])))
    if line <= same:
        return line
    if line > len(after) - ending:
        return line - len(after) + len(before)
    if max(len(before), len(after)) - same - ending > _MOST_CHANGED_LINES:  # Comparing is quadratic.
        return before.index(after[line - 1]) + 1 if before.count(after[line - 1]) == 1 else None
    changes = SequenceMatcher(None, before[same : len(before) - ending], after[same : len(after) - ending])
    blocks = changes.get_matching_blocks()
    return next((line - b + a for a, b, size in blocks if b < line - same <= b + size), None)


def _after(start: datetime) -> str:
    return f"--max-age={max(int(start.timestamp()), 1)}"


def _moment(seconds: str) -> datetime:
    """Read git's count of seconds. Any date can be written into a commit, so it is kept to those that we can hold."""
    return datetime.fromtimestamp(min(int(seconds), _LAST_SECOND) if seconds.isdecimal() else 0, UTC)
