"""Adds to a search's reply what its query names and no passage holds: an id, or something in the record of work."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.graph import lookup as facts
from mempalace_mcp.models import Fact, Hit
from mempalace_mcp.recall import record_hits
from mempalace_mcp.search import doubt
from mempalace_mcp.search.query import Query
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import drawers, rules
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.scope import Scope, each
from mempalace_mcp.store.wings.reach import Reach
from mempalace_mcp.text import porter
from mempalace_mcp.text.identifiers import OTHER_CASE, SHORTEST_HASH, Identifier
from mempalace_mcp.text.words import keywords, words
from mempalace_mcp.work import lookup
from mempalace_mcp.work.lookup import Found, Lookup

_MOST_HITS, _MOST_TRIED = 3, 8
_OPENING_WORDS = 6
_OWN_ID = re.compile(r"(?:d|t|rule)_[0-9a-f]{4,}|drawer_\S+")


@dataclass(frozen=True)
class Draft:
    """Holds a reply before its note is worded. `lacking` holds the query's words that nothing mentions."""

    results: tuple[Hit, ...]
    facts: tuple[Fact, ...]
    weak: bool
    lacking: Sequence[str]

    def mentioning(self, text: str) -> Self:
        held = " ".join(words(text))
        return replace(self, lacking=[name for name in self.lacking if f" {' '.join(words(name))}" not in f" {held}"])


