"""Brings back to the present what a fast clock has dated in the future, here or on another machine."""

import os
from datetime import datetime, timedelta

from mempalace_mcp.store import actions, messages, occurrences, sessions
from mempalace_mcp.store.database import Store
from mempalace_mcp.text import times

# Smaller differences are left alone, since either clock may be the wrong one.
_TOLERATED = timedelta(hours=1)


def correct(store: Store, arrival: datetime) -> None:
    """Date at its arrival whatever is later than now. Each gets a fresh logical clock, so every machine follows."""
    now = times.now()
    if now.timestamp() < os.stat(__file__).st_mtime:  # This clock is the wrong one: it is before the installation.
        return
    limit, at = times.stamp(now + _TOLERATED), times.stamp(min(arrival, now))
    with store.read() as db:
        early = [row[0] for row in db.execute("SELECT id FROM sessions WHERE active_at > ?", [limit])]
        said = db.execute("SELECT source_key, drawer FROM occurrences WHERE recorded_at > ? ORDER BY clock", [limit])
        found = said.fetchall()
    if early or found:
        with store.write() as db:
            for source_key, drawer in found:
                occurrences.revise(db, source_key, drawer, recorded_at=at)
            for session in early:
                messages.date_back(db, session, limit, at)
                actions.date_back(db, session, limit, at)
                sessions.set_active(db, session, at)
