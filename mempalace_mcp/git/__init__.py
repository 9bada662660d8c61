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
# These say where the user's git settings are.
SETTINGS_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "XDG_CONFIG_HOME")


class Unreadable(Exception):
    """Git is missing, failed or took too long, or a path leads through a link. It holds git's message, if any."""


def read(folder: Path | str, *arguments: str, wait: float = WAIT, allowed: Container[int] = ()) -> bytes:
    """Return a command's output, which is empty if it fails with an `allowed` status. Raises Unreadable."""
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=wait, env=_environment())
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unreadable from error
    if done.returncode and done.returncode not in allowed:
        raise Unreadable(os.fsdecode(done.stderr))
    return b"" if done.returncode else done.stdout


def _environment() -> dict[str, str]:
    """Keep only those of git's variables that give settings. A hook may run with GIT_DIR set for another repository."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or key in SETTINGS_VARIABLES}
    count, whole = os.environ.get("GIT_CONFIG_COUNT", ""), 0
    # Git refuses to run if half of a pair is missing, and a client may withhold variables that are named like keys.
    for n in range(int(count) if re.fullmatch(r"[0-9]{1,4}", count) else 0):
        if (key := os.environ.get(f"GIT_CONFIG_KEY_{n}")) and f"GIT_CONFIG_VALUE_{n}" in os.environ:
            kept |= {f"GIT_CONFIG_KEY_{whole}": key, f"GIT_CONFIG_VALUE_{whole}": os.environ[f"GIT_CONFIG_VALUE_{n}"]}
            whole += 1
    return kept | {"GIT_CONFIG_COUNT": str(whole)} | _HARMLESS


def ask(folder: Path | str, *arguments: str, wait: float = WAIT) -> str | None:
    """Return a command's output as text, or None if it failed."""
    try:
        return os.fsdecode(read(folder, *arguments, wait=wait)).strip()
    except Unreadable:
        return None


def branch(tree: str | None) -> str | None:
    """Return the branch that is checked out, if any. Git is started only if the usual file does not say."""
    named = _first_line(_git_folder(tree), "HEAD") if tree else ""
    # A repository that keeps its references in a reftable has this placeholder.
    if tree and named == f"{_ON_A_BRANCH}.invalid":
        named = f"ref: {ask(tree, 'symbolic-ref', '--quiet', 'HEAD')}"
    name = os.fsencode(named.removeprefix(_ON_A_BRANCH)).decode(errors="replace")
    return name if named.startswith(_ON_A_BRANCH) else None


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
