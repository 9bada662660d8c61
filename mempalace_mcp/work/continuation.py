"""Finds which session another one carries on, and where a session worked."""

import os

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.store import actions, messages, sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.sessions import SessionRow
from mempalace_mcp.text import opener
from mempalace_mcp.text.message import Message


def named_by(db: Connection, session: SessionRow) -> str | None:
    """Return the id in the session's first prompt, if `continue` wrote that."""
    first = _first(db, session, "m.role = 'human'")
    return opener.session_in(first.plain) if first and first.form == forms.RELAYED else None


def chain(db: Connection, session: SessionRow) -> list[SessionRow]:
    """Return the sessions that led up to this one, and then itself."""
    found = [session]
    while (key := _before(db, found[0])) and (earlier := sessions.find(db, key)) and earlier not in found:
        found.insert(0, earlier)
    return found


def _before(db: Connection, session: SessionRow) -> str | None:
    """Return the session that `continue` started this one on, or that wrote the plan with which it opens."""
    if name := named_by(db, session):
        # An underscore in the prompt stands for any character, as it does for LIKE.
        alike = "SELECT key FROM sessions WHERE key LIKE ?1 ORDER BY key != ?1, active_at DESC LIMIT 1"
        return next((row[0] for row in db.execute(alike, [name]).fetchall()), None)
    if (first := _first(db, session, "1")) and first.form == forms.PLAN:
        # Each showing of a plan has the plan's key, a dot and more.
        shown = "m.key > ?1 || '.' AND m.key < ?1 || '/' AND m.at < ?2 AND +m.wing = ?3 AND NOT m.undone ORDER BY m.at"
        others = list(messages.select(db, shown, [first.key.partition(".")[0], first.at, session.wing]))
        return others[0].session if others else None
    return None


def _first(db: Connection, session: SessionRow, condition: str) -> Message | None:
    wanted = f"m.session = ? AND {condition} AND NOT m.undone ORDER BY m.position LIMIT 1"
    return next((one.message for one in list(messages.select(db, wanted, [session.id]))), None)


def folder(db: Connection, session: SessionRow) -> str | None:
    """Return the folder in which it began, or else its working tree, if that is still on this machine."""
    began = "SELECT json_extract(state, '$.state.cwd') FROM cursors WHERE json_extract(state, '$.state.session') = ?"
    known = [row[0] for row in db.execute(began, [session.key])]
    known += [one.detail for one in reversed(actions.of(db, session.id, actions.BRANCH))]
    return next((one for one in known if one and os.path.isabs(one) and os.path.isdir(one)), None)
