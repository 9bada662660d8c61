"""What search asks of the vectors, whether the worker answers or this process does."""

from dataclasses import dataclass
from typing import Protocol

from mempalace_mcp.store.scope import Scope


@dataclass(frozen=True)
class Nearest:
    """Passages in scope, nearest first; how many passages have no vector yet; and why the index went unused."""

    passages: list[int]
    cosines: list[float]
    unindexed: int
    fallback: str | None = None


@dataclass(frozen=True)
class Comparison:
    """For each passage that has a vector: its cosine, and how well it matches each of the query's words."""

    passages: list[int]
    cosines: list[float]
    words: list[str]
    matches: list[list[float]]


class Vectors(Protocol):
    """Both raise ModelUnavailable when there is no model."""

    def nearest(self, text: str, scope: Scope, count: int, is_query: bool = True) -> Nearest: ...

    def compare(self, text: str, passages: list[int]) -> Comparison: ...
