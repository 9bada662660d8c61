"""Reads the user's repositories, and never writes to them. The hook uses it, so it is standard library only."""

import os
import re
import subprocess
from collections.abc import Container
from pathlib import Path

HASH = re.compile(r"[0-9a-f]{40,64}")
WAIT = 3.0
# Branches that hold all kinds of work.
TRUNKS = ("main", "master", "trunk", "develop", "dev")
# Git must not refresh the index or fetch, since either could run whatever the repository's settings name.
_HARMLESS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_TERMINAL_PROMPT": "0"}
_ON_A_BRANCH = "ref: refs/heads/"


class Unreadable(Exception):
    """Git is missing, failed or took too long, or a path leads through a link. It holds git's message, if any."""


def read(folder: Path | str, *arguments: str, wait: float = WAIT, allowed: Container[int] = ()) -> bytes:
    """Return a command's output, which is empty if it fails with an `allowed` status. Raises Unreadable."""
    # A hook may run with GIT_DIR set for some other repository.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")} | _HARMLESS
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=wait, env=environment)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unreadable from error
    if done.returncode and done.returncode not in allowed:
        raise Unreadable(os.fsdecode(done.stderr))
    return b"" if done.returncode else done.stdout


def ask(folder: Path | str, *arguments: str, wait: float = WAIT) -> str | None:
    """Return a command's output as text, or None if it failed."""
    try:
        return os.fsdecode(read(folder, *arguments, wait=wait)).strip()
    except Unreadable:
        return None


def branch(tree: str | None) -> str | None:
    """Return the branch that is checked out, if any, without starting git."""
    named = _first_line(_git_folder(tree), "HEAD") if tree else ""
    name = os.fsencode(named.removeprefix(_ON_A_BRANCH)).decode(errors="replace")
    # A repository that keeps its references in a table has a placeholder here.
    return name if named.startswith(_ON_A_BRANCH) and name != ".invalid" else None


def head(tree: str) -> str | None:
    """Return the commit that is checked out, if the usual files say which, without starting git."""
    named = _first_line(folder := _git_folder(tree), "HEAD")
    if named.startswith(_ON_A_BRANCH):
        named = _first_line(folder, _first_line(folder, "commondir"), named.removeprefix("ref: "))
    return named if HASH.fullmatch(named) else None


def worktrees(tree: str) -> list[str]:
    """List the other working trees that a repository has, or had until they were deleted, without starting git."""
    listed = Path(tree, ".git", "worktrees")
    named = (os.path.join(one, _first_line(str(one), "gitdir")) for one in listed.glob("*"))
    return [os.path.dirname(os.path.normpath(one)) for one in named]


def _git_folder(tree: str) -> str:
    """Return a tree's .git folder. In a worktree or a submodule, .git is a file that names it."""
    return os.path.join(tree, _first_line(tree, ".git").removeprefix("gitdir: ") or ".git")


def _first_line(*path: str) -> str:
    try:
        with open(os.path.join(*path), "rb") as file:
            return os.fsdecode(file.readline(4096)).strip()
    except (OSError, ValueError):
        return ""
