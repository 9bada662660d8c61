"""Lists what one session recorded, in order. It is a read, with no search and no store of its own."""

from datetime import datetime, timedelta

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.memory import conflicts
from mempalace_mcp.memory.views import clipped, spoken_by, warning
from mempalace_mcp.store import drawers, sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.scope import visible
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import times, validate

_SHOWN_CHARACTERS = 1000
_PAGE_CHARACTERS = 14_000
_STILL_OPEN = timedelta(hours=12)


def session_for(context: Context, client: str | None, revealed: str | None) -> str | None:
    """Return the session that a client's call belongs to, from what it revealed and what its hooks reported."""
    with context.store.read() as db:
        known = sessions.find(db, revealed) if revealed else None
        # Claude Code goes on revealing the old session after /clear.
        if revealed and not (known and known.ended == "clear"):
            return revealed
        own = context.own_wing(db)
        recent = sessions.latest(db, own.id, 10) if own and client else []
    since = times.stamp(context.now() - _STILL_OPEN)
    return next((s.key for s in recent if s.client == client and not s.ended and s.active_at > since), None)


def working_set(
    context: Context, session_id: str | None, wing: str | None, caller: str | None, offset: int, paged: bool
) -> models.WorkingSet:
    named = validate.optional_name("session_id", session_id)
    validate.whole("offset", offset, 0, 10**9)
    with context.store.read() as db:
        only = context.reach(db, wing).named
        key, which = _choose(db, named, caller, only, only or context.own_wing(db))
        numbers = _recorded(db, key, only) if key else []
        stored = drawers.by_number(db, numbers[offset:])
        page: list[models.Recorded] = []
        room = _PAGE_CHARACTERS
        for number in numbers[offset:]:
            entry = _entry(db, stored[number], context.now())
            if paged and (room := room - len(repr(entry))) < 0 and page:
                break
            page.append(entry)
    following = offset + len(page)
    return models.WorkingSet(key, which, tuple(page), len(numbers), following if following < len(numbers) else None)


def _choose(
    db: Connection, named: str | None, caller: str | None, only: Wing | None, wing: Wing | None
) -> tuple[str | None, str]:
    if named:
        return named if named == caller else sessions.require(db, named).key, "the session named"
    if caller and (only is None or _recorded(db, caller, only)):
        return caller, "your own session"
    for session in sessions.latest(db, wing.id, 50) if wing else []:
        if wing and _recorded(db, session.key, only):
            return session.key, f"the latest session in {wing.name}"
    return None, "no session has recorded anything in this project"


def _recorded(db: Connection, key: str, wing: Wing | None) -> list[int]:
    rows = db.execute(
        "SELECT o.drawer FROM sessions s JOIN standing o ON o.session = s.id JOIN drawers d ON d.n = o.drawer"
        f" WHERE s.key = ?1 AND d.kind != 'conversation' AND {visible()} AND (?2 IS NULL OR d.wing = ?2)"
        " ORDER BY o.recorded_at DESC, o.position DESC",
        [key, wing.id if wing else None],
    )
    return list(dict.fromkeys(row[0] for row in rows))[::-1]


def _entry(db: Connection, drawer: DrawerRow, now: datetime) -> models.Recorded:
    text, more = clipped(drawer.text, _SHOWN_CHARACTERS)
    remark = conflicts.remark(db, drawer)
    return models.Recorded(drawer.id, text, drawer.room_name, spoken_by(drawer), warning(db, drawer, now), remark, more)
