"""The one read path: from a query to the drawers that answer it, best first."""

from dataclasses import dataclass

from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.search import fusion, legs
from mempalace_mcp.search.query import Query
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.drawers import Stored
from mempalace_mcp.store.scope import Scope, each
from mempalace_mcp.text.identifiers import OTHER_CASE
from mempalace_mcp.text.passages import Span
from mempalace_mcp.vectors.protocol import Nearest, Vectors

_LEG_DEPTH = 100


@dataclass(frozen=True)
class Found:
    drawer: Stored
    span: Span
    score: float
    cosine: float | None
    is_exact: bool


@dataclass(frozen=True)
class Findings:
    found: list[Found]
    weak: bool = False
    unindexed: int = 0
    degraded: str | None = None


def find(store: Store, vectors: Vectors, query: Query, scope: Scope, limit: int, home_wing: int | None) -> Findings:
    depth = max(_LEG_DEPTH, limit * 10)
    degraded = None
    try:
        near = vectors.nearest(query.text, scope, depth)
    except ModelUnavailable as error:
        near, degraded = Nearest([], [], 0), str(error)
    with store.read() as db:
        keyword = legs.keyword(db, query, scope, depth)
        fused = fusion.fuse([(keyword, fusion.KEYWORD_WEIGHT), (near.passages, fusion.VECTOR_WEIGHT)])
        ids = {*fused, *(p for identifier in query.identifiers for p in legs.exact(db, identifier, scope))}
        rows = db.execute("SELECT * FROM passages WHERE id IN (SELECT value FROM json_each(?))", [each(ids)]).fetchall()
        stored = drawers.by_number(db, {row["drawer"] for row in rows})
    cosines: dict[int, float] = {}
    if not degraded:
        compared = vectors.compare(query.text, list(ids))
        cosines = dict(zip(compared.passages, compared.cosines, strict=True))
    found = []
    for passage, number, start, stop in rows:
        drawer = stored[number]
        matches = [identifier.match(drawer.text[start:stop]) for identifier in query.identifiers] or [0.0]
        score = fused.get(passage, 0.0) + 4 * query.literalness * sum(matches) / len(matches)
        score *= (0.8 if drawer.kind == "conversation" else 1) * (1.5 if drawer.wing == home_wing else 1)
        score *= 0.2 + drawer.confidence
        found.append(Found(drawer, Span(start, stop), score, cosines.get(passage), max(matches) >= OTHER_CASE))
    best: dict[int, Found] = {}
    for one in sorted(found, key=lambda one: -one.score):
        best.setdefault(one.drawer.n, one)
    return Findings(list(best.values()), False, near.unindexed, degraded)
