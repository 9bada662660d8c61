"""Keeps snapshots of the database, in the palace's `backups` folder.

A regular one is compressed, and lacks the vectors, which the model can make again. Release 1.0 kept plain copies.
"""

import heapq
import os
import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mempalace_mcp import home
from mempalace_mcp.config import Backup
from mempalace_mcp.errors import StorageError
from mempalace_mcp.store import embeddings, locks, reindexing
from mempalace_mcp.store.database import Store, get_meta, set_meta
from mempalace_mcp.text import times

_DRAFT = "draft"
_PACKED = ".zst"
_FRAME = 1 << 20
_FAILURE = "backup_error"
_OLD_FORMAT_KEPT = timedelta(days=30)
_STAMP = "%Y%m%dT%H%M%SZ"


def folder_of(store: Store) -> Path:
    return Path(store.folder, home.BACKUPS)


def listed(store: Store) -> list[Path]:
    """Return the regular backups, latest first. They are numbered, because the clock may have been set back."""
    return sorted(_named(store, f"palace-{'[0-9]' * 6}-"), reverse=True)


def lost(store: Store) -> list[Path]:
    """Return the backups of databases that were deleted or emptied, latest first."""
    return sorted(_named(store, home.LOST_BACKUP), key=_age, reverse=True)


def restorable(store: Store) -> list[Path]:
    """Return every backup: first those of lost databases, then the present one's, each latest first."""
    return [*lost(store), *heapq.merge(listed(store), _of_old_formats(store), key=_age, reverse=True)]


def problems(store: Store) -> list[str]:
    """Return what `status` and `doctor` must say about the backups."""
    with store.read() as db:  # First, since it is on opening a new database that the loss of the old one is noticed.
        found = [failure] if (failure := get_meta(db, _FAILURE)) else []
    if kept := lost(store):
        found.append(
            f"{store.path} was deleted or emptied, and this palace began anew. The old one's backups are kept, the "
            f"latest as {kept[0].name}. To bring it back, with all that was saved since, run: "
            f"mempalace repair --restore (to do without it, delete {folder_of(store) / home.LOST_BACKUP}*)."
        )
    return found


def note_failure(store: Store, message: str | None) -> None:
    """Keep why the last backup failed, which `problems` reports until one succeeds."""
    with store.read() as db:
        if get_meta(db, _FAILURE) == message:
            return
    with store.write() as db:
        set_meta(db, _FAILURE, message)


def is_due(store: Store, settings: Backup) -> bool:
    if not (period := settings.every_hours * 3600) or not settings.keep:
        return False
    with suppress(IndexError, ValueError):  # There is none, or it was renamed, so one is due.
        taken = times.moment(re.split(r"[-.]", listed(store)[0].name)[2])
        if 0 <= (times.now() - taken).total_seconds() < period:
            return False
    with store.read() as db:
        # An empty palace must not push out the backups of the one that it replaced.
        return db.execute("SELECT 1 FROM drawers UNION ALL SELECT 1 FROM facts").fetchone() is not None


def take(store: Store, keep: int, wait: float = locks.PATIENCE) -> Path:
    """Take a backup. Raises PalaceDamaged, and keeps the older backups, if the copy is not sound."""
    with locks.held(store, home.UPKEEP_LOCK, wait):
        draft, older = fresh_draft(store), listed(store)
        copy = Store(str(draft))
        try:
            store.copy_to(copy.path)
            if flaw := first_flaw(copy):
                raise store.damaged(flaw)
            with copy.write() as db:
                db.execute("PRAGMA secure_delete = ON")  # The freed pages become zeros, which compress to nothing.
                embeddings.drop_all(db)
            copy.close()
            number = int(older[0].name.split("-")[1]) + 1 if older else 1
            path = folder_of(store) / f"palace-{number:06}-{stamp()}.db{_PACKED}"
            _pack(copy.path, draft / path.name)
            settle(draft / path.name, path)
        finally:
            copy.close()
            shutil.rmtree(draft, ignore_errors=True)
        try:
            expired = [one for one in _of_old_formats(store) if _changed_at(one) <= times.now() - _OLD_FORMAT_KEPT]
            for old in [*older[max(keep, 1) - 1 :], *expired]:
                old.unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot remove {error.filename}: {error.strerror}. Remove it by hand.") from error
        note_failure(store, None)
        return path


