"""Find each logged recall in a transcript, and see what the assistant did next. This is `useful-scan`."""

import json
import stat
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

from mempalace_mcp.clients import CLIENTS
from mempalace_mcp.derive.speech.echoes import DRAWER_ID
from mempalace_mcp.errors import SourceError
from mempalace_mcp.metrics.usefulness import evidence
from mempalace_mcp.metrics.usefulness import transcripts as transcript_files
from mempalace_mcp.metrics.usefulness.evidence import Examiner, Usefulness
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers import source as sources
from mempalace_mcp.readers import timeline
from mempalace_mcp.readers.timeline import Call, Timeline
from mempalace_mcp.readers.turns import Turn, as_text, digest
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.store import recalls
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.secrets import redact

# How far a call's time in a transcript may be from its time in the log, when the sessions do not match.
_SLACK = timedelta(minutes=5)


@dataclass(frozen=True)
class Open:
    """Holds a recall whose verdict may still change."""

    n: int
    at: datetime
    source: str
    session: str | None
    query: str | None
    ids: list[str]
    place: str | None
    measured: bool
    evidence: str


@dataclass(frozen=True)
class Sighting:
    """Marks a place where a recall may have been made. The lower the `doubt`, the better it fits."""

    doubt: tuple[float, ...]
    recall: Open
    place: str | None
    verdict: Usefulness | None


@dataclass
class ScanCounts:
    transcripts: int = 0
    measured: int = 0
    failed: dict[str, str] = field(default_factory=dict)


class UsefulnessScan:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_session: dict[str | None, list[Open]] = defaultdict(list)
        with store.read() as db:
            self._last = int(db.execute("SELECT coalesce(max(n), 0) FROM recalls").fetchone()[0])
            self._open = list(_open_recalls(db))
            self._before = {row[0]: (row[1], row[2]) for row in db.execute("SELECT * FROM scanned_transcripts")}
        for recall in self._open:
            self._of_session[recall.session].append(recall)
        # The server may not have known the session of these, or may have guessed wrong.
        self._searches = [recall for recall in self._open if recall.source == recall_log.SEARCH]
        self._newest_so_far = [0, *accumulate((recall.n for recall in self._searches), max)]

    def run(self, named: Iterable[Path], progress: Progress) -> ScanCounts:
        paths: dict[Path, str | None] = dict.fromkeys(named)
        if self._open:
            with self._store.read() as db:
                since = times.stamp(self._open[0].at - timedelta(days=1))
                paths |= transcript_files.known(db, set(filter(None, self._of_session)), since)
        outcome, scanned = ScanCounts(), []
        sightings: list[Sighting] = []
        for done, (path, session) in enumerate(paths.items()):
            progress(done, len(paths))
            try:
                status = sources.status(path)
            except (OSError, ValueError):
                continue  # Clients delete old transcripts.
            key, version = digest(path), f"{status.st_size}:{status.st_mtime_ns}"
            if stat.S_ISREG(status.st_mode) and self._has_news(key, version, session, status.st_mtime):
                try:
                    transcript = timeline.read(path)
                except SourceError as error:
                    outcome.failed[validate.storable(str(path))] = validate.storable(str(error))
                    continue
                if transcript:
                    outcome.transcripts += 1
                    with self._store.read() as db:
                        sightings += self._sightings(db, transcript, session or transcript.session)
            scanned.append((key, version, self._last))
        with self._store.write() as db:
            outcome.measured = _record(db, sightings)
            db.execute("DELETE FROM scanned_transcripts")
            db.executemany("INSERT INTO scanned_transcripts (path, version, last_recall) VALUES (?, ?, ?)", scanned)
        return outcome

    def _has_news(self, key: str, version: str, session: str | None, changed: float) -> bool:
        """Say whether a transcript could hold an open recall that was not yet looked for in it as it now is."""
        was, seen = self._before.get(key, ("", 0))
        seen = seen if was == version else 0
        if any(recall.n > seen for recall in (self._of_session.get(session, []) if session else self._open)):
            return True
        latest = (times.from_file(changed) or times.now()) + _SLACK
        return self._newest_so_far[bisect_left(self._searches, latest, key=lambda one: one.at)] > seen

    def _sightings(self, db: Connection, transcript: Timeline, session: str | None) -> Iterator[Sighting]:
        examiner = Examiner(db, transcript.steps)
        own = self._of_session.get(session, []) if session else []
        calls = [(n, step) for n, step in enumerate(transcript.steps) if isinstance(step, Call)]
        for number, call in calls:
            if call.output is None or not (call.tool == timeline.CONTEXT or call.is_ours("search")):
                continue
            place, shown = digest(transcript.client, call.key), DRAWER_ID.findall(call.output)
            query = recall_log.as_logged(redact(as_text(call.arguments.get("query"))).text[: validate.MAX_QUERY])
            for recall in {one.n: one for one in [*own, *self._near(call.at)]}.values():
                if doubt := _doubt(recall, call, query, shown, recall.session == session, place):
                    yield Sighting(doubt, recall, place, examiner.verdict(number + 1, recall.ids, query, call.output))
        if transcript.delegated or not transcript.steps:
            return
        # A search is matched by time alone only if the transcript records no calls and its session id is certain.
        by_time = CLIENTS[transcript.client].reveals_session and all(call.tool == timeline.CONTEXT for _, call in calls)
        for recall in own:
            if recall.place is None and (by_time or recall.source != recall_log.SEARCH):
                verdict = examiner.verdict(_step_after(transcript, recall.at), recall.ids, recall.query or "")
                yield Sighting((2,), recall, None, verdict)

    def _near(self, at: datetime | None) -> list[Open]:
        if at is None or not 1 < at.year < 9999:
            return []
        first, last = (bisect_left(self._searches, at + side, key=lambda one: one.at) for side in (-_SLACK, _SLACK))
        return self._searches[first:last]


