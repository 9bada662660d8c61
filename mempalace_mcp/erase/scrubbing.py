"""Clears erased text out of every place that can hold it: derived rows, indexes, logs, free pages and backups."""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import home
from mempalace_mcp.commits import withholding
from mempalace_mcp.config import Backup
from mempalace_mcp.erase import erasure, quotations, traces, words
from mempalace_mcp.errors import StorageError
from mempalace_mcp.ingest import runs
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.store import (
    backups,
    drawers,
    embeddings,
    jobs,
    locks,
    messages,
    recalls,
    reindexing,
    spool,
    tombstones,
    wings,
)
from mempalace_mcp.store.database import Connection, Store, clear_meta, get_meta
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import times


def scrub(store: Store, settings: Backup, progress: Progress = unwatched, wait: float = locks.PATIENCE) -> list[Path]:
    """Scrub, if anything was erased since the last time. Returns the lost backups that are too damaged for it."""
    with store.read() as db:
        if not erasure.is_due(db):
            return []
    with locks.held(store, home.SYNC_LOCK, wait), locks.held(store, home.UPKEEP_LOCK, wait):
        _purge_orphans(store)
        with store.read() as db:
            if (reason := get_meta(db, erasure.DUE)) is None:
                return []
        _clear_tables(store, progress)
        erasure.drop_vector_index(store)
        had_backups = bool(backups.listed(store))
        erasure.remove(Path(store.folder, home.SYNC_COPY))
        _remove_backups(store)
        damaged = [one for one in backups.lost(store) if not _purge_from(one, store)]
        spool.clear_failure(store.folder)
        with suppress(FileNotFoundError):
            os.truncate(os.path.join(store.folder, home.WORKER_LOG), 0)
        store.compact()
        with store.write() as db:
            clear_meta(db, erasure.DUE, reason)
        if had_backups:
            backups.take(store, settings.keep)
    return damaged


def _purge_orphans(store: Store) -> None:
    with store.write() as db:
        for rule in quotations.orphans(db):
            traces.purge(db, Actor(None, times.stamp(times.now())), rule, None)


def _clear_tables(store: Store, progress: Progress) -> None:
    words.cut_echoes(store)
    with store.write() as db:
        withholding.apply(db)
        messages.erase_unused_sources(db)
        runs.erase_empty(db)
        recalls.erase_queries(db)
        jobs.erase_errors(db)
        embeddings.revive(db)
        erasure.drop_empty_places(db)
    reindexing.rebuild(store, progress)


def _remove_backups(store: Store) -> None:
    """Remove all but those of a lost database, which may be its only copy."""
    for path in backups.folder_of(store).glob("*"):
        if path.is_dir():
            erasure.remove(path)
        elif not path.name.startswith(home.LOST_BACKUP):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise StorageError(f"Cannot remove {path}: {error.strerror}. Remove it, and try again.") from error


def _purge_from(backup: Path, store: Store) -> bool:
    """Carry the palace's purges out in the backup of a lost one, and keep the rest of it. Returns False if damaged."""
    lost = Store(str(backups.fresh_draft(store)))
    try:
        try:
            if not backups.unpack(backup, lost.path) or backups.first_flaw(lost):
                return False
        except (StorageError, sqlite3.Error, UnicodeDecodeError):
            return False
        with store.read() as ours, lost.write() as db:
            _repeat_purges(ours, db)
            jobs.erase_captures(db)  # They name their sessions, and catching up makes them needless.
        _purge_orphans(lost)
        _clear_tables(lost, unwatched)
        backups.replace(backup, lost)
        return True
    finally:
        lost.close()
        shutil.rmtree(lost.folder, ignore_errors=True)


def _repeat_purges(ours: Connection, db: Connection) -> None:
    actor = Actor(None, times.stamp(times.now()))
    for wing in wings.every(db):
        if tombstones.holds_any(ours, map(tombstones.wing_mark, [wing.name, *wings.keys(db, wing)])):
            traces.purge_marks(db, actor, traces.marks_of_wing(db, wing.id))
            for identity in traces.records_in(db, wing.id):
                traces.purge(db, actor, identity, None, tombstones.WITH_ITS_WING)
            traces.forget_wing(db, wing.id, wholly=True)
            erasure.expect_drop(db, wing.id)
    # Its wings may have had other keys, and then the same text has another id.
    for drawer in drawers.select(db, "1"):
        if tombstones.holds(ours, tombstones.text_mark(drawer.text)):
            traces.purge(db, actor, drawer.id, drawer.text)
    for event in ours.execute("SELECT target, value, other, at FROM events WHERE kind = 'purge' ORDER BY clock"):
        traces.erase(db, actor, *event)
