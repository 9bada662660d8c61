"""Finds a set of words that overlaps another, without comparing every pair. It misses none.

Put each set's words in order, rarest first. Two sets that overlap enough must have their first shared word
near the start of both, their second soon after, and so on. So sets are filed under their first few words,
and a shelf is divided by the next word once searching it has cost as much as dividing it would.

The smaller of two sets must share more of its words, so fewer of them need be tried. Hence two trees of shelves:
one for when the set that is filed is the smaller, and one for when it is the larger.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count

_SMALL_SHELF = 4
_PLACES = 1 << 20


def jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)


@dataclass(slots=True)
class _Shelf:
    depth: int
    # For each set, how many of its words may go unshared.
    slack: list[int]
    # Each member, in rising order, with the place just after the word that put it here in its low bits.
    entries: tuple[int, ...]
    # The wasted comparisons that it may still cause before it is divided.
    credit: int = 0
    # The shelves below, by their next word. One that is small or was never searched is only a tuple of entries.
    shelves: "dict[int, _Shelf | tuple[int, ...]] | None" = None


class OverlapIndex:
    """Sets are known by their place in `sets`. Only those in `findable`, which is in rising order, are ever found."""

    def __init__(self, sets: Sequence[frozenset[str]], findable: Sequence[int], least: float) -> None:
        self._sets, self._least = sets, least
        counts = Counter(word for one in sets for word in one)
        rank = {word: n for n, word in enumerate(sorted(counts, key=lambda word: (counts[word], word)))}
        self._words = [tuple(sorted(map(rank.__getitem__, one))) for one in sets]
        self._first_shared = sum(uses == 1 for uses in counts.values())
        share = Fraction(str(least))
        as_larger, as_smaller = _slack(sets, share), _slack(sets, 2 * share / (1 + share))
        self._deepest = math.ceil(share * min(map(len, sets), default=0))
        entries = tuple(member * _PLACES for member in findable)
        # Each tree is paired with the slack that applies to the set being looked for.
        self._trees = [(_shelf(0, as_smaller, entries), as_larger), (_shelf(0, as_larger, entries), as_smaller)]
        self.comparisons = self.filings = 0

    def last_match(self, wanted: int, before: int, accept: Callable[[int, float], bool]) -> int | None:
        """Find the last set before `before` that overlaps enough, and whose Jaccard index `accept` takes."""
        best = -1
        overlaps: dict[int, float] = {}
        for shelf, entries in self._shelves_for(wanted):
            for position in reversed(range(bisect_left(entries, before * _PLACES))):
                if (member := entries[position] // _PLACES) <= best:
                    break
                self.comparisons += 1
                if member not in overlaps:
                    overlaps[member] = jaccard(self._sets[wanted], self._sets[member])
                    if overlaps[member] >= self._least and accept(member, overlaps[member]):
                        best = member
                if shelf and overlaps[member] < self._least:
                    shelf.credit -= 1
        return best if best >= 0 else None

    def _shelves_for(self, wanted: int) -> Iterator[tuple[_Shelf | None, tuple[int, ...]]]:
        pending = [(root, 0, slack[wanted]) for root, slack in self._trees]
        while pending:
            shelf, start, slack = pending.pop()
            if shelf.shelves is None:
                if shelf.credit >= 0 or shelf.depth >= self._deepest:
                    yield shelf, shelf.entries
                    continue
                shelf.shelves, shelf.entries = self._divided(shelf), ()
            for word, place in self._next_words(wanted, start, slack + shelf.depth):
                inner = shelf.shelves.get(word, ())
                if isinstance(inner, tuple) and len(inner) > _SMALL_SHELF:
                    inner = shelf.shelves[word] = _shelf(shelf.depth + 1, shelf.slack, inner)
                if isinstance(inner, _Shelf):
                    pending.append((inner, place, slack))
                elif inner:
                    yield None, inner

    def _next_words(self, member: int, start: int, last: int) -> Iterator[tuple[int, int]]:
        """Return those that could be the next shared word, each with the place after it."""
        words = self._words[member]
        start = max(start, bisect_left(words, self._first_shared))
        return zip(words[start : last + 1], count(start + 1))

    def _divided(self, shelf: _Shelf) -> dict[int, _Shelf | tuple[int, ...]]:
        filed = defaultdict(list)
        for entry in shelf.entries:
            member, start = divmod(entry, _PLACES)
            for word, place in self._next_words(member, start, shelf.slack[member] + shelf.depth):
                filed[word].append(member * _PLACES + place)
        self.filings += sum(map(len, filed.values()))
        return {word: tuple(entries) for word, entries in filed.items()}


def _shelf(depth: int, slack: list[int], entries: tuple[int, ...]) -> _Shelf:
    cost = sum(slack[entry // _PLACES] + depth + 1 - entry % _PLACES for entry in entries)
    return _Shelf(depth, slack, entries, cost)


def _slack(sets: Sequence[frozenset[str]], share: Fraction) -> list[int]:
    by_size = {size: size - math.ceil(share * size) for size in set(map(len, sets))}
    return [by_size[len(one)] for one in sets]
