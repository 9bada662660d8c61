"""Looks things up in one state of a repository. Each file is read, and each name searched for, once."""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.trees import Commit, Tree
from mempalace_mcp.staleness.code import definitions, literals
from mempalace_mcp.staleness.code.definitions import SourceCode
from mempalace_mcp.staleness.code.line_patterns import Definition

T = TypeVar("T", bound=Tree)

_SKETCH = 12
_ANCESTORS = 12
_KEPT_COMMITS = 4
# Windows allows a command 32,000 characters.
_SEARCHED_CHARACTERS = 8000
_WORD = re.compile(r"\w+")
_KEPT_GUESSES = 100_000
_TEST = re.compile(
    r"(?:^|/)(?:(?:(?:\w+[_-])?tests?|__tests__|spec|examples?|fixtures|testdata|testutils?)/|test[_-])|[._](?:test|spec)\.\w+$"
)
_TELLING_LINE = re.compile(rb"\n[ \t]*+(?![#/*;]|import |from |using |use |package )([^\r\n]{12,})")


class DefinitionSite(NamedTuple):
    path: str
    definition: Definition


def is_test(path: str) -> bool:
    return _TEST.search(path) is not None


def ends_with(path: str, tail: str) -> bool:
    return f"/{path}".endswith(f"/{tail}")


