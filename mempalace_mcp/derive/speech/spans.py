"""Joins, intersects and subtracts stretches of a text. Every result is in order, trimmed and not empty."""

from bisect import bisect_right
from collections.abc import Iterable

from mempalace_mcp.text import passages
from mempalace_mcp.text.passages import Span


def merged(text: str, spans: Iterable[Span]) -> list[Span]:
    """Join the spans that overlap, or that have only blank space between them."""
    found: list[Span] = []
    for span in sorted(spans):
        if found and not text[found[-1].end : span.start].strip():
            found[-1] = Span(found[-1].start, max(span.end, found[-1].end))
        else:
            found.append(span)
    return _trimmed(text, found)


def overlap(text: str, parts: list[Span], others: list[Span]) -> list[Span]:
    """Return what lies in both lists, each of which is in order and without overlap."""
    found = []
    for part in parts:
        n = bisect_right(others, part.start, key=lambda other: other.end)
        while n < len(others) and others[n].start < part.end:
            found.append(Span(max(part.start, others[n].start), min(part.end, others[n].end)))
            n += 1
    return _trimmed(text, found)


def outside(text: str, parts: list[Span], holes: Iterable[Span]) -> list[Span]:
    """Return what is left of the parts when the holes are taken out."""
    edges = [0, *(edge for hole in merged(text, holes) for edge in hole), len(text)]
    return overlap(text, parts, list(map(Span, edges[::2], edges[1::2])))


def _trimmed(text: str, spans: list[Span]) -> list[Span]:
    return [trimmed for span in spans if (trimmed := passages.trim(text, span)).start < trimmed.end]
