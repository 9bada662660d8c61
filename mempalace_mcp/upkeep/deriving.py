"""Works the stored past out again after a rule in derive/ has changed. It is one job, done a little at a time."""

import logging
import os

from mempalace_mcp import projects
from mempalace_mcp.derive import cutting, versions
from mempalace_mcp.derive.claims import numeric
from mempalace_mcp.ingest.messages import passages
from mempalace_mcp.ingest.messages.passages import Change
from mempalace_mcp.ingest.messages.repeats import Repeats
from mempalace_mcp.memory import conflicts
from mempalace_mcp.projects import Project
from mempalace_mcp.store import actions, derivation, drawers, messages, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.messages import Filed
from mempalace_mcp.store.wings import recognition

log = logging.getLogger(__name__)

_ROWS = 200


def run_job(store: Store) -> float | None:
    """Do the next piece, and return 0 if there is more. Progress is noted after each, so a kill loses none."""
    with store.read() as db:
        tables = [(name, at) for name in versions.TABLES if (at := derivation.resume_at(db, name)) is not None]
        # Oldest first, as a mine would go: what is said again later is the echo.
        session = db.execute(
            "SELECT session FROM messages WHERE derived = (SELECT min(derived) FROM messages) AND derived < ?"
            " ORDER BY at LIMIT 1",
            [versions.PASSAGES],
        ).fetchone()
    if tables:
        name, after = tables[0]
        last = _TABLES[name](store, after, _ROWS)
        with store.write() as db:
            derivation.note(db, name, last)
    elif session:
        _cut_again(store, session[0])
    else:
        return None
    store.make_way()
    return 0.0


def _restate_claims(store: Store, after: int, limit: int) -> int | None:
    with store.write() as db:
        page = drawers.select(db, "d.n > ? AND d.memory_clock IS NOT NULL ORDER BY d.n LIMIT ?", [after, limit])
        for drawer in page:
            conflicts.restate_claims(db, drawer.n, numeric.find(drawer.text))
    return page[-1].n if page else None


_TABLES = {"claims": _restate_claims, "calls": actions.rederive}


def _cut_again(store: Store, session: int) -> None:
    """Work out the passages of one session's stale messages."""
    with store.read() as db:
        behind = "m.session = ? AND +m.derived < ? ORDER BY m.position"
        stale = list(messages.select(db, behind, [session, versions.PASSAGES]))
        folders = recognition.folders(db, stale[0].wing) if stale else []
    # New memories are checked against the project's code, if that is on this machine.
    project = next((projects.identify(folder) for folder in folders if os.path.isdir(folder)), None)
    for one in stale:
        with store.read() as db:
            change = _change(db, one, repeats := Repeats())
        repeats.save(store, one.run)
        for part in passages.in_parts(change) if change else ():
            _apply(store, part, project)
    with store.write() as db:
        # One that was changed meanwhile, as by a purge, stays stale and has another turn.
        done = [one.message.key for one in stale if _is_unchanged(db, one)]
        messages.set_derived(db, done, versions.PASSAGES)
        if stale:
            passages.renumber(db, stale[0].session)


def _change(db: Connection, one: Filed, repeats: Repeats) -> Change | None:
    if one.undone or one.message.copy_of:
        return None
    previous = messages.find(db, one.message.follows)
    is_echo = passages.echoes(db, one.session, repeats)
    try:
        found = cutting.passages_of(one.message, previous.message if previous else None, is_echo)
    except (ValueError, LookupError, ArithmeticError, RecursionError):
        log.exception("A message keeps its passages, since today's rules failed on it")
        return None
    return passages.plan(db, one, wings.by_id(db, one.wing), found)


def _apply(store: Store, change: Change, project: Project | None) -> None:
    with store.write(flush=False) as db:
        if _is_unchanged(db, change.filed):
            passages.apply(db, [change], project)
    store.make_way()


def _is_unchanged(db: Connection, one: Filed) -> bool:
    return bool(messages.keys(db, "key = ? AND clock = ? AND wing = ?", one.message.key, one.clock, one.wing))
