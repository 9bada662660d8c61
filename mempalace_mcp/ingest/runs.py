"""Runs: each mine or import that changed something. One can be resumed, listed and undone."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mempalace_mcp.context import Context
from mempalace_mcp.errors import NotFound
from mempalace_mcp.ingest import retirement
from mempalace_mcp.progress import Progress
from mempalace_mcp.store import actions, embeddings, jobs, messages, occurrences
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.text import times, validate

_Item = TypeVar("_Item")

_BATCH = 200
# The tables in which a run leaves rows.
_TRACES = ("occurrences", "sightings", "actions", "messages")
_PRIVATE = "[REDACTED:private]"


@dataclass(frozen=True)
class Run:
    """Describes one mine or import. `status` is done, running, interrupted or undone.

    `drawers` counts those that it filed.
    """

    id: str
    mode: str
    source: str
    started_at: str
    status: str
    drawers: int


@dataclass(frozen=True)
class Undone:
    run: str
    source: str
    hidden: int
    brought_back: int
    dry_run: bool = False


class ActiveRun:
    """Holds a run under way. It takes over an interrupted run of the same source, so that one undo covers both."""

    def __init__(self, context: Context, mode: str, source: Path, base: Path | None = None) -> None:
        self._store = context.store
        self._row = [
            mode,
            validate.storable(str(source)),
            base and validate.storable(str(base)),
            times.stamp(context.now()),
        ]
        with context.store.read() as db:
            interrupted = db.execute(
                "SELECT id FROM runs WHERE mode = ? AND source = ? AND unfinished AND NOT undone", self._row[:2]
            ).fetchone()
        self.id: str = interrupted[0] if interrupted else "r_" + secrets.token_hex(4)
        self._begun = bool(interrupted)

    @contextmanager
    def write(self, *, flush: bool = False) -> Iterator[Connection]:
        """Open a transaction in which the run exists. Only `finish` acknowledges it, and flushes them all."""
        with self._store.write(flush=flush) as db:
            db.execute(
                "INSERT OR IGNORE INTO runs (id, mode, source, base, started_at, unfinished) VALUES (?, ?, ?, ?, ?, 1)",
                [self.id, *self._row],
            )
            if db.execute("SELECT undone FROM runs WHERE id = ?", [self.id]).fetchone()[0]:
                raise NotFound(f"The run {self.id} was undone while it ran, so it has stopped. Start it again.")
            self._begun = True
            yield db

    def finish(self) -> str | None:
        """Return the run's id; None if it changed nothing, and so leaves nothing to undo."""
        if not self._begun:
            return None
        with self.write(flush=True) as db:
            traces = " UNION ALL ".join(f"SELECT 1 FROM {table} WHERE run = ?1" for table in _TRACES)
            if not db.execute(traces, [self.id]).fetchone():
                db.execute("DELETE FROM runs WHERE id = ?", [self.id])
                return None
            db.execute("UPDATE runs SET unfinished = 0 WHERE id = ?", [self.id])
        return self.id


class FinishedRun(ActiveRun):
    """Adds to a run that has ended, so that undoing it takes the additions too."""

    def __init__(self, store: Store, run: str) -> None:
        self._store, self.id, self._begun = store, run, True
        with store.read() as db:
            if not (
                row := db.execute("SELECT mode, source, base, started_at FROM runs WHERE id = ?", [run]).fetchone()
            ):
                raise NotFound(f"There is no run {run!r}. 'mempalace runs' lists them.")
        self._row = list(row)


def listed(store: Store) -> list[Run]:
    with store.read() as db:
        rows = db.execute(
            "SELECT id, mode, source, substr(started_at, 1, 19) || 'Z' AS started_at,"
            " CASE WHEN id IN (SELECT json_extract(payload, '$.run') FROM jobs WHERE priority = ? AND attempts < ?)"
            " THEN 'running' WHEN unfinished THEN 'interrupted' WHEN undone THEN 'undone' ELSE 'done' END AS status,"
            " (SELECT count(DISTINCT drawer) FROM occurrences WHERE run = runs.id) AS drawers"
            " FROM runs ORDER BY runs.started_at DESC",
            [jobs.BACKFILLING, jobs.MAX_ATTEMPTS],
        )
        return [Run(**row) for row in rows]


