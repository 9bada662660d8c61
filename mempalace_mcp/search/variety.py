"""Keeps a reply from saying one thing five times."""

import re

from mempalace_mcp.search.candidates import SPEECH
from mempalace_mcp.search.findings import Match
from mempalace_mcp.text.words import STOPWORDS

_ALIKE = 0.7
_LONG = 25
_WORD = re.compile(r"[^\s,;!?*`\"()]*[^\s,;!?*`\"().:]")
_IDLE = STOPWORDS - {"no", "nor", "not", "t", "before", "after", "until", "only", "he", "she", "i", "you", "we", "they"}


class Copies:
    """Remembers the hits of one reply, to tell a near copy of one of them."""

    def __init__(self) -> None:
        self._kept: list[tuple[Match, list[str], set[str]]] = []

    def admit(self, found: Match) -> bool:
        """Remember a hit and return True, unless it is a near copy of an earlier one."""
        said = [word for word in _WORD.findall(found.span.of(found.drawer.text).lower()) if word not in _IDLE]
        distinct = set(said)
        # In a note or a short statement, one word can make all the difference.
        is_loose = found.drawer.kind == "conversation" or (found.drawer.kind in SPEECH and len(distinct) >= _LONG)
        for other, its, its_distinct in self._kept:
            rivals = other.drawer.wing == found.drawer.wing and other.is_exact >= found.is_exact
            if rivals and len(distinct & its_distinct) > _ALIKE * len(distinct | its_distinct):
                rest = iter(its)
                # What was filed on purpose in another room, or is from another file, is another memory.
                places = {(one.drawer.room, one.drawer.source_file) for one in (found, other)}
                elsewhere = found.drawer.kind not in SPEECH and len(places) > 1
                if is_loose or (not elsewhere and all(word in rest for word in said)):
                    return False
        self._kept.append((found, said, distinct))
        return True
