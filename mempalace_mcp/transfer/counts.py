"""Counts how much went from one palace to another."""

from collections.abc import Mapping
from dataclasses import dataclass

from mempalace_mcp.text.display import counted

_NOUNS = {
    "drawers": "drawer",
    "repeats": "repeat",
    "facts": "fact",
    "events": "change",
    "purges": "purge",
    "actions": "action",
    "messages": "message",
    "rules": "rule",
}


@dataclass(frozen=True)
class Counts:
    """Counts what was new to the side that took it. `repeats` are drawers that it had, and that were said again."""

    drawers: int
    repeats: int
    facts: int
    events: int
    purges: int
    actions: int = 0
    messages: int = 0
    rules: int = 0

    @staticmethod
    def of(tally: Mapping[str, int]) -> "Counts":
        return Counts(*(tally.get(name, 0) for name in _NOUNS))

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def in_words(self) -> str:
        named = (counted(n, _NOUNS[name]) for name, n in vars(self).items() if n)
        return ", ".join(named) or "nothing"


@dataclass(frozen=True)
class Imported:
    """Counts what an import found new. `known` records were here already, and `purged` ones stay out."""

    source: str
    format: str
    drawers: int
    repeats: int
    facts: int
    events: int
    purges: int
    known: int
    purged: int
    without_text: int
    refused: int
    wings: dict[str, int]
    problems: tuple[str, ...]
    run: str | None = None
    dry_run: bool = False
    note: str | None = None
    actions: int = 0
    messages: int = 0
    rules: int = 0
