"""Defines the commands that take the palace out as a file, and bring one in."""

import io
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import open_palace, wait_for_index
from mempalace_mcp.cli.output import AsJson, DryRun, emit
from mempalace_mcp.text.display import counted

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace
    from mempalace_mcp.transfer.api import Imported

commands = typer.Typer()


@commands.command()
def export(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help="Where to write it; - for stdout.")],
    wing: Annotated[str | None, typer.Option(help="Only this wing.")] = None,
    format: Annotated[str, typer.Option(help="jsonl: everything. json: drawers, as drawers_export.json.")] = "jsonl",
    as_json: AsJson = False,
) -> None:
    """Write the palace to a file."""
    if file == "-" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    with output.progress("Exporting drawers") as report:
        to = sys.stdout if file == "-" else file
        done = open_palace(context).transfer.export(to, wing=wing, format=format, progress=report)
    if done.path:
        work = f", {counted(done.actions, 'action')}" if done.actions else ""
        work += f", {counted(done.messages, 'message')}" if done.messages else ""
        work += f", {counted(done.rules, 'rule')}" if done.rules else ""
        rest = (
            f"{work}, {counted(done.facts, 'fact')} and {counted(done.events, 'change')}" if format == "jsonl" else ""
        )
        emit(done, as_json, lambda: [f"Wrote {counted(done.drawers, 'drawer')}{rest} to {done.path}."])


@commands.command("import")
def import_(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="An export, a drawers_export.json, or another MemPalace's folder.")],
    wing: Annotated[str | None, typer.Option(help="Put another program's drawers all in this wing.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Bring in an export, or another MemPalace's palace. The source is only read."""
    run_import(open_palace(context), path, wing, dry_run, as_json)


def run_import(palace: "Palace", path: Path, wing: str | None, dry_run: bool, as_json: bool) -> None:
    with output.progress("Importing") as report:
        done = palace.transfer.load(path, wing=wing, dry_run=dry_run, progress=report)
    if not dry_run:
        done = replace(done, note=wait_for_index(palace))
    emit(done, as_json, lambda: _summary(done))
    for problem in done.problems:
        output.warn(f"Error: {problem}")
    if done.refused > len(done.problems):
        output.warn(f"Error: {counted(done.refused - len(done.problems), 'more record')} could not be read.")
    raise typer.Exit(1 if done.refused else 0)


def _summary(done: "Imported") -> Iterator[str]:
    from mempalace_mcp.transfer.counts import Counts

    known = f" Already here: {counted(done.known, 'record')}." if done.known else ""
    yield f"{'Would import' if done.dry_run else 'Imported'} {Counts.of(vars(done)).in_words()}.{known}"
    yield from (f"  {wing}: {count:,}" for wing, count in done.wings.items())
    if done.rules and not done.dry_run:
        yield "A rule from a file is only proposed. To read and accept them: mempalace rules --wing '*'"
    if done.purged:
        yield f"Left out {counted(done.purged, 'record')} that had been purged here."
    if done.without_text:
        yield f"Left out {counted(done.without_text, 'drawer')} of which the source no longer has the text."
    if done.note:
        yield done.note
    if done.run:
        yield f"To hide its drawers again: mempalace undo {done.run}"
