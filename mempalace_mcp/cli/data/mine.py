"""Commands that fill the palace from projects and conversations, and take a run back."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli import output, rules
from mempalace_mcp.cli.common import folder, open_palace, wait_for_index
from mempalace_mcp.cli.data import transfer
from mempalace_mcp.cli.output import AsJson, DryRun, emit
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.times import local_minute

if TYPE_CHECKING:
    from mempalace_mcp.ingest.init import Survey
    from mempalace_mcp.ingest.runs import Mined, Run
    from mempalace_mcp.palace import Palace

commands = typer.Typer()

_NAMED = 3
_ROOMS = 8


class Mode(StrEnum):
    projects = "projects"
    convos = "convos"


@commands.command()
def init(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="[DIR]", help="The project's folder.")] = Path(),
    wing: Annotated[str | None, typer.Option(help="Default: the project's name.")] = None,
    room: Annotated[list[str] | None, typer.Option(metavar="FOLDER=ROOM", help="Give a folder another room.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Keep the proposal without asking.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Propose a project's wing and rooms, find its people and projects, and keep them in the palace."""
    if wrong := next((pair for pair in room or [] if "=" not in pair), None):
        raise InvalidInput(f"--room {wrong} names no room. Write it as FOLDER=ROOM, such as src/billing=payments.")
    palace, rooms = open_palace(context), {name: to for name, _, to in (pair.rpartition("=") for pair in room or [])}
    asks = sys.stdin.isatty() and sys.stdout.isatty() and not (yes or dry_run or as_json)
    found = palace.mining.init(path, wing=wing, rooms=rooms, dry_run=dry_run or asks)
    emit(found, as_json, lambda: _survey(found))
    if asks and typer.confirm("Keep this?", default=True):
        found = palace.mining.init(path, wing=wing, rooms=rooms)
    if not as_json:
        kept = f"Kept. To file the project: {command(context, 'mine', str(path))}"
        output.say("Nothing was kept. --wing and --room change the proposal." if found.dry_run else kept)


