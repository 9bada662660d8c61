"""Commands around conversations: mining them, previewing extraction, and the briefing."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp import models
from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import open_palace
from mempalace_mcp.cli.output import AsJson, DryRun, counted, emit, indented
from mempalace_mcp.errors import ModelUnavailable

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace

commands = typer.Typer()


class Mode(StrEnum):
    convos = "convos"


@commands.command()
def mine(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="A transcript, or a folder such as ~/.claude/projects.")],
    mode: Annotated[Mode, typer.Option(help="What the path holds.")],
    wing: Annotated[str | None, typer.Option(help="Default: each conversation's own project.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """File past conversations. What is already saved is left alone."""
    mined = backfill(open_palace(context), path, wing, dry_run)
    emit(mined, as_json, lambda: summary(mined))
    for problem in mined.failed.values():
        output.warn(f"Error: {problem}")
    raise typer.Exit(1 if mined.failed else 0)


@commands.command()
def extract(file: Annotated[Path, typer.Argument(help="A transcript.")], as_json: AsJson = False) -> None:
    """Preview the memories in a transcript, and save nothing."""
    from mempalace_mcp.sources.backfill import preview

    found = preview(file.expanduser())
    lines = (f"{one.room} ({one.role})\n{indented(one.text)}\n" for one in found)
    emit(found, as_json, lambda: lines if found else ["Nothing in it would be extracted."])


@commands.command("wake-up")
def wake_up(
    context: typer.Context,
    wing: Annotated[str | None, typer.Option(help="Default: the current project's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the briefing that an agent gets at the start of a session."""
    briefing = open_palace(context).briefing(wing)
    emit({"briefing": briefing}, as_json, lambda: [briefing] if briefing else [])
    if not briefing:
        output.warn("Nothing is remembered about this project yet.")


def backfill(palace: "Palace", path: Path, wing: str | None = None, dry_run: bool = False) -> models.Mined:
    with output.progress("Reading transcripts") as report:
        mined = palace.mining.conversations(path, wing=wing, dry_run=dry_run, progress=report)
    if dry_run:
        return mined
    total = palace.worker.pending()
    try:
        with output.progress("Indexing passages") as report:
            palace.wait_until_indexed(lambda left: report(max(0, total - left), total))
    except ModelUnavailable as error:
        return replace(mined, note=f"All is saved, but for now is found by keyword only. {error}")
    return mined


def summary(mined: models.Mined) -> Iterator[str]:
    yield (
        f"{'Would file' if mined.dry_run else 'Filed'} {mined.extracted:,} extracted and {mined.conversation:,} "
        f"conversation passages from {counted(mined.files, 'transcript')}. "
        f"Already saved: {counted(mined.known, 'message')}."
    )
    yield from (f"  {wing}: {count:,}" for wing, count in mined.wings.items())
    reasons = list(mined.skipped.values())
    yield from (f"Skipped {counted(reasons.count(why), 'file')}: {why}." for why in dict.fromkeys(reasons))
    if mined.note:
        yield mined.note
