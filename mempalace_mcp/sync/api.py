"""Keeps several machines' palaces the same, through a git repository of the user's own."""

import os
from dataclasses import dataclass, replace

from mempalace_mcp import home
from mempalace_mcp.context import Context
from mempalace_mcp.erase import erasure
from mempalace_mcp.errors import InvalidInput, SyncError
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.store import locks, wings
from mempalace_mcp.store.database import get_meta, set_meta
from mempalace_mcp.sync.outcome import Synced, has_changed, last_error, note_history, note_refused
from mempalace_mcp.sync.repository import shown
from mempalace_mcp.text import times, validate
from mempalace_mcp.transfer.counts import Counts

__all__ = ["Sync", "SyncStatus", "Synced", "has_changed", "last_error"]


@dataclass(frozen=True)
class SyncStatus:
    """Says how sync stands. `url` is None where it is not set up, and `unknown_wings` are excluded but do not exist."""

    url: str | None
    last_synced: str | None
    last_error: str | None
    unsent: Counts | None
    exclude_wings: tuple[str, ...]
    unknown_wings: tuple[str, ...]
    conversation: bool
    after_capture: bool


class Sync:
    """Provides `Palace.sync`. Git asks for nothing unless `interactive` is set."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def init(
        self, url: str, *, interactive: bool = False, dry_run: bool = False, progress: Progress = unwatched
    ) -> Synced:
        """Use this repository from now on, and sync with it. One that cannot be used changes no setting."""
        from mempalace_mcp.sync.exchange import Exchange

        address, settings, store = _address(url), self._context.settings(), self._context.store
        chosen = replace(settings, sync=replace(settings.sync, url=address))
        exchange = Exchange(store, chosen, self._context.actor(None), interactive, dry_run)
        with locks.held(store, home.SYNC_LOCK):
            exchange.pull()
            if not dry_run:
                self._context.settings.update("sync", {"url": address})
            return self._then_index(exchange.run(progress))

    def run(self, *, interactive: bool = False, dry_run: bool = False, progress: Progress = unwatched) -> Synced:
        """Take what the other machines have added, and send what they lack. Raises SyncError."""
        from mempalace_mcp.sync.exchange import Exchange

        settings = self._context.settings()
        if not settings.sync.url:
            raise SyncError(
                "Sync is not set up. Make an empty private git repository, and run: mempalace sync init URL"
            )
        exchange = Exchange(self._context.store, settings, self._context.actor(None), interactive, dry_run)
        return self._then_index(exchange.run(progress))

    def stop(self) -> None:
        """Forget the repository. The palace and the repository both keep all that they hold."""
        with locks.held(self._context.store, home.SYNC_LOCK):
            self._context.settings.update("sync", {"url": ""})
            with self._context.write() as db:
                set_meta(db, "sync_error", None)
                note_refused(db, {})
                note_history(db, None)
            erasure.remove(self._context.settings.path.with_name(home.SYNC_COPY))

    def status(self) -> SyncStatus:
        """Return how sync stands, without asking the remote."""
        from mempalace_mcp.sync import unsent

        chosen = self._context.settings().sync
        with self._context.store.read() as db:
            at = get_meta(db, "sync_succeeded")
            return SyncStatus(
                url=shown(chosen.url) or None,
                last_synced=at and times.second(at),
                last_error=last_error(db),
                unsent=unsent.count(db, chosen) if chosen.url else None,
                exclude_wings=chosen.exclude_wings,
                unknown_wings=tuple(name for name in chosen.exclude_wings if not wings.find(db, name, None)),
                conversation=chosen.conversation,
                after_capture=chosen.after_capture,
            )

    def _then_index(self, synced: Synced) -> Synced:
        if synced.received and not synced.dry_run:
            self._context.wake()
        return synced


def _address(url: str) -> str:
    address = validate.text("URL", url, 4096).strip()
    if address.startswith("-") or not address.isprintable():
        raise InvalidInput("That is not the address of a git repository. Give it as you would to 'git clone'.")
    # A later sync runs in another folder.
    return os.path.abspath(path) if os.path.exists(path := os.path.expanduser(address)) else address
