"""Cuts a plan or a summary at its headings, and finds where a plan says what it will do and why."""

import re
from itertools import pairwise

from mempalace_mcp.derive.speech import standalone
from mempalace_mcp.text import passages
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import keywords

# A section with fewer characters than this is joined to the next.
_SHORTEST_SECTION = 200
_LONGEST_GIST = 1000
_LONGEST_REMEDY = 400
_FEWEST_KEYWORDS = 8
_TITLE_KEYWORDS = 3

_HEADING = re.compile(r"^#{1,6}[ \t]+(\S.*)", re.MULTILINE)
_OPENING = re.compile(
    r"\b(?:context|summary|overview|goals?|objectives?|problem|background|motivation|approach|why|purpose|solution"
    r"|decision|root cause|tl;dr)\b",
    re.IGNORECASE,
)
_NAMES_FAULT = re.compile(r"\b(?:fix|bug|not|never|fails?|broken|error)\b|n't\b", re.IGNORECASE)
_REMEDY = re.compile(
    r"(?:the |proposed |recommended )?(?:solution|fix|approach|changes|plan|design|implementation)", re.I
)
_PLAN_WORDS = re.compile(r"\b(?:plan|implementation|proposed|steps?)\b", re.IGNORECASE)
_CODE_OR_TABLE = re.compile(r"^[ \t]*+(?:```|~~~|\|)", re.MULTILINE)
# The title of a plan that only looks at something, and so chooses nothing.
_INQUIRY = re.compile(r"(?:plan: )?(?:(?:code |pr )?review|analy[sz]|investigat|research|audit|explor)", re.IGNORECASE)


def cut(text: str, within: Span) -> list[Span]:
    """Return passages that start at headings where they can, and hold every non-blank character once."""
    edges = [within.start]
    for heading in _headings(text, within):
        if heading.start() - edges[-1] >= _SHORTEST_SECTION:
            edges.append(heading.start())
    return [span for part in pairwise([*edges, within.end]) for span in passages.cut(text, Span(*part))]


def gist(text: str) -> list[Span]:
    """Return the plan's title with any context or summary, or nothing if they do not make sense alone.

    A title that only names a fault is followed by the start of the section that gives the remedy.
    """
    headings = _headings(text, Span(0, len(text)))
    title = headings[0][1] if headings and not headings[0].start() else ""
    edges = (heading.start() for heading in headings if heading.start() and not _OPENING.search(heading[1]))
    opening = _prose(text, Span(0, min(next(edges, len(text)), _LONGEST_GIST)))
    said = _HEADING.sub("", opening.of(text)).strip()
    if _INQUIRY.match(title):
        return []
    if not said or len(keywords(opening.of(text))) < _FEWEST_KEYWORDS:
        is_telling = len(standalone.subject(_PLAN_WORDS.sub("", title))) >= 2 and len(title) <= _LONGEST_REMEDY
        return [passages.trim(text, Span(0, max(opening.end, headings[0].end())))] if is_telling else []
    if len(keywords(title)) < _TITLE_KEYWORDS and standalone.leans(said[: passages.sentences(said)[0].end].rstrip(":")):
        return []
    remedies = (heading.start() for heading in headings[1:] if _REMEDY.match(heading[1]))
    if _NAMES_FAULT.search(title) and (start := next(remedies, 0)) >= opening.end:
        remedy = _prose(text, Span(start, min(start + _LONGEST_REMEDY, len(text))))
        return [opening, remedy] if remedy.end > start else [opening]
    return [opening]


def _prose(text: str, within: Span) -> Span:
    """Return the start of the span, up to its last whole sentence before any code or table."""
    laid_out = _CODE_OR_TABLE.search(text, *within)
    limit = laid_out.start() if laid_out else within.end
    # Reading a little further shows whether the last sentence was cut short.
    sentences = passages.sentences(text, Span(within.start, min(limit + 2, len(text))))
    return Span(
        within.start, max((s.end for s in sentences if s.end <= limit and _ends(s.of(text))), default=within.start)
    )


def _ends(sentence: str) -> bool:
    return not (sentence.startswith(("#", "---")) or sentence.rstrip("*").endswith(":"))


def _headings(text: str, within: Span) -> list[re.Match[str]]:
    blocks = (Span(within.start + start, within.start + end) for start, end in passages.blocks(within.of(text)))
    return [
        found for block in blocks if not passages.is_code(block.of(text)) for found in _HEADING.finditer(text, *block)
    ]
