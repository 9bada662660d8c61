"""What a query asks for."""

from dataclasses import dataclass

from mempalace_mcp.text import identifiers
from mempalace_mcp.text.identifiers import Identifier
from mempalace_mcp.text.words import keywords, words

_MAX_TERMS = 32
_MAX_EMBEDDED = 1000


@dataclass(frozen=True)
class Query:
    text: str
    terms: list[str]
    identifiers: list[Identifier]
    # How much of the query its identifiers make up, from 0 to 1.
    literalness: float


def parse(text: str) -> Query:
    terms = keywords(text) or list(dict.fromkeys(words(text)))
    named = identifiers.in_query(text)
    rest = set(keywords(text)) - {word for identifier in named for word in keywords(identifier.text)}
    literalness = len(named) / (len(named) + len(rest)) if named else 0.0
    longest = set(sorted(terms, key=len, reverse=True)[:_MAX_TERMS])
    return Query(text[:_MAX_EMBEDDED], [term for term in terms if term in longest], named, literalness)
