"""Says how a working tree and its branches stand now. Where git cannot tell, nothing is claimed."""

import os
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from mempalace_mcp import git

_MOST_PATHS, _WAIT = 100, 1.5


class State:
    def __init__(self, tree: str | None) -> None:
        self.tree, self._others = tree, dict[str, State]()

    def of(self, tree: str | None) -> "State":
        """Return the state of another working tree of this repository. Any other folder counts as this one."""
        if tree is None or tree == self.tree or tree not in self._worktrees:
            return self
        return self._others.setdefault(tree, State(tree))

    @cached_property
    def uncommitted(self) -> frozenset[str]:
        """Return the paths that `git status` lists."""
        # A filter is a program that the repository's settings name, so each is turned off.
        filters = {
            name.rpartition(".")[0] for name in self._ask("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
        }
        if any("=" in name for name in filters):
            return frozenset()
        off = [
            word for name in filters for key in ("clean", "process", "required") for word in ("-c", f"{name}.{key}=")
        ]
        listed = self._ask(*off, "status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
        return frozenset(entry[3:] for entry in listed)

    def has_commit(self, branch: str | None, since: datetime, paths: Sequence[str] = ()) -> bool:
        """Say whether a commit of these paths, or of any, was written since then, on the branch or else at HEAD."""
        start, tip = int(since.timestamp()), f"refs/heads/{branch}" if branch in self._branches else "HEAD"
        options = ("log", "-z", "-n50", "--no-show-signature", "--format=%at", f"--max-age={max(start, 1)}", tip)
        inside = _inside(paths)
        found = self._ask("--literal-pathspecs", *options, "--", *inside) if inside or not paths else []
        return any(at.isdecimal() and int(at) >= start for at in found)

    def tracks(self, paths: Sequence[str]) -> bool:
        """Say whether git tracks any of the paths."""
        return bool(_inside(paths) and self._ask("--literal-pathspecs", "ls-files", "-z", "--", *_inside(paths)))

    def has_unpushed(self, branch: str | None) -> bool:
        tip = f"refs/heads/{branch}" if branch else "HEAD"
        return (not branch or branch in self._branches) and bool(self._ask("rev-list", "-1", tip, "--not", "--remotes"))

    def has_merged(self, branch: str | None) -> bool:
        """Say whether a branch has been left, and a trunk has all of it."""
        is_left = branch in self._branches and branch not in (*git.TRUNKS, git.branch(self.tree))
        trunks = (f"refs/heads/{name}" for name in git.TRUNKS)
        return is_left and bool(self._ask("for-each-ref", f"--contains=refs/heads/{branch}", *trunks))

    def lacks(self, branch: str | None) -> bool:
        """Say whether the repository is known to have no such branch."""
        return bool(branch and self._branches) and branch not in self._branches

    @cached_property
    def _branches(self) -> frozenset[str]:
        return frozenset("".join(self._ask("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).split())

    @cached_property
    def _worktrees(self) -> list[str]:
        lines = "".join(self._ask("worktree", "list", "--porcelain")).split("\n")
        return [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")]

    def _ask(self, *arguments: str) -> list[str]:
        try:
            printed = git.read(self.tree, *arguments, wait=_WAIT) if self.tree else b""
        except git.Unreadable:
            return []
        return list(filter(None, os.fsdecode(printed).split("\0")))


def _inside(paths: Sequence[str]) -> list[str]:
    return [path for path in paths[:_MOST_PATHS] if not os.path.isabs(path) and not path.startswith("..")]
