"""Tells which project a worktree was of, once it has been removed."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from mempalace_mcp import git, projects
from mempalace_mcp.projects import Project
from mempalace_mcp.store.database import Connection

_MOST_COMMITS = 5


def project_of(
    db: Connection,
    folder: str,
    identify: Callable[[str], Project],
    others: Iterable[Path],
    *,
    remote: str | None,
    branch: str | None,
    commits: Sequence[str],
) -> Project | None:
    """Return the project that git, or what a transcript says, ties a missing folder to. A like name is not enough."""
    path = Path(folder)
    gone = [one for one in (path, *path.parents) if not os.path.exists(one)]
    in_worktrees = any(re.search(r"(?i)(?<![a-z])worktrees?$", part) for part in path.parts)
    names = {one.name[: cut.start()] for one in gone for cut in re.finditer(r"(?<=.)[-._]|$", one.name)}
    known = db.execute("SELECT substr(identity, 8) FROM wing_identities WHERE identity LIKE 'folder:%'")
    places = [*(Path(row[0]) for row in known), *others]
    near = [above / name for above in path.parents for name in names]
    # Some clients keep worktrees in a folder of their own, far from the project.
    for depth in ("", "*/", "*/*/") if in_worktrees else ():
        pattern = f"{glob.escape(os.path.expanduser('~'))}/{depth}"
        near += (Path(one) for name in gone for one in glob.glob(pattern + glob.escape(name.name)))
    places += (one for one in near if os.path.exists(one / ".git"))
    places = [one for one in dict.fromkeys(places) if not path.is_relative_to(one)]
    for place in places:
        if any(path.is_relative_to(tree) for tree in git.worktrees(str(place))):
            return identify(str(place))
    alike = [identify(str(one)) for one in places if one.name in names]
    if remote:
        every = (*alike, *(identify(str(one)) for one in places if os.path.exists(one / ".git")))
        return next((one for one in every if projects.address(remote) in one.remotes), None)
    shown = [one for one in alike if any(map(one.has_commit, commits[:_MOST_COMMITS]))]
    shown = shown or [one for one in alike if branch and branch not in git.TRUNKS and _had(one, branch, gone)]
    shown = shown or alike * in_worktrees
    return shown[0] if len({one.folder for one in shown}) == 1 else None


def _had(project: Project, branch: str, gone: Iterable[Path]) -> bool:
    """Say whether the project has or has merged the branch, or the folder was named for the two of them."""
    if any(re.fullmatch(rf"{re.escape(project.name)}\W{re.escape(branch.split('/')[-1])}", one.name) for one in gone):
        return True
    refs = git.ask(project.folder, "for-each-ref", f"refs/heads/{branch}", f"refs/remotes/*/{branch}")
    moves = git.ask(project.folder, "log", "-g", "-n5000", "--no-show-signature", "--format=%gs") or ""
    return bool(refs) or f"merge {branch}:" in moves
