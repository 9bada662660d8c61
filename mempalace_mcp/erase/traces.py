"""Erases a drawer, a fact or an action, together with what capture and mining know of where it came from.

Actions are purged by an ordinary purge event that names them in `other`, and whose target is an id that nothing has.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.erase import erasure, repeating
from mempalace_mcp.ingest import cursors, documents, placement, retirement, runs, screening
from mempalace_mcp.staleness import citations
from mempalace_mcp.store import actions, drawers, events, jobs, sessions, tombstones
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.wings import recognition

_RECORDS = "(SELECT id, wing FROM drawers UNION ALL SELECT id, wing FROM facts)"
# Many marks make several events, so that no line of an export is huge.
_MARKS_LENGTH = 4000


def purge(db: Connection, actor: Actor, record_id: str, text: str | None, other: str | None = None) -> None:
    """Erase a drawer or a fact, here and wherever the event arrives. `other` is for `tombstones.record`."""
    mark = tombstones.text_mark(text) if text else None
    events.append(db, actor, "purge", record_id, other=other, value=mark)
    erase(db, actor, record_id, mark, other)


def erase(db: Connection, actor: Actor, record_id: str, text_mark: str | None, other: str | None) -> None:
    """Carry out a purge event, made here or on another machine."""
    wing = db.execute(f"SELECT wing FROM {_RECORDS} WHERE id = ?", [record_id]).fetchone()
    with_its_wing = other == tombstones.WITH_ITS_WING
    if with_its_wing:
        # Its text is free for other projects, but these very messages are not, whatever wing they are mined into.
        said = "SELECT source_key FROM occurrences WHERE drawer = (SELECT n FROM drawers WHERE id = ?) AND session"
        cursors.withhold(db, [row[0].partition(":")[0] for row in db.execute(said, [record_id])])
    elif text_mark:  # There is none where a redacted copy takes the drawer's place.
        purge_marks(db, actor, repeats_of(db, record_id))
    erasure.erase(db, record_id, text_mark, other)
    _erase_actions(db, tombstones.steps_in(other))
    if wing and not _has_records(db, wing[0]):
        if with_its_wing:
            purge_marks(db, actor, marks_of_sessions(db, sessions_in(db, wing[0])))
        if not actions.any_in(db, wing[0]):
            forget_wing(db, wing[0], with_its_wing)


def purge_marks(db: Connection, actor: Actor, marks: Iterable[str]) -> None:
    """Erase the actions that the marks name, here and wherever the events arrive."""
    lines = [""]
    for mark in dict.fromkeys(marks):
        if len(lines[-1]) + len(mark) >= _MARKS_LENGTH:
            lines.append("")
        lines[-1] += f" {mark}"
    for line in filter(None, lines):
        purge(db, actor, f"t_{secrets.token_hex(7)}", None, line.strip())


def marks_of_sessions(db: Connection, chosen: Iterable[int]) -> list[str]:
    """Return the marks of the sessions' actions, and of their requests, by which a fork's copy of the work is known."""
    asked = "SELECT source_key FROM occurrences WHERE session = ? AND origin = 'human' AND instr(source_key, ':')"
    marks = []
    for session in chosen:
        requests = (row[0].partition(":")[0] for row in db.execute(asked, [session]))
        marks += [*marks_of(actions.held(db, session)), *map(tombstones.step_mark, requests)]
        marks += marks_of(_copied_by_forks(db, session))
    return [mark for mark in marks if len(mark) < _MARKS_LENGTH]


def marks_of(found: Iterable[Action]) -> list[str]:
    """Return the actions' marks. A fork would work a to-do list out again from the step that last changed it."""
    keys = (key for one in found for key in (one.key, one.detail if one.kind == actions.TODOS else None) if key)
    return [tombstones.step_mark(key) for key in keys]


def repeats_of(db: Connection, drawer_id: str, anywhere: bool = False) -> list[str]:
    """Return the marks of the actions that repeat a drawer, in its own sessions, or else retell it `anywhere`."""
    if not (drawer := drawers.find(db, drawer_id)):
        return []
    said = db.execute("SELECT session, source_key, form FROM occurrences WHERE drawer = ?", [drawer.n]).fetchall()
    messages = (key.partition(":")[0] for _, key, form in said if form == forms.COMMIT)
    commits = [one for key in messages if (one := actions.find(db, key))]
    purged = repeating.Purged(drawer.text, commits[0].text if commits else "")
    own = {session for session, _, _ in said if session}
    found = [one for session in own for one in actions.held(db, session, *repeating.RETOLD, *repeating.TYPED)]
    marks = marks_of(commits)
    for one in [*found, *(actions.held(db, None, *repeating.RETOLD) if anywhere else [])]:
        if lines := purged.repeated_in(one):
            marks += marks_of([one])
            marks += map(tombstones.line_mark, lines if one.kind in (actions.TITLE, actions.TODOS) else [])
    return marks


def sessions_in(db: Connection, wing: int) -> list[int]:
    return [row[0] for row in db.execute("SELECT id FROM sessions WHERE wing = ?", [wing])]


def purge_named_sessions(db: Connection, actor: Actor, other: str | None, until: str) -> None:
    """Purge what only this machine holds of the work of sessions that another one purged."""
    if named := tombstones.sessions_in(other):
        for session, key in db.execute("SELECT id, key FROM sessions").fetchall():
            if tombstones.session_mark(key) in named:
                purge_marks(db, actor, marks_of(one for one in actions.held(db, session) if one.at <= until))


def forget_wing(db: Connection, wing: int, wholly: bool) -> None:
    """Erase the paths that name an emptied wing's project. `wholly` includes what `init` chose, and waiting jobs."""
    folders = recognition.folders(db, wing)
    cursors.erase(db, [sessions.by_id(db, one).key for one in sessions_in(db, wing)], folders)
    citations.erase_checkouts(db, folders)
    documents.erase_unused_seals(db)
    retirement.erase_unused_sightings(db)
    runs.erase_empty(db)
    if wholly:
        placement.erase(db, wing)
        jobs.erase_naming(db, folders)
    erasure.expect_scrub(db)


def _copied_by_forks(db: Connection, session: int) -> Iterator[Action]:
    """Yield the titles and to-do lists that a session's forks took from it, which have keys of their own."""
    kinds = (actions.TITLE, actions.TODOS)
    lines = {line for one in actions.held(db, session, *kinds) for line in screening.lines_of(one)}
    forks = (
        "WITH RECURSIVE family (id, key) AS (SELECT id, key FROM sessions WHERE id = ?1"
        " UNION SELECT s.id, s.key FROM family f JOIN sessions s ON s.parent = f.key) SELECT id FROM family"
    )
    for (fork,) in db.execute(forks, [session]).fetchall() if lines else ():
        yield from (one for one in actions.held(db, fork, *kinds) if not lines.isdisjoint(screening.lines_of(one)))


def _erase_actions(db: Connection, keys: Sequence[str]) -> None:
    for wing in actions.erase(db, keys) if keys else ():
        erasure.expect_scrub(db)
        if not _has_records(db, wing) and not actions.any_in(db, wing):
            forget_wing(db, wing, wholly=False)
            erasure.expect_drop(db, wing)


def _has_records(db: Connection, wing: int) -> bool:
    return db.execute(f"SELECT 1 FROM {_RECORDS} WHERE wing = ?", [wing]).fetchone() is not None
