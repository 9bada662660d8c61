"""Files the work in a reading as actions."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache

from mempalace_mcp import projects
from mempalace_mcp.ingest import cursors, runs, screening
from mempalace_mcp.ingest.deeds import Deeds
from mempalace_mcp.ingest.paths import Paths
from mempalace_mcp.projects import Project
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.work import Commit, TakenBack, Work
from mempalace_mcp.store import actions, sessions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times, validate

_DEEDS = (actions.EDIT, actions.COMMAND, actions.FAILURE, actions.COMMIT)
Transaction = Callable[[], AbstractContextManager[Connection]]


@dataclass(frozen=True)
class Setting:
    """Says where a session worked, and whether its edits, commands, commits and to-dos may be kept."""

    project: Project | None = None
    keeps_actions: bool = False
    allows: Callable[[str], bool] = lambda _: True
    identify: Callable[[str], Project] = projects.identify
    # The branch that is checked out now, for a live session whose transcript names none.
    branch: str | None = None


@dataclass
class Record:
    """Holds what a reading adds to the record of work, by session."""

    actions: dict[str, list[Action]] = field(default_factory=dict)
    # The commits whose messages are to be filed as drawers.
    commits: list[Commit] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(one.kind not in (actions.BRANCH, actions.TITLE) for some in self.actions.values() for one in some)


def prepare(db: Connection, reading: Reading, source: Source, setting: Setting) -> Record:
    """Work out the actions that are new. It needs no write lock."""
    state, found = reading.cursor.state, Record()
    own = session_key(state.session or source.path.stem)
    by_session: dict[str, list[Work]] = defaultdict(list, {own: []} if reading.turns and state.cwd else {})
    withheld = cursors.among_withheld(db, (step.key for step in reading.work))
    withheld |= screening.purged_steps(db, reading, own)
    for step in reading.work:
        if step.key not in withheld:
            by_session[session_key(step.session or own)].append(step)
    if not by_session:
        return found
    paths = Paths(setting.project, [*filter(None, [state.cwd]), *state.folders], setting.identify)
    moments = (step.at for step in reading.steps if step.at)
    latest, now = times.stamp(max(moments, default=source.modified)), times.stamp(times.now())
    rewound = set(rewound_in(reading))
    for session, steps in by_session.items():
        deeds, new = Deeds(session, paths, latest, now, setting.allows), list[Action]()
        if setting.keeps_actions:
            known = actions.saved(db, (step.key for step in steps))
            fresh = list({step.key: step for step in steps if step.key not in known}.values())
            new += deeds.of_steps(fresh)
            new += deeds.todo_list(db, [step for step in steps if step.key not in rewound])
            found.commits += (step for step in fresh if isinstance(step, Commit) and deeds.is_ours(step))
        if session == own and not all(step.delegated for step in reading.steps):
            new += [*deeds.title(db, steps), *deeds.branches(db, steps, state.branch or setting.branch)]
        if new := list(screening.without_purged(db, new)):
            found.actions[session] = new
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


@lru_cache(64)
def session_key(name: str) -> str:
    """Return a session's key as its speech is filed under it, which is redacted."""
    return validate.name("session_id", validate.as_name(name))


def rewound_in(reading: Reading) -> list[str]:
    return [key for step in reading.work if isinstance(step, TakenBack) for key in step.keys]
