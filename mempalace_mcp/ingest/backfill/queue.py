"""Files past conversations from a queue of jobs, one for each, so that a kill costs one conversation's time at most."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mempalace_mcp.context import Context
from mempalace_mcp.errors import NotFound
from mempalace_mcp.ingest import conversations, cursors
from mempalace_mcp.ingest.backfill import survey
from mempalace_mcp.ingest.backfill.state import KIND
from mempalace_mcp.ingest.backfill.survey import Conversation, Survey
from mempalace_mcp.ingest.runs import ActiveRun, FinishedRun, Mined
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers import source
from mempalace_mcp.store import jobs
from mempalace_mcp.store.database import Connection


def fill(context: Context, found: Survey, ordered: Sequence[Conversation]) -> str:
    """Queue the conversations, and then the rest of each client's folder. Returns the run's id."""
    run = ActiveRun(context, survey.MODE, survey.SOURCE)
    work: list[dict[str, object]] = []
    # An export holds many conversations, and is read once.
    queued: set[Path] = set()
    for one in ordered:
        if paths := [path for path in dict.fromkeys(one.paths) if path not in queued]:
            queued.update(paths)
            folder = one.project and one.project.folder  # By this, a purge of the wing finds the job.
            work.append({"root": str(one.root), "paths": list(map(str, paths)), "folder": folder})
    # Its paths are found again when its turn comes, since they may name a project that is off.
    work += ({"root": str(root), "paths": [], "closes": True} for root in found.rest)
    with run.write(flush=True) as db:
        _drop(db, list(found.rest))
        total = sum(not one.get("closes") for one in (*work, *(job.payload for job in jobs.of_kind(db, KIND, None))))
        for payload in work:
            jobs.enqueue(db, KIND, os.urandom(8).hex(), payload | {"run": run.id, "total": total}, jobs.BACKFILLING)
    return run.id


def file_now(context: Context, roots: Sequence[Path], progress: Progress) -> dict[str, Mined]:
    """File all that the clients' folders hold, as one run, in place of whatever was queued for them."""
    run, tallies = ActiveRun(context, survey.MODE, survey.SOURCE), {}
    cursors.catch_up_on_withheld(context.store)
    with context.write() as db:
        _drop(db, [root.resolve() for root in roots])
    for root in roots:
        (miner := survey.miner(context, root.resolve(), run, progress)).mine()
        tallies[str(root)] = miner.tally
    finished = run.finish()
    return {root: tally.result(conversations.MODE, False, finished) for root, tally in tallies.items()}


class Filer:
    """Runs the queued jobs, with one miner for each run and folder."""

    def __init__(self, context: Context) -> None:
        self._context, self._store = context, context.store
        self._miners: dict[tuple[str, str], conversations.Backfill] = {}
        cursors.catch_up_on_withheld(self._store)

    def run_job(self, job: jobs.Job) -> None:
        run, root = FinishedRun(self._store, job.payload["run"]), job.payload["root"]
        if (run.id, root) not in self._miners:
            self._miners[run.id, root] = survey.miner(self._context, Path(root), run)
        miner = self._miners[run.id, root]
        # The client may have deleted a transcript meanwhile.
        miner.mine_paths([Path(path) for path in job.payload["paths"] if source.exists(Path(path))])
        if job.payload.get("closes"):
            miner.mine_paths([one for rest in survey.take(self._context, [Path(root)]).rest.values() for one in rest])
            miner.close()
        with self._store.read() as db:
            is_last = jobs.waiting_of_kind(db, KIND) <= 1
        if is_last:
            with suppress(NotFound):
                run.finish()
        while miner.tally.failed:
            with self._store.write() as db:
                jobs.note_problem(db, miner.tally.failed.popitem()[1])


def _drop(db: Connection, roots: Sequence[Path]) -> None:
    for root in roots:
        jobs.cancel(db, jobs.BACKFILLING, "root", str(root))
