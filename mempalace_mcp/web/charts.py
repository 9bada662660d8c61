"""Says where things go in the timeline, the map and the charts.

Across is in per cent and down is in pixels, so a drawing fits any window and its text keeps its size.
"""

import calendar
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from mempalace_mcp import models
from mempalace_mcp.metrics.results import FIGURES, Figure, Scorecard, percentage
from mempalace_mcp.text import times
from mempalace_mcp.text.validate import folded

_MAPPED = 16
_ROW = 56
_COLOURS = 6
_LEAST_WIDTH = 1.0
_LEAST_DAYS = 30
_TICKS = 6
_YEARS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)
_MONTHS = (1, 2, 3, 6)
_TALLEST = 52
_RATES = ("hit_rate", "useful_hit_rate")


@dataclass(frozen=True)
class Bar:
    fact: models.Fact
    left: float
    width: float
    state: str


@dataclass(frozen=True)
class Timeline:
    bars: tuple[Bar, ...]
    ticks: tuple[tuple[float, str], ...]
    today: float


@dataclass(frozen=True)
class Node:
    name: str
    drawers: int
    middle: float
    colour: int = 0


@dataclass(frozen=True)
class Plan:
    """Wings on the left, tunnels on the right, and a link wherever a wing has that room."""

    wings: tuple[Node, ...]
    tunnels: tuple[Node, ...]
    links: tuple[tuple[Node, Node], ...]
    height: int


@dataclass(frozen=True)
class Column:
    """Holds one week of a chart. A week that could not be measured has no height, which is not the same as 0."""

    until: str
    label: str
    middle: float
    height: float | None


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Figure
    counted_among: str
    label: str
    columns: tuple[Column, ...]


def chart(card: Scorecard, name: str) -> Chart:
    """Draw one figure by week. Rates are drawn up to 100%, and counts up to the greatest."""
    weekly: list[Figure] = [getattr(week, name) for week in card.weeks]
    top = 1 if name in _RATES else max(1, *(figure.count for figure in weekly))

    def value(figure: Figure) -> float | None:
        return figure.rate if name in _RATES or figure.rate is None else figure.count

    def label(figure: Figure) -> str:
        return f"{figure.count:,}" if figure.of and name not in _RATES else percentage(figure)

    columns = tuple(
        Column(
            times.local_day(week.until),
            label(figure),
            _middle(place, len(weekly), 100),
            None if (known := value(figure)) is None else round(max(known / top * _TALLEST, 1), 1),
        )
        for place, (week, figure) in enumerate(zip(card.weeks, weekly, strict=True))
    )
    (title, among), whole = FIGURES[name], getattr(card, name)
    return Chart(title, whole, among, label(whole), columns)


def timeline(facts: Sequence[models.Fact], today: date) -> Timeline:
    """Place the facts in time. One with no start comes in from the left, and one with no end runs off the right."""
    spans = [
        (_first_day(fact.valid_from) if fact.valid_from else None, _day_after(fact.valid_to) if fact.valid_to else None)
        for fact in facts
    ]
    days = [today.toordinal(), *(day for span in spans for day in span if day)]
    low, high = min(*days, max(days) - _LEAST_DAYS), max(days)
    margin = (high - low) * 0.06

    def across(day: int) -> float:
        return round((day - low + margin) / (high - low + 2 * margin) * 100, 2)

    bars = []
    for fact, (start, end) in zip(facts, spans, strict=True):
        left, right = across(start) if start else 0.0, across(end) if end else 100.0
        state = "current" if fact.current else "to come" if start and start > today.toordinal() else "ended"
        bars.append(Bar(fact, left, round(max(right - left, _LEAST_WIDTH), 2), state))
    ticks = tuple((across(_first_day(label)), label) for label in _ticks(low, high))
    return Timeline(tuple(bars), ticks, across(today.toordinal()))


def _ticks(low: int, high: int) -> list[str]:
    """Name a few years, months or days that begin between two days. Each label stands where its period begins."""
    first, last = (date.fromordinal(min(max(day, 1), date.max.toordinal())) for day in (low, high))
    if high - low > 730:
        step = next(step for step in _YEARS if last.year - first.year < step * _TICKS)
        labels = [f"{year:04}" for year in range(first.year, last.year + 1) if not year % step]
    elif high - low > 90:
        months = range(first.year * 12 + first.month - 1, last.year * 12 + last.month)
        step = next(step for step in _MONTHS if len(months) <= step * _TICKS)
        labels = [f"{month // 12:04}-{month % 12 + 1:02}" for month in months if not month % step]
    else:
        step = 7 * (1 + (high - low) // 28)
        labels = [date.fromordinal(day).isoformat() for day in range(first.toordinal(), last.toordinal() + 1, step)]
    return [label for label in labels if _first_day(label) >= low]


def plan(sizes: dict[str, int], tunnels: Sequence[models.Room], around: str | None) -> Plan:
    """Lay out the most shared tunnels and their largest wings or, `around` one wing, only its neighbours."""
    shown = tunnels[:_MAPPED]
    joined, centre = {wing for tunnel in shown for wing in tunnel.wings}, folded(around or "")
    ranked = sorted(sizes, key=lambda wing: (folded(wing) != centre, wing not in joined))
    names = [wing for wing in ranked if not around or wing in joined or folded(wing) == centre][:_MAPPED]
    height = max(len(names), len(shown)) * _ROW
    wings = {
        name: Node(name, sizes[name], _middle(place, len(names), height), place % _COLOURS)
        for place, name in enumerate(names)
    }

    def level(tunnel: models.Room) -> float:
        """Return the height at which to draw a tunnel. Each tunnel stands near its wings, so that few links cross."""
        ends = [wings[name].middle for name in tunnel.wings if name in wings]
        return sum(ends) / len(ends) if ends else height

    placed = [
        (Node(tunnel.room, tunnel.count, _middle(place, len(shown), height)), tunnel.wings)
        for place, tunnel in enumerate(sorted(shown, key=level))
    ]
    links = tuple((wings[name], node) for node, ends in placed for name in ends if name in wings)
    return Plan(tuple(wings.values()), tuple(node for node, _ in placed), links, height)


def _first_day(period: str) -> int:
    return date.fromisoformat(f"{period}-01-01"[:10]).toordinal()


def _day_after(period: str) -> int:
    """Return the day after a year, a month or a day, since a date stands for all of it."""
    first = date.fromordinal(_first_day(period))
    lengths = {4: 365 + calendar.isleap(first.year), 7: calendar.monthrange(first.year, first.month)[1]}
    return first.toordinal() + lengths.get(len(period), 1)


def _middle(place: int, count: int, height: int) -> float:
    return round((place + 0.5) * height / count, 1)
