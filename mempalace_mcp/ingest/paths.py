"""Makes the paths in a transcript relative to its repository, even those of another machine or a removed clone."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mempalace_mcp.projects import Project
from mempalace_mcp.text import shell

_WORKTREE = re.compile(r"/\.(?:claude/)?worktrees/[^/]")
_DEEPEST = 40
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|\$env:USERPROFILE\b|%USERPROFILE%")
_IN_TEXT = re.compile(r"""(?<![\w.:/-])(?:-\w)?((?:~|\.\.|[A-Za-z]:)?[/\\][^\s"'`:;,|&<>()\[\]{}]+)""")
_MOST_FOLDERS, _MOST_NESTED, _LONGEST = 8, 3, 1024


class Paths:
    """Knows the folders that are, or were, the top of a project's working tree."""

    def __init__(self, project: Project | None, folders: Iterable[str], identify: Callable[[str], Project]) -> None:
        """Find the tops. `folders` are where the session worked, starting with the one in which it began."""
        self._project, self._identify = project, identify
        self._roots: list[str] = []
        for folder in map(_slashed, folders):
            if (root := self._root_of(folder)) and root not in self._roots:
                self._roots.append(root)

    @property
    def tree(self) -> str | None:
        return self._roots[0] if self._roots else None

    def learn(self, paths: Iterable[str]) -> None:
        """Find the project's other working trees among the paths of edits."""
        for folder in dict.fromkeys(_slashed(path).rpartition("/")[0] for path in paths):
            if self._project and folder and self.relative(f"{folder}/file") is None:
                root = self._top(folder) if os.path.isdir(folder) else self._by_layout(folder)
                self._roots += [root] if root else []

    def relative(self, path: str) -> str | None:
        """Return the path inside the repository, or None for a file that is not the project's."""
        path = _slashed(path)
        if not re.match(r"/|[A-Za-z]:/|~|\.\.", path):
            return path
        root = max((one for one in self._roots if path.startswith(one + "/")), key=len, default=None)
        return None if root is None or "/.git/" in path else path[len(root) + 1 :]

    def folder(self, path: str) -> str | None:
        """Return a path inside the repository as `relative` does, with "." for its top."""
        inside = self.relative(f"{_slashed(path)}/.")
        return inside and inside.removesuffix("/.")

    def goes_inside(self, command: str) -> bool:
        """Say whether a command begins with `cd` to a full path in the repository, which `within` shortens."""
        target = re.match(r"""cd ["']?((?:/|[A-Za-z]:)[^\s"';&]*)""", command)
        return bool(target and self.folder(target[1]))

    def within(self, text: str) -> str:
        """Rewrite the paths that a command or an error names, so that it reads the same in every clone."""
        for root in sorted(self._roots, key=len, reverse=True):
            if root in text:
                top = re.escape(root)
                text = re.sub(rf"""^cd (["']?){top}/?\1\s*(?:&&|;)\s*|(?<=\bgit) -C {top}(?= )""", "", text)
                text = re.sub(
                    rf"(?<![\w.-]){top}(?:/(?=[\w.])|(?![\w.-]))", lambda at: "./"[: 1 + at[0].endswith("/")], text
                )
        return text

    def _root_of(self, folder: str) -> str | None:
        is_inside = self.relative(f"{folder}/file") is not None
        if _WORKTREE.search(folder) and not os.path.isdir(folder):
            # Nothing says where a removed worktree's name ends, but the session went to its top first.
            is_known = any(_WORKTREE.search(root) and f"{folder}/".startswith(f"{root}/") for root in self._roots)
            return None if is_known or (self._roots and not is_inside) else folder
        return self._top(folder) or (None if self._roots else self._outside_git(folder))

    def _top(self, folder: str) -> str | None:
        """Return the top of the project's working tree that holds the folder, spelled as the folder is."""
        found = self._identify(folder)
        if not (self._project and found.tree and set(found.identities) & set(self._project.identities)):
            return None
        same = (one for one in (Path(folder), *Path(folder).parents) if os.path.realpath(one) == found.tree)
        return _slashed(str(next(same, found.tree)))

    def _outside_git(self, folder: str) -> str | None:
        """Return the first folder as the top, unless it only holds the repository that the session worked in."""
        tree = self._project and self._project.tree
        return None if tree and (os.path.isdir(folder) or Path(tree).is_relative_to(folder)) else folder

    def _by_layout(self, folder: str) -> str | None:
        """Return the top of a clone that is not on this disk, known by a folder that the project has too."""
        tree, names = self._project and self._project.tree, folder.split("/")
        for cut in range(2, len(names)) if tree and len(names) < _DEEPEST and ".." not in names else ():
            if os.path.isdir(os.path.join(str(tree), *names[cut:])):
                root = "/".join(names[:cut])
                # A folder that exists, and is not this project's, is another project's.
                return None if os.path.exists(root) else root
        return None


def named_in(command: str, output: str, folder: str | None) -> set[str]:
    """Return the full paths that a command may have gone to or named, and those that its output names.

    A subshell's `cd` is not told from any other, so a word is tried from each folder that the line has been in.
    """
    command, folders = _HOME.sub("~", command), [folder or os.sep]
    found = {*folders, *_words_as_paths(command, folders, _MOST_NESTED)}
    in_text = {*_IN_TEXT.findall(command), *_IN_TEXT.findall(output)}
    return found | {_whole(one, word) for word in in_text for one in folders[-_MOST_FOLDERS:] if len(word) < _LONGEST}


def _words_as_paths(line: str, folders: list[str], depth: int) -> Iterator[str]:
    for step in shell.split(line):
        for word in (one.text for one in (*step.words, *(word for _, word in step.redirects))):
            if depth and word != line and re.search(r"[\s(`]", word):  # It may be a script, as after `bash -c`.
                yield from _words_as_paths(re.sub(r"\$\(|`", ";", word), folders, depth - 1)
            for value in {word, word.partition("=")[2]} if len(word) < _LONGEST else ():
                paths = (_whole(one, value) for one in folders[-_MOST_FOLDERS:])
                yield from (path for path in paths if "/" in value or os.path.exists(path))
        words = step.command
        target = (
            words[-1:] if words[:1] in (["cd"], ["pushd"]) else words[words.index("-C") + 1 :] if "-C" in words else []
        )
        if target and len(target[0]) < _LONGEST:
            moved = dict.fromkeys(_whole(one, "~" if words == ["cd"] else target[0]) for one in folders[-2:])
            folders += (one for one in moved if len(one) < _LONGEST)
            yield from moved


def _whole(folder: str, word: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(word) if word[:2] in ("~", "~/", "~\\") else word))


def _slashed(path: str) -> str:
    return (path.replace("\\", "/") if re.match(r"[A-Za-z]:\\|\\\\", path) else path).rstrip("/")
