"""Chooses the passages that are worth their place in a reply, and gathers those of one exchange into one hit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from mempalace_mcp.memory import conflicts
from mempalace_mcp.search import exchanges, variety
from mempalace_mcp.search.candidates import SPEECH, is_short_question
from mempalace_mcp.search.exchanges import Place
from mempalace_mcp.search.findings import Match
from mempalace_mcp.search.query import Query
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text.words import stems

# A passage is shown if its chance of being the answer is at least this for each character that it adds.
_WORTH = 0.1 / 1000
# A note was saved on purpose, and often several make up an answer.
_WORTH_OF_WRITTEN = _WORTH / 10
# The keys of a hit cost about as much as this many characters, and a passage counts as no shorter than the second.
_KEYS, _SHORTEST = 200, 150
# The most characters of speech in one hit, and in a reply for each hit that its limit allows.
_LONGEST_HIT, _PER_HIT = 2000, 700
_OF_BEST_WORDING = 0.45
_LOOK_UP = 0.5
_USUAL_LIMIT = 5
_WHEN_WEAK = 3


@dataclass
class Group:
    """Holds the passages of one hit, the best first."""

    matches: list[Match]
    place: Place | None
    chance: float = 0.0
    size: int = 0


class Selection:
    def __init__(self, db: Connection, scope: Scope) -> None:
        self._db, self._scope = db, scope
        self._copies = variety.Copies()
        self._groups: dict[object, Group] = {}

    def best(self, ranked: list[Match], query: Query, limit: int, is_weak: bool) -> list[Group]:
        """Return the hits that are worth showing, the likeliest first."""
        if not ranked:
            return []
        top = max(one.score for one in ranked)
        # Where a name is looked up, the score tells less among the passages that hold it.
        doubt = 2 if query.literalness >= _LOOK_UP else 1
        odds = [math.exp((one.score - top) / (doubt if one.is_exact else 1)) for one in ranked]
        # Scores are log odds. Under the root, many equal matches do not all fall below the bar.
        chances = [one / math.sqrt(sum(odds)) for one in odds]
        # Whoever asks for more than the usual number wants less likely ones too.
        leniency = max(1, limit / _USUAL_LIMIT) ** 4
        most = min(limit, _WHEN_WEAK) if is_weak and limit <= _USUAL_LIMIT else limit
        first, *rest = zip(ranked, chances, strict=True)
        # Standing beside a good match raises a score, but does not make a passage worth reading.
        least = _OF_BEST_WORDING * max(one.wording for one in ranked)
        rest = [(one, chance) for one, chance in rest if one.wording >= least or not _is_judged_speech(one)]
        self._add(*first, math.inf, most)
        # A short passage of speech is worth a place sooner than a long one. A note's length does not count.
        for found, chance in sorted(rest, key=lambda pair: -pair[1] / (_KEYS + _bulk(pair[0]))):
            affordable = chance * leniency / (_WORTH if found.drawer.kind in SPEECH else _WORTH_OF_WRITTEN)
            if found.drawer.kind in SPEECH:
                spent = sum(group.size for group in self._groups.values())
                affordable = min(affordable, _PER_HIT * max(limit, _USUAL_LIMIT) * leniency + _KEYS - spent)
            elif _size(found) + _KEYS > affordable and self._brings_a_word(found, stems(query.text)):
                affordable = math.inf
            if _size(found) <= affordable:
                self._add(found, chance, affordable, most)
        for group in self._groups.values():
            lead, *others = sorted(group.matches, key=lambda one: -one.score)
            # A short question says only what the answer is about. It needs the answer, which does not need it.
            others = [one for one in others if not _only_asks(one)]
            if _only_asks(lead) and not others:
                others = list(islice(self._replies(group, ranked), 1))
            group.matches = [lead, *others]
        return sorted(self._groups.values(), key=lambda group: -group.chance)

    def alone(self, found: Match) -> Group | None:
        """Make a hit of one more match, unless its exchange has one or it is a near copy."""
        place = exchanges.place_of(self._db, found.drawer.n, self._scope)
        if (key := self._key(found, place)) in self._groups or not self._copies.admit(found):
            return None
        return self._groups.setdefault(key, Group([found], place))

    def _add(self, found: Match, chance: float, affordable: float, most: int) -> None:
        place = exchanges.place_of(self._db, found.drawer.n, self._scope)
        group = self._groups.get(key := self._key(found, place))
        if group:
            fits = group.size + _size(found) <= _LONGEST_HIT
        else:
            fits = len(self._groups) < most and _size(found) + _KEYS <= affordable
        if fits and self._copies.admit(found):
            group = self._groups.setdefault(key, Group([], place))
            group.matches.append(found)
            group.chance += chance
            group.size += _size(found)

    def _brings_a_word(self, found: Match, asked: set[str]) -> bool:
        """Say whether it has a word of the query that no hit has yet."""
        missing = asked & stems(found.span.of(found.drawer.text))
        for one in (one for group in self._groups.values() for one in group.matches if missing):
            missing -= stems(one.span.of(one.drawer.text))
        return bool(missing)

    def _replies(self, group: Group, ranked: list[Match]) -> Iterator[Match]:
        for found in ranked:
            if found.drawer.is_hearsay and group.place and found.drawer.session == group.place.session:
                place = exchanges.place_of(self._db, found.drawer.n, self._scope)
                if self._groups.get(self._key(found, place)) is group:
                    yield found

    def _key(self, found: Match, place: Place | None) -> object:
        """Name the hit that a match belongs to. What needs a warning of its own is no part of another."""
        drawer = found.drawer
        if not place or drawer.kind not in SPEECH or drawer.trust_status != "current":
            return drawer.n
        return drawer.n if conflicts.remark(self._db, drawer) else exchanges.key_of(self._db, place, drawer.form)


def _is_judged_speech(found: Match) -> bool:
    return found.drawer.kind in SPEECH and found.cosine is not None


def _only_asks(found: Match) -> bool:
    return found.drawer.origin == "human" and is_short_question(found.drawer.text)


def _size(found: Match) -> int:
    return max(found.span.end - found.span.start, _SHORTEST)


def _bulk(found: Match) -> int:
    return _size(found) if found.drawer.kind in SPEECH else _SHORTEST
