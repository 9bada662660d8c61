"""Finds where the text of a private span is said again, in any case and with any separators, as in a path or a name."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.secrets.spans import MARKER
from mempalace_mcp.text.words import STOPWORDS, UNSPACED, unaccent

MARK = "[REDACTED:private]"
# These are lengths in bytes, so that two Chinese characters are enough. A run is any stretch of a long span.
_SHORTEST, _SHORTEST_PART, _RUN = 3, 6, 24
_WIDEST_GAP = 4
# In a span of more words, a capital letter alone does not show a name.
_FEW_WORDS = 12
_TOKEN = re.compile(
    rf"(?P<skip>{MARKER.pattern}|%20|%40|\\[nt](?=[A-Z\d\W]))|[{UNSPACED}]|\d+|(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f])+"
)
_HUMP = re.compile(r"[A-Z]+(?![^A-Z])|[A-Z]?[^A-Z]+")
# To cut such a word would shred the session, and hide nothing.
_EVERYDAY = """
yes ok okay none null true false one two new old get set add run fix use see try git src app api url dev prod test tests
main code data file files name user users key keys note notes text todo done error build check commit branch project
client customer account password secret token private public server service database table email phone number address
company team inc ltd llc corp group value config staging production admin local example please call ask look keep
"""
_COMMON = STOPWORDS | frozenset(_EVERYDAY.split())


class PrivateSpans:
    """Knows the spans by their letters and digits, and by those of their telling parts."""

    def __init__(self, spans: Iterable[str], everyday: frozenset[str] = frozenset()) -> None:
        self._common = _COMMON | everyday
        # Whether a term counts only with a capital, as the "Mark" of "Mark Price" does.
        self._terms: dict[str, bool] = {}
        for span in dict.fromkeys(spans):
            for term, needs_capital in self._terms_of(span):
                self._terms[term] = needs_capital and self._terms.get(term, True)
        self._sorted = sorted(self._terms)

    def __bool__(self) -> bool:
        return bool(self._terms)

    def find(self, text: str) -> list[tuple[Span, str]]:
        """Return the repeats in order and without overlap, each with its mark."""
        tokens, found = list(_tokens(text)) if self else [], list[Span]()
        for first, (start, end, _) in enumerate(tokens):
            said, last = "", 0
            for at in range(first, len(tokens)):
                said += tokens[at][2]
                place = bisect_left(self._sorted, said)
                if tokens[at][0] - end > _WIDEST_GAP or not "".join(self._sorted[place : place + 1]).startswith(said):
                    break
                end = tokens[at][1]
                if said in self._terms and not (self._terms[said] and text[start].islower()):
                    last = end
            if last and found and start <= found[-1].end + 1 and "\n" not in text[found[-1].end : start]:
                found[-1] = Span(found[-1].start, max(last, found[-1].end))
            elif last:
                found.append(Span(start, last))
        return [(span, MARK) for span in found]

    def cut(self, text: str) -> str:
        edges = [0, *(edge for span, _ in self.find(text) for edge in span), len(text)]
        return MARK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    def _terms_of(self, span: str) -> Iterator[tuple[str, bool]]:
        yield from ((term, False) for term in self._runs(span, _SHORTEST))
        words = re.findall(rf"[^\s,;:=()\"'`{UNSPACED}，。、：]+", span)
        is_name = [word[0].isupper() and word.lower().strip(".") not in self._common for word in words]
        for n, word in enumerate(words):
            if re.search(r"\d|\w@\w", word):
                yield from ((term, False) for term in self._runs(word, _SHORTEST_PART - 2 * (len(words) <= _FEW_WORDS)))
            elif is_name[n] and len(words) <= _FEW_WORDS:
                yield from ((term, len(term) < _SHORTEST_PART) for term in self._runs(word, _SHORTEST))
            if n and is_name[n] and is_name[n - 1]:
                yield from ((term, False) for term in self._runs(f"{words[n - 1]} {word}", _SHORTEST_PART))

    def _runs(self, text: str, shortest: int) -> Iterator[str]:
        """Yield a short text whole unless it is an everyday one, and of a long one every shortest run."""
        tokens = [token for _, _, token in _tokens(text)]
        whole, ends = "".join(tokens), list(accumulate((len(one.encode()) for one in tokens), initial=0))
        is_everyday = self._common.issuperset(tokens) or re.fullmatch(r"(?:19|20)\d\d|\d{0,3}|.", whole)
        if shortest <= ends[-1] < _RUN and not is_everyday:
            yield whole
        for n, place in enumerate(ends):
            if place + _RUN <= ends[-1]:
                yield "".join(tokens[n : bisect_left(ends, place + _RUN)])
            if place >= _RUN:
                yield "".join(tokens[bisect_right(ends, place - _RUN) - 1 : n])


def _tokens(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each number, each word or hump of a word, and each character of an unspaced script."""
    for word in _TOKEN.finditer(text):
        for hump in () if word["skip"] else _HUMP.finditer(text, *word.span()):
            yield *hump.span(), unaccent(hump[0]).casefold()