class Codebase(Generic[T]):
    def __init__(self, tree: T) -> None:
        self.tree = tree
        self._sources: dict[tuple[str, str | None], SourceCode | None] = {}
        self._lines: dict[str, list[tuple[str, str]]] = {}
        # For each name, all that the search which included it found. Most are never asked about.
        self._searched: dict[str, list[tuple[str, str]]] = {}
        self._guesses: dict[tuple[str, ...], bool] = {}
        self._defined: dict[str, list[DefinitionSite]] = {}
        self._hashes: dict[str, set[int]] = {}
        self._commits: dict[str, Codebase[Commit]] = {}
        self._expected: set[str] = set()

    def at(self, commit: Commit) -> "Codebase[Commit]":
        """Return the same repository as it was at a commit."""
        then = self._commits.pop(commit.id) if commit.id in self._commits else Codebase(commit)
        self._commits[commit.id] = then
        if len(self._commits) > _KEPT_COMMITS:
            del self._commits[next(iter(self._commits))]
        # Most files are the same from one commit to the next, and so are read once.
        then._expected, then._sources, then._guesses = self._expected, self._sources, self._guesses
        return then

    def source(self, path: str) -> SourceCode | None:
        """Return a file's code, or None if there is no such file. Raises Unreadable."""
        key = (path, self.tree.version(path))
        if key not in self._sources:
            text = self.tree.read(path)
            self._sources[key] = None if text is None else SourceCode(path, text)
        return self._sources[key]

    @cached_property
    def folders(self) -> dict[str, list[str]]:
        """Return each folder with the paths below it, relative to it."""
        below = defaultdict(list)
        for path in self.tree.files:
            for slash in re.finditer("/", path):
                below[path[: slash.start()]].append(path[slash.end() :])
        return dict(below)

    def files_named(self, name: str) -> list[str]:
        """Return the files whose name is this one as far as the first dot."""
        return self._by_stem.get(posixpath.basename(name).partition(".")[0], [])

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.tree.files:
            found[path.rpartition("/")[2].partition(".")[0]].append(path)
        return dict(found)

    def expect(self, names: Iterable[str]) -> None:
        """Say which names and phrases may be asked about, so that one search of the files can serve them all."""
        self._expected = set(names)

    def _lines_with(self, name: str) -> list[tuple[str, str]]:
        if name not in self._searched:
            wanted, room = [name], _SEARCHED_CHARACTERS
            for other in sorted(self._expected - self._searched.keys() - {name}):
                if (room := room - len(other)) > 0:
                    wanted.append(other)
            lines = list(self.tree.lines_with(wanted))
            self._searched |= dict.fromkeys(wanted, lines)
        if name not in self._lines:
            found = [one for one in self._searched[name] if name in one[1]]
            code = set(filter(definitions.is_code, {path for path, _ in found}))
            is_word = _WORD.fullmatch(name)
            self._lines[name] = [
                (path, line)
                for path, line in found
                if path in code and (not is_word or name in _WORD.findall(line.replace("\\n", " ")))
            ]
        return self._lines[name]

    def defined_in(self, path: str, name: str) -> list[DefinitionSite]:
        source = self.source(path) if definitions.is_code(path) else None
        return [DefinitionSite(path, one) for one in source.definitions(name)] if source else []

    def defined(self, name: str) -> list[DefinitionSite]:
        """Return every place that defines the name, with those in tests last."""
        if name not in self._defined:
            likely = set()
            for path, line in self._lines_with(name):
                self.tree.mind_the_time()
                if path not in likely and self._may_define(path, line, name):
                    likely.add(path)
            self._defined[name] = [place for path in self._readable(likely) for place in self.defined_in(path, name)]
        return self._defined[name]

    def _may_define(self, *where: str) -> bool:
        if where not in self._guesses:
            if len(self._guesses) > _KEPT_GUESSES:
                self._guesses.clear()
            self._guesses[where] = definitions.may_define(*where)
        return self._guesses[where]

    def holding(self, phrase: str) -> Iterator[str]:
        """Yield the files that have the word or phrase, if only in a comment, with tests last."""
        return self._readable({path for path, _ in self._lines_with(phrase)})

    def used(self, name: str) -> str | None:
        """Return a file whose code has the name in it, and if possible one that is no test."""
        return next((path for path in self.holding(name) if (source := self.source(path)) and source.uses(name)), None)

    def members(self, owner: str, name: str) -> list[DefinitionSite]:
        """Return the type's own members of that name, or else those that it inherits."""
        candidates, lineage = self.defined(name), [owner]
        for one in lineage:
            if found := [place for place in candidates if place.definition.owner == one]:
                return found
            if candidates and len(lineage) < _ANCESTORS:
                sites = self.defined(one)
                bases = (self._unaliased(site.path, base) for site in sites for base in site.definition.bases)
                lineage += [
                    base for base in dict.fromkeys(bases) if base not in lineage and base.lstrip("_")[:1].isupper()
                ]
        return []

    def _unaliased(self, path: str, name: str) -> str:
        """Return the real name of a type that the file imports `as` this one."""
        source = self.source(path)
        renamed = source and re.search(rf"\b([A-Z]\w*) as {re.escape(name)}\b", source.uncommented)
        return renamed[1] if renamed else name

    def value(self, place: DefinitionSite) -> literals.Value:
        """Return a constant's value. One that only names another constant of its file has that one's value."""
        written = place.definition.value
        if written.isidentifier() and len(others := self.defined_in(place.path, written)) == 1:
            written = others[0].definition.value or written
        return literals.read(place.definition.name, written, definitions.has_bare_strings(place.path))

    def digest(self, path: str) -> str:
        source = self.source(path)
        return source.digest if source else ""

    def sketch(self, path: str) -> str:
        """Return the smallest of a file's hashes, which a copy will share however its lines are shuffled."""
        return "".join(f"{number:08x}" for number in sorted(self._contents(path))[:_SKETCH])

    def likeness(self, sketch: str, path: str) -> float:
        """Estimate what share of the sketched file is in this one."""
        wanted = {int(number, 16) for number in re.findall("[0-9a-f]{8}", sketch)}
        return len(wanted & self._contents(path)) / len(wanted) if wanted else 0.0

    def _contents(self, path: str) -> set[int]:
        """Return the hashes of a file's telling lines, or of the paths in a folder."""
        if path not in self._hashes:
            self.tree.mind_the_time()
            if self.tree.has(path):
                lines = _TELLING_LINE.findall(f"\n{self._text(path)}".encode())
            else:
                lines = [below.encode() for below in self.folders.get(path, ())]
            self._hashes[path] = set(map(zlib.crc32, lines))
        return self._hashes[path]

    def _text(self, path: str) -> str:
        try:
            return self.tree.read(path) or ""
        except Unreadable:
            return ""

    def _readable(self, paths: set[str]) -> Iterator[str]:
        for path in sorted(paths, key=lambda path: (is_test(path), definitions.has_bare_strings(path), path)):
            self.tree.mind_the_time()
            try:
                self.source(path)
            except Unreadable:
                continue
            yield path
