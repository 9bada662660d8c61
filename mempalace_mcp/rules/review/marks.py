"""Keeps where the last review ended, and says when another is due. The hook loads this, so it stays light."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from mempalace_mcp.store.database import Connection, get_meta, set_meta
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import times
from mempalace_mcp.text.guidance import REVIEW_IS_DUE
from mempalace_mcp.work import pitfalls

_REMINDED = "review_reminded"
_PAUSE = timedelta(days=7)
_MESSAGES, _SESSIONS = 30, 3


class Mark(NamedTuple):
    """Holds a moment, and the numbers of the last rows then. These tell an old message that was filed later."""

    at: str = ""
    message: int = 0
    action: int = 0


def present(db: Connection, now: datetime) -> Mark:
    last = (db.execute(f"SELECT coalesce(max(n), 0) FROM {table}").fetchone()[0] for table in ("messages", "actions"))
    return Mark(times.stamp(now), *last)


def last(db: Connection, wings: Sequence[Wing], by: str | None = None) -> Mark:
    return Mark(*json.loads(get_meta(db, _key(wings, by)) or "[]"))


def save(db: Connection, wings: Sequence[Wing], by: str | None, mark: Mark) -> None:
    set_meta(db, _key(wings, by), json.dumps(mark))


def is_due(db: Connection, wing: Wing, now: datetime) -> bool:
    """Say whether enough was typed, or an error has begun to recur, since a review that is at least a week old."""
    if (mark := last(db, [wing])).at > times.stamp(now - _PAUSE):
        return False
    typed = db.execute(
        "SELECT m.session FROM sessions s CROSS JOIN messages m ON m.session = s.id WHERE s.wing = ? AND m.n > ?"
        " AND m.role = 'human' AND NOT m.undone AND NOT EXISTS (SELECT 1 FROM json_each(m.facts)"
        " WHERE key IN ('form', 'author', 'scripted', 'taken_back', 'copy_of')) LIMIT 1000",
        [wing.id, mark.message],
    ).fetchall()
    if len(typed) >= _MESSAGES and len({row[0] for row in typed}) >= _SESSIONS:
        return True
    # One that two sessions had met by then was in that review.
    common = (one for one in pitfalls.recurring(db, wing.id) if len(one.sessions) >= _SESSIONS)
    return any(len({row["session"] for row in one.met if row["n"] <= mark.action}) < 2 for one in common)


def reminder(db: Connection, wing: Wing, now: datetime) -> str:
    """Return what to tell the person at a session's start, if anything."""
    return REVIEW_IS_DUE if _may_remind(db, now) and is_due(db, wing, now) else ""


def claim_reminder(db: Connection, now: datetime) -> bool:
    """Note that the person is being reminded, unless another session has just done that."""
    if is_ours := _may_remind(db, now):
        set_meta(db, _REMINDED, times.stamp(now))
    return is_ours


def _may_remind(db: Connection, now: datetime) -> bool:
    return str(get_meta(db, _REMINDED) or "") <= times.stamp(now - _PAUSE)


def _key(wings: Sequence[Wing], by: str | None) -> str:
    """Hash the wings' keys, which may be paths, since the mark outlives a purge. Each token has a mark of its own."""
    return "reviewed:" + hashlib.sha256(json.dumps([by, *sorted(one.key for one in wings)]).encode()).hexdigest()[:16]