@dataclass(frozen=True)
class Step:
    db: Connection
    query: Query
    scope: Scope
    reach: Reach
    limit: int
    code: StalenessChecker
    tree: str | None
    worded: Callable[[Connection, list[Row]], tuple[Fact, ...]]

    def added_to(self, reply: Draft) -> Draft:
        """Return the reply with the record's hits in it, and without the doubts that they remove."""
        text, record = self.query.text.strip(), self._record()
        tokens = lookup.tokens(text)
        is_alone = len(text.split()) == 1
        for token in tokens:
            # In a question, a few digits and letters are more likely a name than the start of an id.
            if is_alone or len(token) >= SHORTEST_HASH:
                hits, named = self._by_id(token, record), self._facts(token)
                if (hits or named) and (len(token) >= SHORTEST_HASH or not _showing(reply, token)):
                    reply = replace(reply, facts=tuple(dict.fromkeys([*named, *reply.facts])))
                    if not is_alone and (whole := record.quoted(text)):
                        return self._joined(reply, whole, True)
                    return self._led_by(reply, hits, token, is_alone or reply.weak)
        is_lost = reply.weak or not reply.results
        exact = [one for token in tokens if not lookup.is_hash(token) for one in record.named(token)]
        whole = exact if is_alone and exact else record.quoted(text)
        if whole := [one for one in whole if is_lost or one.is_literal]:
            return self._joined(reply, whole, True)
        if exact and not _showing(reply, exact[0].wanted):
            return self._joined(reply, exact, False)
        return self._for_the_lacking(reply, record) if is_lost or reply.lacking else reply

    def _record(self) -> Lookup:
        scope, condition = self.scope, f"+s.wing IN {self.reach.sql} AND +a.at >= ? AND +a.at < ?"
        if scope.sessions is None:
            return Lookup(self.db, condition, scope.period, self.tree)
        chosen = f"{condition} AND +a.session IN (SELECT value FROM json_each(?))"
        return Lookup(self.db, chosen, [*scope.period, each(scope.sessions)], self.tree)

    def _for_the_lacking(self, reply: Draft, record: Lookup) -> Draft:
        """Look for a command or an error at the end of a question, and for what no passage mentions."""
        asked, terms = self.query.text.split(), set(self.query.terms)
        tails = (" ".join(asked[n:]).rstrip("?") for n in range(1, min(_OPENING_WORDS, len(asked) - 1)))
        for tail in (tail for tail in tails if reply.weak and len(keywords(tail)) >= max(2, len(terms) / 2)):
            if found := [one for one in record.holding(tail) if one.is_literal]:
                return self._joined(reply, found, False)
        best: list[Found] = []
        for name in reply.lacking or ([] if reply.results else [one.text for one in self.query.identifiers]):
            if found := record.quoted(name) or record.holding(name, or_start=True):
                reply = reply.mentioning(name)
                best += [one for one in found if one.is_literal or _share(one, terms) > 0.5]
        best.sort(key=lambda one: -_share(one, terms))
        return self._joined(reply, best, False) if best else reply

    def _joined(self, reply: Draft, found: list[Found], is_whole: bool) -> Draft:
        """Put in the hits for what was found. Passages that hold it too go first, since they say something of it."""
        wanted = found[0].wanted
        # The record has a path without the folders above the working tree, and a command without its documents.
        spelt = [one.text for one in self.query.identifiers if wanted in one.text or is_whole]
        reply = reply.mentioning(" ".join([wanted, *spelt]))
        if not (showing := _showing(reply, wanted)):
            # Passages on a like error may well help with this one.
            alone = reply.weak or (is_whole and not found[0].is_error)
            return self._led_by(reply, self._hits(found, _MOST_HITS), wanted, alone)
        if len(showing) >= self.limit:
            return reply
        own = [hit for hit in self._hits(found, 1) if hit.id not in {one.id for one in showing}]
        if reply.weak:
            return self._led_by(reply, [*showing, *own], wanted, True)
        place = reply.results.index(showing[-1]) + 1
        return replace(reply, results=self._distinct([*reply.results[:place], *own, *reply.results[place:]]))

    def _led_by(self, reply: Draft, hits: list[Hit], wanted: str, alone: bool) -> Draft:
        if not hits and not (reply.facts and wanted.startswith("t_")):
            return reply
        rest = _showing(reply, wanted) if alone else reply.results
        # Plain words are listed only to explain a weak reply.
        plain = [name for name in reply.lacking if not doubt.is_name(Identifier(name))]
        reply = reply.mentioning(" ".join([wanted, *plain, *(hit.text for hit in hits)]))
        return replace(reply, results=self._distinct([*hits, *rest]), weak=False)

    def _distinct(self, hits: Iterable[Hit]) -> tuple[Hit, ...]:
        first: dict[str, Hit] = {}
        for hit in hits:
            first.setdefault(hit.id, hit)
        return tuple(first.values())[: self.limit]

    def _hits(self, found: Iterable[Found], most: int) -> list[Hit]:
        """Return a hit for each of the best sessions."""
        hits: dict[int, Hit] = {}
        for one in islice((one for one in found if one.session not in hits), _MOST_TRIED):
            if hit := record_hits.of_action(self.db, one, self.scope):
                hits[one.session] = hit
            if len(hits) >= min(most, self.limit):
                break
        return list(hits.values())

    def _by_id(self, token: str, record: Lookup) -> list[Hit]:
        """Return the commits, sessions, drawers and rules whose id is the token, or starts with it."""
        is_hash = lookup.is_hash(token)
        hits = self._hits(record.named(token), _MOST_HITS) if is_hash else []
        named = lookup.sessions_named(self.db, token, (wing.id for wing in self.reach.wings))
        wanted = (one for one in named if self.scope.sessions is None or one in self.scope.sessions)
        hits += islice(filter(None, (record_hits.of_session(self.db, one, self.scope) for one in wanted)), _MOST_HITS)
        if _OWN_ID.fullmatch(token) or (is_hash and len(token) >= SHORTEST_HASH):
            hits += self._rules(token) if token.startswith(rules.PREFIX) else self._drawers(token)
        return hits

    def _drawers(self, token: str) -> Iterator[Hit]:
        with suppress(NotFound, InvalidInput):
            drawer = drawers.require(self.db, token)
            # The id of a passage that is no longer cut so still resolves, though no scope holds it.
            scope = replace(self.scope, include_hidden=True) if drawer.visible else self.scope
            for one in filter(None, [drawer, drawers.find(self.db, drawer.superseded_by or "")]):
                if (scope if one is drawer else self.scope).holds(self.db, one.n):
                    yield record_hits.of_drawer(self.db, one, self.scope, self.code)

    def _rules(self, token: str) -> Iterator[Hit]:
        start = f"id >= ?1 AND id < ?1 || 'g' AND (everywhere OR wing IN {self.reach.sql}) AND at >= ?2 AND at < ?3"
        for rule in rules.select(self.db, start, [token, *self.scope.period]):
            if (rule.state != rules.REMOVED or self.scope.include_hidden) and self.scope.sessions is None:
                yield record_hits.of_rule(self.db, rule)

    def _facts(self, token: str) -> tuple[Fact, ...]:
        if not (token.startswith("t_") and _OWN_ID.fullmatch(token)) or self.scope.dated or self.scope.sessions:
            return ()
        start = f"id >= ?1 AND id < ?1 || 'g' AND +wing IN {self.reach.sql}"
        return self.worded(self.db, facts.select(self.db, start, token)[:_MOST_HITS])


def _showing(reply: Draft, wanted: str) -> list[Hit]:
    """Return the hits that have these words in a row, in any of their forms. A name must be there to the letter."""
    if len(wanted.split()) == 1 and not (name := Identifier(wanted)).is_word:
        return [hit for hit in reply.results if name.match(f"{hit.source or ''} {hit.text}") >= OTHER_CASE]

    def run(text: str) -> str:
        stems = porter.stem_each(said := words(text))
        return f" {' '.join(stems[word] for word in said)} "

    sought = run(wanted)
    return [hit for hit in reply.results if sought in run(f"{hit.source or ''} {hit.text}")]


def _share(found: Found, terms: set[str]) -> float:
    return len(terms.intersection(keywords(f"{found.action.text} {found.action.error}"))) / (len(terms) or 1)
