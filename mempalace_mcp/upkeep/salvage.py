"""Reads what can be read of a database that may be damaged, or of an older format, into a palace being restored."""

import json
import os
import shutil
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.ingest import cursors, retirement, runs
from mempalace_mcp.store import actions, backups, drawers, messages, occurrences, rules, tokens, wings
from mempalace_mcp.store.database import Connection, Row, get_meta
from mempalace_mcp.text import times
from mempalace_mcp.transfer import dump, records
from mempalace_mcp.transfer.merge import Merger
from mempalace_mcp.transfer.records import Problem, Record

_Read = TypeVar("_Read")

# How many row numbers in a row may be missing or unreadable before a table is taken to have ended.
_LONGEST_GAP = 50_000
_UNREADABLE = (sqlite3.Error, ValueError, LookupError, TypeError, InvalidInput, zlib.error)
_RUN, _SIGHTING = TypeAdapter(runs.RunRow), TypeAdapter(retirement.Sighting)
_LATER_COLUMNS = {
    "occurrences": {"undone": "coalesce(run IN temp.undone_runs, 0)", "form": "''", "outdated": "0"},
    "drawers": {"form": "''"},
    "actions": {"folder": "NULL", "status": "NULL", "piped": "0", "summary": "NULL"},
}
_UNKNOWN_SOURCE = "(not known: its record was damaged)"


def copy(database: Path, to: Path) -> None:
    for suffix in ("", "-wal"):
        if os.path.exists(f"{database}{suffix}"):
            shutil.copy(f"{database}{suffix}", f"{to}{suffix}")


@contextmanager
def opened(database: Path, arrival: Merger) -> Iterator["Salvage"]:
    """Open a copy of a database, since SQLite may write to what it opens."""
    scratch = Path(arrival.store.folder, "salvage.db")
    if database.suffix == ".db":
        copy(database, scratch)
    else:
        backups.unpack(database, scratch)
    try:
        with closing(sqlite3.connect(scratch, isolation_level=None)) as db:
            yield Salvage(db, arrival)
    finally:
        for path in scratch.parent.glob(f"{scratch.name}*"):
            path.unlink()


