"""Files the work in a reading as actions."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

from mempalace_mcp import projects
from mempalace_mcp.derive import calls
from mempalace_mcp.ingest import cursors, runs, screening
from mempalace_mcp.ingest.deeds import Deeds
from mempalace_mcp.ingest.paths import Paths
from mempalace_mcp.projects import Project
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Step, Turn
from mempalace_mcp.readers.work import Command, Commit, Stopped, TakenBack, ToolUse, Work
from mempalace_mcp.store import actions, sessions, tombstones
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times, validate

_DEEDS = (actions.EDIT, *actions.CALLS, actions.COMMIT)
_UNCOUNTED = (actions.BRANCH, actions.TITLE, actions.TOOL, actions.STOP)
Transaction = Callable[[], AbstractContextManager[Connection]]


@dataclass(frozen=True)
class Setting:
    """Says where a session worked, and whether its edits, commands, commits and to-dos may be kept."""

    project: Project | None = None
    keeps_actions: bool = False
    # Whether a step has nothing to do with a project that captures less, and whether capture was off at a moment.
    allows: Callable[[Work], bool] = lambda _: True
    was_off: Callable[[datetime | None], bool] = lambda _: False
    identify: Callable[[str], Project] = projects.identify
    # The branch that is checked out now, for a live session whose transcript names none.
    branch: str | None = None


@dataclass
class Record:
    """Holds what a reading adds to the record of work, by session."""

    actions: dict[str, list[Action]] = field(default_factory=dict)
    # The commits whose messages are to be filed as drawers.
    commits: list[Commit] = field(default_factory=list)
    # The calls that were filed before their status was known.
    completed: list[Action] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(one.kind not in _UNCOUNTED for some in self.actions.values() for one in some)


def prepare(db: Connection, reading: Reading, source: Source, setting: Setting) -> Record:
    """Work out the actions that are new. It needs no write lock."""
    state, found = reading.cursor.state, Record()
    own = session_key(state.session or source.path.stem)
    by_session: dict[str, list[Work]] = defaultdict(list, {own: []} if reading.turns and state.cwd else {})
    withheld = cursors.among_withheld(db, (step.key for step in reading.work))
    withheld |= screening.purged_steps(db, reading, own)
    withheld |= _unmarked(db, reading, withheld, own)
    for step in reading.work:
        if step.key and step.key not in withheld:
            by_session[session_key(step.session or own)].append(step)
    if not by_session:
        return found
    paths = Paths(setting.project, [*filter(None, [state.cwd]), *state.folders], setting.identify)
    moments = (step.at for step in reading.steps if step.at)
    latest, now = times.stamp(max(moments, default=source.modified)), times.stamp(times.now())
    rewound = set(rewound_in(reading))
    for session, steps in by_session.items():
        deeds, new = Deeds(session, paths, latest, now), list[Action]()
        if setting.keeps_actions:
            known = actions.saved(db, (step.key for step in steps))
            last = {step.key: step for step in steps}
            fresh = [step for key, step in last.items() if key not in known]
            new += deeds.of_steps(fresh)
            found.completed += deeds.completed(list(last.values()), actions.unfinished(db, known))
            new += deeds.todo_list(db, [step for step in steps if step.key not in rewound])
            found.commits += (step for step in last.values() if isinstance(step, Commit) and deeds.is_ours(step))
        if session == own and not all(step.delegated for step in reading.steps):
            new += [*deeds.title(db, steps), *deeds.branches(db, steps, state.branch or setting.branch)]
        if new := list(screening.without_purged(db, new)):
            found.actions[session] = new
    actions.judge_ahead(one for some in (*found.actions.values(), found.completed) for one in some)
    return found


def save(
    write: Transaction, record: Record, client: str | None, wing: Callable[[Connection], int], run: str | None
) -> None:
    """Save the actions, in short transactions. `wing` gives the wing of a session that is not known yet."""
    for key, found in record.actions.items():
        for some in runs.batches(found):
            with write() as db:
                # A branch or a title alone does not make a session: a fork may have said nothing of its own.
                if sessions.find(db, key) or any(one.kind in _DEEDS for one in found):
                    sessions.move_if_undone(db, key, wing(db))
                    session = sessions.touch(db, key, client, wing(db), max(one.at for one in some))
                    actions.save(db, session, some, run)
                    sessions.set_read_here(db, session)
    for some in runs.batches(record.completed):
        with write() as db:
            actions.complete(db, some)


@lru_cache(64)
def session_key(name: str) -> str:
    """Return a session's key as its speech is filed under it, which is redacted."""
    return validate.name("session_id", validate.as_name(name))


def _unmarked(db: Connection, reading: Reading, gone: set[str], own: str) -> set[str]:
    """Return the keys of the calls that may belong to what was withheld or purged, although nothing marks them.

    Release 1.1 marked only the calls that it kept. So the others are left out up to the end of the last such request.
    """
    steps, end, is_in_gap = reading.steps, 0, False
    if steps and all(step.delegated for step in steps):
        session = session_key(reading.work[0].session or own) if reading.work else own
        known = sessions.find(db, session)
        may_be_purged = not tombstones.are_none(db) and not (known and actions.of(db, known.id, *actions.KINDS))
        is_in_gap = may_be_purged or bool(cursors.among_withheld(db, [cursors.gap_in(session)]))
    gone = gone | cursors.among_withheld(db, (turn.key for turn in reading.turns))
    for place, step in enumerate(steps, 1):
        is_in_gap = step.key in gone or (is_in_gap and not (isinstance(step, Turn) and step.role == "human"))
        end = place if is_in_gap else end
    return {step.key for step in steps[:end] if _is_new_in_format_3(step)}


def _is_new_in_format_3(step: Step) -> bool:
    return isinstance(step, ToolUse | Stopped) or (
        isinstance(step, Command) and calls.stated(step.status) == calls.ATTEMPT
    )


def rewound_in(reading: Reading) -> list[str]:
    return [key for step in reading.work if isinstance(step, TakenBack) for key in step.keys]
