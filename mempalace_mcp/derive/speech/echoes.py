"""Recognises our own output, and talk of it, when it comes back in a transcript."""

import re
from collections.abc import Callable

from mempalace_mcp.text import opener, passages
from mempalace_mcp.text.frame import FRAME
from mempalace_mcp.text.passages import Span

DRAWER_ID = re.compile(r"\bd_[0-9a-f]{14}\b")

_FRAME_EDGE = re.compile(rf"(?<!`)(?:<|&lt;)(/?){FRAME}(?:>|&gt;)")
_REPLY = re.compile(
    r'\{\s*+\\?"(?:results|drawers|matches)\\?":\s*+\[\s*+\{(?=[^}]{0,200}"(?:text|wing)\\?":)'
    r'|\{\s*+\\?"id\\?":\s*+\\?"(?:d|drawer)_'
)
_LISTED = re.compile(rf"^[ \t>*-]*+(?:\d+\. )?(?:\[{DRAWER_ID.pattern}|{DRAWER_ID.pattern}  )", re.MULTILINE)
_MEMORY = (
    r"(?:(?:earlier|previous|prior|stored|saved|recalled) (?:notes?|memories|memory(?= (?:says|said|shows|notes)))"
    r"|(?:mem)?palace|briefing)"
)
_RECALLING = re.compile(
    rf"(?i)\b(?:{_MEMORY}|(?:my|our|your) memory|memory search(?: results?)?) "
    r"(?:also )?(?:says?|said|shows?|mentions?|records?|notes|states?|returned|indicates?|confirms?)\b"
    rf"|\b(?:according to|per|from|found in) (?:the |my |an? |our |your )?{_MEMORY}"
    r"|\b(?:according to|per) (?:the |my |our |your )?memory\b|^from (?:my )?memory[,:]|\bi recall(?:ed)? that\b"
)


def original_spans(text: str, by_assistant: bool, is_known: Callable[[str], bool]) -> list[Span]:
    """Return the parts of a message that are not a recalled memory. `is_known` says if a sentence is stored."""
    echoes = [Span(0, len(text))] if opener.session_in(text) else _framed(text)
    introduced = False
    for block in passages.blocks(text):
        body = block.of(text)
        if reply := _REPLY.search(body):
            start = block.start + reply.start()
            end = block.start + max(body.rfind("}"), body.rfind("]")) + 1
            echoes.append(block if passages.is_code(body) else Span(start, end if end > start else block.end))
        elif listed := _LISTED.search(body):
            echoes.append(Span(block.start + listed.start(), block.end))
        elif introduced and body.startswith((">", "-", "*", '"', "“", "1.", "```")):
            echoes.append(block)
        elif by_assistant or body.startswith(">"):
            echoes += _recalled(text, block, is_known)
        introduced = _introduces(body[-200:])
    kept, position = [], 0
    for echo in [*sorted(echoes), Span(len(text), len(text))]:
        if (span := passages.trim(text, Span(position, max(position, echo.start)))).end > span.start:
            kept.append(span)
        position = max(position, echo.end)
    return kept


def _framed(text: str) -> list[Span]:
    spans, start = [], None
    for edge in _FRAME_EDGE.finditer(text):
        if not edge[1] and start is None:
            start = edge.start()
        elif edge[1] and start is not None:
            spans.append(Span(start, edge.end()))
            start = None
    return spans


def _recalled(text: str, block: Span, is_known: Callable[[str], bool]) -> list[Span]:
    if passages.is_code(block.of(text)):
        return []
    found: list[Span] = []
    for span in passages.sentences(text, block):
        sentence = span.of(text)
        if _introduces(sentence):
            return [*found, Span(span.start, block.end)]
        if DRAWER_ID.search(sentence) or _RECALLING.search(sentence) or is_known(sentence):
            found.append(span)
    return found


def _introduces(sentence: str) -> bool:
    return sentence.endswith(":") and bool(_RECALLING.search(sentence))
