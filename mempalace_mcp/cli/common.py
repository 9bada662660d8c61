"""Holds what the commands share."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from mempalace_mcp.cli import output
from mempalace_mcp.errors import InvalidInput, ModelUnavailable, NotFound

if TYPE_CHECKING:
    from mempalace_mcp.models import Drawer
    from mempalace_mcp.palace import Palace

DrawerId = Annotated[str, typer.Argument(metavar="ID", help="A drawer's id, or the start of it.")]
InWing = Annotated[str | None, typer.Option("--wing", help="One wing, or '*' for all. Default: this project.")]
InRoom = Annotated[str | None, typer.Option("--room", help="Only this room.")]
Since = Annotated[str | None, typer.Option("--since", metavar="WHEN", help="A date, 7d, today or yesterday.")]
Before = Annotated[str | None, typer.Option("--before", metavar="WHEN", help="Up to, but not on, then.")]
OnBranch = Annotated[str | None, typer.Option("--branch", help="Only sessions on this branch.")]
OfFile = Annotated[str | None, typer.Option("--file", help="Only sessions that edited this file or folder.")]
Importance = Annotated[float | None, typer.Option(metavar="DAYS", help="How long it matters, from 1 to 500.")]
Emotion = Annotated[str | None, typer.Option(help="neutral, positive, negative or critical.")]


def folder(context: typer.Context) -> str | None:
    chosen: str | None = context.find_root().obj
    return chosen


def open_palace(context: typer.Context) -> "Palace":
    """Closed when the command ends."""
    from mempalace_mcp.palace import Palace

    return context.with_resource(Palace(folder(context)))


def find_drawer(palace: "Palace", drawer_id: str, depth: int = 0) -> "Drawer":
    """Return a drawer. A briefing lists sessions' ids beside drawers', so say what to do if it is one of those."""
    try:
        return palace.get(drawer_id, depth=depth)
    except NotFound as error:
        session = None
        with suppress(NotFound, InvalidInput):
            session = palace.browse.session(drawer_id).id
        advice = "'mempalace session ID' shows it, and 'mempalace dismiss ID' keeps it out of briefings."
        raise (NotFound(f"{session} is a session, not a drawer. {advice}") if session else error) from None


def wait_for_index(palace: "Palace") -> str | None:
    """Returns when all is searchable, or with a note to the user if there is no model."""
    total = palace.worker.pending()
    try:
        with output.progress("Indexing passages") as report:
            palace.wait_until_indexed(lambda left: report(max(0, total - left), total))
    except ModelUnavailable as error:
        return f"All is saved, but for now is found by keyword only. {error}"
    return None
