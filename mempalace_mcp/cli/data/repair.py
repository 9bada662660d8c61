"""Commands that repair the palace, and erase from it."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.cli.common import open_palace, wait_for_index
from mempalace_mcp.cli.output import AsJson, DryRun, emit
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.text.display import counted

if TYPE_CHECKING:
    from mempalace_mcp.palace import Palace
    from mempalace_mcp.upkeep.api import Purged, Redacted, Repaired

commands = typer.Typer()

_IDS_SHOWN = 10
_INDEX_PATIENCE = 15.0


@commands.command()
def repair(
    context: typer.Context,
    restore: Annotated[bool, typer.Option("--restore", help="First bring back the last backup.")] = False,
    redact: Annotated[bool, typer.Option("--redact", help="Instead, look for secrets in what is stored.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="With --redact: remove them without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --redact: only list them.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check the database, back it up, and rebuild the keyword and vector indexes."""
    if redact and restore:
        raise InvalidInput("--redact and --restore are two jobs. Restore first, and then run it again with --redact.")
    if (yes or dry_run) and not redact:
        raise InvalidInput("--yes and --dry-run are for --redact. Add that, or leave them out.")
    palace = open_palace(context)
    if redact:
        _redact(
            palace, yes and not dry_run, asks=not (yes or dry_run or as_json) and sys.stdin.isatty(), as_json=as_json
        )
        return
    with output.progress("Rebuilding the keyword index") as report:
        done = palace.upkeep.repair(restore=restore, progress=report)
    note = wait_for_index(palace)
    emit(done, as_json, lambda: filter(None, [*_repaired(done), note]))


@commands.command()
def purge(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(help="Drawers, facts, rules, or what a purge named.")] = None,
    source: Annotated[str | None, typer.Option(metavar="PATH", help="All that came from this file or folder.")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="All that was said and done in this session.")
    ] = None,
    wing: Annotated[str | None, typer.Option(help="All that this wing holds.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Erase text for good: from every file of the palace, and from your other machines."""
    palace = open_palace(context)
    if session is not None and not (yes or as_json):
        found = palace.browse.session(session)  # Only the start of its id may have been given.
        output.say(f"Session {found.id}: {found.title}")
    erase = partial(palace.upkeep.purge, ids or (), source=source, session=session, wing=wing)
    if not (yes or dry_run or as_json) and sys.stdin.isatty():
        output.say(*_purged(erase(dry_run=True)))
        typer.confirm("It cannot be undone, and it is never mined again. Erase it?", abort=True)
    with output.progress("Rebuilding the keyword index") as report:
        done = erase(dry_run=dry_run, progress=report)
    emit(done, as_json, lambda: _purged(done))
    for leftover in [] if dry_run else _old_vectors(palace):
        output.warn(leftover)


def _redact(palace: "Palace", at_once: bool, asks: bool, as_json: bool) -> None:
    """Preview first. Redaction cannot be undone, so it takes --yes or an answer."""
    with output.progress("Looking for secrets") as report:
        done = palace.upkeep.redact(dry_run=not at_once, progress=report)
    emit(done, as_json, lambda: _redacted(done))
    if asks and done.records and typer.confirm("It cannot be undone. Remove them?"):
        _redact(palace, True, False, as_json)
    elif done.dry_run and done.records and not as_json:
        output.say("Nothing was changed. To remove them: mempalace repair --redact --yes")
    for leftover in _old_vectors(palace) if at_once and done.records else []:
        output.warn(leftover)


def _redacted(done: "Redacted") -> Iterator[str]:
    if done.dry_run:
        yield from (f"{one.id}  {one.wing}  {one.preview}" for one in done.records)
    found = counted(len(done.records), "record")
    yield f"{'Would redact' if done.dry_run else 'Redacted'} {found}." if done.records else "No secret was found."
    if done.note:
        yield done.note


def _old_vectors(palace: "Palace") -> list[str]:
    """List what is left of the old vector index, after giving the worker a moment to drop it."""
    from mempalace_mcp.vectors.chroma import health as index_health

    deadline = time.monotonic() + _INDEX_PATIENCE
    while (left := index_health.leftovers(palace.store, palace.settings().index)) and time.monotonic() < deadline:
        time.sleep(0.2)
    return left


def _repaired(done: "Repaired") -> Iterator[str]:
    if restored := done.restored:
        yield f"Restored {restored.backup}." if restored.backup else "There was no sound backup to start from."
        if restored.set_aside:
            yield f"Added {counted(restored.salvaged, 'drawer')} that could still be read from the old database."
            yield f"The old database is kept as {restored.set_aside}."
    yield f"The database is sound, and is backed up as {done.backup}."
    yield f"Rebuilt the indexes of {counted(done.passages, 'passage')} in {counted(done.drawers, 'drawer')}."


def _purged(done: "Purged") -> Iterator[str]:
    facts = f" and {counted(done.facts, 'fact')}" if done.facts else ""
    facts += f" and {counted(done.actions, 'action')}" if done.actions else ""
    facts += f" and {counted(done.messages, 'message')}" if done.messages else ""
    facts += f" and {counted(len(done.rules), 'rule')}" if done.rules else ""
    listed = " ".join(done.ids[:_IDS_SHOWN]) + (" …" if len(done.ids) > _IDS_SHOWN else "")
    yield f"{'Would erase' if done.dry_run else 'Erased'} {counted(done.drawers, 'drawer')}{facts}. {listed}".strip()
    yield from (f"{'It would end' if done.dry_run else 'It ended'} this rule: {one}" for one in done.rules)
    if done.also_in:
        yield "These still hold some of its words:"
        yield from (f"  {one.id}  {one.kind}  {one.text}" for one in done.still_held)
        yield f"To erase them too: mempalace purge {' '.join(done.also_in)}"
    if done.synced:
        yield "Your other machines erase it at their next sync."
    if done.note:
        yield done.note
