"""Counts the scorecard's figures. It only reads."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from mempalace_mcp.memory import conflicts
from mempalace_mcp.metrics import decisions
from mempalace_mcp.metrics.rederivation import pairs
from mempalace_mcp.metrics.results import Figure, Period, Scorecard
from mempalace_mcp.metrics.usefulness import evidence
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.staleness import citations
from mempalace_mcp.store import jobs
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import MEMORY_KINDS, each, visible
from mempalace_mcp.text import times

_PAIRS_SHOWN = 5
_EVER = "~"
# A session may have recorded nothing, but one whose every word came with an undone run is gone.
_STANDING_SESSIONS = (
    "sessions s WHERE (EXISTS (SELECT 1 FROM standing WHERE session = s.id)"
    " OR NOT EXISTS (SELECT 1 FROM occurrences WHERE session = s.id))"
)


class _Row(NamedTuple):
    """Holds one recall, or the daily total of similar recalls that the log has dropped."""

    at: str
    source: str
    hit: int
    weak: int
    has_decision: int
    measured: int
    evidence: str
    recalls: int


@dataclass(frozen=True)
class Recalls:
    rows: Sequence[_Row]

    @staticmethod
    def since(db: Connection, start: str) -> "Recalls":
        rows = db.execute(
            "SELECT at, source, ids != '[]', weak, has_decision, measured, evidence, 1 FROM recalls WHERE at > ?1"
            " UNION ALL SELECT last_at, source, hit, weak, has_decision, measured, evidence, recalls"
            " FROM recall_days WHERE last_at > ?1 ORDER BY 1",
            [start],
        )
        return Recalls([_Row(*row) for row in rows])

    def between(self, since: str, until: str) -> "Recalls":
        first, last = (bisect_right(self.rows, edge, key=lambda row: row.at) for edge in (since, until))
        return Recalls(self.rows[first:last])

    def share(self, counts: Callable[[_Row], object], among: Callable[[_Row], object] = lambda _: True) -> Figure:
        rows = [row for row in self.rows if among(row)]
        return Figure.share(sum(row.recalls for row in rows if counts(row)), sum(row.recalls for row in rows))

    def hit_rate(self, source: str | None = None) -> Figure:
        return self.share(lambda row: row.hit, lambda row: source in (None, row.source))

    def useful(self, kind: str = "") -> Figure:
        return self.share(lambda row: row.evidence and kind in row.evidence, lambda row: row.measured)

    def by_evidence(self) -> dict[str, Figure]:
        return {kind: self.useful(kind) for kind in evidence.KINDS}

    def unmeasurable(self) -> Figure:
        return self.share(lambda row: not row.measured)


class _Dates:
    def __init__(self, stamps: Iterable[str]) -> None:
        self._stamps = sorted(stamps)

    def count(self, since: str, until: str) -> int:
        return bisect_right(self._stamps, until) - bisect_right(self._stamps, since)


class Scorer:
    """Counts the figures of each period.

    `cites` says of each memory whose citations could be checked whether it is stale.
    """

    def __init__(self, db: Connection, cites: dict[str, bool]) -> None:
        self._db = db
        self._starts = self._dates(
            "SELECT coalesce((SELECT min(recorded_at) FROM standing WHERE session = s.id), active_at)"
            f" FROM {_STANDING_SESSIONS}"
        )
        self._memories = self._dates(f"SELECT recorded_at FROM drawers d WHERE kind IN {MEMORY_KINDS} AND {visible()}")
        self._conflicts = _Dates(one.newer.recorded_at for one in conflicts.everything(db) if not one.settled)
        dates = "SELECT recorded_at FROM drawers WHERE id IN (SELECT value FROM json_each(?))"
        self._citing = self._dates(dates, each(cites))
        self._stale = self._dates(dates, each(drawer_id for drawer_id, stale in cites.items() if stale))

    def scorecard(self, since: datetime, now: datetime, weeks: int) -> Scorecard:
        start, end = times.stamp(since), times.stamp(now)
        edges = [times.stamp(now - timedelta(weeks=back)) for back in range(weeks, -1, -1)]
        everything = Recalls.since(self._db, min(start, edges[0]))
        recalls = everything.between(start, end)
        period = replace(
            self._period(start, end, recalls),
            open_conflicts=Figure.share(self._conflicts.count("", _EVER), self._memories.count("", _EVER)),
            stale_memories=Figure.share(self._stale.count("", _EVER), self._citing.count("", _EVER)),
        )
        return Scorecard(
            **vars(period),
            pairs=pairs.latest(self._db, start, _PAIRS_SHOWN),
            precision=pairs.precision(self._db),
            weak_hits=recalls.share(lambda row: row.weak, lambda row: row.hit),
            unmeasurable=recalls.unmeasurable(),
            hit_rate_by_source={name: recalls.hit_rate(name) for name in sorted({row.source for row in recalls.rows})},
            useful_by_evidence=recalls.by_evidence(),
            weeks=tuple(self._period(*week, everything.between(*week)) for week in pairwise(edges)),
            notes=(*self._notes(recalls), *pairs.notes(self._db, min(start, edges[0]))),
        )

    def _period(self, since: str, until: str, recalls: Recalls) -> Period:
        within = "o.recorded_at > ?1 AND o.recorded_at <= ?2"
        sessions = self._db.execute(
            f"SELECT count(*) FROM {_STANDING_SESSIONS} AND ((active_at > ?1 AND active_at <= ?2)"
            f" OR id IN (SELECT session FROM standing o WHERE {within}))",
            [since, until],
        ).fetchone()[0]
        decided, recorded = self._db.execute(
            f"SELECT total(decided), count(*) FROM (SELECT max({decisions.IS_DECISION}) AS decided FROM standing o"
            f" CROSS JOIN drawers d ON d.n = o.drawer WHERE {within} AND {decisions.IS_MEMORY}"
            " GROUP BY +o.drawer, o.session)",
            [since, until],
        ).fetchone()
        return Period(
            since=times.second(since),
            until=times.second(until),
            sessions=Figure.share(sessions, max(sessions, self._starts.count("", until))),
            decisions=Figure.share(int(decided), recorded),
            hit_rate=recalls.hit_rate(),
            useful_hit_rate=recalls.useful(),
            re_derivations=pairs.rate(self._db, since, until),
            re_derivations_prevented=recalls.share(lambda r: r.evidence, lambda r: r.measured and r.has_decision),
            open_conflicts=Figure.share(self._conflicts.count(since, until), self._memories.count(since, until)),
            stale_memories=Figure.share(self._stale.count(since, until), self._citing.count(since, until)),
        )

    def _notes(self, recalls: Recalls) -> Iterable[str]:
        if recalls.share(lambda row: not row.measured, lambda row: row.source != recall_log.REMOTE).count:
            yield "A recall is unmeasurable until 'mempalace useful-scan' finds it, and a reply to it, in a transcript."
        if any(row.source == recall_log.REMOTE for row in recalls.rows):
            yield "Recalls over HTTP are unmeasurable: their transcripts are on other machines."
        if waiting := jobs.waiting_of_kind(self._db, citations.JOB):
            yield f"The share of stale memories leaves out {waiting:,} that are still to be looked up in the code."

    def _dates(self, query: str, *parameters: object) -> _Dates:
        return _Dates(row[0] for row in self._db.execute(query, parameters))
