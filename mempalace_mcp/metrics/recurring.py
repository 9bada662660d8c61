"""Counts the errors that keep coming back, and whether they came back after a warning."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.store import wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.work import pitfalls
from mempalace_mcp.work_models import RecurringError

_SHOWN = 8
_HOOKS_TIME = timedelta(seconds=3)


def errors(db: Connection, places: Sequence[wings.Wing], since: str) -> tuple[RecurringError, ...]:
    """Return the most common errors that several sessions have met, one of them since that time."""
    found = [(wing, one) for wing in places for one in pitfalls.recurring(db, wing.id) if one.last_at >= since]
    warnings = _warnings(db) if found else {}
    counted = []
    for wing, one in sorted(found, key=lambda pair: -pair[1].sessions)[:_SHOWN]:
        met = db.execute(
            "SELECT s.key, max(a.at) FROM actions a JOIN sessions s ON s.id = a.session"
            " WHERE a.signature = ? AND s.wing = ? AND NOT a.withdrawn GROUP BY s.id",
            [one.signature, wing.id],
        )
        told = warnings.get(one.id, {})
        came_back = sum(session in told and at > told[session] for session, at in met)
        has_fix = pitfalls.best_fix(db, wing.id, one.signature) is not None
        facts = (one.sessions, times.day(one.last_at), has_fix, len(told), came_back)
        counted.append(RecurringError(one.id, wing.name, one.error, *facts))
    return tuple(counted)


def _warnings(db: Connection) -> dict[str, dict[str, str]]:
    """Return for each error when each session was first told of it."""
    told: dict[str, dict[str, str]] = defaultdict(dict)
    for item, session, source, at in db.execute(
        "SELECT j.value, r.session, r.source, r.at FROM recalls r, json_each(r.ids) j"
        " WHERE r.source IN (?, ?) AND r.session IS NOT NULL AND j.value GLOB ? ORDER BY r.at DESC",
        [recall_log.BRIEFING, recall_log.FAILURE, f"{pitfalls.PREFIX}*"],
    ):
        # A transcript may date a failure just after the hint that it brought.
        told[item][session] = times.stamp(times.moment(at) + _HOOKS_TIME) if source == recall_log.FAILURE else at
    return told
