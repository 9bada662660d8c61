"""Drains the spool and the job table. The worker does it, or any process that has no worker."""

import json
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from mempalace_mcp import clients, home
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import ConfigError, PalaceBusy, PalaceError
from mempalace_mcp.memory import judge
from mempalace_mcp.progress import unwatched
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.store import jobs, locks, reindexing, spool
from mempalace_mcp.store.database import PalaceUnwritable, Store
from mempalace_mcp.store.jobs import Job
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.vectors import profiles
from mempalace_mcp.vectors.protocol import Vectors
from mempalace_mcp.worker import chores

if TYPE_CHECKING:
    from mempalace_mcp.staleness.recorder import Recorder

log = logging.getLogger(__name__)

# A handler returns None when it is done, or the seconds after which it wants to run again.
Handler = Callable[[Job], float | None]


class Tasks:
    def __init__(self, store: Store, settings: SettingsFile, vectors: Callable[[], Vectors]) -> None:
        self._store = store
        self._settings = settings
        # Set whenever the end of a session is captured.
        self.session_ended = threading.Event()
        self._handlers: dict[str, Handler] = {
            "capture": self._capture,
            "cite": lambda job: self._recorder.run_job(settings(), job),
            "link": self._link,
            "reindex": lambda job: _reindex(store, job.key),
            "upgrade": self._upgrade,
            "sync": lambda job: chores.sync_job(store, settings()),
            "review": lambda job: judge.review(
                store, settings().judge, vectors(), job.key, profiles.of(settings().embedding)
            ),
            "judge": lambda job: judge.run_job(store, settings().judge, job),
        }

    def step(self, priority: int = jobs.URGENT) -> bool:
        """Run one job that is due. False if there was none, or another process is running them."""
        if not self.due(priority):
            return False
        lock = FileLock(os.path.join(self._store.folder, f"{priority}-{home.JOBS_LOCK}"), mode=0o600)
        try:
            with lock.acquire(timeout=0):
                if priority == jobs.URGENT:  # Under one lock only, or two loops race for a pointer.
                    self._take_spool()
                with self._store.read() as db:
                    job = jobs.due(db, priority)
                if job:
                    self._run(job)
                return True
        except Timeout:
            return False

    def due(self, priority: int = jobs.URGENT) -> bool:
        if priority == jobs.URGENT and spool.waiting(self._store.folder):
            return True
        with self._store.read() as db:
            resting = priority == jobs.BACKGROUND and judge.is_resting(db, self._settings().judge)
            return not resting and jobs.due(db, priority) is not None

    # Every server asks what is due, and few ever run a job, so the handlers load their code when they are called.
    @cached_property
    def _recorder(self) -> "Recorder":
        from mempalace_mcp.staleness.recorder import Recorder

        return Recorder(self._store)

    def _link(self, job: Job) -> None:
        from mempalace_mcp.ingest import pointers

        pointers.link_job(self._store, self._settings(), job.payload["folder"])

    def _upgrade(self, job: Job) -> None:
        from mempalace_mcp.upkeep import upgrade

        upgrade.run_job(self._store, self._settings(), job)

    def _capture(self, job: Job) -> float | None:
        from mempalace_mcp.ingest import pointers

        if job.payload.get("event") == clients.END:
            self.session_ended.set()
        return pointers.run_job(self._store, self._settings(), cast("spool.Pointer", job.payload))

    def _take_spool(self) -> None:
        paths = spool.waiting(self._store.folder)
        if not paths:
            return
        with self._store.write() as db:
            for path in paths:
                try:
                    pointer = json.loads(Path(path).read_bytes())
                    key = json.dumps([pointer["transcript"], pointer["event"]])
                except (OSError, ValueError, KeyError, TypeError):
                    spool.report_failure(self._store.folder, "it left a pointer that could not be read.")
                else:
                    jobs.enqueue(db, "capture", key, pointer, jobs.URGENT)
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)
        with suppress(ConfigError):
            recall_log.write_or_spool(self._store, self._settings().metrics.keep_recalls)

    def _run(self, job: Job) -> None:
        self._settings()  # Broken settings are no fault of the job's.
        with self._store.write() as db:
            jobs.begin(db, job)
        error = None
        try:
            delay = self._handlers[job.kind](job)
        except (PalaceBusy, PalaceUnwritable, ConfigError):
            delay = 1.0  # No fault of the job's.
        except Exception as failure:
            expected = isinstance(failure, PalaceError)
            if not expected:
                log.exception("A %s job failed", job.kind)
            error = redact(str(failure) if expected else repr(failure)).text[:500]
            delay = (0.25 if job.kind == "capture" else 30.0) * 3**job.attempts
        with self._store.write() as db:
            if delay is None:
                jobs.finish(db, job)
            else:
                jobs.put_off(db, job, delay, error)


def _reindex(store: Store, name: str) -> None:
    with locks.held(store, home.UPKEEP_LOCK, wait=0):
        reindexing.rebuild(store, unwatched, [name])
