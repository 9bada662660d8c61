"""Defines what search asks of the vectors, whether the worker answers or this process does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mempalace_mcp.store.scope import Scope

SAME_SCALE = (0.0, 1.0, 0.0, 1.0)


@dataclass(frozen=True)
class Nearest:
    """Holds the passages in scope, nearest first, how many have no vector yet, and why the index went unused."""

    passages: list[int]
    cosines: list[float]
    unindexed: int
    fallback: str | None = None


@dataclass(frozen=True)
class Comparison:
    """Holds the cosine of each passage that has a vector, and how well it matches each of the query's words."""

    passages: list[int]
    cosines: list[float]
    words: list[str]
    matches: list[list[float]]
    # How the model's scores relate to those that its profile was fitted to. `Profile.scaled` takes them.
    scales: Sequence[float] = SAME_SCALE
    # The model knows no other language, so `words` leaves out those that it cannot spell.
    only_english: bool = False


class Vectors(Protocol):
    """Compares a text with passages. Its methods raise ModelUnavailable when there is no model."""

    def nearest(self, text: str, scope: Scope, count: int, is_query: bool = True) -> Nearest: ...

    def vector(self, text: str) -> list[float]: ...


class Model(Vectors, Protocol):
    """Adds what only the process that holds the model is asked."""

    def compare(self, text: str, passages: list[int]) -> Comparison: ...

    def reads_only_english(self) -> bool: ...
