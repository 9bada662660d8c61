"""Prints the scorecard as text or Markdown."""

import re
from collections.abc import Iterator, Sequence

from mempalace_mcp.metrics.results import FIGURES, Figure, Pair, ReDerivations, Scorecard, Stats, UsefulScan, percentage
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.times import local_day
from mempalace_mcp.work_models import RecurringError

_SHOWN = 160


def scorecard(card: Stats, markdown: bool) -> Iterator[str]:
    title, section = ("# ", "## ") if markdown else ("", "")
    yield from (f"{title}Is the memory helping? {local_day(card.since)} to {local_day(card.until)}", "")
    if card.rules:
        yield from (f"{section}Rules, since each was accepted", "")
        for rule in card.rules:
            yield from (f"- {_code(rule.text) if markdown else rule.text}", f"  {rule.record}")
        yield ""
    if card.recurring_errors:
        yield from (f"{section}Errors that keep coming back", "")
        for one in card.recurring_errors:
            error, wing = (_code(text) if markdown else text for text in (shorten(one.error, _SHOWN), one.wing))
            yield from (f"- {error}", f"  {counted(one.sessions, 'session')} of {wing}. {_warning(one)}")
        yield from ("", "These are the commonest. For all of a project's: mempalace rules suggest", "")
    if card.pairs:
        left = card.re_derivations.count - len(card.pairs)
        yield from (f"{section}Decided again", "")
        yield from pairs(card.pairs, markdown)
        if left > 0:
            yield from (f"And {left:,} more: mempalace re-derivation list --since {local_day(card.since)}", "")
    rows = [[name, *_cells(getattr(card, key), of)] for key, (name, of) in FIGURES.items()]
    yield from _table([["", "Count", "Of", "Rate"], *rows], "<><>", markdown)
    yield from ("", f"{section}Weekly trend", "")
    trend = [[name, *(_fraction(getattr(week, key)) for week in card.weeks)] for key, (name, _) in FIGURES.items()]
    table = [["Week ending", *(local_day(week.until) for week in card.weeks)], *trend]
    # Four weeks fit across a terminal.
    for first in range(1, len(card.weeks) + 1, 4):
        part = [[row[0], *row[first : first + 4]] for row in table]
        yield from (*_table(part, "<" + ">" * (len(part[0]) - 1), markdown), "")
    yield from (f"- {line}" for line in [*_details(card), *card.notes])


def pairs(found: Sequence[Pair], markdown: bool) -> Iterator[str]:
    for pair in found:
        yield f"- {heading(pair)}" if markdown else heading(pair)
        for side in (pair.earlier, pair.later):
            text = shorten(side.text, _SHOWN)
            yield (
                f"  - {local_day(side.recorded_at)} {_code(text)}"
                if markdown
                else f"  {local_day(side.recorded_at)}  {text}"
            )
        yield ""


def heading(pair: Pair) -> str:
    marked = "" if pair.mark is None else f", marked {str(pair.mark).lower()}"
    return f"{pair.id}: {pair.days_apart:.0f} days later, overlap {pair.overlap:.2f}{marked}"


def share(figure: Figure, of: str) -> str:
    return (
        f"not measured (no {of})"
        if figure.rate is None
        else f"{figure.count:,} of {figure.of:,} {of} ({percentage(figure)})"
    )


def usefulness(found: Scorecard | UsefulScan) -> Iterator[str]:
    if found.useful_hit_rate.count:
        kinds = ", ".join(f"{kind} {one.count:,}" for kind, one in found.useful_by_evidence.items())
        yield f"Evidence of use: {kinds}."
    if found.unmeasurable.count:
        yield f"Unmeasurable: {share(found.unmeasurable, 'recalls')}."


def precision(found: Scorecard | ReDerivations) -> Iterator[str]:
    if found.precision.of:
        yield f"Precision of re-derivations: {share(found.precision, 'marked pairs')}."
    elif found.pairs:
        yield "Precision is unknown until a pair is marked: mempalace re-derivation mark ID true|false"


def _warning(error: RecurringError) -> str:
    if error.warned:
        return f"It came back in {error.came_back:,} of the {counted(error.warned, 'session')} that were warned."
    return "No session has been warned yet." if error.has_fix else "No fix is known, so a rule may help."


def _details(card: Stats) -> Iterator[str]:
    if card.hit_rate.of:
        sources = ", ".join(f"{name} {_fraction(one)}" for name, one in card.hit_rate_by_source.items())
        yield f"Hits by source: {sources}."
    if card.weak_hits.count:
        yield f"Nothing matched well in {share(card.weak_hits, 'hits')}."
    yield from usefulness(card)
    yield from precision(card)
    if card.avg_retention is not None:
        kinds = ", ".join(f"{kind} {count:,}" for kind, count in card.kinds.items())
        yield f"Kept: {counted(card.total_drawers, 'drawer')} ({kinds}); mean retention {card.avg_retention:.2f}."


def _cells(figure: Figure, of: str) -> list[str]:
    return [f"{figure.count:,}" if figure.of else "n/a", f"{figure.of:,} {of}", percentage(figure)]


def _fraction(figure: Figure) -> str:
    return f"{figure.count:,}/{figure.of:,} ({percentage(figure)})" if figure.of else "n/a"


def _table(rows: list[list[str]], sides: str, markdown: bool) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = [f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)]
        yield f"| {' | '.join(cells)} |" if markdown else "  ".join(cells).rstrip()
        if markdown and not number:
            yield f"|{'|'.join('---:' if side == '>' else '---' for side in sides)}|"


def _code(text: str) -> str:
    """Wrap a text as code. In a code span, stored text is no link, image or HTML."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}"
