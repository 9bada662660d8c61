"""The legs that need no model. Each applies the scope itself, so a filter never starves it."""

from mempalace_mcp.search.query import Query
from mempalace_mcp.search.rarity import Rarity
from mempalace_mcp.store import fulltext
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text.identifiers import LONGEST_PREFIX, SHORTEST_HASH, Identifier, index_key
from mempalace_mcp.text.words import parts, words

_EXACT_CANDIDATES = 40
_POSTINGS = 5000.0
_TOO_FEW = 5


def keyword(db: Connection, query: Query, scope: Scope, count: int) -> dict[int, float]:
    """bm25 by passage, best first."""
    rarity, budget, telling = Rarity(db), _POSTINGS, []
    for term in sorted(query.terms, key=rarity.passages_with):
        # bm25 scores every match, and the commonest words add many matches and little else.
        if budget == _POSTINGS or rarity.passages_with(term) <= budget:
            telling.append(term)
            budget -= rarity.passages_with(term)
    found = _match(db, fulltext.any_of(telling), scope, count) if telling else {}
    if len(found) < _TOO_FEW and len(telling) < len(query.terms):
        return _match(db, fulltext.any_of(query.terms), scope, count)
    return found


def exact(db: Connection, identifier: Identifier, scope: Scope) -> list[int]:
    """Passages that may hold the identifier. The index folds and stems, so the caller checks their text."""
    found: dict[int, float] = {}
    for expression in _spellings(identifier):
        found |= _match(db, expression, scope, _EXACT_CANDIDATES)
        if len(found) >= _EXACT_CANDIDATES:
            break
    return list(found)


def _spellings(identifier: Identifier) -> list[str]:
    """From the most to the least exact."""
    text = identifier.text
    if identifier.is_hash:
        abbreviations = [text[:n] for n in range(SHORTEST_HASH, min(len(text), LONGEST_PREFIX + 1))]
        return [fulltext.any_of([text, *abbreviations]), fulltext.phrase([text]) + "*"]
    whole = [] if text.isalnum() or " " in text else [f"parts: {fulltext.phrase([index_key(text)])}"]
    inner = parts(text) if text.isalnum() else []
    return [
        *whole,
        fulltext.phrase(words(text)),
        *([f"parts: {fulltext.phrase(inner)}"] if len(inner) > 1 else []),
    ]


def _match(db: Connection, expression: str, scope: Scope, count: int) -> dict[int, float]:
    condition, parameters = scope.where()
    rows = db.execute(
        "SELECT i.rowid, -bm25(passage_index, 1.0, 0.5) AS score FROM passage_index i"
        " CROSS JOIN passages p ON p.id = i.rowid CROSS JOIN drawers d ON d.n = p.drawer"
        f" WHERE passage_index MATCH ? AND {condition} ORDER BY score DESC, i.rowid DESC LIMIT ?",
        [expression, *parameters, count],
    )
    return dict(rows.fetchall())
