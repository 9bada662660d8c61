"""Defines the commands that keep several machines' palaces the same."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import open_palace, wait_for_index
from mempalace_mcp.cli.output import AsJson, DryRun, emit, indented
from mempalace_mcp.errors import SyncError
from mempalace_mcp.models import plain

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace
    from mempalace_mcp.sync.api import Synced, SyncStatus

commands = typer.Typer()
sync = typer.Typer(rich_markup_mode=None)
commands.add_typer(sync, name="sync")

Remove = Annotated[bool, typer.Option("--remove", help="Take it off the schedule.")]
WhichScheduler = Annotated[str | None, typer.Option(help="cron, systemd, launchd or schtasks. Default: the system's.")]


@sync.callback(invoke_without_command=True)
def run(
    context: typer.Context,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only errors, and do not wait for indexing.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Exchange memories with your other machines, through your own private git repository."""
    if context.invoked_subcommand is not None:
        if quiet or dry_run or as_json:
            context.fail(f"Put the options after '{context.invoked_subcommand}'.")
        return
    palace = open_palace(context)
    with output.progress("Reading the repository's files") as report:
        done = palace.sync.run(interactive=sys.stdin.isatty() and not quiet, dry_run=dry_run, progress=report)
    _report(palace, done, as_json, quiet)


@sync.command()
def init(
    context: typer.Context,
    url: Annotated[str, typer.Argument(help="A private git repository: an empty one, or your other machines'.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Choose the repository, and sync with it. On a new machine this restores the palace."""
    palace = open_palace(context)
    with output.progress("Reading the repository's files") as report:
        done = palace.sync.init(url, interactive=sys.stdin.isatty(), dry_run=dry_run, progress=report)
    _report(palace, done, as_json, quiet=False)


@sync.command()
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show when the last sync was, and what waits to be sent."""
    from mempalace_mcp.install import scheduler as scheduling

    palace = open_palace(context)
    state, holder = palace.sync.status(), scheduling.holder(scheduling.Task.of(scheduling.SYNC, palace.path))
    scheduler = holder.name if holder else None
    emit(plain(state) | {"scheduler": scheduler}, as_json, lambda: _status_lines(state, scheduler))


@sync.command()
def schedule(
    context: typer.Context,
    remove: Remove = False,
    scheduler: WhichScheduler = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Sync every hour, so that the other machines' memories arrive while this one is idle."""
    from mempalace_mcp.install.launch import Launch
    from mempalace_mcp.install.scheduler import SYNC

    palace = open_palace(context)
    if not remove and not palace.settings().sync.url:
        raise SyncError("There is no sync to schedule yet. First run: mempalace sync init URL")
    command = () if remove else Launch(palace.path).command("sync", "--quiet")
    set_schedule(palace, SYNC, command, scheduler, dry_run, as_json)


@sync.command()
def stop(context: typer.Context) -> None:
    """Stop syncing. The palace and the repository both keep what they hold."""
    from mempalace_mcp.install import scheduler as scheduling

    palace = open_palace(context)
    scheduling.remove(scheduling.Task.of(scheduling.SYNC, palace.path), dry_run=False)
    palace.sync.stop()
    output.say("This palace no longer syncs. To start again: mempalace sync init URL")


def set_schedule(
    palace: "Palace", purpose: str, command: Sequence[str], scheduler: str | None, dry_run: bool, as_json: bool
) -> None:
    """Put a task on the system's schedule. With no command, the task is removed."""
    from mempalace_mcp.install import scheduler as scheduling

    task = scheduling.Task.of(purpose, palace.path, command)
    done = scheduling.add(task, scheduler, dry_run) if command else scheduling.remove(task, dry_run)
    if done.entry:
        lines = [f"{'Would give' if dry_run else 'Gave'} this to {done.scheduler}:", indented(done.entry)]
    elif done.changed:
        lines = [f"{'Would remove' if dry_run else 'Removed'} {done.name} from {done.scheduler}."]
    else:
        lines = ["It was not scheduled."]
    emit(done, as_json, lambda: lines)


def _report(palace: "Palace", done: "Synced", as_json: bool, quiet: bool) -> None:
    notes = [done.note, wait_for_index(palace) if done.received and not (quiet or done.dry_run) else None]
    verbs = ("Would receive", "Would send") if done.dry_run else ("Received", "Sent")
    line = f"{verbs[0]} {done.received.in_words()}. {verbs[1]} {done.sent.in_words()}."
    emit(done, as_json, lambda: [] if quiet else [line, *filter(None, notes)])
    for problem in done.problems:
        output.warn(f"Error: {problem}")
    raise typer.Exit(1 if done.problems else 0)


def _status_lines(state: "SyncStatus", scheduler: str | None) -> Iterator[str]:
    if state.unsent is None:
        yield "Sync is not set up. Make an empty private git repository, and run: mempalace sync init URL"
        return
    runs = ["after writes" * state.after_capture, f"hourly, by {scheduler}" if scheduler else ""]
    yield f"Repository:  {state.url}"
    yield f"Last synced: {state.last_synced or 'never'}"
    yield f"To send:     {state.unsent.in_words()}"
    yield f"Runs:        {'; '.join(filter(None, runs)) or 'only when you run it'}"
    if left_out := [
        *(f"wing {name}" for name in state.exclude_wings),
        *["raw conversation"] * (not state.conversation),
    ]:
        yield f"Left out:    {', '.join(left_out)}"
    yield from (f"exclude_wings names {name!r}, but no wing here is called that." for name in state.unknown_wings)
    if state.last_error:
        yield state.last_error
