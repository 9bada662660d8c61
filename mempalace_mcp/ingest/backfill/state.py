"""Says how the queue of past conversations stands. It loads no reader, since every server asks."""

from mempalace_mcp import models
from mempalace_mcp.store import jobs
from mempalace_mcp.store.database import Connection

KIND = "backfill"


def progress(db: Connection) -> models.Backfilling | None:
    """Say how far the queue has got, or return None if it is empty."""
    if not (waiting := jobs.of_kind(db, KIND, None)):
        return None
    total, left = max(job.payload["total"] for job in waiting), sum(not job.payload.get("closes") for job in waiting)
    return models.Backfilling(max(0, total - left), total, waiting[0].payload["run"])
