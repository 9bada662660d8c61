"""Works out from git what became of each branch's commits: merged in any way, still waiting, or abandoned."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from mempalace_mcp import git
from mempalace_mcp.git.history import GitCommit, Repository
from mempalace_mcp.text.secrets import redact

MERGED, COMMITTED, ABANDONED = "merged", "committed", "abandoned"
_MOST_COMMITS, _WAIT = 5000, 30.0
# A branch is in the trunk if the trunk has since made this share of its changes. A reviewer may have altered the rest.
_MOST_LINES = 0.8
# A session learns of its commit a little after git has dated it.
_LAG = timedelta(minutes=10)
# Git and the forges word a merge in one of these ways.
_MERGE = re.compile(
    r"Merge (?:pull request #\d+ from [^/\s]+/(\S+)|branch '([^']+)'|remote-tracking branch '[^/']+/([^']+)')"
    r"|Merged in (\S+)"
)
_SHORT_HASH = re.compile(r"[0-9a-f]{7,64}")
_NUMBERED = re.compile(r" \(#\d+\)$")
_MOVE = re.compile(r"checkout: moving from (\S+) to \S+")
# A squash lists the subjects as bullets, and a forge adds the number of the pull request.
_ADDED_TO_A_SUBJECT = re.compile(r"^ *+(?:\* )?|(?: \(#\d+\)){1,3}$")


class Made(NamedTuple):
    """Holds a commit that was made on a branch. This clone may lack it."""

    branch: str
    sha: str
    subject: str
    at: datetime


class Fate(NamedTuple):
    branch: str
    state: str
    commits: list[Made]
    # The trunk's commit that brought them in, if one did.
    merge: GitCommit | None = None


class Branches(Repository):
    """Reads the person's work since a time. Raises Unreadable."""

    def __init__(self, tree: str, start: datetime) -> None:
        super().__init__(tree, _WAIT)
        self._start, self._lines = start, cache(self.changed_lines)
        shape = "--format=%(refname) %(objectname) %(symref)"
        listed = self._git("for-each-ref", "--sort=committerdate", shape, "refs/heads", "refs/remotes")
        refs = [line.split(" ") for line in listed.split("\n") if line]
        self._tips = {ref: tip for ref, tip, target in refs if not target}
        self._names = [_short(ref) for ref in self._tips]
        default = [_short(target) for ref, _, target in refs if ref == "refs/remotes/origin/HEAD"]
        self.trunk = next((one for one in (*default, *git.TRUNKS, *self._names) if one in self._names), "main")
        self._trunk_tips = self.trunk_tips(self.trunk)
        self._not_in_trunk = [f"^{tip}" for tip in self._trunk_tips]
        self._landed = self._recent(*self._trunk_tips) if self._trunk_tips else []
        self._by_line: dict[str, list[GitCommit]] = defaultdict(list)
        for one in reversed(self._landed):
            for line in () if one.is_merge else (one.subject, *one.message.split("\n")):
                self._by_line[_ADDED_TO_A_SUBJECT.sub("", line)].append(one)
        # What has been reported: hashes, and subjects with the time at which they were written, which a rebase keeps.
        self._told: set[str] = set()
        self._written: dict[str, list[datetime]] = defaultdict(list)
        self._merged: dict[str, datetime] = {}

    def fates(self, known: Sequence[Made]) -> Iterator[Fate]:
        """Yield each branch's commits, each only once. `known` has those that sessions made in the period."""
        made: dict[str, list[Made]] = defaultdict(list)
        # Git names the branch where it prints the hash, so a commit without one may have been on any.
        for one in sorted(
            [*(one for one in known if _SHORT_HASH.fullmatch(one.sha)), *self._made_here()], key=attrgetter("at")
        ):
            made[one.branch or self.trunk].append(one)
        on_trunk = made.pop(self.trunk, [])
        yield from self._by_merge_commits()
        # The oldest tip comes first, so that a branch which is stacked on another leaves that one its commits.
        for name, tip in self._live():
            yield from self._of_tip(name, tip, COMMITTED)
        for name, commits in made.items():
            if name not in self._names and (last := self.resolve(commits[-1].sha)):
                is_kept = self._git("for-each-ref", "--count=1", f"--contains={last}", "refs/heads", "refs/remotes")
                yield from self._of_tip(name, last, COMMITTED if is_kept else ABANDONED)
            yield from self._by_subjects(name, commits)
        # A forge has squashed these from branches that this clone never saw.
        yield from self._fate(
            self.trunk, MERGED, [one for one in self._own(self._landed) if _NUMBERED.search(one.subject)]
        )
        yield from self._fate(self.trunk, COMMITTED, self._own(self._landed))
        yield from self._by_subjects(self.trunk, on_trunk)

    def _made_here(self) -> Iterator[Made]:
        """Yield the commits in this tree's reflog, which remembers them after their branch is deleted."""
        branch = git.branch(self.tree)
        for sha, at, what in self.moves(self._start) if self.head() else ():
            if moved := _MOVE.fullmatch(what):
                branch = None if git.HASH.fullmatch(moved[1]) else moved[1]
            elif branch and re.match(r"commit(?: \(amend\))?: ", what):
                yield Made(branch, sha, redact(what.partition(": ")[2]).text, at)

    def _live(self) -> Iterator[tuple[str, str]]:
        """Yield the other branches' tips that were written in the period. A local one stands for its remote one."""
        recent = {one.sha for one in self._recent("--branches", "--remotes", *self._not_in_trunk)} if self._tips else ()
        for ref, tip in self._tips.items():
            is_shadowed = ref.startswith("refs/remotes/") and f"refs/heads/{_short(ref)}" in self._tips
            yield from [(_short(ref), tip)] if tip in recent and not is_shadowed else ()

    def _by_merge_commits(self) -> Iterator[Fate]:
        for merge in reversed(self._recent("--first-parent", "--merges", *self._trunk_tips) if self._landed else []):
            named = _MERGE.match(merge.subject)
            if named and (name := next(filter(None, named.groups()))) != self.trunk:
                yield from self._fate(name, MERGED, self._own(self.merged_by(merge.sha, _MOST_COMMITS)), merge)

    def _of_tip(self, name: str, tip: str, otherwise: str) -> Iterator[Fate]:
        """Yield what became of the commits that lead to a tip, and that the trunk does not have by their hashes."""
        every = self._log([f"-n{_MOST_COMMITS}", "--no-merges", "--no-renames", tip, *self._not_in_trunk])
        own = self._own(every)
        # A branch may go on after it was merged, so the cut comes at the latest commit that the trunk names.
        named = [(n, merge) for n, one in enumerate(own) if (merge := self._naming(one.subject, one.authored, one))]
        cut, merge = named[0] if named and len(named) * 2 >= len(own) - named[0][0] else (len(own), None)
        if cut and not merge and (squash := self._with_changes_of(tip, every)):
            cut, merge = 0, squash
        self._told.update(one.sha for _, one in named if merge)
        yield from self._fate(name, MERGED, own[cut:], merge)
        yield from self._fate(name, otherwise, [one for one in own[:cut] if one.committed >= self._start])

    def _by_subjects(self, name: str, commits: list[Made]) -> Iterator[Fate]:
        """Yield the commits that no tip led to: those that the trunk has as they are, and those of other clones."""
        left = list({one.subject: one for one in commits if not self._was_told(one.subject, one.at)}.values())
        merges = {n: merge for n, one in enumerate(left) if (merge := self._naming(one.subject, one.at))}
        # A squash may name only one commit of its branch, and holds those before it too.
        cut = max(merges, default=-1) + 1
        for one in left:
            self._written[one.subject].append(one.at)
        if name != self.trunk and any(one.sha not in self._told for one in merges.values()):
            self._told.update(one.sha for one in merges.values())
            yield Fate(name, MERGED, left[:cut], merges[cut - 1])
        # What is missing from a branch that was merged afterwards had been amended or squashed on it.
        later = (one for one in left[cut:] if name not in self._merged or one.at > self._merged[name])
        if elsewhere := [one for one in later if not self.resolve(one.sha)]:
            yield Fate(name, COMMITTED, elsewhere)

    def _naming(self, subject: str, at: datetime, commit: GitCommit | None = None) -> GitCommit | None:
        """Return the trunk's first commit since then that has this subject, or lists it as a squash does."""
        later = (
            one for one in self._by_line.get(_ADDED_TO_A_SUBJECT.sub("", subject), ()) if one.committed > at - _LAG
        )
        # Many commits are called "Fix lint", so the files must bear it out where they are known.
        return next((one for one in later if not commit or set(commit.paths) & set(one.paths)), None)

    def _with_changes_of(self, tip: str, commits: list[GitCommit]) -> GitCommit | None:
        """Return the trunk's commit that made most of a branch's changes, if it has made nearly all of them."""
        paths = {path for one in commits for path in one.paths}
        since = [one for one in self._landed if one.committed >= commits[-1].authored and paths & set(one.paths)]
        bases = self._git("merge-base", tip, *self._trunk_tips, allowed=(1,)).split() if since else []
        if not bases or not (wanted := self.changed_lines(bases[0], tip)):
            return None
        shared = {one: wanted & self._lines(one.sha) for one in since}
        found = {line for lines in shared.values() for line in lines}
        return max(shared, key=lambda one: len(shared[one])) if len(found) >= len(wanted) * _MOST_LINES else None

    def _fate(self, name: str, state: str, commits: list[GitCommit], merge: GitCommit | None = None) -> Iterator[Fate]:
        if commits:
            self._told.update(one.sha for one in [*commits, *filter(None, [merge])])
            self._merged |= {name: merge.committed} if merge else {}
            for one in commits:
                self._written[one.subject].append(one.authored)
            yield Fate(name, state, [Made(name, one.sha, one.subject, one.authored) for one in commits[::-1]], merge)

    def _own(self, commits: list[GitCommit]) -> list[GitCommit]:
        """Return those that the person wrote, and that have not been reported."""
        theirs = (one for one in commits if one.author & self.person or not (self.person or one.is_by_a_bot))
        fresh = (one for one in theirs if not one.is_merge and one.sha not in self._told)
        return [one for one in fresh if one.authored not in self._written.get(one.subject, ())]

    def _was_told(self, subject: str, at: datetime) -> bool:
        return any(one <= at + _LAG for one in self._written.get(subject, ()))

    def _recent(self, *revisions: str) -> list[GitCommit]:
        return self._since(self._start, _MOST_COMMITS, *revisions)


def _short(ref: str) -> str:
    return re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref)
