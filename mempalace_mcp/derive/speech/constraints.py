"""Finds the limits that a person set on a task, and whether an answer says that work is left."""

import re
from collections.abc import Iterator

from mempalace_mcp.derive.speech import gists
from mempalace_mcp.text import passages

_LONGEST = 220
_LIMITS = re.compile(
    r"(?i)(?:^|[,;:—–-] |\b(?:and|but|please|just|also|so) )(?:do not|don'?t|never|always|avoid|keep|leave|make sure"
    r"|only"
    r"|no (?:new|more|changes?|extra)|stick to|use [^.]{1,60}(?:, not| instead of))\b"
    r"|\b(?:must|mustn'?t|should(?: not|n'?t)|(?:has|have|needs?) to (?:stay|remain|keep)|without (?:chang|touch"
    r"|break|add)\w+"
    r"|constraints?:|(?:we|you) can(?:not|'t) (?:use|change|touch|add|break))"
)
_NO_LIMIT = re.compile(
    r"(?i)\?|don'?t (?:know|think|understand|see|get|worry|mind|care|remember)|never ?mind|keep going|must (?:be"
    r"|have) (?:a|the|been)"
    r"|\b(?:do|keep|leave|change|use|need) (?:it|that|this|them|those|these)\b"
)
_WORK_IS_LEFT = re.compile(
    r"(?i)\b(?:step|phase|part|task) \d+ (?:of|out of|/) ?\d+|\b\d+ of (?:the )?\d+ (?:steps|tasks|phases)"
    r"|\bremaining (?:steps|tasks|work)"
    r"|\b(?:still|left|yet) to (?:do|be done)|\bnot (?:yet )?(?:started|done yet)|\bnext (?:up|steps?|task)\b|^next:"
    r"|\bremaining:"
    r"|\b(?:steps?|tasks?) [\d, and]+ (?:remains?|are left|is left|is next)|\bstopp(?:ed|ing) (?:here|after)",
    re.MULTILINE,
)
_PART_END = re.compile(r"(?<=[.!?;]) ")


def stated(request: str) -> Iterator[str]:
    """Yield the sentences of a request that say what must or must not be done, and that name their subject."""
    for part in gists.plain(request).split("; "):
        for span in passages.sentences(part):
            sentence = span.of(part)
            if len(sentence) <= _LONGEST and _LIMITS.search(sentence) and not _NO_LIMIT.search(sentence):
                yield from [sentence] if gists.subject(_LIMITS.sub(" ", sentence)) or len(sentence) < 40 else []


def leaves_work(answer: str) -> bool:
    return bool(_WORK_IS_LEFT.search(answer[:400]) or _WORK_IS_LEFT.search(answer[-800:]))


def what_is_left(answer: str, limit: int) -> str:
    """Return the part in which a plain answer says how far it got and what is left, or nothing."""
    if not leaves_work(answer):
        return ""
    # What ends in a colon announced a tool call or a block of code, and neither is here.
    parts = [part for part in _PART_END.split(answer) if not part.endswith(":")] or [answer]
    if len(" ".join(parts)) <= limit:
        return " ".join(parts).rstrip(";")
    first = next((n for n, part in enumerate(parts) if _WORK_IS_LEFT.search(part)), 0)
    return gists.both_ends(" ".join(parts[first:]).rstrip(";"), limit)
