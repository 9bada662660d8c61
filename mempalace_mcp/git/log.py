"""Lists the commits that a repository's branches lead to, and reads their messages. It never fetches."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mempalace_mcp import git
from mempalace_mcp.git.history import _FORMAT, _PLAINLY, GitCommit, Repository, _parsed

_MOST_BRANCHES, _MOST_AHEAD, _MOST_UNMERGED = 100, 500, 5000
# Entire keeps transcripts and snapshots on these branches.
_CHECKPOINTS = "entire/"
_WATCHED_FOLDERS, _WATCHED_NAMES = 32, 100


class Place(NamedTuple):
    is_in_trunk: bool
    branch: str


def stamp(tree: str) -> list[object]:
    """Return something that changes when a branch does, without starting git."""
    own = git._git_folder(tree)
    common = os.path.join(own, git._first_line(own, "commondir"))
    # Git replaces a reference's file, which changes the time of its folder.
    folders = [os.path.join(common, "refs", name) for name in ("heads", "remotes")]
    for folder in islice(folders, _WATCHED_FOLDERS):
        with suppress(OSError), os.scandir(folder) as names:
            folders += (one.path for one in islice(names, _WATCHED_NAMES) if one.is_dir())
    found: list[object] = [git._first_line(own, "HEAD")]
    for path in (*folders[:_WATCHED_FOLDERS], *(os.path.join(common, one) for one in ("packed-refs", "reftable"))):
        with suppress(OSError):
            found.append(os.stat(path).st_mtime_ns)
    return found


class Log(Repository):
    """Reads the whole repository, as it stands when first asked. Raises Unreadable."""

    @cached_property
    def _refs(self) -> list[tuple[str, str, str]]:
        """List each branch's name, tip and target, latest first. A remote's branch goes by its short name."""
        shape = "--format=%(refname) %(objectname) %(symref)"
        listed = self._git("for-each-ref", "--sort=-committerdate", shape, "refs/heads", "refs/remotes")
        rows = (line.split(" ") for line in listed.split("\n") if line)
        return [(_short(ref), tip, target) for ref, tip, target in rows]

    @cached_property
    def names(self) -> set[str]:
        return {name for name, _, target in self._refs if not target}

    def reachable(self, most: int) -> dict[str, Place]:
        """Return the latest commits, with the branch of each. Those outside the trunk come first."""
        head, current = self.head(), git.branch(self.tree) or ""
        default = [_short(target) for _, _, target in self._refs if target.startswith("refs/remotes/origin/")]
        trunk = next((one for one in (*default, *git.TRUNKS, current) if one in self.names), None)
        trunk_tips = self.trunk_tips(trunk) if trunk else []
        others = [(name, tip) for name, tip, target in self._refs if not (target or name.startswith(_CHECKPOINTS))]
        tips = [(current, head)] * bool(head) + others[:_MOST_BRANCHES]
        found = {sha: Place(False, name) for sha, name in islice(self._unmerged(tips, trunk_tips), most // 2 + 1)}
        if trunk_tips:
            landed = self._git("rev-list", f"-n{most}", *trunk_tips, "--").split()
            found |= dict.fromkeys(landed, Place(True, trunk or ""))
        return dict(islice(found.items(), most))

    def _unmerged(self, tips: Sequence[tuple[str, str | None]], trunk_tips: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield the branches' own commits. A branch with a history apart, such as gh-pages, counts if checked out."""
        revisions = [*(tip for _, tip in tips if tip), *(f"^{one}" for one in trunk_tips)]
        listed = self._git("rev-list", "--parents", f"-n{_MOST_UNMERGED}", *revisions, "--") if tips else ""
        parents = {sha: rest for sha, *rest in map(str.split, listed.splitlines())}
        given: set[str] = set()
        for place, (name, tip) in enumerate(tips):
            own = [tip] if tip and tip in parents and tip not in given else []
            seen = set(own)
            for sha in own:
                new = [one for one in parents[sha] if one in parents and one not in seen and one not in given]
                own += new
                seen.update(new)
            if not place or (len(own) <= _MOST_AHEAD and all(parents[sha] for sha in own)):
                given |= seen
                yield from ((sha, name) for sha in own)

    def unreachable(self, hashes: Sequence[str]) -> list[str]:
        """Return those of these commits that the repository still has, but that no reference leads to."""
        listed = self._git("rev-list", "--ignore-missing", *hashes, "--not", "--all", "--").split() if hashes else []
        return [sha for sha in listed if sha.startswith(tuple(hashes))]

    def commits(self, hashes: Sequence[str]) -> list[GitCommit]:
        try:
            return self._log(["--no-walk=unsorted", "--no-renames", *hashes])
        except git.Unreadable as error:
            if not error.args:
                raise
        # A partial clone may lack the trees.
        return [
            one for one, _ in _parsed(self._git("log", *_PLAINLY, "-z", "--no-walk=unsorted", _FORMAT, *hashes, "--"))
        ]


def _short(ref: str) -> str:
    return re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref)
