"""Erases a drawer, a fact, a message or an action, together with what capture and mining know of where it came from.

Messages and actions are purged by an event that names them in `other`, and whose target is an id that nothing has.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence

from mempalace_mcp.commits import table as commit_table
from mempalace_mcp.commits import withholding
from mempalace_mcp.derive.speech import forms
from mempalace_mcp.erase import erasure, repeating, words
from mempalace_mcp.ingest import cursors, documents, placement, retirement, runs, screening
from mempalace_mcp.staleness import citations
from mempalace_mcp.store import (
    actions,
    derivation,
    drawers,
    events,
    jobs,
    messages,
    occurrences,
    recalls,
    sessions,
    tombstones,
    wings,
)
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.wings import recognition

_RECORDS = "(SELECT id, wing FROM drawers UNION ALL SELECT id, wing FROM facts UNION ALL SELECT id, wing FROM rules)"
_SAID_ONLY_IN = (
    "SELECT id FROM drawers d WHERE n IN (SELECT drawer FROM occurrences WHERE session = ?1 AND recorded_at <= ?2)"
    " AND kind IN ('conversation', 'extracted')"
    " AND NOT EXISTS (SELECT 1 FROM occurrences WHERE drawer = d.n AND session IS NOT ?1)"
)
# Many marks make several events, so that no line of an export is huge.
_MARKS_LENGTH = 4000


def purge(db: Connection, actor: Actor, record_id: str, text: str | None, other: str | None = None) -> None:
    """Erase a drawer or a fact, here and wherever the event arrives. `other` is for `tombstones.record`."""
    mark = tombstones.text_mark(text) if text else None
    # The events that follow from it come first, so that no other machine has to work them out again.
    erase(db, actor, record_id, mark, other, actor.at)
    events.append(db, actor, "purge", record_id, other=other, value=mark)


def erase(db: Connection, actor: Actor, record_id: str, text_mark: str | None, other: str | None, at: str) -> None:
    """Carry out a purge event that was made `at` that time, here or on another machine."""
    wing = db.execute(f"SELECT wing FROM {_RECORDS} WHERE id = ?", [record_id]).fetchone()
    with_its_wing = other == tombstones.WITH_ITS_WING
    if with_its_wing:
        # Its text is free for other projects, but these very messages are not, whatever wing they are mined into.
        said = "SELECT source_key FROM occurrences WHERE drawer = (SELECT n FROM drawers WHERE id = ?) AND session"
        keys = [row[0].partition(":")[0] for row in db.execute(said, [record_id])]
        cursors.withhold(db, keys)
        messages.erase(db, keys)
    # There is no mark where a redacted copy takes the drawer's place.
    drawer = drawers.find(db, record_id) if text_mark and not with_its_wing else None
    parts, overlapping = words.of_drawer(db, drawer) if drawer else ([], [])
    if drawer:
        purge_marks(db, actor, [*repeats_of(db, record_id), *parts])
    erasure.erase(db, record_id, text_mark, other)
    for one in overlapping:  # What else they held is cut again from their messages.
        derivation.expect_for(db, (occurrences.message_key(said.source_key) for said in occurrences.of(db, one.n)))
        purge(db, actor, one.id, None)
    if words.cut(db, filter(None, (messages.find(db, key) for key in tombstones.messages_in(other)))):
        erasure.expect_scrub(db)
    _erase_steps(db, tombstones.steps_in(other))
    _purge_named_sessions(db, actor, other, at)
    if wing and not _has_records(db, wing[0]):
        if with_its_wing:
            purge_marks(db, actor, marks_of_wing(db, wing[0]))
        if not _has_steps(db, wing[0]):
            forget_wing(db, wing[0], with_its_wing)


def purge_marks(db: Connection, actor: Actor, marks: Iterable[str]) -> None:
    """Erase the actions that the marks name, here and wherever the events arrive."""
    lines = [""]
    for mark in (one for one in dict.fromkeys(marks) if not tombstones.holds(db, one)):
        if len(lines[-1]) + len(mark) >= _MARKS_LENGTH:
            lines.append("")
        lines[-1] += f" {mark}"
    for line in filter(None, lines):
        purge(db, actor, f"t_{secrets.token_hex(7)}", None, line.strip())


def marks_of_sessions(db: Connection, chosen: Iterable[int]) -> list[str]:
    """Return the marks of the sessions' messages and actions. A fork's copy of the work is known by its request."""
    asked = "SELECT source_key FROM occurrences WHERE session = ? AND origin = 'human' AND instr(source_key, ':')"
    marks = []
    for session in chosen:
        requests = (row[0].partition(":")[0] for row in db.execute(asked, [session]))
        marks += [*marks_of(actions.held(db, session)), *map(tombstones.step_mark, requests)]
        marks += marks_of(_copied_by_forks(db, session))
        marks += map(tombstones.step_mark, messages.keys(db, "session = ?", session))
    return [mark for mark in marks if len(mark) < _MARKS_LENGTH]


def marks_of_wing(db: Connection, wing: int) -> list[str]:
    said = messages.keys(db, "wing = ?", wing)
    return [*marks_of_sessions(db, sessions_in(db, wing)), *map(tombstones.step_mark, said)]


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


def records_in(db: Connection, wing: int) -> list[str]:
    return [row[0] for row in db.execute(f"SELECT id FROM {_RECORDS} WHERE wing = ?", [wing])]


def sessions_in(db: Connection, wing: int) -> list[int]:
    return [row[0] for row in db.execute("SELECT id FROM sessions WHERE wing = ?", [wing])]


def _purge_named_sessions(db: Connection, actor: Actor, other: str | None, until: str) -> None:
    """Purge what the event's own marks left of the sessions that it names, which its machine did not know of."""
    if named := tombstones.sessions_in(other):
        for session, key in db.execute("SELECT id, key FROM sessions").fetchall():
            if tombstones.session_mark(key) in named:
                purge_marks(db, actor, marks_of(one for one in actions.held(db, session) if one.at <= until))
                keys = messages.keys(db, "session = ? AND at <= ?", session, until)
                purge_marks(db, actor, map(tombstones.step_mark, keys))
                for (identity,) in db.execute(_SAID_ONLY_IN, [session, until]).fetchall():
                    purge(db, actor, identity, None)
                forget_session(db, session)


