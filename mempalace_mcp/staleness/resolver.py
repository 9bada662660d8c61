"""Turns a memory's mentions into citations, but only of what is really there, and only where it is clear which."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mempalace_mcp.git import Unreadable
from mempalace_mcp.staleness import quotes
from mempalace_mcp.staleness.citations import FILE, FOLDER, LONGEST_VALUE, MOST, SYMBOL, WORD, Citation
from mempalace_mcp.staleness.code import definitions, literals
from mempalace_mcp.staleness.code.index import Codebase, DefinitionSite, ends_with, is_test
from mempalace_mcp.staleness.code.line_patterns import FUNCTION, LOCAL, TYPE, VALUE
from mempalace_mcp.staleness.mentions import LIKELY, SURE, Mention

_MOST_NAMES = 40
_DISTINCTIVE = re.compile(r"[^_]_+[^_]|[a-z][A-Z]|^_[a-z]")


def resolve(said: Sequence[Mention], code: Codebase[Any], roots: Sequence[str]) -> list[Citation]:
    """Return the citations for these mentions. An absolute path may begin with one of `roots`. Raises Unreadable."""
    named = _names(said)
    places = {one.text: _place(one, named, code, roots) for one in said if one.may_be_path}
    found = [place for place in places.values() if place]
    resolver = _Resolver(code, [place.path for place in found if place.kind == FILE])
    for one in said:
        if one.parts and not places.get(one.text):
            found += resolver.name(one) if one in named else resolver.word(one)
    known = {
        *(text for text, place in places.items() if place),
        *(one.name for one in found),
        *(one.label for one in found),
    }
    found += filter(None, (quotes.cite(quote, code) for quote in _quotes(said) if quote not in known))
    valued = {one.label for one in found if one.value}
    return [one for one in dict.fromkeys(found) if one.value or one.label not in valued][:MOST]


def searches(said: Sequence[Mention]) -> list[str]:
    """Return what `resolve` may search the code for."""
    names = [part for one in _names(said) for part in one.parts[-2:] if len(part) > 2]
    return [*names, *map(quotes.searched, _quotes(said))]


def valued(citation: Citation, value: literals.Value) -> Citation:
    keep = value.atoms and len(value.written) <= LONGEST_VALUE and not literals.is_secret(citation.name, value)
    return replace(citation, value=value.written if keep else "")


def states(mention: Mention, value: literals.Value) -> bool:
    return value.is_stated(mention.clause.replace(mention.text, " ", 1))


def _names(said: Sequence[Mention]) -> list[Mention]:
    return [one for one in said if one.firmness and one.parts][:_MOST_NAMES]


def _quotes(said: Sequence[Mention]) -> list[str]:
    return [one.text for one in said if one.is_quote][:_MOST_NAMES]


def _place(mention: Mention, named: list[Mention], code: Codebase[Any], roots: Sequence[str]) -> Citation | None:
    written = re.sub(r"^(?:@/?|\./)", "", mention.text).rstrip("/")
    inside = [written.removeprefix(f"{root}/") for root in roots if written.startswith(f"{root}/")]
    written = min(inside, key=len, default=written)
    if code.tree.has(written):
        return Citation(FILE, written, written, sketch=code.sketch(written))
    for kind in (FILE, FOLDER) if "/" in mention.text else (FILE,):
        known = code.files_named(written) if kind == FILE else code.folders
        paths = [written] if written in known else [] if inside else [p for p in known if ends_with(p, written)]
        if len(paths) > 1:  # Of several utils.py, it means the one that has what it speaks of.
            homes = {place.path for one in named if one is not mention for place in code.defined(one.parts[-1])}
            paths = [path for path in paths if path in homes]
        if len(paths) == 1:
            return Citation(kind, paths[0], written, sketch=code.sketch(paths[0]))
    return None


@dataclass(frozen=True)
class _Resolver:
    code: Codebase[Any]
    # Those that the memory names.
    files: list[str]

    def name(self, mention: Mention) -> list[Citation]:
        *qualifiers, name = mention.parts
        if len(name) < 3 and not qualifiers:
            return []
        return list(self._qualified(mention, qualifiers, name) if qualifiers else self._bare(mention, name))

    def word(self, mention: Mention) -> list[Citation]:
        """Cite an ordinary word, but only as in "the timeout in config.yaml is 30", or "Decoder in codecs.py"."""
        places = self._in_named_files(mention.text)
        found = self._cite(mention, [place for place in places if place.definition.sort != LOCAL])
        is_type = mention.text[0].isupper() and any(place.definition.sort == TYPE for place in places)
        return [one for one in found if one.value or is_type]

    def _qualified(self, mention: Mention, qualifiers: list[str], name: str) -> Iterator[Citation]:
        owner = qualifiers[-1]
        if owner in ("self", "this", "cls"):
            yield from self._bare(replace(mention, firmness=SURE), name)
        elif modules := self._modules(mention.parts):
            tail = "/".join(modules[0].split("/")[-len(mention.parts) :])
            yield Citation(FILE, modules[0], tail, sketch=self.code.sketch(modules[0]))
        elif len(name) < 3 or name in ("com", "org", "net"):
            return
        elif members := self.code.members(owner, name):
            # What is inherited can be lost by a change in another file.
            is_own = members[0].definition.owner == owner
            for one in self._cite(mention, members):
                yield replace(one, owner=owner) if is_own else replace(one, owner=owner, pinned=False, digest="")
        elif in_module := [
            p for p in self._lasting(name) if owner in re.split(r"[/.]", p.path) and not p.definition.owner
        ]:
            yield from self._cite(mention, in_module)
        elif types := [place for place in self._lasting(owner) if place.definition.sort == TYPE]:
            yield from self._cite(mention, types)
        elif _DISTINCTIVE.search(name):
            yield from self._cite(mention, self._lasting(name)) or self._setting(name)

    def _bare(self, mention: Mention, name: str) -> Iterator[Citation]:
        lasting, distinctive = self._lasting(name), _DISTINCTIVE.search(name) is not None
        found = self._cite(mention, lasting)
        if not distinctive and not name.isupper():
            # `main` or `timeout` is everywhere; it is a citation if it is a function or type, or if more is said.
            declared = [
                place for place in lasting if place.definition.sort in (TYPE, FUNCTION) and not is_test(place.path)
            ]
            found = [one for one in found if one.value or one.pinned] or self._cite(mention, declared)
        elif not name.isupper() and all(place.definition.sort == VALUE and place.definition.owner for place in lasting):
            # A field's name is also that of arguments and keys, any of which the memory may mean.
            found = [one if one.value or one.pinned else replace(one, kind=WORD) for one in found]
        if found or mention.firmness == LIKELY or not distinctive:
            yield from found
        elif stated := self._stated_local(mention, name):
            yield replace(stated, kind=WORD, pinned=False)
        elif (path := self.code.used(name)) and not self._is_local(name, path):
            yield Citation(WORD, path, name, digest=self.code.digest(path))
        else:
            yield from self._setting(name)

    def _stated_local(self, mention: Mention, name: str) -> Citation | None:
        """Cite an argument or a local constant whose value is stated. A variable that is assigned again has none."""
        stated = next((one for one in self._cite(mention, self.code.defined(name)) if one.value), None)
        source = stated and self.code.source(stated.path)
        assigned = re.compile(rf"(?:\w+ )?{re.escape(name)} (?::?=|[+-]=) |{re.escape(name)}\+\+")
        return stated if source and sum(bool(assigned.match(line)) for line in source.lines_with(name)) < 2 else None

    def _is_local(self, name: str, path: str) -> bool:
        """Say whether a name is only a variable or a parameter, which any tidying may rename."""
        source, word = self.code.source(path), re.escape(name)
        if source is None or name[0].isupper() or definitions.has_bare_strings(path):
            return False
        # It is a member, a call, a key, an import or a named argument.
        shared = re.compile(rf"[.\"'`@<]{word}\b|\b{word}(?:[(<\"'`]|=(?!=))|\b(?:import|use|require)\b")
        return not any(shared.search(line) for line in source.lines_with(name))

    def _setting(self, name: str) -> list[Citation]:
        """Cite a name that the code has as a string."""
        found = quotes.cite(name, self.code)
        return [replace(found, kind=WORD)] if found else []

    def _lasting(self, name: str) -> list[DefinitionSite]:
        """Return the name's definitions. If a file that the memory names has one, the rest need no search."""
        here = [place for place in self._in_named_files(name) if place.definition.sort != LOCAL]
        return here or [place for place in self.code.defined(name) if place.definition.sort != LOCAL]

    def _in_named_files(self, name: str) -> list[DefinitionSite]:
        places = []
        for path in self.files:
            with suppress(Unreadable):
                places += self.code.defined_in(path, name)
        return places

    def _modules(self, parts: list[str]) -> list[str]:
        """Return the one file that `package.module` can mean."""
        tail = "/".join(parts)
        found = [p for p in self.code.files_named(tail) if ends_with(posixpath.splitext(p)[0], tail)]
        return found if len(found) == 1 and definitions.is_code(found[0]) else []

    def _cite(self, mention: Mention, places: list[DefinitionSite]) -> list[Citation]:
        pinned = [place for place in places if place.path in self.files]
        places = pinned or [place for place in places if not is_test(place.path)] or places
        if not places:
            return []
        values = [(place, value) for place in places[:50] if states(mention, value := self.code.value(place))]
        path, definition = values[0][0] if values else places[0]
        shared = len({place.path for place, _ in values}) > 1
        citation = Citation(
            SYMBOL, path, definition.name, pinned=bool(pinned), shared=shared, digest=self.code.digest(path)
        )
        if len(values) == 1:
            citation = replace(citation, within=definition.owner)
        return [valued(citation, values[0][1]) if values else citation]
