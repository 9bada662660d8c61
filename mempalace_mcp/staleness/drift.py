"""Works out what has become of a citation in the working tree."""

import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property

from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.trees import Commit, WorkingTree
from mempalace_mcp.staleness import mentions, quotes, resolver
from mempalace_mcp.staleness.citations import FILE, QUOTE, SYMBOL, WORD, Baseline, Citation
from mempalace_mcp.staleness.code import definitions, literals
from mempalace_mcp.staleness.code.index import Codebase, DefinitionSite, ends_with, is_test
from mempalace_mcp.staleness.code.line_patterns import FUNCTION, LOCAL, TYPE
from mempalace_mcp.staleness.endings import SORT
from mempalace_mcp.text.passages import shorten

_ALIKE, _ALIKE_BY_NAME = 0.45, 0.1
_MOST_CANDIDATES = 300


@dataclass(frozen=True)
class Fate:
    # The citation as it would be made now, unless the thing is gone.
    now: Citation | None
    reason: str | None = None


class Drift:
    def __init__(self, code: Codebase[WorkingTree], baseline: Baseline, text: str) -> None:
        self._code = code
        self._baseline = baseline
        self._text = text
        self._moved: dict[str, str] = {}

    def fates(self) -> dict[Citation, Fate | None]:
        """Return the fate of each citation, files first, with None where it cannot be told."""
        found: dict[Citation, Fate | None] = {}
        for citation in sorted(self._baseline.citations, key=lambda one: not one.is_place):
            try:
                fate = self._place(citation) if citation.is_place else self._symbol(citation)
                if fate.reason and self._was_foretold(citation):
                    fate = Fate(fate.now)
                found[citation] = None if fate.now is None and self._code.tree.is_sparse else fate
            except Unreadable:
                found[citation] = None
        return found

    def _was_foretold(self, cited: Citation) -> bool:
        """Say whether the memory itself tells of the end of the thing, or of its file, under any spelling."""
        if cited.value:
            return False
        return any(
            ends_with(cited.path, one) or re.search(rf"(?:^|[.:#]){re.escape(cited.name)}$", one) for one in self._ended
        )

    @cached_property
    def _ended(self) -> set[str]:
        return mentions.ended(self._text)

    def _place(self, cited: Citation) -> Fate:
        tree = self._code.tree
        if tree.status(cited.path) and (cited.kind == FILE or tree.holds_files(cited.path)):
            return Fate(cited)
        slash = "" if cited.kind == FILE else "/"
        path = self._new_path(cited)
        if path is None:
            return Fate(None, f"{cited.path}{slash} is gone")
        self._moved[cited.path] = path
        # A memory that gave only the end of the path is still right.
        if cited.name != cited.path and ends_with(path, cited.name):
            return Fate(replace(cited, path=path))
        return Fate(replace(cited, path=path, name=path), f"{cited.path}{slash} moved to {path}{slash}")

    def _new_path(self, cited: Citation) -> str | None:
        code, name, suffix = self._code, posixpath.basename(cited.path), posixpath.splitext(cited.path)[1]
        known = code.tree.files if cited.kind == FILE else code.folders.keys()
        fresh = sorted(known - self._there_before(cited) - {cited.path})
        namesakes = [path for path in fresh if posixpath.basename(path) == name]
        if len(namesakes) == 1 and (
            not cited.sketch or (cited.name != cited.path and ends_with(namesakes[0], cited.name))
        ):
            return namesakes[0]
        stem = name.removesuffix(suffix).strip("_")
        others = sorted((p for p in fresh if p.endswith(suffix) or stem in p), key=lambda path: stem not in path)
        for candidates, least in ((namesakes, _ALIKE_BY_NAME), (others, _ALIKE)):
            scored = [(code.likeness(cited.sketch, path), -len(path), path) for path in candidates[:_MOST_CANDIDATES]]
            if scored and max(scored)[0] >= least:
                return max(scored)[2]
        return None

    def _there_before(self, cited: Citation) -> set[str]:
        """Return the files that were there already, since a cited file cannot have moved to one of them."""
        tree = self._code.tree
        try:
            if self._baseline.commit:
                then = self._code.at(Commit(tree.top, self._baseline.commit, tree.deadline))
                return set(then.tree.files if cited.kind == FILE else then.folders)
        except Unreadable:
            tree.mind_the_time()  # Otherwise the commit is not in this clone, and likeness alone must do.
        return set()

    def _symbol(self, cited: Citation) -> Fate:
        home = self._moved.get(cited.path, cited.path)
        if cited.digest and cited.digest == self._code.digest(home):
            return Fate(replace(cited, path=home))
        cited = replace(cited, digest="")
        if cited.kind == QUOTE:
            path = quotes.home(cited, home, self._code)
            return Fate(replace(cited, path=path)) if path else Fate(None, f'"{cited.name}" is gone from the code')
        here = self._fitting(cited, self._code.defined_in(home, cited.name))
        here = [place for place in here if cited.owner in ("", place.definition.owner)]
        if here:
            return self._value(replace(cited, path=home), here)
        if cited.kind == WORD and not cited.value and (source := self._code.source(home)) and source.uses(cited.name):
            return Fate(replace(cited, path=home))
        if elsewhere := self._anywhere(cited):
            path = elsewhere[0].path
            fate = self._value(replace(cited, path=path), elsewhere)
            if cited.pinned and not self._is_inherited_in(home, cited) and not self._names_new_home(cited, path):
                is_clear = all(place.path == path for place in elsewhere)
                left = f"{cited.label} moved to {path}" if is_clear else f"{cited.label} is gone from {home}"
                return Fate(fate.now, "; ".join(filter(None, [left, fate.reason])))
            return fate
        # Making a name public or private does not make what was said of it wrong.
        twin = replace(cited, name=cited.name[0].swapcase() + cited.name[1:], pinned=False)
        respelt = self._anywhere(twin) if re.search(r"[a-z][A-Z]", cited.name) else []
        if respelt and (respelt[0].definition.sort in (FUNCTION, TYPE) or respelt[0].path == home):
            return self._value(replace(twin, path=respelt[0].path), respelt)
        if cited.kind == SYMBOL and not self._may_be_any_word(cited):
            return Fate(None, f"{cited.label} is gone from {home}")
        used = self._code.used(cited.name)
        if used and (is_test(cited.path) or not is_test(used)):
            return Fate(replace(cited, kind=WORD, path=used, value=""))
        return Fate(None, f"{cited.name} is gone from the code")

    def _names_new_home(self, cited: Citation, path: str) -> bool:
        """Say whether the memory already has the symbol where it is now, as one that tells of the move does."""
        folder, name = posixpath.split(path)
        if name == posixpath.basename(cited.path):
            name = f"{posixpath.basename(folder)}/{name}"
        is_elsewhere = folder != posixpath.dirname(cited.path)
        spellings = [name, *([f"{posixpath.basename(folder)}.{cited.name}"] if is_elsewhere and folder else [])]
        return any(re.search(rf"(?<![\w-]){re.escape(one)}\b", self._text) for one in spellings)

    def _may_be_any_word(self, cited: Citation) -> bool:
        """Say whether a name such as `shop` or `status` may as well mean a program, a command or a value."""
        if cited.owner or cited.value or not (cited.name.isalpha() and cited.name.islower()):
            return False
        marked = rf"\b{cited.name}(?:\(|`? {SORT})|{SORT} `?{cited.name}\b|\w\.{cited.name}\b"
        return not (cited.pinned and definitions.language(cited.path) != "mod") and not re.search(marked, self._text)

    def _anywhere(self, cited: Citation) -> list[DefinitionSite]:
        code = self._code
        found = self._fitting(cited, code.members(cited.owner, cited.name) if cited.owner else code.defined(cited.name))
        # A mock of the same name in a test does not show that the symbol still exists.
        return [place for place in found if is_test(cited.path) or not is_test(place.path)]

    def _fitting(self, cited: Citation, places: list[DefinitionSite]) -> list[DefinitionSite]:
        return [place for place in places if cited.kind == WORD or place.definition.sort != LOCAL]

    def _is_inherited_in(self, home: str, cited: Citation) -> bool:
        return bool(cited.owner and self._code.defined_in(home, cited.owner))

    def _value(self, cited: Citation, places: list[DefinitionSite]) -> Fate:
        if not cited.value:
            return Fate(cited)
        was = literals.read(cited.name, cited.value, definitions.has_bare_strings(cited.path))
        places = [place for place in places if cited.within and place.definition.owner == cited.within] or places
        values = [self._code.value(place) for place in places]
        if any(value.written == was.written or value.same(was) for value in values):
            return Fate(cited)
        told = [value for value in values if value.atoms]
        if not told or (cited.shared and any(self._code.value(place).same(was) for place in self._anywhere(cited))):
            return Fate(cited)
        now = resolver.valued(cited, told[0])
        # A memory such as "it is 3, and should be 5" is not stale once the value is 5.
        said = [one for one in mentions.find(self._text) if one.parts[-1:] == [cited.name]]
        if any(resolver.states(one, value) for one in said for value in told):
            return Fate(now)
        if literals.is_secret(cited.name, told[0]):
            return Fate(now, f"{cited.label} has another value in {cited.path}")
        new, old = shorten(told[0].written, 60), shorten(cited.value, 30)
        return Fate(now, f"{cited.label} is now {new}, not {old}, in {cited.path}")