class Salvage:
    """Reads row by row, so that a bad page costs only what is on it. `is_whole` says that nothing was passed over."""

    def __init__(self, db: Connection, arrival: Merger) -> None:
        self.is_whole = True
        self.replica: str | None = None
        self._db = db
        self._arrival = arrival
        db.row_factory = Row
        with self._trying():
            db.execute("PRAGMA writable_schema = ON")  # Reads a file that is shorter than its header says.
            self.replica = get_meta(db, "replica")

    def take(self, is_later: bool) -> None:
        """Add its contents to the palace. If it `is_later` than the palace, its runs and cursors win."""
        listed = {run.id: run for run in self._from_both_ends("runs", ("id",), _run)}
        self._as_present_format([run.id for run in listed.values() if run.undone])
        refused = self._arrival.tally["refused"]
        self._arrival.take(self._records())
        self.is_whole &= self._arrival.tally["refused"] == refused
        with self._arrival.store.write() as db:
            known = {row["id"] for row in db.execute("SELECT id FROM runs")}
            for run in listed.values():
                if is_later or run.id not in known:
                    runs.restore(db, run)
            self._take_filings(db)
            seen = self._row_by_row("sightings", self._sighting)
            retirement.restore_sightings(db, [one for one in seen if is_later or one.run not in known])
            runs.finish_restoring(db)
            self._take_withheld(db, is_later)

    def take_tokens(self) -> None:
        """Put its tokens in place of the palace's, if all of them can be read."""
        with self._trying():
            issued = self._db.execute("SELECT * FROM tokens").fetchall()
            with self._arrival.store.write() as db:
                tokens.replace_all(db, issued)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE:
            self.is_whole = False

    def _as_present_format(self, undone: list[str]) -> None:
        """Give an older format's tables the columns that they lack. A migration needs every page to be sound."""
        with self._trying():
            self._db.execute("CREATE TEMP TABLE undone_runs (id TEXT PRIMARY KEY)")
            self._db.executemany("INSERT INTO temp.undone_runs (id) VALUES (?)", [[run] for run in undone])
            for table, later in _LATER_COLUMNS.items():
                held = self._columns(table)
                lacking = [f"{value} AS {name}" for name, value in later.items() if name not in held]
                if held and lacking:
                    self._db.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {', '.join(lacking)} FROM main.{table}")

    def _columns(self, table: str) -> list[str]:
        return [row["name"] for row in self._db.execute(f"PRAGMA main.table_info({table})")]

    def _records(self) -> Iterator[Record | Problem]:
        """Yield its records. All are validated, since any may be garbled."""
        db, keys = self._db, dict[int, str]()

        def wing(n: int) -> Record:
            keys[n] = (found := wings.by_id(db, n)).key
            return dump.wing(db, found)

        def drawer(n: int) -> Record:
            found = drawers.by_number(db, [n])[n]
            return dump.drawer(found.id, keys[found.wing], found.text, occurrences.of(db, n))

        def fact(n: int) -> Record:
            row = self._row("facts", n)
            return dump.fact(row, keys[row["wing"]])

        def rule(n: int) -> Record:
            [found] = rules.select(db, "n = ?", [n])
            return dump.rule(found, keys[found.wing])

        def action(n: int) -> Record:
            row = db.execute(f"{dump.ACTIONS} WHERE a.n = ?", [n]).fetchone()
            return dump.action(row, keys[row["wing"]])

        def message(n: int) -> Record:
            [found] = messages.select(db, "m.n = ?", [n])
            return dump.message(found, keys[found.wing])

        def checked(record: Record) -> Record | Problem:
            return records.parse(record.model_dump(warnings=False), "the damaged database")

        for table, read in (("wings", wing), ("drawers", drawer), ("facts", fact)):
            yield from map(checked, self._row_by_row(table, read))
        yield from map(checked, self._if_it_has("rules", rule))
        yield from map(checked, self._from_both_ends("events", ("replica", "seq"), dump.event))
        yield from map(checked, self._if_it_has("actions", action))
        yield from map(checked, self._if_it_has("messages", message))

    def _if_it_has(self, table: str, read: Callable[[int], _Read]) -> Iterator[_Read]:
        with self._trying():
            if not self._columns(table):  # It is of an older format.
                return
        yield from self._row_by_row(table, read)

    def _take_filings(self, db: Connection) -> None:
        """Give each occurrence, action and message the run that filed it, which no record carries."""
        filed: dict[str, dict[tuple[str, int], str]] = defaultdict(dict)
        undone: dict[str, bool] = {}
        for row in self._row_by_row("occurrences", self._filing):
            if row and isinstance(row["run"], str):
                filed[row["id"]][row["source_key"], row["clock"]] = row["run"]
                undone[row["run"]] = undone.get(row["run"], False) or (row["undone"] and not row["outdated"])
        done, spoken = (
            [row for row in self._if_it_has(table, partial(self._row, table)) if isinstance(row["run"], str)]
            for table in ("actions", "messages")
        )
        undone = {row["run"]: bool(row["undone"]) for row in spoken} | undone
        for action in done:
            undone.setdefault(action["run"], action["withdrawn"] == actions.UNDONE)
        for order, (run, is_undone) in enumerate(undone.items()):
            # One that is in no backup, and whose own row is unreadable, is later than all that are known.
            at = times.stamp(times.moment(self._arrival.actor.at) + timedelta(microseconds=order))
            stand_in = runs.RunRow(run, "import", _UNKNOWN_SOURCE, None, at, is_undone, False)
            runs.restore(db, stand_in, is_guess=True)
        for action in done:
            actions.set_run(db, action["key"], action["clock"], action["run"])
        for message in spoken:
            messages.set_run(db, message["key"], message["clock"], message["run"])
        for identity, by_version in filed.items():
            if drawer := drawers.find(db, identity):
                held = dict(
                    db.execute("SELECT source_key, run FROM occurrences WHERE drawer = ?", [drawer.n]).fetchall()
                )
                by_run = defaultdict(list)
                for one in occurrences.of(db, drawer.n):
                    if (filer := by_version.get((one.source_key, one.clock))) and filer != held[one.source_key]:
                        by_run[filer].append(one)
                for filer, said in by_run.items():
                    occurrences.add(db, drawer.n, wings.by_id(db, drawer.wing), said, filer)

    def _filing(self, n: int) -> dict[str, Any] | None:
        row = dict(self._row("occurrences", n))
        return (
            {"undone": False, "outdated": False, **row, "id": self._row("drawers", row["drawer"])["id"]}
            if row["run"]
            else None
        )

    def _sighting(self, n: int) -> retirement.Sighting:
        return _SIGHTING.validate_python(dict(self._row("sightings", n)))

    def _take_withheld(self, db: Connection, is_later: bool) -> None:
        """Keep what says that speech was withheld, or what was said while capture was off would be captured."""
        with self._trying():
            if self._columns("withheld"):
                cursors.withhold(db, list(self._from_both_ends("withheld", ("mark",), lambda row: str(row["mark"]))))
        for row in self._row_by_row("cursors", lambda n: self._row("cursors", n)):
            with self._trying():
                if _is_withheld(row["state"]) and (is_later or not _is_withheld(cursors.find(db, row["path"]))):
                    cursors.save(db, row["path"], row["state"])

    def _row(self, table: str, n: int) -> Row:
        row: Row = self._db.execute(f"SELECT * FROM main.{table} WHERE rowid = ?", [n]).fetchone()
        return row

    def _row_by_row(self, table: str, read: Callable[[int], _Read]) -> Iterator[_Read]:
        n = gap = 0
        try:
            self._db.execute(f"SELECT rowid FROM main.{table} LIMIT 0")
        except _UNREADABLE:  # Without the schema, no row can be read.
            self.is_whole = False
            return
        while gap < _LONGEST_GAP:
            n, gap = n + 1, gap + 1
            with self._trying():
                following = self._db.execute(f"SELECT min(rowid) FROM main.{table} WHERE rowid >= ?", [n]).fetchone()[0]
                if following is None:
                    return
                n, gap = max(n, following), 0
                yield read(n)

    def _from_both_ends(self, table: str, key: tuple[str, ...], read: Callable[[Row], _Read]) -> Iterator[_Read]:
        """Yield the rows of a table that has no row numbers, from each end up to the damage."""
        for direction in ("ASC", "DESC"):
            with self._trying():
                order = ", ".join(f"{column} {direction}" for column in key)
                for row in self._db.execute(f"SELECT * FROM main.{table} ORDER BY {order}"):
                    with self._trying():
                        yield read(row)
                return


def _run(row: Row) -> runs.RunRow:
    return _RUN.validate_python(dict(row))


def _is_withheld(state: str | None) -> bool:
    return isinstance(found := json.loads(state or "{}"), dict) and bool(found.get("withheld"))
