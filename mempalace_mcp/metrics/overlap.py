"""Finding a set of words that overlaps another, without comparing every pair. It misses none.

Put each set's words in order, rarest first. Two sets that overlap enough must have their first shared word
near the start of both, their second soon after, and so on. So sets are filed under their first few words,
and a shelf is divided by the next word once searching it has cost as much as dividing it would.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

_SMALL_SHELF = 4


def jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)


@dataclass(slots=True)
class _Shelf:
    depth: int
    members: list[int] = field(default_factory=list)
    # For each member, the place just after the word that put it here.
    places: list[int] = field(default_factory=list)
    # The wasted comparisons that it may still cause before it is divided.
    credit: int = 0
    shelves: "dict[int, _Shelf] | None" = None


class OverlapIndex:
    """Sets are known by their place in `sets`. Only those in `findable`, which is in rising order, are ever found."""

    def __init__(self, sets: Sequence[frozenset[str]], findable: Sequence[int], least: float) -> None:
        self._sets, self._least = sets, least
        counts = Counter(word for one in sets for word in one)
        rank = {word: n for n, word in enumerate(sorted(counts, key=lambda word: (counts[word], word)))}
        self._words = [sorted(map(rank.__getitem__, one)) for one in sets]
        self._first_shared = sum(count == 1 for count in counts.values())
        needed = {size: math.ceil(Fraction(str(least)) * size) for size in set(map(len, sets))}
        self._slack = [len(one) - needed[len(one)] for one in sets]
        self._deepest = min(needed.values(), default=0)
        self._root = _Shelf(0)
        self.comparisons = self.filings = 0
        for member in findable:
            self._file(self._root, member, 0)

    def last_match(self, wanted: int, before: int, accept: Callable[[int, float], bool]) -> int | None:
        """The last set before `before` that overlaps enough, and that `accept` takes, given its Jaccard index."""
        best = -1
        overlaps: dict[int, float] = {}
        pending = [(self._root, 0)]
        while pending:
            shelf, start = pending.pop()
            if shelf.shelves is None and shelf.credit < 0 and len(shelf.members) > _SMALL_SHELF:
                self._divide(shelf)
            if shelf.shelves is not None:
                following = self._next_words(wanted, start, shelf.depth)
                pending += [(shelf.shelves[word], place) for word, place in following if word in shelf.shelves]
                continue
            for position in reversed(range(bisect_left(shelf.members, before))):
                if (member := shelf.members[position]) <= best:
                    break
                self.comparisons += 1
                if member not in overlaps:
                    overlaps[member] = jaccard(self._sets[wanted], self._sets[member])
                    if overlaps[member] >= self._least and accept(member, overlaps[member]):
                        best = member
                if overlaps[member] < self._least and shelf.depth < self._deepest:
                    shelf.credit -= 1
        return best if best >= 0 else None

    def _next_words(self, member: int, start: int, depth: int) -> Iterator[tuple[int, int]]:
        """Those that could be the next shared word, each with the place after it."""
        words = self._words[member]
        start = max(start, bisect_left(words, self._first_shared))
        return ((words[place], place + 1) for place in range(start, self._slack[member] + depth + 1))

    def _file(self, shelf: _Shelf, member: int, place: int) -> None:
        shelf.members.append(member)
        shelf.places.append(place)
        shelf.credit += self._slack[member] + shelf.depth + 1 - place
        self.filings += 1

    def _divide(self, shelf: _Shelf) -> None:
        shelf.shelves = {}
        for member, start in zip(shelf.members, shelf.places, strict=True):
            for word, place in self._next_words(member, start, shelf.depth):
                if word not in shelf.shelves:
                    shelf.shelves[word] = _Shelf(shelf.depth + 1)
                self._file(shelf.shelves[word], member, place)
        shelf.members, shelf.places = [], []
