"""Finds the drawers and the work that came from a file or a folder."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mempalace_mcp import projects
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, NotFound, SourceError
from mempalace_mcp.ingest import retirement
from mempalace_mcp.readers import transcripts
from mempalace_mcp.readers.reading import speech_and_work
from mempalace_mcp.store import actions, messages, sessions, wings
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import validate

_LINES = re.compile(r":\d+(-\d+)?$")
_TRACES = (
    "SELECT d.id, w.name, o.source_key, coalesce(o.source_file, ''), coalesce(r.base, ''), coalesce(r.source, ''),"
    " CASE WHEN o.kind IN ('conversation', 'extracted') THEN o.session END"
    " FROM occurrences o JOIN drawers d ON d.n = o.drawer JOIN wings w ON w.id = d.wing"
    " LEFT JOIN runs r ON r.id = o.run"
)


@dataclass(frozen=True)
class _Trace:
    """Holds where an occurrence came from. It has no run here if it arrived by sync."""

    drawer: str
    wing: str
    source_key: str
    shown: str
    run_base: str
    run_source: str
    # The session, if it is of that session's transcript.
    session: int | None

    @property
    def file(self) -> str:
        return _LINES.sub("", self.shown)

    @property
    def tree(self) -> str | None:
        return retirement.tree_of(self.source_key)


@dataclass(frozen=True)
class Found:
    """Holds what came from a source. All the work of `sessions` did, and so did the `actions` and `messages`."""

    drawers: list[str]
    sessions: list[int]
    actions: list[Action]
    messages: Sequence[str] = ()


def of_source(context: Context, db: Connection, source: str) -> Found:
    """Find what came from a path that was mined, captured or imported, or from a source as a hit shows it."""
    absolute = os.path.abspath(os.path.join(context.folder, os.path.expanduser(source)))
    real = os.path.realpath(absolute)
    checkouts, is_inside = _checkouts(db, real), partial(_is_inside, (absolute, real))
    filed = [run for run, path in db.execute("SELECT id, source FROM runs") if is_inside(path)]
    keys = [row[0] for run in filed for row in db.execute("SELECT key FROM actions WHERE run = ?", [run])]
    read = db.execute("SELECT path, json_extract(state, '$.state') FROM cursors").fetchall()
    states = [json.loads(state) for path, state in read if is_inside(path)]
    names = [one.get("session") for one in states if not (one.get("started_by") or one.get("delegated"))]
    for name, steps in _work_in(db, Path(real)):
        names.append(name)
        keys += steps
    found = [one.id for name in names if name and (one := sessions.find(db, validate.as_name(name)))]
    done = [action for key in dict.fromkeys(keys) if (action := actions.find(db, key))]
    paths = [number for number, path in db.execute("SELECT id, path FROM sources") if is_inside(path)]
    among = "IN (SELECT value FROM json_each(?))"
    said = messages.keys(db, f"source {among} OR run {among}", each(paths), each(filed))
    by_path, by_name = [], []
    for trace in (_Trace(*row) for row in db.execute(_TRACES)):
        bases = (trace.run_base, checkouts.get(trace.tree, ""))
        if is_inside(trace.run_source) or (trace.file and any(is_inside(os.path.join(b, trace.file)) for b in bases)):
            by_path.append(trace)
        elif source in (trace.shown, trace.file):
            by_name.append(trace)
    own = context.own_wing(db)
    if by_path or found or done or said:  # With the notes that name it, in its own wings.
        near = {trace.wing for trace in by_path}
        chosen = by_path + [trace for trace in by_name if trace.wing in near and not trace.tree]
    else:
        here = [trace for trace in by_name if own and trace.wing == own.name]
        chosen = _unambiguous(source, here or by_name, names_a_file_here=os.path.lexists(absolute))
    found += (trace.session for trace in chosen if trace.session)
    return Found(list(dict.fromkeys(trace.drawer for trace in chosen)), list(dict.fromkeys(found)), done, said)


def _is_inside(places: tuple[str, ...], path: str) -> bool:
    return any(os.path.join(os.path.normpath(path), "").startswith(os.path.join(one, "")) for one in places)


def _work_in(db: Connection, place: Path) -> Iterator[tuple[str | None, list[str]]]:
    """Yield the session and the steps of each transcript there that left no drawer, since an action names no file."""
    known = {row[0] for row in db.execute("SELECT DISTINCT source_file FROM occurrences WHERE session")}
    spoke = "SELECT 1 FROM occurrences WHERE session = (SELECT id FROM sessions WHERE key = ?)"
    for path in sorted(place.rglob("*.jsonl")) if place.is_dir() else [place]:
        with suppress(OSError, SourceError):
            if str(path) not in known and path.is_file():
                reading = transcripts.read(path, keep=speech_and_work)
                session, steps = reading.cursor.state.session, [step.key for step in reading.work]
                if all(step.delegated for step in reading.steps):
                    yield None, steps
                elif not db.execute(spoke, [session]).fetchone():  # Otherwise it is a copy, which was not filed.
                    yield session, steps


def _checkouts(db: Connection, path: str) -> dict[str | None, str]:
    """Return the top of the checkout that holds the path, by each tree that any clone of it may have been mined as."""
    project = projects.identify(path if os.path.isdir(path) else Path(path).parent)
    if not project.tree:
        return {}
    names = retirement.names_of(db, project)
    every_wing = [wings.by_id(db, row[0]) for row in db.execute("SELECT id FROM wings").fetchall()]
    return {tree: project.tree for wing in every_wing for tree in retirement.trees(db, wing, names)}


def _unambiguous(source: str, named: list[_Trace], names_a_file_here: bool) -> list[_Trace]:
    """Many projects have a README.md, and only one of them is meant."""
    if not named:
        raise NotFound(f"Nothing was filed from {source!r}. Give a source as 'mempalace show ID' prints it, or a path.")
    places, trees = sorted({trace.wing for trace in named}), {trace.tree for trace in named if trace.tree}
    if len(places) > 1 or len(trees) > 1 or (trees and names_a_file_here):
        raise InvalidInput(
            f"{source!r} could mean more than one file: see the wing {' and the wing '.join(places)}. "
            "Give its whole path, run this in its project's folder, or purge by id."
        )
    return named