def undo(context: Context, run: str | None, dry_run: bool, progress: Progress) -> Undone:
    """Undo a run. Doing so again finishes what an interruption left, and otherwise changes nothing."""
    with context.store.read() as db:
        run, source = _find(db, run)
        if dry_run:
            foreseen = Counter(retirement.foresee(db, run, drawer) for drawer in _touched(db, run))
            return Undone(run, source, foreseen["retire"], foreseen["reinstate"], dry_run)
    with context.write() as db:
        db.execute("UPDATE runs SET undone = 1, unfinished = 1 WHERE id = ?", [run])
        occurrences.undo(db, run)
        actions.undo(db, run)
        messages.undo(db, run)
        jobs.cancel(db, jobs.BACKFILLING, "run", run)
    with context.store.read() as db:
        touched = _touched(db, run)
        moves = db.execute("SELECT n FROM sightings WHERE run = ? AND NOT gone ORDER BY n DESC", [run]).fetchall()
    for some in batches(moves):
        with context.write() as db:
            for (sighting,) in some:
                retirement.move_back(db, sighting)
    changes: Counter[str | None] = Counter()
    for batch in batches(touched):
        progress(changes.total(), len(touched))
        with context.write() as db:
            for drawer in batch:
                occurrences.derive(db, drawer)
            changes.update(retirement.settle(db, context.actor(None), run, drawer) for drawer in batch)
            # The wrong folder can be hours of embedding, which the next mine would wait behind.
            embeddings.drop_hidden(db, batch)
    with context.write() as db:
        db.execute("UPDATE runs SET unfinished = 0 WHERE id = ?", [run])
    return Undone(run, source, changes["retire"], changes["reinstate"])


def erase_empty(db: Connection) -> None:
    """Delete the finished runs that a purge has left with nothing, since they name their source."""
    empty = " AND ".join(f"NOT EXISTS (SELECT 1 FROM {table} WHERE run = runs.id)" for table in _TRACES)
    db.execute(f"DELETE FROM runs WHERE NOT unfinished AND {empty}")


