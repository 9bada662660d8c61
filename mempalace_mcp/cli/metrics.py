"""Commands that measure whether the memory helps."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from mempalace_mcp.cli import metrics_report
from mempalace_mcp.cli.common import open_palace
from mempalace_mcp.cli.output import AsJson, emit, indented, progress, warn
from mempalace_mcp.metrics.results import Explanation, LoggedRecall, ReDerivations, UsefulScan
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.text.times import local_day, local_minute

commands = typer.Typer()
re_derivation = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Find decisions that were made twice.")
commands.add_typer(re_derivation, name="re-derivation")

Since = Annotated[str, typer.Option(metavar="SPAN", help="How far back: 12h, 7d, 4w, yesterday or a date.")]
PairId = Annotated[str, typer.Argument(metavar="ID")]


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"


class Mark(StrEnum):
    true = "true"
    false = "false"
    none = "none"


@commands.command()
def stats(
    context: typer.Context,
    since: Since = "7d",
    weeks: Annotated[int | None, typer.Option(help="Weeks in the trend. Default: 4, or what covers --since.")] = None,
    form: Annotated[Format, typer.Option("--format", help="How to print it.")] = Format.text,
    scan: Annotated[bool, typer.Option(help="Run useful-scan and the re-derivation scan first.")] = True,
    as_json: AsJson = False,
) -> None:
    """Print the scorecard: is the memory helping?"""
    palace = open_palace(context)
    skipped = scan and not palace.store.is_free()
    if scan and not skipped:
        with progress("Scanning") as report:
            palace.metrics.scan(since, weeks=weeks, progress=report)
    card = palace.stats(since, weeks=weeks)
    if skipped:
        card = replace(card, notes=("The palace is read-only or locked, so nothing was scanned now.", *card.notes))
    emit(card, as_json or form is Format.json, lambda: metrics_report.scorecard(card, form is Format.markdown))


@commands.command()
def recalls(context: typer.Context, since: Since = "7d", as_json: AsJson = False) -> None:
    """Print the recall log, with what useful-scan made of each recall."""
    found = open_palace(context).metrics.recalls(since)
    emit({"recalls": found}, as_json, lambda: _recalls(found))


@commands.command("useful-scan")
def useful_scan(
    context: typer.Context,
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Transcripts that were neither captured nor mined.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find out from the transcripts which recalls were used."""
    with progress("Reading transcripts") as report:
        done = open_palace(context).metrics.scan_usefulness(paths or (), progress=report)
    emit(done, as_json, lambda: _useful(done))
    for problem in done.failed.values():
        warn(f"Error: {problem}")
    if done.failed:
        raise typer.Exit(1)


@re_derivation.command("scan")
def scan_pairs(context: typer.Context, since: Since = "30d", as_json: AsJson = False) -> None:
    """Look for decisions that an earlier session had made."""
    with progress("Comparing decisions") as report:
        found = open_palace(context).metrics.scan_re_derivations(since, progress=report)
    emit(found, as_json, lambda: _pairs(found))


@re_derivation.command("list")
def list_pairs(context: typer.Context, since: Since = "30d", as_json: AsJson = False) -> None:
    """List what the scans found."""
    found = open_palace(context).metrics.re_derivations(since)
    emit(found, as_json, lambda: _pairs(found))


@re_derivation.command()
def explain(context: typer.Context, pair_id: PairId, as_json: AsJson = False) -> None:
    """Show a pair whole, and how it meets each condition."""
    found = open_palace(context).metrics.explain(pair_id)
    emit(found, as_json, lambda: _explained(found))


@re_derivation.command()
def mark(
    context: typer.Context,
    pair_id: PairId,
    verdict: Annotated[Mark, typer.Argument(metavar="true|false|none", case_sensitive=False)],
    as_json: AsJson = False,
) -> None:
    """Say whether a pair is a true re-derivation, or with none take that back. Precision follows from these."""
    metrics = open_palace(context).metrics
    pair = metrics.mark(pair_id, None if verdict is Mark.none else verdict is Mark.true, by="user")
    precision = metrics.re_derivations("0h").precision
    line = f"Marked {pair.id} {verdict}. Precision: {metrics_report.share(precision, 'marked pairs')}."
    emit({"pair": pair, "precision": precision}, as_json, lambda: [line])


def _recalls(found: list[LoggedRecall]) -> Iterator[str]:
    for one in found:
        verdict = {True: f"useful: {', '.join(one.evidence)}", False: "not used", None: "unmeasurable"}[one.useful]
        hits = counted(len(one.ids), "weak hit" if one.weak else "hit")
        yield "  ".join(filter(None, [local_minute(one.at), one.source, one.session_id, hits, verdict]))
        if one.query:
            yield indented(shorten(one.query, 160))
    if not found:
        yield "No recall was logged in that time."


def _useful(done: UsefulScan) -> Iterator[str]:
    yield f"Read {counted(done.transcripts, 'transcript')}, and measured {counted(done.measured, 'recall')}."
    yield f"Useful hit rate: {metrics_report.share(done.useful_hit_rate, 'measurable recalls')}."
    yield from metrics_report.usefulness(done)


def _pairs(found: ReDerivations) -> Iterator[str]:
    yield from metrics_report.pairs(found.pairs, markdown=False)
    share = metrics_report.share(found.re_derivations, "decisions scanned")
    yield f"Re-derivations since {local_day(found.since)}: {share}."
    yield from metrics_report.precision(found)
    yield from found.notes


def _explained(found: Explanation) -> Iterator[str]:
    yield metrics_report.heading(found.pair)
    for label, side in (("earlier", found.pair.earlier), ("later", found.pair.later)):
        yield f"  {label}  {side.drawer_id}  {local_minute(side.recorded_at)}  {side.wing}  session {side.session_id}"
        yield indented(side.text)
    yield ""
    yield from (f"- {condition}" for condition in found.conditions.values())
    yield ""
    listed = {"In both": found.shared_words, "Earlier only": found.only_earlier, "Later only": found.only_later}
    yield from (f"{label}: {' '.join(words)}" for label, words in listed.items() if words)
