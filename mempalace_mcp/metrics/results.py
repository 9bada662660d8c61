"""Holds what `Palace.metrics` returns. Field names are the keys of `--json`."""

from dataclasses import dataclass, field
from typing import Self

from mempalace_mcp import models
from mempalace_mcp.rules.results import Rule
from mempalace_mcp.work_models import RecurringError


@dataclass(frozen=True)
class Figure:
    """Holds a count with its denominator. With nothing to measure, `rate` is None and never 0."""

    count: int
    of: int
    rate: float | None

    @classmethod
    def share(cls, count: int, of: int) -> Self:
        return cls(count, of, round(count / of, 4) if of else None)


def percentage(figure: Figure) -> str:
    """Write a figure as a percentage, which is rounded to 0% or 100% only if it is exactly that."""
    if figure.rate is None:
        return "n/a"
    rounded = f"{figure.rate:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(rounded, rounded) if 0 < figure.count < figure.of else rounded


@dataclass(frozen=True)
class Period:
    """Holds the figures for the time after `since`, up to `until`. `FIGURES` says what each one counts."""

    since: str
    until: str
    sessions: Figure
    decisions: Figure
    hit_rate: Figure
    useful_hit_rate: Figure
    re_derivations: Figure
    re_derivations_prevented: Figure
    open_conflicts: Figure
    stale_memories: Figure


# Each figure's title, and what its denominator counts.
FIGURES = {
    "sessions": ("Sessions", "sessions so far"),
    "decisions": ("Decisions", "memories recorded"),
    "hit_rate": ("Hit rate", "recalls"),
    "useful_hit_rate": ("Useful hit rate", "measurable recalls"),
    "re_derivations": ("Re-derivations detected", "decisions scanned"),
    "re_derivations_prevented": ("Re-derivations prevented", "measurable recalls of a decision"),
    "open_conflicts": ("Open conflicts", "memories"),
    "stale_memories": ("Stale memories", "memories that cite code"),
}


@dataclass(frozen=True)
class Side:
    drawer_id: str
    text: str
    wing: str
    session_id: str
    recorded_at: str


@dataclass(frozen=True)
class Pair:
    """Holds a decision and its re-derivation. `overlap` is their Jaccard index, and `mark` a person's verdict."""

    id: str
    earlier: Side
    later: Side
    overlap: float
    days_apart: float
    mark: bool | None


@dataclass(frozen=True)
class Scorecard(Period):
    """Holds the scorecard.

    It counts all the conflicts and stale memories that are open now. A week counts those that date from that week.
    """

    # The period's latest re-derivations.
    pairs: tuple[Pair, ...]
    # Pairs marked true, of all that were ever marked.
    precision: Figure
    # Of the recalls that returned something, those in which nothing matched well.
    weak_hits: Figure
    unmeasurable: Figure
    hit_rate_by_source: dict[str, Figure]
    useful_by_evidence: dict[str, Figure]
    # Spans of seven days, oldest first. The last ends now.
    weeks: tuple[Period, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Stats(models.Stats, Scorecard):
    """Holds the scorecard, how much the palace keeps, the errors that keep coming back, and the rules."""

    recurring_errors: tuple[RecurringError, ...] = field(default=(), kw_only=True)
    rules: tuple[Rule, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class LoggedRecall:
    """Describes one entry in the recall log.

    `useful` is None for a recall that cannot be measured, or has not been yet.
    """

    at: str
    source: str
    session_id: str | None
    query: str | None
    ids: tuple[str, ...]
    weak: bool
    useful: bool | None
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class UsefulScan:
    """Reports a scan for useful recalls.

    `transcripts` and `measured` count this scan's work. The figures are for the whole log.
    """

    transcripts: int
    measured: int
    useful_hit_rate: Figure
    unmeasurable: Figure
    useful_by_evidence: dict[str, Figure]
    failed: dict[str, str]


@dataclass(frozen=True)
class ReDerivations:
    pairs: tuple[Pair, ...]
    since: str
    re_derivations: Figure
    precision: Figure
    notes: tuple[str, ...]
    # The one of the notes that says that the last scan covered only a part of the period.
    unscanned: str | None = None


@dataclass(frozen=True)
class Explanation:
    """Explains a re-derivation. `conditions` says how the pair met each one."""

    pair: Pair
    shared_words: tuple[str, ...]
    only_earlier: tuple[str, ...]
    only_later: tuple[str, ...]
    conditions: dict[str, str]
