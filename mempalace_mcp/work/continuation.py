"""Finds which session another one carries on, and where a session worked."""

import os

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.store import actions, messages, sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.sessions import SessionRow
from mempalace_mcp.text import opener


def named_by(db: Connection, session: SessionRow) -> str | None:
    """Return the id in the session's first prompt, if `continue` wrote that."""
    first = "m.session = ? AND m.role = 'human' AND NOT m.undone ORDER BY m.position LIMIT 1"
    found = (one.message for one in list(messages.select(db, first, [session.id])))
    return next((opener.session_in(one.plain) for one in found if one.form == forms.RELAYED), None)


def chain(db: Connection, session: SessionRow) -> list[SessionRow]:
    """Return the sessions that led up to this one through `continue`, and then itself."""
    # An underscore in the prompt stands for any character, as it does for LIKE.
    alike = "SELECT key FROM sessions WHERE key LIKE ? ORDER BY active_at DESC"
    found = [session]
    while name := named_by(db, found[0]):
        earlier = sessions.find(db, name) or next(
            (sessions.find(db, one[0]) for one in db.execute(alike, [name])), None
        )
        if not earlier or earlier in found:
            break
        found.insert(0, earlier)
    return found


def folder(db: Connection, session: SessionRow) -> str | None:
    """Return the folder in which it began, or else its working tree, if that is still on this machine."""
    began = "SELECT json_extract(state, '$.state.cwd') FROM cursors WHERE json_extract(state, '$.state.session') = ?"
    known = [row[0] for row in db.execute(began, [session.key])]
    known += [one.detail for one in reversed(actions.of(db, session.id, actions.BRANCH))]
    return next((one for one in known if one and os.path.isabs(one) and os.path.isdir(one)), None)
