"""Says how the queue of past conversations stands, and where each client's past ends. It loads no reader."""

import json
from typing import NamedTuple

from mempalace_mcp import clients, models
from mempalace_mcp.store import jobs
from mempalace_mcp.store.database import Connection, get_meta, set_meta

KIND = "backfill"


def progress(db: Connection) -> models.Backfilling | None:
    """Say how far the queue has got, or return None if it is empty."""
    if not (waiting := jobs.of_kind(db, KIND, None)):
        return None
    total, left = max(job.payload["total"] for job in waiting), sum(not job.payload.get("closes") for job in waiting)
    return models.Backfilling(max(0, total - left), total, waiting[0].payload["run"])


class Wired(NamedTuple):
    """Says since when a client's hooks have been ours, where its transcripts are, and whether `install` did that."""

    since: str
    history: str
    by_install: bool


def of(db: Connection, client: str) -> Wired | None:
    saved = get_meta(db, f"wired:{client}")
    return Wired(*json.loads(saved)) if saved else None


def wire(db: Connection, client: str, at: str, by_install: bool) -> None:
    since = known.since if (known := of(db, client)) else at
    set_meta(db, f"wired:{client}", json.dumps(Wired(since, clients.CLIENTS[client].history_path(), by_install)))
    set_unheard(db, client, None)


def unwire(db: Connection, client: str) -> None:
    set_meta(db, f"wired:{client}", None)


def unheard(db: Connection, client: str) -> tuple[int, str]:
    """Count the sessions since the client's last hook that only catching up found, and give its version then."""
    count, version = json.loads(get_meta(db, f"unheard:{client}") or '[0, ""]')
    return count, version


def set_unheard(db: Connection, client: str, found: tuple[int, str] | None) -> None:
    set_meta(db, f"unheard:{client}", found and json.dumps(found))
