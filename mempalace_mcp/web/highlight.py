"""Cuts a text into plain and marked pieces. Templates escape each piece, so no markup is ever made from text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mempalace_mcp.derive.speech.echoes import DRAWER_ID
from mempalace_mcp.text.words import UNSPACED, keywords, marks_as_letters, parts, stem, words

_WORD = re.compile(rf"[^\W_{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# What joins the words of one identifier or phrase.
_JOINT = re.compile(r"[-_./: ]{0,2}")

Span = tuple[int, int]


class Fragment(NamedTuple):
    text: str
    marked: bool


def matches(text: str, query: str) -> list[Fragment]:
    """Return the query's words, in any inflection, case or accent."""
    terms = keywords(query) or words(query)
    wanted = set(map(stem, terms))
    spans = [span for word in _WORD.finditer(marks_as_letters(text)) for span in _within(word, wanted)]
    for term in filter(_UNSPACED.search, terms):
        pattern = "".join(letter if _UNSPACED.match(letter) else r"\W" for letter in term)
        spans += [found.span() for found in re.finditer(pattern, text) if words(found[0]) == [term]]
    return _pieces(text, spans)


def values(text: str, *shown: str) -> list[Fragment]:
    """Mark where a text states the values in conflict. If one was written another way, its number is marked."""
    return _pieces(text, (span for value in shown for span in _stating(text, value))) or [Fragment(text, False)]


def ids(text: str) -> list[Fragment]:
    """Return the drawer ids in one of our own remarks."""
    return _pieces(text, (found.span() for found in DRAWER_ID.finditer(text)))


def _stating(text: str, value: str) -> list[Span]:
    for wanted in (value, *_NUMBER.findall(value)):
        pattern = r"\s*".join(map(re.escape, wanted.split()))
        if found := list(re.finditer(rf"(?<!\d)(?<!\d[.,]){pattern}(?![.,]?\d)", text, re.IGNORECASE)):
            return [one.span() for one in found]
    return []


def _within(word: re.Match[str], wanted: set[str]) -> list[Span]:
    if wanted.intersection(map(stem, words(word[0]))):
        return [word.span()]
    humps = ((word[0].lower().find(part), len(part)) for part in parts(word[0]) if stem(part) in wanted)
    return [(word.start() + start, word.start() + start + length) for start, length in humps if start >= 0]


def _pieces(text: str, spans: Iterable[Span]) -> list[Fragment]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and (start <= joined[-1][1] or _JOINT.fullmatch(text, joined[-1][1], start)):
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    pieces, done = [], 0
    for start, end in joined:
        pieces += [Fragment(text[done:start], False), Fragment(text[start:end], True)]
        done = end
    return [piece for piece in [*pieces, Fragment(text[done:], False)] if piece.text]
