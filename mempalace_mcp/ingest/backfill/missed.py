"""Says which clients have written sessions that were not captured or cannot be read, for `status` and `doctor`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from mempalace_mcp import clients
from mempalace_mcp.config import Settings
from mempalace_mcp.ingest import pointers
from mempalace_mcp.ingest.backfill import catch_up, state
from mempalace_mcp.ingest.backfill.catch_up import Change
from mempalace_mcp.ingest.modes import Places
from mempalace_mcp.readers import drift
from mempalace_mcp.readers.turns import Turn
from mempalace_mcp.readers.work import Command, Edit, ToolUse
from mempalace_mcp.store import jobs, spool
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times
from mempalace_mcp.text.display import counted

# Only so many of a client's changed transcripts are opened, the newest first.
_MOST_READ = 50
# A turn that looks finished is given a minute. One that may be waiting for a command or for its person gets an hour.
_BRIEF_WAIT, _LONG_WAIT = timedelta(minutes=1), timedelta(hours=1)
_REMEMBERED = timedelta(days=30)


@dataclass
class Missed:
    # How many transcripts hold something that is not captured yet, those of running sessions too.
    behind: int = 0
    # What is wrong, by client.
    problems: dict[str, str] = field(default_factory=dict)


def look(store: Store, settings: Settings) -> Missed:
    """Compare each wired client's transcripts with what was captured. It writes nothing."""
    found, places = Missed(), Places(store, settings)
    with store.read() as db:
        is_capturing = bool(spool.waiting(store.folder) or jobs.waiting(db, jobs.URGENT))
    for name, how in catch_up.wired(store).items():
        changes = catch_up.changes(store, name, how)
        new = [one for one in changes if not one.is_unreadable]
        for one in new[-_MOST_READ:]:
            catch_up.examine(store, places, one, how)
        behind = [one for one in new if _is_to_be_captured(store, places, one)]
        found.behind += len(behind)
        overdue = [one for one in behind if _is_overdue(one) and not (is_capturing or one.is_unreadable)]
        unreadable = [one for one in changes if one.is_unreadable and times.now() - one.modified < _REMEMBERED]
        at_least = "at least " * (len(new) > _MOST_READ)
        if problem := " ".join(_worded(store, clients.HOOKED[name], overdue, unreadable, at_least)):
            found.problems[name] = problem
    return found


def _is_to_be_captured(store: Store, places: Places, one: Change) -> bool:
    return bool(one.pointer and one.reading and pointers.place(store, places, one.pointer, one.reading)[1] != gate.OFF)


def _is_overdue(one: Change) -> bool:
    assert one.reading
    steps = [step for step in one.reading.steps if isinstance(step, Turn | Command | Edit | ToolUse)]
    is_finished, idle = isinstance(steps[-1], Turn) and steps[-1].role == "assistant", times.now() - one.modified
    if one.is_unheard:
        return idle > (_BRIEF_WAIT if is_finished else _LONG_WAIT)
    return is_finished and idle > _LONG_WAIT


def _worded(
    store: Store, client: clients.Client, overdue: list[Change], unreadable: list[Change], at_least: str
) -> Iterator[str]:
    with store.read() as db:
        unheard, version = state.unheard(db, client.name)
    fix = (
        f"Run 'mempalace install {client.name}', restart it, and update mempalace if this goes on. "
        f"To stop capturing it, run 'mempalace uninstall {client.name}'."
    )
    if unreadable:
        newest = unreadable[-1].path
        yield (
            f"{_named(client, drift.version_in(newest))} has written {at_least}"
            f"{counted(len(unreadable), 'transcript')} that mempalace cannot read, such as {newest}. "
            "Its format may have changed, so update mempalace."
        )
    if overdue:
        yield (
            f"{_named(client, drift.version_in(overdue[-1].path))} has written {at_least}"
            f"{counted(len(overdue), 'session')} that its hooks did not capture. {fix}"
        )
    elif unheard:
        yield (
            f"{_named(client, version)} ran no hook in {counted(unheard, 'session')}, so it gave no briefing and "
            f"held no call there. What was said has been captured since. {fix}"
        )


def _named(client: clients.Client, version: str | None) -> str:
    return f"{client.title} {version or drift.installed_version(client) or '(version unknown)'}"
