"""Tells a question about recent work, which sessions answer, from one about a subject, which passages do."""

import re

from mempalace_mcp.derive import lexicon
from mempalace_mcp.text.words import STOPWORDS, words

# These are verbs. A noun such as "status" or "activity" may be the name of a field, so it is always a subject.
_DOING = "do doing done did work worked working happen happened happening left leave off stop stopped change changed"
_ASKING = "recap catch up got get far"
_LATELY = "last latest previous recent recently lately earlier past ago yesterday today"
_WHEN = f"time morning afternoon evening night day days week weeks month months {lexicon.WEEKDAYS} {lexicon.MONTHS}"
_OF_WORK = frozenset(f"{_DOING} {_ASKING}".split())
_NO_SUBJECT = STOPWORDS | _OF_WORK | frozenset(f"{_LATELY} {_WHEN} one two three four five six".split())
_A_SESSION = re.compile(r"(?i)\b(?:last|latest|previous|recent) (?:\w+ )?sessions?\b")
_A_NAME = re.compile(r"[_\"`]|\w[./-]+[^\W\d]")


def asks_for_recent_work(query: str) -> bool:
    """Say whether a query asks what was done, as "what was I doing yesterday" does, and names no subject."""
    if len(query) > 200 or _A_NAME.search(query):
        return False
    said = words(_A_SESSION.sub("recent work", query))
    if said in (["yesterday"], ["today"], ["recap"], ["where", "were", "we"], ["where", "was", "i"]):
        return True
    is_a_question = any(word in STOPWORDS or word in _LATELY.split() for word in said)
    is_bare = all(word in _NO_SUBJECT or re.fullmatch(r"\d+(?:st|nd|rd|th)?", word) for word in said)
    return is_a_question and is_bare and not _OF_WORK.isdisjoint(said)
