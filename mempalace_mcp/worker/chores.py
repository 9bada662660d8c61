"""Does what a palace needs done now and then, unasked: a backup, a sync, and the rest of an interrupted purge."""

import time
from contextlib import suppress

from mempalace_mcp.config import Settings, SettingsFile
from mempalace_mcp.erase import erasure
from mempalace_mcp.errors import PalaceBusy, PalaceError, SyncError
from mempalace_mcp.memory import novelty_tags
from mempalace_mcp.progress import unwatched
from mempalace_mcp.store import backups, embeddings, jobs
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.events import Actor
from mempalace_mcp.sync import api as sync_api
from mempalace_mcp.text import times

_RETRY = 600.0


class Chores:
    def __init__(self, store: Store, settings: SettingsFile) -> None:
        self.problem: str | None = None
        self._store = store
        self._settings = settings
        self._failed_at = 0.0

    def step(self) -> bool:
        """Do the chores that are due. It returns False, since chores are no reason for a worker to stay."""
        settings = self._settings()
        if not self._store.path.exists():
            return False
        self._queue_sync(settings)
        self._tag_novelty()
        if self.problem and time.monotonic() < self._failed_at + _RETRY and not self._store_was_mended():
            return False
        try:
            with suppress(PalaceBusy):  # Whoever has the lock is doing the same.
                erasure.scrub(self._store, settings.backup, wait=0)
                if backups.is_due(self._store, settings.backup):
                    backups.take(self._store, settings.backup.keep, wait=0)
            if self.problem:
                backups.note_failure(self._store, None)
            self.problem = None
        except PalaceError as error:
            self.problem, self._failed_at = f"The automatic backup failed: {error}", time.monotonic()
            with suppress(PalaceError):  # If nothing can be written, `status` says that.
                backups.note_failure(self._store, self.problem)
        return False

    def _store_was_mended(self) -> bool:
        with self._store.read() as db:
            return not erasure.is_due(db) and not backups.is_due(self._store, self._settings().backup)

    def _tag_novelty(self) -> None:
        """Save some novelty tags, once nothing waits for a vector. Without them an export is only slower."""
        with suppress(PalaceError):
            with self._store.read() as db:
                is_quiet = not embeddings.waiting(db, True, 1)
            if is_quiet and self._store.writable:
                novelty_tags.save_some(self._store)

    def _queue_sync(self, settings: Settings) -> None:
        """Queue a sync. Its wait runs from the first write, not the last, or a long day's work would never be sent."""
        if settings.sync.url and settings.sync.after_capture:
            with self._store.read() as db:
                wanted = sync_api.has_changed(db) and not jobs.waiting(db, jobs.SYNCING)
            if wanted:
                with self._store.write() as db:
                    jobs.enqueue(db, "sync", "", {}, jobs.SYNCING, settings.sync.debounce_seconds)


def sync_job(store: Store, settings: Settings) -> None:
    """Sync if anything has changed. A failure is noted for `status`, and the next write or hourly run tries again."""
    from mempalace_mcp.sync.exchange import Exchange

    with store.read() as db:
        wanted = settings.sync.url and sync_api.has_changed(db)
    if wanted:
        with suppress(SyncError):
            Exchange(store, settings, Actor(None, times.stamp(times.now())), False, False).run(unwatched, wait=0)
