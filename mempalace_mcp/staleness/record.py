"""Queues the recording of what a memory cites, which is done in the background."""

import time
from typing import TypedDict

from mempalace_mcp.projects import Project
from mempalace_mcp.staleness import citations, mentions
from mempalace_mcp.store import jobs, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import times

# A note that is dated within this many seconds of its filing describes the code as it is now.
_JUST_NOW = 5.0


class Request(TypedDict):
    """Holds a job's payload. It is no pydantic model, because each command that files a memory imports this."""

    folder: str
    # When the memory was said or verified, as a stamp and as seconds on this machine's clock.
    at: str
    time: float
    exact: bool
    # It is a note that was filed in that folder.
    here: bool


def expect(db: Connection, drawer: DrawerRow, project: Project | None, run: str | None, actor: Actor) -> None:
    """Queue the recording of a memory's citations, in the transaction that files it."""
    age = (times.moment(actor.at) - times.moment(drawer.recorded_at)).total_seconds()
    is_own_note = drawer.kind == "note" and run is None and drawer.origin != "import"
    is_exact = is_own_note and age < _JUST_NOW
    # An old transcript that repeats it says nothing of the code since it was last accepted.
    if is_exact or (known := citations.latest(db, drawer.id)) is None or known[1] < drawer.recorded_at:
        request = Request(folder="", at=drawer.recorded_at, time=time.time() - age, exact=is_exact, here=is_own_note)
        _queue(db, drawer, project, request, jobs.CITING_MINED if run else jobs.CITING)


def accept(db: Connection, drawer: DrawerRow, project: Project, actor: Actor) -> None:
    """Queue a fresh recording, in the transaction that verifies a memory of the code as it is now."""
    if drawer.is_memory:
        _queue(db, drawer, project, Request(folder="", at=actor.at, time=time.time(), exact=True, here=False))


def _queue(db: Connection, drawer: DrawerRow, project: Project | None, asked: Request, lane: int = jobs.CITING) -> None:
    # A caller from another machine has no folder, and must not make this one read anything.
    if project is None or not project.folder:
        return
    if not (mentions.may_cite(drawer.text) or (drawer.kind == "note" and drawer.source_file)):
        return
    if project.tree or wings.identities(db, drawer.wing) or citations.latest(db, drawer.id):
        jobs.enqueue(db, citations.JOB, drawer.id, asked | {"folder": project.tree or project.folder}, lane)
