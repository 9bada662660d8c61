"""Erases records from the tables, and notes that the files must be scrubbed."""

import json
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from mempalace_mcp import home
from mempalace_mcp.errors import PalaceBusy, StorageError
from mempalace_mcp.graph import fact_rows
from mempalace_mcp.instructions import block
from mempalace_mcp.store import (
    actions,
    drawers,
    embeddings,
    events,
    locks,
    recalls,
    rules,
    sessions,
    tombstones,
    wings,
)
from mempalace_mcp.store.database import Connection, Store, get_meta, set_meta

DUE, _EMPTIED = tombstones.SCRUB_DUE, "emptied_wings"
expect_scrub = tombstones.expect_scrub


def erase(db: Connection, record_id: str, text_mark: str | None, other: str | None) -> None:
    """Carry out a purge event. The scrub that must follow is noted with it, so that a kill cannot lose it."""
    tombstones.record(db, record_id, text_mark, other)
    if record_id.startswith(rules.PREFIX) and (rule := rules.find(db, record_id)):
        # By this hash, `instructions --write` tells the rule's line from a teammate's.
        tombstones.add(db, [tombstones.rule_mark(block.line(rule))])
    if sum(table.erase(db, record_id) for table in (drawers, fact_rows, rules)) + events.erase_notes(db, record_id):
        expect_scrub(db)


def expect_drop(db: Connection, wing: int) -> None:
    """Have the next scrub drop a wing that has lost its last action, if it is still empty then."""
    set_meta(db, _EMPTIED, json.dumps(sorted({wing, *json.loads(get_meta(db, _EMPTIED) or "[]")})))


def is_due(db: Connection) -> bool:
    return get_meta(db, DUE) is not None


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
            for key in sessions.erase_in(db, wing):
                recalls.forget_session(db, key)
            wings.erase(db, wing)
        except sqlite3.IntegrityError:  # Something still uses it, such as a session that also filed elsewhere.
            db.execute("ROLLBACK TO wing")
        db.execute("RELEASE wing")