def batches(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    """Yield as many items as one transaction may change, with a gap between batches for other writers."""
    for start in range(0, len(items), _BATCH):
        if start:
            Store.make_way()
        yield items[start : start + _BATCH]


def _find(db: Connection, run: str | None) -> tuple[str, str]:
    run = run and validate.completed(run, (row[0] for row in db.execute("SELECT id FROM runs")), "runs")
    row = db.execute(
        "SELECT id, source FROM runs WHERE id = ?1 OR (?1 IS NULL AND (unfinished OR NOT undone))"
        " ORDER BY started_at DESC",
        [run],
    ).fetchone()
    if row is None:
        cause = f"There is no run {run!r}" if run else "There is no run left to undo"
        raise NotFound(f"{cause}. 'mempalace runs' lists them.")
    return row[0], row[1]


def _touched(db: Connection, run: str) -> list[int]:
    rows = db.execute(
        "SELECT drawer FROM occurrences WHERE run = ?1"
        " UNION SELECT drawer FROM sightings s JOIN occurrences USING (source_key) WHERE s.run = ?1",
        [run],
    )
    return [row[0] for row in rows]


@dataclass(frozen=True)
class Mined:
    """Reports what a mine did. `passages` (of files and notes), `extracted` and `conversation` count what was filed.

    `known` counts the messages already saved, and `remaining` the files that a limit left for later.
    `skipped` and `failed` give the reason by path. `withheld` counts the messages that were said with capture off,
    and `private` names the files from which a <private> span was cut. `actions` counts edits, commands, commits and
    to-do lists, and `messages` those that joined the record.
    """

    mode: str
    files: int
    unchanged: int
    passages: int
    extracted: int
    conversation: int
    known: int
    retired: int
    wings: dict[str, int]
    rooms: dict[str, int]
    skipped: dict[str, str]
    failed: dict[str, str]
    remaining: int = 0
    purged: int = 0
    dry_run: bool = False
    run: str | None = None
    note: str | None = None
    withheld: int = 0
    private: tuple[str, ...] = ()
    actions: int = 0
    messages: int = 0


@dataclass
class Tally:
    limit: int | None = None
    files: int = 0
    unchanged: int = 0
    remaining: int = 0
    known: int = 0
    retired: int = 0
    purged: int = 0
    withheld: int = 0
    actions: int = 0
    messages: int = 0
    private: dict[str, None] = field(default_factory=dict)
    kinds: Counter[str] = field(default_factory=Counter)
    wings: Counter[str] = field(default_factory=Counter)
    rooms: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def is_full(self) -> bool:
        return self.limit is not None and self.files >= self.limit

    @property
    def changes(self) -> int:
        return self.kinds.total() + self.actions + self.messages

    def filed(self, kind: str, wing: str, room: str) -> None:
        self.kinds[kind] += 1
        self.wings[wing] += 1
        self.rooms[room] += 1

    def note_private(self, path: Path, redacted: Iterable[str]) -> None:
        if any(_PRIVATE in text for text in redacted):
            self.private[validate.storable(str(path))] = None

    def skip(self, path: Path | str, reason: str) -> None:
        self.skipped[validate.storable(str(path))] = reason

    def fail(self, path: Path | str, message: str) -> None:
        self.failed.setdefault(validate.storable(str(path)), validate.storable(message))

    def cannot_read(self, path: Path | str, error: OSError) -> None:
        self.fail(
            path, f"Cannot read {error.filename or path}: {error.strerror}. Check its permissions, and mine again."
        )

    def result(self, mode: str, dry_run: bool, run: str | None) -> Mined:
        return Mined(
            mode=mode,
            files=self.files,
            unchanged=self.unchanged,
            passages=self.kinds["file"],
            extracted=self.kinds["extracted"],
            conversation=self.kinds["conversation"],
            known=self.known,
            retired=self.retired,
            wings=dict(self.wings.most_common()),
            rooms=dict(self.rooms.most_common()),
            skipped=self.skipped,
            failed=self.failed,
            remaining=self.remaining,
            purged=self.purged,
            dry_run=dry_run,
            run=run,
            withheld=self.withheld,
            private=tuple(self.private),
            actions=self.actions,
            messages=self.messages,
        )


@dataclass(frozen=True)
class RunRow:
    id: str
    mode: str
    source: str
    base: str | None
    started_at: str
    undone: bool
    unfinished: bool


def restore(db: Connection, run: RunRow, is_guess: bool = False) -> None:
    """Save a run from another copy of the palace. Nothing takes an undo back, and a guess changes nothing else."""
    db.execute(
        "INSERT INTO runs (id, mode, source, base, started_at, undone, unfinished)"
        " VALUES (:id, :mode, :source, :base, :started_at, :undone, :unfinished) ON CONFLICT (id) DO UPDATE"
        " SET undone = max(undone, :undone), unfinished = CASE WHEN :is_guess THEN unfinished ELSE :unfinished END",
        vars(run) | {"is_guess": is_guess},
    )


def finish_restoring(db: Connection) -> None:
    """Mark what undone runs filed as undone, where a backup is older than the undo."""
    for (run,) in db.execute("SELECT id FROM runs WHERE undone").fetchall():
        actions.undo(db, run)
        messages.undo(db, run)
        missed = db.execute("SELECT DISTINCT drawer FROM occurrences WHERE run = ? AND NOT undone", [run]).fetchall()
        if missed:
            occurrences.undo(db, run)
        for (drawer,) in missed:
            occurrences.derive(db, drawer)
