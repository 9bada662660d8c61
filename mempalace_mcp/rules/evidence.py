"""Checks that a rule's quotation was typed by the person, or is from an error that a command really met."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mempalace_mcp.derive import lexicon
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each

_SHORTEST = 6
_GAP = re.compile(r"…|\.{3,}")
# An agent straightens quotes as it copies, and the review shows a tag between angle quotes.
_SAME = str.maketrans('‘’“”`"‹›', "''''''<>")


class Source(NamedTuple):
    """Holds a typed message, or the error lines of a failed call."""

    session: str
    at: str
    key: str
    text: str


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().translate(_SAME).split())


def pieces(quote: str) -> list[str]:
    """Return the parts of a quotation between its ellipses, in the form in which they are compared."""
    return [piece for one in _GAP.split(folded(quote)) if (piece := one.strip(" '.,"))]


def require_substance(quote: str) -> None:
    """Refuse a quotation that nearly any message would hold."""
    found = pieces(quote)
    if not found or lexicon.is_filler(quote) or max(len(piece.encode()) for piece in found) < _SHORTEST:
        raise InvalidInput(
            "quote is too short to be evidence. Give the user's own sentence, or the line that names the error. "
            "A bare yes does not do: ask them to say the rule, or to add it with 'mempalace rules add'."
        )


def holds(text: str, quote: str) -> bool:
    """Say whether the text has the quotation's pieces in order. One with a scrap must stand there just as it is."""
    whole, at = folded(text), 0
    if any(len(piece.encode()) < _SHORTEST for piece in pieces(quote)):
        return folded(quote).strip(" '.,…") in whole
    for piece in pieces(quote):
        if (at := whole.find(piece, at)) < 0:
            return False
        at += len(piece)
    return True


def find(sources: Iterable[Source], quote: str) -> Source | None:
    return next((one for one in sources if holds(one.text, quote)), None)


def failures(db: Connection, wing_ids: Sequence[int] | None, since: str = "") -> Iterator[Source]:
    """Yield the failed calls of these wings, or of all, latest first."""
    rows = db.execute(
        "SELECT s.key, a.at, a.key, a.detail FROM actions a CROSS JOIN sessions s ON s.id = a.session"
        " WHERE a.signature IS NOT NULL AND a.at > ?2 AND NOT a.withdrawn"
        " AND (?1 IS NULL OR s.wing IN (SELECT value FROM json_each(?1))) ORDER BY a.at DESC",
        [None if wing_ids is None else each(wing_ids), since],
    )
    return (Source(*row) for row in rows)
