"""Recording what a memory cites, as the code then stood."""

from mempalace_mcp.config import Settings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.drawers import Stored
from mempalace_mcp.store.events import Act
from mempalace_mcp.store.jobs import Job
from mempalace_mcp.store.projects import Project


def expect(db: Connection, drawer: Stored, project: Project | None, run: str | None, act: Act | None = None) -> None:
    """Called in the transaction that files a memory."""


def run_job(store: Store, settings: Settings, job: Job) -> float | None:
    return None
