"""Measures whether the memory is helping."""

import json
import math
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.metrics.rederivation import pairs
from mempalace_mcp.metrics.rederivation import scan as rederivation_scan
from mempalace_mcp.metrics.results import Explanation, LoggedRecall, Pair, ReDerivations, Scorecard, UsefulScan
from mempalace_mcp.metrics.scorecard import Recalls, Scorer
from mempalace_mcp.metrics.usefulness import scan as usefulness_scan
from mempalace_mcp.metrics.usefulness import transcripts as transcript_files
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.staleness.api import Staleness
from mempalace_mcp.store import drawers, sessions
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.store.wings.reach import ALL
from mempalace_mcp.text import times, validate

Since = datetime | str

_WINDOW = "30d"
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([hdw])", re.IGNORECASE)
_HOURS = {"h": 1, "d": 24, "w": 168}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FEWEST_WEEKS, _USUAL_WEEKS, _MOST_WEEKS = 4, 26, 104


class Metrics:
    """Provides `Palace.metrics`. Each `since` is a span back from now, such as "12h", "7d" or "4w", or a date."""

    def __init__(self, context: Context, staleness: Staleness, await_capture: Callable[[], None]) -> None:
        self._context = context
        self._staleness = staleness
        self._await_capture = await_capture

    def scorecard(self, since: Since = "7d", *, weeks: int | None = None) -> Scorecard:
        """Return the figures as the last scans left them. By default the trend covers `since`, in 4 to 26 weeks."""
        now = self._context.now()
        start = _start(since, now)
        weeks = _weeks(weeks, start, now)
        cites = self._staleness.survey(ALL)
        with self._context.store.read() as db:
            card = Scorer(db, cites).scorecard(start, now, weeks)
            return replace(card, pairs=self._within_reach(db, card.pairs))

    def scan(self, since: Since = "7d", *, weeks: int | None = None, progress: Progress = unwatched) -> None:
        """Bring a scorecard's figures up to date. Re-derivations are looked for over 30 days at least."""
        now = self._context.now()
        start = _start(since, now)
        start = min(start, _start(_WINDOW, now), now - timedelta(weeks=_weeks(weeks, start, now)))
        self.scan_usefulness(progress=progress)
        self._staleness.catch_up(progress)
        self.scan_re_derivations(start, progress=progress)

    def recalls(self, since: Since = "7d") -> list[LoggedRecall]:
        """Return the log, latest first, without the recalls of other projects."""
        start = times.stamp(_start(since, self._context.now()))
        recall_log.write_or_spool(self._context.store, self._context.settings().metrics.keep_recalls)
        with self._context.store.read() as db:
            rows = db.execute("SELECT * FROM recalls WHERE at > ? ORDER BY at DESC, n DESC", [start]).fetchall()
            if self._context.reach(db).barred:
                own = self._context.own_wing(db)
                rows = [row for row in rows if _was_in(db, row, own)]
        return [
            LoggedRecall(
                at=times.second(row["at"]),
                source=row["source"],
                session_id=row["session"],
                query=row["query"],
                ids=tuple(json.loads(row["ids"])),
                weak=bool(row["weak"]),
                useful=bool(row["evidence"]) if row["measured"] else None,
                evidence=tuple(row["evidence"].split()),
            )
            for row in rows
        ]

    def scan_usefulness(
        self, paths: Iterable[str | os.PathLike[str]] = (), *, progress: Progress = unwatched
    ) -> UsefulScan:
        """Judge the logged recalls by the transcripts that were captured or mined, and by those under `paths`."""
        named = list(transcript_files.named([paths] if isinstance(paths, str | os.PathLike) else paths))
        self._catch_up()
        done = usefulness_scan.UsefulnessScan(self._context.store).run(named, progress)
        with self._context.store.read() as db:
            logged = Recalls.since(db, "")
        figures = logged.useful(), logged.unmeasurable(), logged.by_evidence()
        return UsefulScan(done.transcripts, done.measured, *figures, done.failed)

    def scan_re_derivations(self, since: Since = _WINDOW, *, progress: Progress = unwatched) -> ReDerivations:
        """Look for re-derivations among the decisions made since then."""
        now = self._context.now()
        start = _start(since, now)
        self._catch_up()
        with self._context.store.read() as db:
            found = rederivation_scan.RederivationScan(
                db, times.stamp(start), self._context.settings().metrics.probes
            ).run(progress)
        with self._context.write() as db:
            pairs.replace(db, times.stamp(start), times.stamp(now), *found)
        return self.re_derivations(start)

    def re_derivations(self, since: Since = _WINDOW) -> ReDerivations:
        """Return what the scans found, latest first."""
        start = times.stamp(_start(since, self._context.now()))
        with self._context.store.read() as db:
            figures = pairs.rate(db, start, "~"), pairs.precision(db)
            shown = self._within_reach(db, pairs.latest(db, start))
            return ReDerivations(
                shown, times.second(start), *figures, pairs.notes(db, start), pairs.unscanned(db, start)
            )

    def explain(self, pair_id: str) -> Explanation:
        with self._context.store.read() as db:
            return pairs.explain(db, pair_id)

    def mark(self, pair_id: str, verdict: bool | None, *, by: str | None = None) -> Pair:
        """Say whether a pair is a true re-derivation. The last word counts, and None leaves it unmarked."""
        if not isinstance(verdict, bool | None):
            raise InvalidInput(f"verdict must be True, False or None, not {validate.shown(verdict)}.")
        with self._context.write() as db:
            return pairs.mark(db, self._context.actor(by), pair_id, verdict)

    def _within_reach(self, db: Connection, found: Iterable[Pair]) -> tuple[Pair, ...]:
        reach = self._context.reach(db)
        return tuple(one for one in found if reach.lists(one.earlier.wing) and reach.lists(one.later.wing))

    def _catch_up(self) -> None:
        """Log the spooled recalls, since one that is missing from the log would make a false re-derivation."""
        self._await_capture()
        recall_log.write(self._context.store, self._context.settings().metrics.keep_recalls)


def _was_in(db: Connection, recall: Row, own: Wing | None) -> bool:
    """Tell whether a recall is known to be this project's, by its session or else by what it returned."""
    session = sessions.find(db, recall["session"] or "")
    returned = drawers.select(db, "d.id IN (SELECT value FROM json_each(?))", [recall["ids"]])
    return own is not None and own.id in ([session.wing] if session else [one.wing for one in returned])


def _start(since: object, now: datetime) -> datetime:
    if isinstance(since, str) and (span := _SPAN.fullmatch(since.strip())):
        hours = float(span[1]) * _HOURS[span[2].lower()]
        return now - timedelta(hours=min(hours, (now - _EPOCH) / timedelta(hours=1)))
    try:
        start = times.bound("since", since, now) or times.parse("since", since)
    except InvalidInput:
        raise InvalidInput(
            f"since is neither a span nor a date: {validate.shown(since)}. Write it as 7d, yesterday or 2026-03-14."
        ) from None
    return max(times.from_caller("since", start, now), _EPOCH)


def _weeks(weeks: int | None, start: datetime, now: datetime) -> int:
    if weeks is not None:
        return validate.whole("weeks", weeks, 1, _MOST_WEEKS)
    return max(_FEWEST_WEEKS, min(_USUAL_WEEKS, math.ceil((now - start) / timedelta(weeks=1))))
