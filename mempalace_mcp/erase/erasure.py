"""Erases text: first from the tables, and then from every file that may still hold it."""

import json
import os
import secrets
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import home
from mempalace_mcp.config import Backup
from mempalace_mcp.erase import words
from mempalace_mcp.errors import PalaceBusy, StorageError
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.store import (
    actions,
    backups,
    drawers,
    embeddings,
    events,
    facts,
    jobs,
    locks,
    messages,
    recalls,
    reindexing,
    sessions,
    spool,
    tombstones,
    wings,
)
from mempalace_mcp.store.database import Connection, Store, clear_meta, get_meta, set_meta

_DUE, _EMPTIED = "scrub_due", "emptied_wings"


def erase(db: Connection, record_id: str, text_mark: str | None, other: str | None) -> None:
    """Carry out a purge event. The scrub that must follow is noted with it, so that a kill cannot lose it."""
    tombstones.record(db, record_id, text_mark, other)
    if drawers.erase(db, record_id) + facts.erase(db, record_id) + events.erase_notes(db, record_id):
        expect_scrub(db)


def expect_scrub(db: Connection) -> None:
    set_meta(db, _DUE, secrets.token_hex(8))


def expect_drop(db: Connection, wing: int) -> None:
    """Have the next scrub drop a wing that has lost its last action, if it is still empty then."""
    set_meta(db, _EMPTIED, json.dumps(sorted({wing, *json.loads(get_meta(db, _EMPTIED) or "[]")})))


def is_due(db: Connection) -> bool:
    return get_meta(db, _DUE) is not None


def scrub(store: Store, settings: Backup, progress: Progress = unwatched, wait: float = locks.PATIENCE) -> None:
    """Clear erased text out of every file, if any was erased since the last scrub."""
    with store.read() as db:
        if not is_due(db):
            return
    with locks.held(store, home.SYNC_LOCK, wait), locks.held(store, home.UPKEEP_LOCK, wait):
        with store.read() as db:
            if (reason := get_meta(db, _DUE)) is None:
                return
        words.cut_echoes(store)
        with store.write() as db:
            messages.erase_unused_sources(db)
            recalls.erase_queries(db)
            jobs.erase_errors(db)
            embeddings.revive(db)
            drop_empty_places(db)
        reindexing.rebuild(store, progress)
        drop_vector_index(store)
        had_backups = bool(backups.listed(store))
        remove(Path(store.folder, home.SYNC_COPY))
        _remove_backups(store)
        spool.clear_failure(store.folder)
        with suppress(FileNotFoundError):
            os.truncate(os.path.join(store.folder, home.WORKER_LOG), 0)
        store.compact()
        with store.write() as db:
            clear_meta(db, _DUE, reason)
        if had_backups:
            backups.take(store, settings.keep)


def drop_vector_index(store: Store) -> None:
    """Throw the vector index away. A running worker sees the new epoch, and replaces the index itself."""
    with store.write() as db:
        embeddings.renew_epoch(db)
    with suppress(PalaceBusy), locks.held(store, home.WORKER_LOCK, wait=0):
        remove(Path(store.folder, home.INDEX))


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if folder.exists():  # Windows does not delete git's read-only files.
            for path in folder.rglob("*"):
                path.chmod(0o700)
            shutil.rmtree(folder)
    except OSError as error:
        raise StorageError(f"Cannot remove {error.filename}: {error.strerror}. Remove it, and try again.") from error


def drop_empty_places(db: Connection, *empty_wings: int) -> None:
    """Delete emptied rooms and wings, whose names can be as telling as what was in them."""
    drawers.recount(db)
    emptied = {*wings.drop_empty_rooms(db), *empty_wings, *json.loads(get_meta(db, _EMPTIED) or "[]")}
    set_meta(db, _EMPTIED, None)
    # Deleting a session would take its actions with it.
    for wing in (one for one in emptied if not actions.any_in(db, one)):
        db.execute("SAVEPOINT wing")
        try:
            sessions.erase_in(db, wing)
            wings.erase(db, wing)
        except sqlite3.IntegrityError:  # Something still uses it, such as a session that also filed elsewhere.
            db.execute("ROLLBACK TO wing")
        db.execute("RELEASE wing")


def _remove_backups(store: Store) -> None:
    """Remove all but those of a lost database. They may be its only copy, and a restore purges them again."""
    for path in backups.folder_of(store).glob("*"):
        if path.is_dir():
            remove(path)
        elif not path.name.startswith(home.LOST_BACKUP):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise StorageError(f"Cannot remove {path}: {error.strerror}. Remove it, and try again.") from error
