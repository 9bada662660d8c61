"""Tells when the palace has no answer, and which of the query's words it lacks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mempalace_mcp.search import legs
from mempalace_mcp.search.query import Query
from mempalace_mcp.search.rarity import Rarity
from mempalace_mcp.search.signals import Signals
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import lazy
from mempalace_mcp.text.identifiers import OTHER_CASE, Identifier
from mempalace_mcp.text.words import UNSPACED, find_all, keywords, words
from mempalace_mcp.vectors.profiles import Profile

# Text without spaces is indexed as pairs of characters, many of which are no words.
_WORD = lazy.pattern(rf"[^\W_{UNSPACED}]+")
_ORDINARY = lazy.pattern(rf"[^\W\d_][^\W\d_A-Z]*|\d{{1,4}}|[{UNSPACED}]+")
# A word in more passages than this is taken to be in a visible one.
_SURELY_SEEN = 20
# A query is about its identifiers if they make up at least this share of it.
MOSTLY_NAMES = 0.2
# Without token vectors, a search is weak if its best wording is below the first, or its lack is above the second.
_ANSWERED_BY_KEYWORD, _LACKING_BY_KEYWORD = 0.5, 1.3
# Many pairs of characters straddle two words, so even the answer holds fewer of them.
_PAIRED, _ANSWERED_BY_PAIRS = lazy.pattern(f"[{UNSPACED}]{{2}}"), 0.37
# The terms of the threshold in `is_weak`, which rises with each power of ten in the number of passages.
_OF_MEANING, _BY_CHANCE, _BY_SIZE, _BY_LACK = 0.2, 0.15, 0.12, 0.15
_LARGEST = 30_000


@dataclass(frozen=True)
class Gaps:
    """Holds what of a query no passage in scope has, as the query spells it."""

    names: tuple[str, ...]
    words: tuple[str, ...]
    # The share of the query that the words make up, by rarity.
    share: float
    # About how many passages are in scope.
    passages: float


def gaps(db: Connection, query: Query, scope: Scope, rarity: Rarity, exactness: list[float]) -> Gaps:
    """Find what the palace lacks. `exactness` holds the best match of each of the query's identifiers."""
    names = [one.text for one, best in zip(query.identifiers, exactness, strict=True) if not best and is_name(one)]
    spelt = {"".join(words(word)): word for word in find_all(_WORD, query.text)}

    def is_lacking(term: str) -> bool:
        count = rarity.passages_with(term)
        return not count or ((count <= _SURELY_SEEN or scope != Scope()) and not legs.mentions(db, term, scope))

    lacking = [term for term in query.terms if term in spelt and is_lacking(term)]
    missed = len(lacking) * rarity.weight_of(0)
    share = missed / (missed + sum(rarity.weight(term) for term in query.terms if term not in lacking) or 1)
    named, (inside, total) = keywords(" ".join(names)), scope.size(db)
    unnamed = tuple(spelt[term] for term in lacking if term not in named)
    return Gaps(tuple(names), unnamed, share, rarity.total * inside / max(total, 1))


def is_elsewhere(db: Connection, query: Query, within: Scope) -> bool:
    """Tell whether the palace has one of the query's words, but only outside this scope."""
    return any(not legs.mentions(db, term, within) and legs.mentions(db, term, Scope()) for term in query.terms)


def is_weak(found: list[Signals], query: Query, lacks: Gaps, model: Profile, scales: Sequence[float] | None) -> bool:
    """Tell whether even the best candidates are unlikely to be about what was asked.

    `scales` relate the model's scores to the default model's. It is None where there are no vectors of words.
    """
    is_exact = any(one.exact >= OTHER_CASE * query.literalness**2 for one in found)
    if query.literalness >= MOSTLY_NAMES and len(lacks.names) == len(query.identifiers):
        return True
    if not found or (is_exact and query.literalness >= MOSTLY_NAMES and not lacks.words):
        return False
    size = math.log10(min(max(lacks.passages, 1), _LARGEST))
    wording, meaning = max(one.wording_in_session for one in found), max(one.meaning for one in found)
    if scales is None and _PAIRED.search(query.text):
        is_close = wording >= _ANSWERED_BY_PAIRS or meaning >= model.answered_in_meaning
        return not is_close or lacks.share > 0
    if scales is None:
        is_close = max(one.wording for one in found) >= _ANSWERED_BY_KEYWORD or meaning >= model.answered_in_meaning
        return not is_close or lacks.share * size > _LACKING_BY_KEYWORD
    if wording < model.answered_in_wording and meaning < model.answered_in_meaning:
        return True
    # The larger the palace, the closer its best match comes by chance, and the more it means that a word is missing.
    offset, factor, word_offset, word_factor = scales
    support = (wording - word_offset) / word_factor + _OF_MEANING * (meaning - offset) / factor
    return support < _BY_CHANCE + size * (_BY_SIZE + _BY_LACK * lacks.share)


def is_name(identifier: Identifier) -> bool:
    """Tell a name from a plain word or a small number, which the palace may well put in another way."""
    return not _ORDINARY.fullmatch(identifier.text)
