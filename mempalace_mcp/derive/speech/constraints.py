"""Finds the limits that a person set on a task."""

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


def stated(request: str) -> Iterator[str]:
    """Yield the sentences of a request that say what must or must not be done, and that name their subject."""
    for part in gists.plain(request).split("; "):
        for span in passages.sentences(part):
            sentence = span.of(part)
            if len(sentence) <= _LONGEST and _LIMITS.search(sentence) and not _NO_LIMIT.search(sentence):
                yield from [sentence] if gists.subject(_LIMITS.sub(" ", sentence)) or len(sentence) < 40 else []
