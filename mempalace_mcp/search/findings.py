"""Holds what a search is asked and what it finds, in forms that can cross to the worker and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from mempalace_mcp.search.query import Query
from mempalace_mcp.store import drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text.identifiers import Identifier
from mempalace_mcp.text.passages import Span
from mempalace_mcp.vectors.protocol import SAME_SCALE


@dataclass(frozen=True)
class Search:
    query: Query
    scope: Scope
    limit: int
    min_similarity: float | None = None
    # It leaves out raw conversation, and what was last said in `own_session`.
    only_memories: bool = False
    own_session: int | None = None

    def packed(self) -> dict[str, Any]:
        names = [one.text for one in self.query.identifiers]
        query = vars(self.query) | {"identifiers": names, "asked_at": self.query.asked_at.isoformat()}
        return vars(self) | {"query": query, "scope": vars(self.scope)}

    @classmethod
    def unpacked(cls, query: dict[str, Any], scope: dict[str, Any], **rest: Any) -> Self:
        names = [Identifier(text) for text in query["identifiers"]]
        query = query | {"identifiers": names, "asked_at": datetime.fromisoformat(query["asked_at"])}
        scope["without"] = tuple(scope["without"])
        return cls(Query(**query), Scope(**scope), **rest)


@dataclass(frozen=True)
class Match:
    drawer: DrawerRow
    span: Span
    score: float
    cosine: float | None
    is_exact: bool
    # How much of the query the passage itself holds, by late interaction.
    wording: float = 0.0


class Ranked(NamedTuple):
    """Holds a match whose drawer is not loaded yet."""

    drawer: int
    start: int
    stop: int
    score: float
    cosine: float | None
    is_exact: bool
    wording: float


@dataclass(frozen=True)
class Remarks:
    """Says how a search went."""

    weak: bool = False
    unindexed: int = 0
    degraded: str | None = None
    fallback: str | None = None
    # The query's identifiers that nothing in scope holds, and when it is weak, its words too.
    lacking: Sequence[str] = ()
    # Whether the model compared words, and how its scores relate to the default model's.
    by_model: bool = False
    scales: Sequence[float] = SAME_SCALE


@dataclass(frozen=True)
class Findings:
    found: list[Match]
    remarks: Remarks = Remarks()


@dataclass(frozen=True)
class Ranking:
    ranked: list[Ranked]
    remarks: Remarks

    @classmethod
    def unpacked(cls, ranked: list[list[Any]], remarks: dict[str, Any]) -> Self:
        return cls([Ranked(*one) for one in ranked], Remarks(**remarks))

    def load(self, db: Connection, scope: Scope) -> Findings:
        """Fetch the drawers, without those that were hidden or purged while the search ran."""
        stored = drawers.by_number(db, (one.drawer for one in self.ranked))
        found = [
            Match(drawer, Span(one.start, one.stop), one.score, one.cosine, one.is_exact, one.wording)
            for one in self.ranked
            if (drawer := stored.get(one.drawer)) and (drawer.visible or scope.include_hidden)
        ]
        return Findings(found, self.remarks)
