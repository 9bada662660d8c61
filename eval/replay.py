"""Walks a history in time order through the product."""

import dataclasses
import re
import shutil
from collections import deque
from collections.abc import Container, Iterator
from datetime import datetime
from typing import NamedTuple

from eval import history
from eval.common import git
from eval.history import History, Session
from mempalace_mcp import Palace, clients
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import everything
from mempalace_mcp.readers.turns import Step
from mempalace_mcp.text import times

_HIDE_THE_FUTURE = (
    "INSERT OR IGNORE INTO wings VALUES (-1, 'future', 'future', 'future')",
    "UPDATE sessions SET wing = -1 WHERE active_at >= :start OR key = :own",
    "UPDATE actions SET withdrawn = 1 WHERE at >= :start AND NOT withdrawn",
    "UPDATE drawers SET trust_status = 'historical' WHERE trust_status != 'historical' AND n NOT IN (SELECT drawer"
    " FROM occurrences WHERE recorded_at < :start AND session IN (SELECT id FROM sessions WHERE wing != -1))",
)


class Moment(NamedTuple):
    """Holds a session as it begins. The palace has only the sessions that had ended, and the tree that day's code."""

    session: Session
    client: clients.Client
    # What the session goes on to say and do, without its subagents.
    steps: list[Step]
    palace: Palace
    history: History


def moments(loaded: History, settings: str = history.NO_WORKER) -> Iterator[Moment]:
    """Yield each session in the order of their beginnings. `settings` is the text of the palace's config.toml."""
    # It moves the tree, so it has its own.
    own = history.load(loaded.name, dataclasses.replace(loaded.inputs, work=loaded.inputs.work / "replay"))
    shutil.rmtree(folder := own.folder / "replayed", ignore_errors=True)
    past = deque(sorted(own.sessions, key=lambda one: one.end))
    # A session that was saved twice is replayed once, from the copy that goes on longer.
    distinct = sorted({one.id: one for one in past}.values(), key=lambda one: one.start)
    with history.open_palace(folder, own.tree, settings) as palace:
        for session in distinct:
            while past[0].end < session.start:
                own.check_out(commit_at(own, past[0].end))
                palace.mining.conversations(past.popleft().path)
            reading = transcripts.read(session.path, keep=everything)
            own.check_out(commit_at(own, session.start), first_branch(session))
            palace.staleness.catch_up()
            steps = [step for step in reading.steps if not step.delegated]
            yield Moment(session, clients.CLIENTS[reading.cursor.client], steps, palace, own)


def drawn_moments(loaded: History, ids: Container[str]) -> Iterator[Moment]:
    """Yield some sessions, latest first. Hiding the future of one whole palace is quicker than a replay."""
    distinct = {one.id: one for one in sorted(loaded.sessions, key=lambda one: one.end) if one.id in ids}
    with loaded.scratch_copy() as palace:
        for session in sorted(distinct.values(), key=lambda one: one.start, reverse=True):
            with palace.store.write() as db:
                for statement in _HIDE_THE_FUTURE:
                    db.execute(statement, {"start": times.stamp(session.start), "own": session.id})
            reading = transcripts.read(session.path, keep=everything)
            loaded.check_out(commit_at(loaded, session.start), first_branch(session))
            steps = [step for step in reading.steps if not step.delegated]
            yield Moment(session, clients.CLIENTS[reading.cursor.client], steps, palace, loaded)
    loaded.check_out(loaded.head)


def commit_at(loaded: History, when: datetime) -> str:
    """Return the last commit that had been made by that time, or else the first."""
    made = git(loaded.tree, "rev-list", "-1", f"--before={when.isoformat()}", loaded.head)
    return made or git(loaded.tree, "rev-list", "--max-parents=0", loaded.head).split()[-1]


def first_branch(session: Session) -> str:
    named = re.findall(r'"(?:gitBranch|branch)": ?"([\w][\w./-]*)"', session.path.read_text(encoding="utf-8"))
    return next((one for one in named if one != "HEAD"), "main")
