"""Looks up what ran after a stored failure, and whether that was a fix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile

from mempalace_mcp.derive import shapes
from mempalace_mcp.derive.shapes import Call, Mend
from mempalace_mcp.store import actions
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.text import times

_WINDOW = timedelta(minutes=20)
_FOLLOWING, _MOST_FAILURES = 8, 60


@dataclass(frozen=True)
class Fix:
    failure: Row
    mend: Mend


def following(db: Connection, failure: Row) -> list[Row]:
    """Return the commands and edits that came soon after a failure, in its session."""
    until = times.stamp(times.moment(failure["at"]) + _WINDOW)
    return db.execute(
        "SELECT * FROM actions WHERE session = ? AND kind IN (?, ?, ?, ?) AND (at, n) > (?, ?) AND at < ?"
        " AND NOT withdrawn ORDER BY at, n LIMIT ?",
        [failure["session"], *_DEEDS, failure["at"], failure["n"], until, _FOLLOWING],
    ).fetchall()


_DEEDS = (actions.EDIT, actions.COMMAND, actions.FAILURE, actions.ATTEMPT)


def known(db: Connection, met: Sequence[Row]) -> list[Fix]:
    """Return the fixes of the first of these failures. The one that was found most often leads."""
    found = []
    for failure in (row for row in met[:_MOST_FAILURES] if row["kind"] == actions.FAILURE):
        tries = takewhile(lambda row: row["kind"] != actions.EDIT, following(db, failure))
        mend = shapes.find(_call(failure), failure["detail"], list(map(_call, tries)))
        if mend and (failure["read_here"] or not mend.is_local):
            found.append(Fix(failure, mend))
    votes = Counter(fix.mend.worked for fix in found)
    return sorted(found, key=lambda fix: -votes[fix.mend.worked])


def _call(row: Row) -> Call:
    return Call(row["text"], row["folder"], row["outcome"])
