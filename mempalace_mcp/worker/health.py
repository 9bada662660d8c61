"""Says what is keeping queued work from being done, in words for `status` and `doctor`."""

from mempalace_mcp import clients, projects
from mempalace_mcp.config import Settings
from mempalace_mcp.ingest.backfill import state as wiring
from mempalace_mcp.projects import Project
from mempalace_mcp.store import backups, embeddings, jobs, spool
from mempalace_mcp.store.database import Store
from mempalace_mcp.sync import api as sync_api

_JOBS_SHOWN = 5


def problems(store: Store, project: Project) -> list[str]:
    found = [spool.last_failure(store.folder), projects.refusal(project), *backups.problems(store)]
    if not store.writable:
        found.append(f"The palace at {store.folder} is read-only, so nothing is captured. Make it writable.")
    elif spool.waiting(store.folder) and not store.is_free():
        found.append("Another process has the database locked. Captures wait until it lets go.")
    with store.read() as db:
        failing = list(dict.fromkeys(map(_describe, jobs.failing(db))))
        count, example = embeddings.failures(db)
        found += [sync_api.last_error(db), *jobs.problems(db)]
    found += failing[:_JOBS_SHOWN]
    if len(failing) > _JOBS_SHOWN:
        found.append(f"{len(failing) - _JOBS_SHOWN} more jobs are failing.")
    if count:
        found.append(f"{count} passages could not be embedded, and match by keyword only: {example}")
    return [problem for problem in found if problem]


def missed(store: Store, settings: Settings) -> tuple[int, dict[str, str]]:
    """Count the transcripts that were not read to their end, and say by client what is overdue or unreadable."""
    with store.read() as db:
        if not any(wiring.of(db, name) for name in clients.HOOKED):
            return 0, {}
    from mempalace_mcp.ingest.backfill.missed import look  # It loads the readers.

    found = look(store, settings)
    return found.behind, found.problems


def _describe(job: jobs.Job) -> str:
    state = "was set aside" if job.attempts >= jobs.MAX_ATTEMPTS else "will be tried again"
    return f"A {job.kind} job failed and {state}: {job.error or 'its process kept dying.'}"
