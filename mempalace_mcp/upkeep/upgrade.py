"""Finishes what a migration began, in the background and in short transactions."""

import os
from pathlib import Path

from mempalace_mcp import home
from mempalace_mcp.config import Settings
from mempalace_mcp.erase import traces
from mempalace_mcp.ingest import conversations, cursors, joining, runs
from mempalace_mcp.memory import trust
from mempalace_mcp.progress import unwatched
from mempalace_mcp.readers import source
from mempalace_mcp.store import jobs, locks, occurrences, reindexing, tombstones
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import validate
from mempalace_mcp.upkeep import rereading


def run_job(store: Store, settings: Settings, job: jobs.Job) -> None:
    """Run the migration's job, or one of those that it queues. Each can be done again, so a kill costs only time."""
    cursors.catch_up_on_withheld(store)
    if transcript := job.payload.get("transcript"):
        rereading.read_again(store, settings, Path(transcript))
        return
    if job.key == "2":
        with store.write() as db:  # Other machines may hold their messages and their work.
            marks = [tombstones.session_mark(key) for key in job.payload.get("sessions", [])]
            traces.purge_marks(db, Actor(None, job.payload.get("purged_at", "")), marks)
        _catch_up(store)
        return
    with store.read() as db:
        paths = _transcripts(db)
    for some in runs.batches(paths):
        with store.write() as db:
            for path in some:
                jobs.enqueue(db, job.kind, path, {"transcript": path}, jobs.UPGRADING)


def _transcripts(db: Connection) -> list[str]:
    """List the transcripts that are still on disk, oldest first, so that a fork follows the session that it copies."""
    filed = db.execute(
        "SELECT o.source_file FROM occurrences o JOIN sessions s ON s.id = o.session"
        " WHERE o.kind IN ('conversation', 'extracted') GROUP BY 1 ORDER BY min(o.recorded_at)"
    )
    paths = [row[0] for row in filed]
    # No drawer names the transcript of a session that was purged or is all in its fork.
    paths += (row[0] for row in db.execute("SELECT path FROM cursors"))
    for (mined,) in db.execute("SELECT DISTINCT source FROM runs WHERE mode = ?", [conversations.MODE]):
        paths += [mined, *(validate.storable(str(one)) for one in Path(mined).rglob("*.json*"))]
    found = [Path(path) for path in dict.fromkeys(paths) if path and os.path.isabs(path)]
    return [str(path) for path in found if not path.is_dir() and source.exists(path)]


def _catch_up(store: Store) -> None:
    """Apply what release 1.0 only passed on, and rebuild the keyword indexes."""
    with store.write() as db:
        joining.apply_all(db)
        trust.catch_up(db)
        undone = [row[0] for row in db.execute("SELECT DISTINCT drawer FROM occurrences WHERE undone")]
    for batch in runs.batches(undone):
        with store.write() as db:
            for drawer in batch:
                if db.execute("SELECT 1 FROM drawers WHERE n = ?", [drawer]).fetchone():
                    occurrences.derive(db, drawer)
    with locks.held(store, home.UPKEEP_LOCK, wait=0):
        reindexing.rebuild(store, unwatched)
