"""Chooses the candidates for every kind of recall. Each leg filters for itself, so a filter costs no results."""

from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING

from mempalace_mcp.search import candidates
from mempalace_mcp.search.rarity import Rarity
from mempalace_mcp.store import fulltext
from mempalace_mcp.store.database import Connection, Row, Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import passages
from mempalace_mcp.text.identifiers import LONGEST_PREFIX, SHORTEST_HASH, Identifier, index_key
from mempalace_mcp.text.words import parts, words

if TYPE_CHECKING:  # The hook imports this module.
    from mempalace_mcp.search.query import Query
    from mempalace_mcp.vectors.protocol import Vectors

_EXACT_CANDIDATES = 40
_POSTINGS = 5000.0
_TOO_FEW = 5
# A scope with this share of the drawers is filtered after scoring, since it rejects few of the best matches.
_WIDE = 0.8
_SAMPLES = 5
_PER_SAMPLE = 30
_MATCHING = (
    "passage_index i CROSS JOIN passages p ON p.id = i.rowid CROSS JOIN drawers d ON d.n = p.drawer"
    " WHERE passage_index MATCH ?"
)


def keyword(db: Connection, query: "Query", scope: Scope, count: int, rarity: Rarity | None = None) -> dict[int, float]:
    """Return bm25 scores by passage, best first."""
    rarity, budget, telling = rarity or Rarity(db), _POSTINGS, []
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
    """Return passages that may hold the identifier. The index folds and stems, so the caller checks their text."""
    found: dict[int, float] = {}
    for expression in _spellings(identifier):
        found |= _match(db, expression, scope, _EXACT_CANDIDATES)
        if len(found) >= _EXACT_CANDIDATES:
            break
    return list(found)


def mentions(db: Connection, term: str, scope: Scope) -> bool:
    """Tell whether any passage in scope holds the word, in any of its forms."""
    condition, parameters = scope.where()
    found = db.execute(f"SELECT 1 FROM {_MATCHING} AND {condition} LIMIT 1", [fulltext.phrase([term]), *parameters])
    return found.fetchone() is not None


def memories(db: Connection, wing: int, terms: Iterable[str], per_term: int, count: int) -> dict[int, int]:
    """Return how many of the terms each of a wing's best matching memories holds, by drawer number, best first.

    It needs no model, and looks only at each term's latest matches, so it is quick enough for a hook or a write.
    """
    shared = fulltext.overlap(db, wing, terms, per_term)
    best = sorted(shared, key=lambda number: (-shared[number].weight, -number))[:count]
    return {number: shared[number].terms for number in best}


def facts(db: Connection, terms: list[str], wings: str, admit: Callable[[Row], bool], count: int) -> list[Row]:
    """Return the facts that best match the terms, among those that `admit` accepts. `wings` is `Reach.sql`."""
    if not terms:
        return []
    query = (
        "SELECT f.* FROM fact_index i CROSS JOIN facts f ON f.n = i.rowid"
        f" WHERE fact_index MATCH ? AND f.wing IN {wings} ORDER BY bm25(fact_index), f.n DESC"
    )
    with closing(db.execute(query, [fulltext.any_of(terms)])) as rows:
        return list(islice(filter(admit, rows), count))


def alike(store: Store, vectors: "Vectors", text: str, scope: Scope) -> dict[int, float]:
    """Return the cosines of the drawers nearest to a text, by number. A long text is compared at several places."""
    spans = passages.cut(text)
    samples = spans[:: -(-len(spans) // _SAMPLES)]
    totals: dict[int, float] = {}
    for span in samples:
        near = vectors.nearest(span.of(text), scope, _PER_SAMPLE, is_query=False)
        with store.read() as db:
            owner = candidates.owners(db, near.passages)
        found = reversed(list(zip(near.passages, near.cosines, strict=True)))
        best = {owner[passage]: cosine for passage, cosine in found if passage in owner}
        for number, cosine in best.items():
            totals[number] = totals.get(number, 0.0) + min(cosine, 1.0) / len(samples)
    return totals


def _spellings(identifier: Identifier) -> list[str]:
    """Return the expressions that may find the identifier, the most exact first."""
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
    inside, total = scope.size(db)
    if inside >= total * _WIDE:
        # To look up the drawer of every match takes longer than to score it, so only the best are looked up.
        best = db.execute(
            "SELECT rowid, -bm25(passage_index, 1.0, 0.5) AS score FROM passage_index WHERE passage_index MATCH ?"
            " ORDER BY score DESC, rowid DESC LIMIT ?",
            [expression, count * 2],
        ).fetchall()
        admitted = scope.admit(db, (row[0] for row in best))
        if len(admitted) >= count or len(best) < count * 2:
            return dict([row for row in best if row[0] in admitted][:count])
    condition, parameters = scope.where()
    rows = db.execute(
        f"SELECT i.rowid, -bm25(passage_index, 1.0, 0.5) AS score FROM {_MATCHING} AND {condition}"
        " ORDER BY score DESC, i.rowid DESC LIMIT ?",
        [expression, *parameters, count],
    )
    return dict(rows.fetchall())