def forget_session(db: Connection, session: int) -> None:
    """Erase what names a purged session, its folders and its branch."""
    for (key,) in db.execute("SELECT key FROM sessions WHERE id = ?", [session]).fetchall():
        cursors.erase(db, [key], [])
        recalls.forget_session(db, key)
        sessions.set_transcript(db, key, None)
        jobs.cancel(db, jobs.URGENT, "session", key)
        sessions.erase_if_empty(db, session)
        erasure.expect_scrub(db)


def forget_wing(db: Connection, wing: int, wholly: bool) -> None:
    """Erase the paths that name an emptied wing's project. `wholly` includes `init`'s choices and waiting captures."""
    folders = recognition.folders(db, wing)
    cursors.erase(db, [sessions.by_id(db, one).key for one in sessions_in(db, wing)], folders)
    citations.erase_checkouts(db, folders)
    jobs.erase_reading(db, folders)
    documents.erase_unused_seals(db)
    retirement.erase_unused_sightings(db)
    runs.erase_empty(db)
    if wholly:
        withholding.mark_wing(db, wing)
        for key in wings.keys(db, wings.by_id(db, wing)):
            tombstones.add(db, (tombstones.event_mark(*one) for one in events.erase_about_wing(db, key)))
        placement.erase(db, wing)
        jobs.erase_naming(db, folders)
    erasure.expect_scrub(db)


def _copied_by_forks(db: Connection, session: int) -> Iterator[Action]:
    """Yield the titles and to-do lists that a session's forks took from it, which have keys of their own."""
    kinds = (actions.TITLE, actions.TODOS)
    lines = {line for one in actions.held(db, session, *kinds) for line in screening.lines_of(one)}
    for fork in sessions.with_forks(db, session) if lines else ():
        yield from (one for one in actions.held(db, fork, *kinds) if not lines.isdisjoint(screening.lines_of(one)))


def _erase_steps(db: Connection, keys: Sequence[str]) -> None:
    withholding.mark_actions(db, keys)
    if any(key.startswith(commit_table.PREFIX) for key in keys):
        erasure.expect_scrub(db)
    for wing in actions.erase(db, keys) | messages.erase(db, keys) if keys else ():
        erasure.expect_scrub(db)
        if not _has_records(db, wing) and not _has_steps(db, wing):
            forget_wing(db, wing, wholly=False)
            erasure.expect_drop(db, wing)


def _has_steps(db: Connection, wing: int) -> bool:
    said = db.execute("SELECT 1 FROM messages WHERE wing = ?", [wing]).fetchone()
    return bool(said) or actions.any_in(db, wing)


def _has_records(db: Connection, wing: int) -> bool:
    return db.execute(f"SELECT 1 FROM {_RECORDS} WHERE wing = ?", [wing]).fetchone() is not None
