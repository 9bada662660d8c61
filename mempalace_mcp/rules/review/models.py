"""Holds the types of what a review hands over."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Said:
    """Holds a typed text, with the latest session that had it and the number of sessions that did."""

    text: str
    session: str
    date: str
    sessions: int = 1


@dataclass(frozen=True)
class Group:
    sessions: int
    messages: tuple[Said, ...]
    # It is more of the group before it.
    continued: bool = False
    # The rule that was made of one of these messages.
    rule: str = ""


@dataclass(frozen=True)
class Try:
    """Holds a failing command and the steps after it, each with its outcome. They are evidence, and never advice."""

    command: str
    then: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Failure:
    error: str
    # The longest piece that all its cases have, unless that is the whole error.
    common: str = ""
    other_wordings: tuple[str, ...] = ()
    sessions: int
    date: str
    examples: tuple[Try, ...]
    # What the hook already says at this error.
    hint: str = ""
    rule: str = ""


@dataclass(frozen=True)
class Preference:
    id: str
    text: str
    date: str


@dataclass(frozen=True, kw_only=True)
class Review:
    note: str = ""
    # The checks that agents run in the project, for use in triggers. They are on the first page.
    checks: tuple[str, ...] = ()
    rules: tuple[dict[str, Any], ...]
    repeated: tuple[Group, ...]
    failures: tuple[Failure, ...]
    messages: tuple[Said, ...]
    preferences: tuple[Preference, ...] = ()
    next: str | None


@dataclass(frozen=True)
class Suggestions:
    """Holds what recurs. `repeated` groups whole messages, and `instructions` the sentences that say how to work."""

    repeated: tuple[Group, ...]
    failures: tuple[Failure, ...]
    instructions: tuple[Group, ...] = ()
