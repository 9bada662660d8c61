"""Files past conversations from a queue of jobs, one for each, so that a kill costs one conversation's time at most."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mempalace_mcp.context import Context
from mempalace_mcp.errors import ConfigError, NotFound, PalaceBusy, PalaceError
from mempalace_mcp.ingest import conversations, cursors
from mempalace_mcp.ingest.backfill import survey
from mempalace_mcp.ingest.backfill.state import KIND, due
from mempalace_mcp.ingest.backfill.survey import Conversation, Survey
from mempalace_mcp.ingest.runs import ActiveRun, FinishedRun, Mined
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers import source
from mempalace_mcp.store import jobs, spool
from mempalace_mcp.store.database import Connection, PalaceUnwritable
from mempalace_mcp.text.secrets import redact

_RETRY, _CAPTURE_PATIENCE = 5.0, 5.0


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
    work += ({"root": str(root), "paths": list(map(str, rest)), "closes": True} for root, rest in found.rest.items())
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


class Runner:
    """Takes the jobs in order. Its process must have claimed the queue."""

    def __init__(self, context: Context) -> None:
        self._context, self._store = context, context.store
        self._miners: dict[tuple[str, str], conversations.Backfill] = {}
        cursors.catch_up_on_withheld(self._store)

    def step(self) -> bool:
        """Run the next job. Returns False if none is due."""
        self._let_captures_pass()
        with self._store.write(flush=False) as db:
            if (job := due(db)) is None:
                return False
            jobs.begin(db, job)
        try:
            self._run(job)
        except Exception as failure:
            cause = redact(str(failure) if isinstance(failure, PalaceError) else repr(failure)).text[:500]
            is_blameless = isinstance(failure, PalaceBusy | PalaceUnwritable | ConfigError)
            with self._store.write() as db:  # After an undo the job has gone, and this does nothing.
                jobs.put_off(db, job, 0 if is_blameless else _RETRY, None if is_blameless else cause)
            if is_blameless:
                raise
        return True

    def _run(self, job: jobs.Job) -> None:
        run, root = FinishedRun(self._store, job.payload["run"]), job.payload["root"]
        if (run.id, root) not in self._miners:
            self._miners[run.id, root] = survey.miner(self._context, Path(root), run)
        miner = self._miners[run.id, root]
        # The client may have deleted a transcript meanwhile.
        miner.mine_paths([Path(path) for path in job.payload["paths"] if source.exists(Path(path))])
        if job.payload.get("closes"):
            miner.close()
        with self._store.read() as db:
            is_last = jobs.waiting(db, jobs.BACKFILLING) <= 1
        if is_last:
            with suppress(NotFound):
                run.finish()
        with self._store.write(flush=is_last) as db:
            for problem in miner.tally.failed.values():
                jobs.note_problem(db, problem)
            jobs.finish(db, job)
        miner.tally.failed.clear()

    def _let_captures_pass(self) -> None:
        deadline = time.monotonic() + _CAPTURE_PATIENCE
        while time.monotonic() < deadline:
            with self._store.read() as db:
                if not (spool.waiting(self._store.folder) or jobs.due(db, jobs.URGENT)):
                    return
            time.sleep(0.05)


def _drop(db: Connection, roots: Sequence[Path]) -> None:
    for root in roots:
        jobs.cancel(db, jobs.BACKFILLING, "root", str(root))
