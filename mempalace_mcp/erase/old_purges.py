"""Finds the messages of a transcript that were purged before format 3, which kept only a hash of each passage."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.store import tombstones
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.secrets import redact

_BREAK = re.compile(r"(?<=[.!?:;])\s+|\n")
_MOST_PIECES = 60


def gaps(db: Connection, session: int) -> list[tuple[str, str]]:
    """Return the periods in which a session's passages are not numbered in a row, because some were erased."""
    numbered = "SELECT position, recorded_at FROM occurrences WHERE session = ? AND position >= 0 ORDER BY position"
    rows = [(-1, ""), *map(tuple, db.execute(numbered, [session]))]
    return [(since, until) for (before, since), (after, until) in pairwise(rows) if after > before + 1]


def among(db: Connection, unfiled: Sequence[Turn], periods: Sequence[tuple[str, str]]) -> set[str]:
    """Return the keys of the turns that lie in a gap, or that hold a purged passage, however that was cut."""
    return {
        turn.key
        for turn in unfiled
        if (turn.at and any(since <= times.stamp(turn.at) <= until for since, until in periods))
        or any(
            tombstones.holds_any(db, marks) for text in {turn.text, redact(turn.text).text} for marks in _marks(text)
        )
    }


def _marks(text: str) -> Iterator[list[str]]:
    """Yield, for each sentence or line, the marks of the passages that could start with it."""
    pieces = [piece for piece in _BREAK.split(text) if piece.strip()]
    for start in range(len(pieces)):
        passage, marks = "", []
        for piece in pieces[start : start + _MOST_PIECES]:
            marks.append(tombstones.text_mark(passage := f"{passage} {piece}"))
            if len(passage) > passages.MAX_CHARACTERS:
                break
        yield marks
