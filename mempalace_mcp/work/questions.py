"""Tells a question about recent work, which sessions answer, from one about a subject, which passages do."""

import re

from mempalace_mcp.derive import lexicon
from mempalace_mcp.text.words import keywords

_ABOUT_WORK = re.compile(
    r"(?i)\b(?:do|doing|done|did|work(?:ed|ing)?|happen(?:ed|ing)?|le(?:ft|ave) off|stop(?:ped)?|sessions?|up to|recap"
    r"|progress|were we|was i|status|changed?|accomplish(?:ed)?|stand-?up|catch me up|activity)\b"
)
_NO_SUBJECT = f"""
do doing done did work worked working happen happened happening left leave off stop stopped session sessions recap
progress status change changed accomplish accomplished standup stand catch activity get got go going remind tell show
list summary summarize summarise last latest previous recent recently lately earlier time past ago yesterday today
morning afternoon evening night day days week weeks weekend month months one two three four five six couple
{lexicon.WEEKDAYS} {lexicon.MONTHS} jan feb mar apr jun jul aug sep oct nov dec
project repo repository branch us please far s th st nd rd
"""
_NO_SUBJECT_WORDS = frozenset(_NO_SUBJECT.split())


def asks_for_recent_work(query: str) -> bool:
    """Say whether a query asks what was done, as "what was I doing yesterday" does, and names no subject."""
    if len(query) > 200 or not (_ABOUT_WORK.search(query) or query.strip(" ?").lower() in ("yesterday", "today")):
        return False
    return all(word in _NO_SUBJECT_WORDS or re.fullmatch(r"\d+(?:st|nd|rd|th)?", word) for word in keywords(query))