def _doubt(recall: Open, call: Call, query: str, shown: list[str], own: bool, place: str) -> tuple[float, ...] | None:
    """Return how badly the recall fits this call, or None if it cannot. A cut reply still has its first id."""
    if recall.place or (call.tool == timeline.CONTEXT) == (recall.source in recall_log.SEARCHES):
        return (-1, not own) if recall.place == place else None
    same_ids = shown[:1] == recall.ids[:1]
    if recall.query is None or call.tool == timeline.CONTEXT:
        fits = same_ids and (own or call.tool != timeline.CONTEXT)
    else:
        fits = recall.query == query and (same_ids or own)
    apart = abs((call.at or datetime.min.replace(tzinfo=UTC)) - recall.at)
    return (apart > _SLACK, len(set(recall.ids) - set(shown)), apart.total_seconds(), not own) if fits else None


def _step_after(transcript: Timeline, at: datetime) -> int:
    later = (n for n, step in enumerate(transcript.steps) if isinstance(step, Turn) and step.at and step.at >= at)
    first = next(later, len(transcript.steps))
    while first and isinstance(step := transcript.steps[first - 1], Call) and step.at and step.at >= at:
        first -= 1
    return first


def _record(db: Connection, sightings: list[Sighting]) -> int:
    """Save the verdicts, best fit first and one recall to a place. A second scan counts nothing twice."""
    taken = dict(db.execute("SELECT place, n FROM recalls WHERE place IS NOT NULL").fetchall())
    done: set[int] = set()
    changed = 0
    for sighting in sorted(sightings, key=lambda one: (one.doubt, one.recall.n)):
        recall, place, verdict = sighting.recall, sighting.place, sighting.verdict
        if recall.n in done or (place and taken.setdefault(place, recall.n) != recall.n):
            continue
        done.add(recall.n)
        if place:
            recalls.change(db, recall.n, place=place)
        if verdict:
            kinds = {*verdict.evidence, *recall.evidence.split()}
            found = " ".join(kind for kind in evidence.KINDS if kind in kinds)
            recalls.change(db, recall.n, measured=True, evidence=found, settled=verdict.settled)
            changed += not recall.measured or found != recall.evidence
    return changed


def _open_recalls(db: Connection) -> Iterator[Open]:
    """Yield the unsettled recalls, oldest first. A remote caller's are left out: its transcript is elsewhere."""
    rows = db.execute(
        "SELECT n, at, source, session, query, ids, place, measured, evidence FROM recalls"
        " WHERE NOT settled AND source != ?1 AND (session IS NOT NULL OR source = ?2) ORDER BY at",
        [recall_log.REMOTE, recall_log.SEARCH],
    )
    for n, at, source, session, query, ids, place, measured, found in rows:
        yield Open(n, times.moment(at), source, session, query, json.loads(ids), place, bool(measured), found)
