"""Counts the errors that keep coming back, and whether they came back after a warning."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.store import wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.work import fixes, pitfalls
from mempalace_mcp.work_models import RecurringError

_SHOWN = 8
_HOOKS_TIME = timedelta(seconds=3)


def errors(db: Connection, places: Sequence[wings.Wing], since: str) -> tuple[RecurringError, ...]:
    """Return the most common errors that several sessions have met, one of them since that time."""
    every = ((wing, one) for wing in places for one in pitfalls.recurring(db, wing.id))
    found = [(wing, one) for wing, one in every if one.met[0]["at"] >= since]
    warnings = _warnings(db) if found else {}
    counted = []
    for wing, one in sorted(found, key=lambda pair: -len(pair[1].sessions))[:_SHOWN]:
        # Another project may have the same error, and its warnings are its own.
        told = {session: at for (place, session), at in warnings.get(one.id, {}).items() if place == wing.id}
        came_back = {row["session"] for row in one.met if row["at"] > told.get(row["session"], "~")}
        facts = (times.day(one.met[0]["at"]), bool(fixes.known(db, one.met)), len(told), len(came_back))
        counted.append(RecurringError(one.id, wing.name, one.error, len(one.sessions), *facts))
    return tuple(counted)


def _warnings(db: Connection) -> dict[str, dict[tuple[int, int], str]]:
    """Return for each error when each stored session was first told of it, by wing and session."""
    told: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
    for item, wing, session, source, at in db.execute(
        "SELECT j.value, s.wing, s.id, r.source, r.at FROM recalls r JOIN sessions s ON s.key = r.session,"
        " json_each(r.ids) j WHERE r.source IN (?, ?) AND j.value GLOB ? ORDER BY r.at DESC",
        [recall_log.BRIEFING, recall_log.FAILURE, f"{pitfalls.PREFIX}*"],
    ):
        # A transcript may date a failure just after the hint that it brought.
        told[item][wing, session] = times.stamp(times.moment(at) + _HOOKS_TIME) if source == recall_log.FAILURE else at
    return told
