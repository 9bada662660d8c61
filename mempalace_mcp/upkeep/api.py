"""Repairs the palace, and erases from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mempalace_mcp import home
from mempalace_mcp.context import Context
from mempalace_mcp.erase import erasure, redaction, scrubbing
from mempalace_mcp.erase import purge as purger
from mempalace_mcp.erase.retellings import Held
from mempalace_mcp.errors import SyncError
from mempalace_mcp.ingest import joining
from mempalace_mcp.progress import Progress, unwatched
from mempalace_mcp.store import backups, drawers, embeddings, jobs, locks, reindexing, rules
from mempalace_mcp.sync.api import Sync

if TYPE_CHECKING:
    from mempalace_mcp.upkeep.restore import Restored

_IN_A_BLOCK = (
    "A block that 'mempalace instructions --write' made may still hold a rule's line. "
    "Run that again to take it out. Git's history keeps it."
)
_OUT_OF_REACH = "A purge cannot reach your agents' own transcripts, exports that you made, or backups of the disk."


@dataclass(frozen=True)
class Repaired:
    drawers: int
    passages: int
    backup: str
    restored: "Restored | None" = None


@dataclass(frozen=True)
class Purged:
    """Holds what a purge erased. `synced` is None without sync.

    `still_held` describes what holds some of the same words, and `also_in` lists its ids, which `purge` takes.
    """

    drawers: int
    facts: int
    ids: tuple[str, ...]
    also_in: tuple[str, ...] = ()
    synced: bool | None = None
    note: str | None = None
    dry_run: bool = False
    actions: int = 0
    messages: int = 0
    still_held: tuple[Held, ...] = ()
    # The text of each rule that went, as it was named or because it quoted what went.
    rules: tuple[str, ...] = ()


@dataclass(frozen=True)
class Redacted:
    """Lists the drawers, facts and actions that held a secret. `synced` is None where sync is not set up."""

    records: tuple[redaction.Redaction, ...]
    synced: bool | None = None
    note: str | None = None
    dry_run: bool = False


class Upkeep:
    """Repairs, redacts, merges and purges. It is `Palace.upkeep`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def repair(self, *, restore: bool = False, progress: Progress = unwatched) -> Repaired:
        """Check the database, back it up, and rebuild the indexes. Raises PalaceDamaged, unless told to `restore`."""
        store, settings, restored = self._context.store, self._context.settings().backup, None
        with locks.held(store, home.SYNC_LOCK), locks.held(store, home.UPKEEP_LOCK):
            if restore:
                from mempalace_mcp.upkeep import restore as restoration

                restored = restoration.restore(store, self._context.actor(None))
            if flaw := backups.first_flaw(store):
                raise store.damaged(flaw)
            scrubbing.scrub(store, settings, progress)
            backup = backups.take(store, settings.keep)
            reindexing.rebuild(store, progress)
            with store.write() as db:
                drawers.recount(db)
                embeddings.queue_missing(db)
                jobs.revive(db)
                counts = db.execute("SELECT (SELECT count(*) FROM drawers), (SELECT count(*) FROM passages)").fetchone()
            erasure.drop_vector_index(store)
        self._context.wake()
        return Repaired(counts[0], counts[1], str(backup), restored)

    def redact(self, *, dry_run: bool = False, progress: Progress = unwatched) -> Redacted:
        """Apply today's redaction to what is stored, and erase the secrets from every file and the other machines."""
        found = redaction.find(self._context, progress)
        if dry_run or not found:
            return Redacted(tuple(found), dry_run=dry_run)
        redaction.apply(self._context, found)
        return Redacted(tuple(found), *self._finish_erasing(progress))

    def merge_wings(self, source: str, target: str, *, dry_run: bool = False) -> joining.Merged:
        """Move all that one wing holds into another. Ids go on resolving, and sync takes it to the other machines."""
        return joining.merge(self._context, source, target, dry_run)

    def purge(
        self,
        ids: Sequence[str] = (),
        *,
        source: str | None = None,
        session: str | None = None,
        wing: str | None = None,
        dry_run: bool = False,
        progress: Progress = unwatched,
    ) -> Purged:
        """Erase drawers, facts and their sessions' work from every file and machine. It cannot be undone."""
        with self._context.store.read() as db:
            chosen = purger.choose(self._context, db, purger.Selector(ids, source, session, wing))
            ended = tuple(
                rule.text for one in chosen.ids if one.startswith(rules.PREFIX) and (rule := rules.find(db, one))
            )
        facts = sum(one.startswith("t_") for one in chosen.ids)
        synced, note = None, None
        if not dry_run:
            purger.record(self._context, chosen, wing)
            synced, note = self._finish_erasing(progress)
            note = f"{_IN_A_BLOCK} {note}" if ended else note
        also_in, counts = tuple(one.id for one in chosen.held), (chosen.actions, chosen.messages)
        erased = (len(chosen.ids) - facts - len(ended), facts, tuple(chosen.ids))
        return Purged(*erased, also_in, synced, note, dry_run, *counts, tuple(chosen.held), ended)

    def _finish_erasing(self, progress: Progress) -> tuple[bool | None, str | None]:
        """Scrub the files and tell the other machines. Returns whether they were told, and where text remains."""
        store, settings = self._context.store, self._context.settings()
        damaged = scrubbing.scrub(store, settings.backup, progress)
        self._context.wake()
        synced, notes = None, [f"{one} is too damaged to purge, so delete it." for one in damaged]
        if settings.sync.url:
            try:
                synced, notes = True, [*notes, Sync(self._context).run().note or ""]
            except SyncError as error:
                synced, notes = False, [f"The sync repository holds it until the next sync. {error}", *notes]
        return synced, " ".join(filter(None, [*notes, _OUT_OF_REACH]))