@commands.command()
def mine(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(help="A project, a transcript, a chat export, or a folder of them.")],
    mode: Annotated[Mode | None, typer.Option(help="Default: projects, unless it plainly holds conversations.")] = None,
    wing: Annotated[str | None, typer.Option(help="Default: the project's own.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="File from at most N files; 0 is all.", min=0)] = 0,
    no_gitignore: Annotated[bool, typer.Option("--no-gitignore", help="Also read what git ignores.")] = False,
    include_ignored: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Read this although it is ignored or generated.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Who is recorded as having added it.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """File a project's text files, or past conversations and notes. A second run files only what changed."""
    from mempalace_mcp.ingest.api import holds_conversations

    palace = open_palace(context)
    if palace.transfer.recognises(path):
        transfer.run_import(palace, path, wing, dry_run, as_json)
        return
    context.with_resource(_resumable())
    if mode == Mode.convos or (mode is None and holds_conversations(path)):
        if no_gitignore or include_ignored:
            raise InvalidInput("--no-gitignore and --include-ignored are for --mode projects. Leave them out.")
        mined = backfill(palace, path, wing, limit, agent, dry_run)
    else:
        with output.progress("Reading files") as report:
            mined = palace.mining.project(
                path,
                wing=wing,
                limit=limit or None,
                gitignore=not no_gitignore,
                include_ignored=[name for given in include_ignored or [] for name in _paths(path, given)],
                agent=agent,
                dry_run=dry_run,
                progress=report,
            )
        mined = _indexed(palace, mined)
    emit(mined, as_json, lambda: summary(context, mined, path))
    for problem in mined.failed.values():
        output.warn(f"Error: {problem}")
    raise typer.Exit(1 if mined.failed else 0)


@commands.command()
def runs(context: typer.Context, as_json: AsJson = False) -> None:
    """List the mines and imports that changed something, latest first."""
    found = open_palace(context).mining.runs()
    emit({"runs": found}, as_json, lambda: map(_run, found) if found else ["Nothing has been mined or imported yet."])


@commands.command()
def undo(
    context: typer.Context,
    run: Annotated[str | None, typer.Argument(help="An id from 'mempalace runs'. Default: the latest.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Hide what a mine or an import filed, and bring back what it retired. Nothing is erased."""
    if run and run.startswith(rules.PREFIX) and not dry_run:
        rules.change(open_palace(context).rules.undo, run, as_json)
        return
    with output.progress("Undoing") as report:
        done = open_palace(context).mining.undo(run, dry_run=dry_run, progress=report)
    outcome = f"{counted(done.hidden, 'drawer')} hidden, {done.brought_back:,} brought back"
    emit(done, as_json, lambda: [f"{'Would undo' if dry_run else 'Undid'} {done.run} ({done.source}): {outcome}."])


def backfill(
    palace: "Palace",
    path: Path,
    wing: str | None = None,
    limit: int = 0,
    agent: str | None = None,
    dry_run: bool = False,
) -> "Mined":
    with output.progress("Reading conversations") as report:
        mined = palace.mining.conversations(
            path, wing=wing, limit=limit or None, agent=agent, dry_run=dry_run, progress=report
        )
    return _indexed(palace, mined)


def summary(context: typer.Context, mined: "Mined", root: Path) -> Iterator[str]:
    filed = counted(mined.passages, "passage")
    if mined.mode == Mode.convos:
        notes = f", and {filed} of notes," if mined.passages else ""
        filed = f"{mined.extracted:,} extracted and {mined.conversation:,} conversation passages{notes}"
        filed += f", and {counted(mined.actions, 'action')}" if mined.actions else ""
    yield f"{'Would file' if mined.dry_run else 'Filed'} {filed} from {counted(mined.files, 'file')}."
    yield from (f"  {wing}: {count:,}" for wing, count in mined.wings.items())
    if mined.mode == Mode.projects and mined.rooms:
        yield f"  Rooms: {_some([f'{room} {count:,}' for room, count in mined.rooms.items()], _ROOMS)}"
    if mined.retired:
        verb = "Would retire" if mined.dry_run else "Retired"
        yield f"{verb} {counted(mined.retired, 'passage')} that no mined file holds now."
    if mined.unchanged:
        yield f"Unchanged: {counted(mined.unchanged, 'file')}."
    if mined.known:
        yield f"Already saved: {counted(mined.known, 'message')}."
    if mined.purged:
        yield f"Skipped {counted(mined.purged, 'passage')}: purged earlier."
    if mined.withheld:
        yield f"Skipped {counted(mined.withheld, 'message')}: said while capture was off, or purged."
    if mined.private:
        names = _some([Path(name).name for name in mined.private], _NAMED)
        yield f"Left out what is marked <private> in {counted(len(mined.private), 'file')} ({names})."
    yield from _skipped(mined.skipped, root.expanduser().resolve())
    if mined.remaining:
        yield f"--limit left {counted(mined.remaining, 'file')} for the next run."
    if mined.note:
        yield mined.note
    if mined.run:
        yield f"To undo: {command(context, 'undo', mined.run)}"


def _indexed(palace: "Palace", mined: "Mined") -> "Mined":
    return mined if mined.dry_run else replace(mined, note=wait_for_index(palace))


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        output.warn("Interrupted. The same command goes on from here, and 'mempalace runs' shows what can be undone.")
        raise


def _paths(root: Path, given: str) -> list[str]:
    return [given] if (root / given).exists() else [name.strip() for name in given.split(",") if name.strip()]


def _skipped(skipped: dict[str, str], root: Path) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, why in skipped.items():
        path = Path(name)
        shown = path.relative_to(root).as_posix() if root in path.parents else path.name
        by_reason.setdefault(why, []).append(shown + "/" * path.is_dir())
    for why, names in by_reason.items():
        noun = "path" if any(name.endswith("/") for name in names) else "file"
        yield f"Skipped {counted(len(names), noun)}: {why} ({_some(names, _NAMED)})."


def _survey(found: "Survey") -> Iterator[str]:
    yield f"Wing: {found.wing}"
    yield "Rooms:" if found.rooms else "Rooms: none, as there are no files to mine"
    width = max((len(plan.room) for plan in found.rooms), default=0)
    for plan in found.rooms:
        yield f"  {plan.room:<{width}}  {counted(plan.files, 'file')} in {_some(list(plan.folders), _NAMED)}"
    yield f"People: {', '.join(found.people) or 'none found'}"
    yield f"Projects: {', '.join(found.projects) or 'none found'}"


def _run(run: "Run") -> str:
    status = "" if run.status == "done" else f"  ({run.status})"
    started = local_minute(run.started_at)
    return f"{run.id}  {started}  {run.mode:<8}  {counted(run.drawers, 'drawer')}  {run.source}{status}"


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def command(context: typer.Context, *words: str) -> str:
    chosen = folder(context)
    return shlex.join(["mempalace", *(["--palace", chosen] if chosen else []), *words])
