"""Tells which project a folder belongs to. It only ever reads the repository."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from mempalace_mcp import git
from mempalace_mcp.text import validate
from mempalace_mcp.text.secrets import redact

# The wing of whatever is filed outside any project.
GENERAL = "general"

_MOST_REMOTES = 8
_MARKED_FILES = 12
_SUBMODULE_MODE = "160000"


# Outside git, one of these shows that a folder is a project, and not just where projects are kept.
_PROJECT_FILES = """
package.json pyproject.toml setup.py requirements.txt Cargo.toml go.mod pom.xml build.gradle build.gradle.kts Gemfile
composer.json CMakeLists.txt Makefile docker-compose.yml compose.yaml AGENTS.md CLAUDE.md GEMINI.md .hg .svn .jj
"""


@dataclass(frozen=True)
class Project:
    name: str
    folder: str
    first_commit: str | None = None
    # Origin comes first.
    remotes: tuple[str, ...] = ()
    # The top of the working tree that the caller is in. Worktrees share a wing, but not their code.
    tree: str | None = None
    head: str | None = None
    # It has a .git, but git is missing, too slow, or refuses it.
    is_unreadable: bool = False

    @property
    def is_outside(self) -> bool:
        """Say whether it is only the home folder or the root, where a program starts when it has no project."""
        return bool(self.folder) and not self.tree and ((path := Path(self.folder)) == path.parent or path == _home())

    @property
    def wing_name(self) -> str:
        return GENERAL if self.is_outside else self.name

    @property
    def identities(self) -> list[str]:
        """List what it is known by, its folder last. A shallow clone has no first commit, and a new repository none."""
        known = [("git", self.first_commit), *(("remote", one) for one in self.remotes), ("folder", self.folder)]
        return [f"{kind}:{value}" for kind, value in known if value]

    def has_commit(self, commit: str) -> bool:
        return commit in (self.head, self.first_commit) or git.ask(self.folder, "cat-file", "-t", commit) == "commit"


# Given a project's folder, it returns commits that were seen there, each with its first commit. That is None if the
# history took too long to walk, which is then not tried again.
KnownRoots = Callable[[str], dict[str, str | None]]


def identify(folder: str | os.PathLike[str], known: KnownRoots | None = None) -> Project:
    """Return the project that a folder belongs to: its repository, or else the folder itself.

    Without `known`, this walks the repository's whole history.
    """
    given = os.fspath(folder)
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]", given):
        return _project(PureWindowsPath(given).name, given)
    path = real_path(given)
    if (top := top_of(path)) is None:
        # With the repository gone too, only the path still says whose worktree this was.
        path = Path(re.sub(r"(?<=.)(?:/\.claude/|/?\.)worktrees/.*", "", path.as_posix()))
        return _project(path.name, str(path))
    answer = git.ask(top, "rev-parse", "--is-shallow-repository", "--git-common-dir", "--revs-only", "HEAD")
    if answer is None:
        return replace(_project(top.name, str(top)), tree=str(top), is_unreadable=True)
    shallow, _, rest = answer.partition("\n")
    head = re.search(r"\n([0-9a-f]{40,64})$", rest)
    store = Path(os.path.realpath(top / (rest[: head.start()] if head else rest)))
    main = store.parent if store.name in (".git", ".bare") else top
    project = replace(_project(main.name, str(main)), remotes=_remotes(top), tree=str(top), head=head and head[1])
    if project.head is None or shallow == "true":
        return project
    return replace(project, first_commit=_first_commit(top, project.head, known(project.folder) if known else {}))


def top_of(path: Path) -> Path | None:
    """Return the top of the working tree that holds a path, even one that has since been removed."""
    top = next((parent for parent in (path, *path.parents) if os.path.exists(parent / ".git")), None)
    # A home folder under version control does not make one project of everything in it.
    return None if top != path and top == _home() else top


def mark(*parts: object) -> str:
    """Return a hash by which something is known again, without being named."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:24]


def folder_marks(folder: str | Path) -> set[str]:
    """Return hashes of which a folder keeps at least one when it is moved or renamed.

    An inode alone would not do, since that of a deleted folder is given to the next one. On another disk it changes,
    and then the folder's name and the times of its files tell.
    """
    found = set[str]()
    with suppress(OSError, ValueError):
        own = os.stat(folder)
        found.add(mark(own.st_ino, _birth(folder) or own.st_mtime_ns))
        for name in sorted(os.listdir(folder))[:_MARKED_FILES]:
            file = os.lstat(path := os.path.join(folder, name))
            anchors = (own.st_ino, os.path.basename(folder)) if os.path.isfile(path) else (own.st_ino,)
            found.update(mark(anchor, name, file.st_size, file.st_mtime_ns) for anchor in anchors)
    return found


