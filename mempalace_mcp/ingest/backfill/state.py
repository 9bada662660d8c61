"""Says how the queue of past conversations stands. It loads no reader, since every server asks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from mempalace_mcp import home, models
from mempalace_mcp.store import jobs
from mempalace_mcp.store.database import Connection

KIND = "backfill"


def due(db: Connection) -> jobs.Job | None:
    """Return the next job. An upgrade goes first, since it works out what release 1.0 has filed or purged."""
    return None if jobs.waiting(db, jobs.UPGRADING) else jobs.due(db, jobs.BACKFILLING)


def progress(db: Connection) -> models.Backfilling | None:
    """Say how far the queue has got, or return None if it is empty."""
    if not (waiting := jobs.of_kind(db, KIND, None)):
        return None
    total, left = max(job.payload["total"] for job in waiting), sum(not job.payload.get("closes") for job in waiting)
    return models.Backfilling(max(0, total - left), total, waiting[0].payload["run"])


@contextmanager
def claimed(folder: str) -> Iterator[bool]:
    """Keep other processes from the queue. It yields False if one has it already."""
    lock = FileLock(os.path.join(folder, f"{jobs.BACKFILLING}-{home.JOBS_LOCK}"), mode=0o600)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()
