"""Parses a query into its terms, its identifiers and the period that it names."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from mempalace_mcp.search import dates
from mempalace_mcp.text import identifiers, times
from mempalace_mcp.text.identifiers import Identifier
from mempalace_mcp.text.words import keywords, words

_MAX_TERMS = 32
_MAX_EMBEDDED = 1000
_ASKS_WHEN = re.compile(
    r"\W*(?:when|how long|(?:on |in )?(?:what|which) (?:date|day|month|year|time))\b", re.IGNORECASE
)
# A named period is extended by this much, since people speak of a thing for some days after it happened.
_AFTERMATH = timedelta(days=7)


@dataclass(frozen=True)
class Query:
    text: str
    terms: list[str]
    identifiers: list[Identifier]
    # How much of the query its identifiers make up, from 0 to 1.
    literalness: float
    # The start and end of the period that it names, and the end of its aftermath.
    period: tuple[str, str, str] | None
    asks_when: bool
    asked_at: datetime

    def names(self, author: str | None) -> bool:
        # "user" is who says everything by default, and a common word in any software question.
        return author is not None and author != "user" and next(iter(words(author)), None) in self.terms


def parse(text: str, now: datetime) -> Query:
    terms = keywords(text) or list(dict.fromkeys(words(text)))
    named = identifiers.in_query(text)
    rest = set(keywords(text)) - {word for identifier in named for word in keywords(identifier.text)}
    longest = set(sorted(terms, key=len, reverse=True)[:_MAX_TERMS])
    period = dates.named_in(text, now)
    return Query(
        text=text[:_MAX_EMBEDDED],
        terms=[term for term in terms if term in longest],
        identifiers=named,
        literalness=len(named) / (len(named) + len(rest)) if named else 0.0,
        period=(times.stamp(period.start), times.stamp(period.end), times.stamp(period.end + _AFTERMATH))
        if period
        else None,
        asks_when=bool(_ASKS_WHEN.match(text)),
        asked_at=now,
    )
