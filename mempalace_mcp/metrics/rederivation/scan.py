"""Finds decisions that a later session made again. `_re_derives` and `_old_enough` hold the conditions."""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial

from mempalace_mcp.derive.claims import choices, quantities
from mempalace_mcp.metrics import decisions
from mempalace_mcp.metrics.decisions import Decision
from mempalace_mcp.metrics.rederivation.overlap import OverlapIndex, jaccard
from mempalace_mcp.progress import Progress
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.text import times

OVERLAP, BUSY_OVERLAP = 0.6, 0.75
BUSY_SESSIONS = 50
GAP = timedelta(days=7)
# "Not" is a stopword, so a decision and its opposite overlap wholly. A "not" in the reason says nothing of that.
_NEGATED = re.compile(
    r"(?:(?!\b(?:because|since|so|as)\b)[^,;:.])*?"
    r"(?:n['’]t\b|\b(?:never|no longer|cannot|not to|(?:do|does|will|should|must|are|is|to) not)\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Rederivation:
    earlier: Decision
    later: Decision
    overlap: float
    days_apart: float
    entity: str
    entity_sessions: int

    @property
    def id(self) -> str:
        """Return the pair's id, which is the same in every scan and on every machine."""
        return "p_" + digest(self.earlier.drawer.id, self.later.drawer.id, self.later.session)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]


def threshold(entity_sessions: int) -> float:
    return BUSY_OVERLAP if entity_sessions > BUSY_SESSIONS else OVERLAP


class RederivationScan:
    """Scans the decisions made after `since`. What they re-derive may be of any age."""

    def __init__(self, db: Connection, since: str, probes: Iterable[str]) -> None:
        self._db, self._since = db, since
        self._sessions = decisions.sessions(db)
        self._all = decisions.eligible(db, self._sessions, probes)
        self._times = [decision.at for decision in self._all]
        filed = [n for n, decision in enumerate(self._all) if not decision.is_repeat]
        self.index = OverlapIndex([decision.tokens for decision in self._all], filed, OVERLAP)
        self._entities = decisions.Entities(db)
        self._entity_sessions = self._entities.sessions_of_each(since)
        self._returned = _times_returned(db, self._sessions)
        self._dropped = {
            row["drawer"]: (row["first_at"], row["last_at"]) for row in db.execute("SELECT * FROM recall_spans")
        }
        self._shared = cache(self._rarest_shared_entity)

    def run(self, progress: Progress) -> tuple[list[Rederivation], list[Decision]]:
        """Pair each later decision with the latest earlier one. Returns the pairs, and all the decisions."""
        found, counted = [], []
        first = bisect_right(self._times, self._since)
        for number in range(first, len(self._all)):
            progress(number - first, len(self._all) - first)
            later = self._all[number]
            match = self.index.last_match(number, self._old_enough(later), partial(self._re_derives, later))
            if match is not None:
                found.append(self._pair(self._all[match], later))
            # A repeat that re-derives nothing is only the echo of a recall, so it is no decision.
            if match is not None or not later.is_repeat:
                counted.append(later)
        return found, counted

    def _re_derives(self, later: Decision, number: int, overlap: float) -> bool:
        earlier = self._all[number]
        return (
            not self._was_recalled(earlier, later)
            and not self._continues(later.session, earlier.session)
            and (shared := self._shared(earlier.session, later.session)) is not None
            and overlap >= threshold(shared[0])
            and not self._supersedes(earlier.drawer, later.drawer)
        )

    def _old_enough(self, later: Decision) -> int:
        """Return how many decisions were made a week or more before its session began."""
        start = times.moment(self._sessions[later.session].start)
        return bisect_right(self._times, times.stamp(start - GAP)) if start.year > 1 else 0

    def _rarest_shared_entity(self, one: str, other: str) -> tuple[int, str] | None:
        shared = self._entities.of(one) & self._entities.of(other)
        return min(((self._entity_sessions[entity], entity) for entity in shared), default=None)

    def _continues(self, session: str, ancestor: str) -> bool:
        """Say whether it resumes or forks the other, at any remove."""
        line: set[str] = set()
        key: str | None = session
        while key in self._sessions and key not in line:
            line.add(key)
            key = self._sessions[key].parent
        return ancestor in line

    def _was_recalled(self, earlier: Decision, later: Decision) -> bool:
        """Say whether the earlier decision was recalled in between.

        Of the recalls that the log has dropped only the first and last are known, so doubt counts as yes.
        """
        logged = self._returned.get(earlier.drawer.id, [])
        first, last = self._dropped.get(earlier.drawer.n, ("", ""))
        in_log = bisect_right(logged, later.at) > bisect_right(logged, earlier.at)
        return in_log or (last > earlier.at and first <= later.at)

    def _supersedes(self, one: DrawerRow, other: DrawerRow) -> bool:
        """Say whether it replaces the other: on the record, by another value, or by choosing otherwise."""
        if one.n == other.n:
            return False
        recorded = other.id in self._successors(one.id) or one.id in self._successors(other.id)
        return recorded or self._values_differ(one, other) or _reverses(other.text, one.text)

    def _successors(self, drawer_id: str) -> set[str]:
        rows = self._db.execute(
            "WITH RECURSIVE line (id) AS (SELECT ? UNION"
            " SELECT e.other FROM line CROSS JOIN events e ON e.target = line.id WHERE e.kind = 'supersede')"
            " SELECT id FROM line",
            [drawer_id],
        )
        return {row[0] for row in rows}

    def _values_differ(self, one: DrawerRow, other: DrawerRow) -> bool:
        rivals = "SELECT a.value, b.value FROM claims a JOIN claims b USING (key) WHERE a.drawer = ? AND b.drawer = ?"
        return not all(quantities.same(*values) for values in self._db.execute(rivals, [one.n, other.n]))

    def _pair(self, earlier: Decision, later: Decision) -> Rederivation:
        sessions, entity = self._shared(earlier.session, later.session) or (0, "")
        gap = times.moment(self._sessions[later.session].start) - times.moment(earlier.at)
        return Rederivation(
            earlier, later, jaccard(earlier.tokens, later.tokens), gap / timedelta(days=1), entity, sessions
        )


def _reverses(newer: str, older: str) -> bool:
    if bool(_NEGATED.match(newer[:600])) != bool(_NEGATED.match(older[:600])):
        return True
    new, old = choices.read(newer), choices.read(older)
    return bool(new and old and choices.revises(new, old) and not new.chosen & old.chosen)


def _times_returned(db: Connection, sessions: dict[str, decisions.SessionSpan]) -> dict[str, list[str]]:
    returned = defaultdict(list)
    logged = set()
    for drawer_id, at, session in db.execute("SELECT j.value, r.at, r.session FROM recalls r, json_each(r.ids) j"):
        returned[drawer_id].append(at)
        logged.add((drawer_id, session))
    # Of a search in the palace that a drawer was imported from, only the session is known.
    for drawer_id, session in db.execute("SELECT d.id, r.session FROM recalled r JOIN drawers d ON d.n = r.drawer"):
        if session in sessions and (drawer_id, session) not in logged:
            returned[drawer_id].append(sessions[session].start)
    return {drawer_id: sorted(stamps) for drawer_id, stamps in returned.items()}