def _birth(folder: str | Path) -> float:
    """Return when a folder was made, or 0 if its file system does not say. On Linux, only `statx` tells."""
    if sys.platform != "linux":
        return float(getattr(os.stat(folder), "st_birthtime", 0))
    import ctypes

    answer, birth_wanted, birth_field = ctypes.create_string_buffer(256), 0x800, slice(80, 92)
    with suppress(AttributeError):
        ctypes.CDLL(None).statx(0, os.fsencode(folder), 0, birth_wanted, answer)
    return int.from_bytes(answer.raw[birth_field])


def superproject(project: Project) -> Project | None:
    """Return the repository that has this one as a submodule, if any does."""
    if project.tree is None or not any(os.path.exists(one / ".gitmodules") for one in Path(project.tree).parents):
        return None
    above = identify(Path(project.tree).parent)
    if above.tree is None:
        return None
    entry = git.ask(above.tree, "--literal-pathspecs", "ls-files", "--stage", "--", project.tree)
    return above if entry and entry.startswith(_SUBMODULE_MODE) else None


def refusal(project: Project) -> str | None:
    """Say why git will not read the project's repository, and how to mend that. None if it will."""
    said = ""
    try:
        if project.is_unreadable:
            git.read(str(project.tree), "rev-parse", "--git-dir")
    except git.Unreadable as error:
        said = str(error)
    if not said:
        return None
    if "safe.directory" in said:
        command = shlex.join(["git", "config", "--global", "--add", "safe.directory", str(project.tree)])
        cause = f"it belongs to another user. If you trust it, run: {command}"
    else:
        cause = f"{' '.join(said.split())[:200]}. Run 'git status' there."
    return validate.storable(f"Git refuses {project.tree}, so the project is known by its folder alone: {cause}")


def folders_above(folder: str | Path) -> list[Path]:
    """List the folders that hold this one, nearest first, short of the home folder and the root."""
    home = _home()
    return [one for one in Path(folder).parents if one != one.parent and not home.is_relative_to(one)]


def has_project_files(folder: str | Path) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in _PROJECT_FILES.split())


def real_path(folder: str) -> Path:
    try:
        return Path(os.path.realpath(folder))
    except ValueError:  # A transcript's folder may hold what no path can: a NUL, or half a character.
        return Path(os.path.realpath(validate.storable(folder)))


def address(url: str) -> str:
    """Return one spelling for a remote's HTTPS and SSH forms, with no credentials."""
    bare = re.sub(r"^[a-z+]+://", "", url).rpartition("@")[2]
    bare = re.sub(r":\d+/|:", "/", bare, count=1)
    return validate.storable(bare.rstrip("/").removesuffix(".git").rstrip("/").lower())


def is_hosted(remote: str) -> bool:
    """Say whether a remote's address is on a server, and so means the same on every machine."""
    return not re.match(r"[/.~\\]|[a-z]/", remote)


def _first_commit(top: Path, head: str, roots: dict[str, str | None]) -> str | None:
    """Find the commit that a history begins with, walking back only as far as one whose beginning is known."""
    if head in roots:
        return roots[head]
    walk = ("rev-list", "--max-parents=0", "--first-parent", head)
    for seen, root in roots.items():
        if (found := git.ask(top, *walk, f"^{seen}", "--")) is not None:
            return found or root
    return git.ask(top, *walk, "--") or None


def _remotes(top: Path) -> tuple[str, ...]:
    listed = git.ask(top, "config", "--null", "--get-regexp", r"^remote\..*\.url$") or ""
    entries = sorted((entry.partition("\n") for entry in listed.split("\0")), key=lambda e: e[0] != "remote.origin.url")
    # A relative path would be the same for unrelated projects.
    urls = (os.path.realpath(top / url) if url.startswith(".") else url for _, _, url in entries if url)
    return tuple(dict.fromkeys(filter(None, map(address, urls))))[:_MOST_REMOTES]


def _project(name: str, folder: str) -> Project:
    return Project(redact(validate.as_name(name)).text, validate.storable(folder))


def _home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))