def replace(backup: Path, changed: Store) -> None:
    """Put a changed copy of a backup in its place, with none of the pages that the copy has freed."""
    draft = Path(changed.folder, "copy.db")
    changed.copy_to(draft)
    if backup.suffix == _PACKED:
        _pack(draft, draft := draft.with_suffix(_PACKED))
    settle(draft, backup)


def unpack(backup: Path, to: Path) -> bool:
    """Write out the database that a backup holds, as far as its checksums are right. Returns whether that was all."""
    import zstandard

    if backup.suffix != _PACKED:
        shutil.copyfile(backup, to)
        return True
    with backup.open("rb") as packed, open(os.open(to, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as plain:
        unread = b""
        while unread := unread + packed.read(max(0, 2 * _FRAME - len(unread))):
            frame = zstandard.ZstdDecompressor().decompressobj()
            try:
                pages = frame.decompress(unread)
            except zstandard.ZstdError:
                return False
            if not frame.eof:
                return False
            plain.write(pages)
            unread = frame.unused_data
    return True


def _pack(database: Path, to: Path) -> None:
    """Compress a file in frames that each have a checksum, so that damage spares all that comes before it."""
    import zstandard

    compressor = zstandard.ZstdCompressor(write_checksum=True)
    try:
        with database.open("rb") as plain, to.open("wb") as packed:
            while pages := plain.read(_FRAME):
                packed.write(compressor.compress(pages))
    except OSError as error:
        raise StorageError(f"Cannot write {to}: {error.strerror}. Check the disk and the folder.") from error


def stamp() -> str:
    return times.now().strftime(_STAMP)


def fresh_draft(store: Store) -> Path:
    """Return an empty folder to build a database in. Hold the upkeep lock."""
    draft = folder_of(store) / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        folder_of(store).mkdir(mode=0o700, exist_ok=True)
        draft.mkdir(mode=0o700)
    except OSError as error:
        raise StorageError(f"Cannot make {draft}: {error.strerror}. Check the disk and the folder.") from error
    return draft


def settle(draft: Path, path: Path) -> None:
    """Put a finished file in its place, whole or not at all."""
    try:
        draft.chmod(0o600)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Check the disk and the folder.") from error


def first_flaw(store: Store) -> str | None:
    """Return what SQLite finds wrong, the contents of the keyword indexes aside: those can be rebuilt."""
    with store.read() as db:
        found = [row[0] for row in db.execute("PRAGMA integrity_check(20)")]
        found += [f"a row of {row[0]} refers to nothing" for row in db.execute("PRAGMA foreign_key_check").fetchmany(1)]
    flaws = (one for one in found if one != "ok" and not any(name in one for name in reindexing.NAMES))
    return next((" ".join(one.removeprefix("*** in database main ***").split())[:200] for one in flaws), None)


def _named(store: Store, start: str) -> list[Path]:
    return [one for ending in ("", _PACKED) for one in folder_of(store).glob(f"{start}*.db{ending}")]


def _of_old_formats(store: Store) -> list[Path]:
    return sorted(_named(store, home.OLD_FORMAT_BACKUP), key=_age, reverse=True)


def _age(backup: Path) -> tuple[str, datetime]:
    """Return a key that sorts backups oldest first. The time in a name outlasts a copy of the folder."""
    named, changed = re.search(r"\d{8}T\d{6}Z", backup.name), _changed_at(backup)
    return named[0] if named else changed.strftime(_STAMP), changed


def _changed_at(backup: Path) -> datetime:
    return datetime.fromtimestamp(backup.stat().st_mtime, UTC)
