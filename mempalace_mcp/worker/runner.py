"""Runs every queued job, by priority. The worker does it, or any process that has no worker."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from mempalace_mcp import clients, home
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.context import Context
from mempalace_mcp.erase import erasure
from mempalace_mcp.errors import ConfigError, PalaceBusy, PalaceError, SyncError
from mempalace_mcp.memory import judge, novelty_tags
from mempalace_mcp.progress import unwatched
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.store import backups, derivation, embeddings, jobs, locks, reindexing, spool
from mempalace_mcp.store.database import PalaceUnwritable, Store
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.jobs import Job
from mempalace_mcp.sync import api as sync_api
from mempalace_mcp.text import times
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.vectors import profiles
from mempalace_mcp.vectors.protocol import Vectors

if TYPE_CHECKING:
    from mempalace_mcp.ingest.backfill.queue import Filer
    from mempalace_mcp.staleness.recorder import Recorder

log = logging.getLogger(__name__)

# A handler returns None when it is done, or the seconds after which it wants to run again.
Handler = Callable[[Job], float | None]
# The seconds for which a job is put off when the palace is busy or full, or its settings are broken.
BLAMELESS_DELAY = 1.0
_BACKUP_RETRY = 600.0


class Runner:
    """Runs jobs one at a time. Each priority has its own lock, so that a slow job holds up no other priority."""

    def __init__(self, store: Store, settings: SettingsFile, vectors: Callable[[], Vectors] | None = None) -> None:
        self._store, self._settings, self._vectors = store, settings, vectors
        # Set whenever the end of a session is captured.
        self.session_ended = threading.Event()
        self._next_backup = 0.0
        self._handlers: dict[str, Handler] = {
            "capture": self._capture,
            "cite": lambda job: self._recorder.run_job(settings(), job),
            "link": self._link,
            "commits": self._read_commits,
            "private": self._cut_private,
            "reindex": self._reindex,
            "upgrade": self._upgrade,
            derivation.JOB: self._derive,
            "backfill": lambda job: self._filer.run_job(job),
            "sync": self._sync,
            "review": self._review,
            "judge": lambda job: judge.run_job(store, settings().judge, job),
        }

    def step(self, priority: int = jobs.URGENT) -> bool:
        """Run one job that is due. Returns False if there was none, or another process is running them."""
        if not self.due(priority):
            return False
        with self.claimed(priority) as is_ours:
            if is_ours:
                if priority == jobs.URGENT:
                    self._take_spool()
                with self._store.read() as db:
                    job = jobs.due(db, priority)
                if job:
                    self._run(job)
            return is_ours

    def due(self, priority: int = jobs.URGENT) -> bool:
        if priority == jobs.URGENT and spool.waiting(self._store.folder):
            return True
        with self._store.read() as db:
            resting = priority == jobs.BACKGROUND and judge.is_resting(db, self._settings().judge)
            is_behind = priority in jobs.BULK and any(jobs.waiting(db, one) for one in jobs.BULK if one < priority)
            return not (resting or is_behind) and jobs.due(db, priority) is not None

    @contextmanager
    def claimed(self, priority: int) -> Iterator[bool]:
        """Keep other processes and threads from a priority's jobs. It yields False if one has them already."""
        lock = FileLock(os.path.join(self._store.folder, f"{priority}-{home.JOBS_LOCK}"), mode=0o600, is_singleton=True)
        with suppress(Timeout):
            lock.acquire(timeout=0)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def keep_house(self) -> None:
        """Do what nobody queues: catch up with new rules, schedule a sync, tag novelty, finish a purge and back up."""
        store, settings = self._store, self._settings()
        derivation.expect(store)
        with store.read() as db:
            # The wait runs from the first write, not the last, or a long day's work would never be sent.
            syncs = settings.sync.url and settings.sync.after_capture and not jobs.waiting(db, jobs.SYNCING)
            syncs, is_quiet = syncs and sync_api.has_changed(db), not embeddings.waiting(db, True, 1)
        if syncs:
            with store.write() as db:
                jobs.enqueue(db, "sync", "", {}, jobs.SYNCING, settings.sync.debounce_seconds)
        if is_quiet:
            with suppress(PalaceError):  # Without the tags, an export is only slower.
                novelty_tags.save_some(store)
        if time.monotonic() < self._next_backup:
            return
        try:
            with suppress(PalaceBusy):  # Whoever has the lock is doing the same.
                with store.read() as db:
                    is_erased = erasure.is_due(db)
                if is_erased:
                    from mempalace_mcp.erase import scrubbing  # It loads the readers.

                    scrubbing.scrub(store, settings.backup, wait=0)
                if backups.is_due(store, settings.backup):
                    backups.take(store, settings.backup.keep, wait=0)
        except PalaceError as error:
            self._next_backup = time.monotonic() + _BACKUP_RETRY
            backups.note_failure(store, f"The automatic backup failed: {error}")
        else:
            backups.note_failure(store, None)

    def _run(self, job: Job) -> None:
        self._settings()  # Raises for broken settings before the attempt is counted.
        with self._store.write(flush=False) as db:
            jobs.begin(db, job)
        error = None
        try:
            delay = self._handlers[job.kind](job)
        except (PalaceBusy, PalaceUnwritable, ConfigError):
            delay = BLAMELESS_DELAY
        except Exception as failure:
            expected = isinstance(failure, PalaceError)
            if not expected:
                log.exception("A %s job failed", job.kind)
            error = redact(str(failure) if expected else repr(failure)).text[:500]
            delay = (0.25 if job.kind in ("capture", "backfill") else 30.0) * 3**job.attempts
        with self._store.write() as db:
            if delay is None:
                jobs.finish(db, job)
            else:
                jobs.put_off(db, job, delay, error)

    def _take_spool(self) -> None:
        waiting = spool.waiting(self._store.folder)
        # What follows a reserved place waits, since the gate may be marking what it must leave out.
        if not (paths := list(takewhile(lambda path: not spool.is_reserved(path), waiting))):
            time.sleep(0.02 * bool(waiting))
            return
        with self._store.write() as db:
            for path in paths:
                try:
                    pointer = json.loads(Path(path).read_bytes())
                    key = spool.job_key(pointer)
                except (OSError, ValueError, KeyError, TypeError):
                    spool.report_failure(self._store.folder, "it left a pointer that could not be read.")
                else:
                    jobs.enqueue(db, "capture", key, pointer, jobs.URGENT)
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(path)
        with suppress(ConfigError):
            recall_log.write_or_spool(self._store, self._settings().metrics.keep_recalls)

    # Every server asks what is due, and few ever run a job, so the handlers load their code when they are called.
    @cached_property
    def _recorder(self) -> "Recorder":
        from mempalace_mcp.staleness.recorder import Recorder

        return Recorder(self._store)

    @cached_property
    def _filer(self) -> "Filer":
        from mempalace_mcp.ingest.backfill.queue import Filer

        # The worker looks for new passages twice a second, so it need not be woken.
        return Filer(Context(self._store, self._settings, os.path.abspath(os.sep), times.now, "human", lambda: None))

    def _link(self, job: Job) -> None:
        from mempalace_mcp.ingest import pointers

        pointers.link_job(self._store, self._settings(), job.payload["folder"])

    def _read_commits(self, job: Job) -> None:
        from mempalace_mcp.ingest import pointers

        pointers.commits_job(self._store, self._settings(), job.payload["folder"])

    def _cut_private(self, job: Job) -> None:
        from mempalace_mcp.erase import private

        private.run_job(self._store, job.key)

    def _upgrade(self, job: Job) -> None:
        from mempalace_mcp.upkeep import upgrade

        upgrade.run_job(self._store, self._settings(), job)

    def _derive(self, job: Job) -> float | None:
        from mempalace_mcp.upkeep import deriving

        return deriving.run_job(self._store)

    def _capture(self, job: Job) -> float | None:
        from mempalace_mcp.ingest import pointers
        from mempalace_mcp.ingest.backfill import catch_up
        from mempalace_mcp.transfer import clocks

        pointer = cast("spool.Pointer", job.payload)
        if pointer["event"] == clients.END:
            self.session_ended.set()
        clocks.correct(self._store, times.from_file(max(pointer["at"], time.time() - 60) - 1) or times.now())
        catch_up.note_hook(self._store, pointer)
        delay = pointers.run_job(self._store, self._settings(), pointer) if pointer["cwd"] else None
        if pointer["event"] == clients.START:
            catch_up.run(self._store, self._settings(), pointer["client"])
        return delay

    def _reindex(self, job: Job) -> None:
        with locks.held(self._store, home.UPKEEP_LOCK, wait=0):
            reindexing.rebuild(self._store, unwatched, [job.key])

    def _review(self, job: Job) -> None:
        assert self._vectors, "Only a process that can embed runs the judge's jobs."
        settings = self._settings()
        judge.review(self._store, settings.judge, self._vectors(), job.key, profiles.of(settings.embedding))

    def _sync(self, job: Job) -> None:
        """Sync if anything has changed. A failure is noted for `status`, and the next write tries again."""
        from mempalace_mcp.sync.exchange import Exchange

        settings, actor = self._settings(), Actor(None, times.stamp(times.now()))
        with self._store.read() as db:
            wanted = settings.sync.url and sync_api.has_changed(db)
        if wanted:
            with suppress(SyncError):
                Exchange(self._store, settings, actor, False, False).run(unwatched, wait=0)
