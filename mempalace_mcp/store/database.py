"""Connections and transactions. Reading needs the standard library alone, for the hook's sake."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mempalace_mcp import home
from mempalace_mcp.errors import PalaceBusy, PalaceDamaged, StorageError

SCHEMA_VERSION = 3
WRITE_WAIT = 30.0
_LOCK_POLL = 0.002
_APPLICATION_ID = 0x4D50_4D43

Connection = sqlite3.Connection
Row = sqlite3.Row


class PalaceUnwritable(StorageError):
    """Means that the disk is full, or the palace is read-only.

    Work that meets this is no more at fault than if it were busy.
    """


class Store:
    """Opens one palace's database. Threads may share it: each transaction borrows a connection."""

    def __init__(self, folder: str, *, read_wait: float = 5.0) -> None:
        self.folder = folder
        self.path = Path(folder, home.DATABASE)
        self._read_wait = read_wait
        self._idle: list[tuple[Connection, int | None]] = []
        self._copy: Connection | None = None
        self._copying = threading.Lock()

    @property
    def writable(self) -> bool:
        return os.access(self.folder, os.W_OK) and (os.access(self.path, os.W_OK) or not self.path.exists())

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open one snapshot of the palace. It never waits for a writer."""
        with self._borrow() as db:
            db.execute("BEGIN")
            if (version := self._version(db)) < SCHEMA_VERSION:
                db.execute("ROLLBACK")
                if version and not self.writable:
                    db = self._migrated_copy(db)
                else:
                    with self.lock(WRITE_WAIT):
                        self._migrate(db)
                    db.execute("BEGIN")
            yield db

    @contextmanager
    def write(self, wait: float = WRITE_WAIT, *, flush: bool = True) -> Iterator[Connection]:
        """Open one transaction, which is on disk when the block ends.

        Without `flush`, a power cut may take it back whole, until a later transaction is flushed.
        """
        if not os.path.isdir(self.folder):
            raise StorageError(f"Cannot open {self.path}: its folder does not exist. Check the folder.")
        if not self.writable:
            raise self._read_only()
        deadline = time.monotonic() + wait
        # The lock first: while we wait for it, a restore may put another file in place.
        with self.lock(wait), self._borrow() as db:
            self._migrate(db)
            db.execute(f"PRAGMA busy_timeout = {max(0, int((deadline - time.monotonic()) * 1000))}")
            try:
                if not flush:
                    db.execute("PRAGMA synchronous = NORMAL")
                db.execute("BEGIN IMMEDIATE")
                yield db
                db.execute("COMMIT")
            finally:
                db.rollback()
                if not flush:
                    db.execute("PRAGMA synchronous = FULL")
                db.execute(f"PRAGMA busy_timeout = {int(self._read_wait * 1000)}")

    def copy_to(self, path: Path) -> None:
        """Write a snapshot without the free pages, where deleted text may lie. Writers go on meanwhile."""
        with self._borrow() as db:
            self._version(db)
            db.execute("VACUUM INTO ?", [str(path)])

    def compact(self) -> None:
        """Rewrite the file and empty the WAL, so that no deleted byte is left in either."""
        with self._borrow() as db:
            with self.lock(WRITE_WAIT):
                db.execute("VACUUM")
            deadline = time.monotonic() + WRITE_WAIT
            while time.monotonic() < deadline:
                with self.lock(WRITE_WAIT):
                    if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                        return
                time.sleep(0.1)  # A reader still needs the WAL. Let the writers have their turn.
        raise PalaceBusy(f"Another program keeps reading {self.path}, so its WAL could not be emptied. Close it.")

    def is_current(self) -> bool:
        """Say whether it can be read as it is, without being made or migrated first."""
        if not self.path.exists() or not self.path.stat().st_size:
            return False
        with self._borrow() as db:
            return self._version(db) == SCHEMA_VERSION

    @staticmethod
    def make_way() -> None:
        """Pause between the transactions of a long task. The lock has no queue, so a waiting writer needs a gap."""
        time.sleep(_LOCK_POLL * 3)

    def is_free(self) -> bool:
        """Say whether a write could begin within a moment."""
        try:
            with self.write(wait=0.25):
                return True
        except StorageError:
            return False

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        try:
            db, inode = self._connection()
            try:
                yield db
            except sqlite3.Error:
                inode = None
                raise
            finally:
                if inode is None:
                    db.close()
                else:
                    db.rollback()
                    self._idle.append((db, inode))
        except sqlite3.Error as error:
            raise self._translate(error) from error

    def _connection(self) -> tuple[Connection, int | None]:
        """Return a connection and the file that it has open; None for one that must not be used again."""
        if sqlite3.sqlite_version_info < (3, 35):
            raise _unfit_sqlite("is too old")
        try:
            if not self.path.exists():
                with suppress(FileExistsError):
                    self.path.touch(mode=0o600, exist_ok=False)
            inode = self.path.stat().st_ino
        except OSError as error:
            raise StorageError(f"Cannot open {self.path}: {error.strerror}. Check the folder.") from error
        with suppress(IndexError):
            while True:
                db, opened = self._idle.pop()
                if opened == inode:
                    return db, inode
                db.close()  # The palace was removed or replaced: a write to the old file would be lost.
        mode, reusable = "mode=rw", self.writable
        if not reusable:
            # WAL needs side files, which a read-only folder cannot get. Without them, nobody is writing.
            mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        db = sqlite3.connect(
            f"{self.path.as_uri()}?{mode}",
            uri=True,
            timeout=self._read_wait,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            db.execute("PRAGMA synchronous = FULL")
            # On macOS, a plain fsync leaves the data in the drive's cache. Elsewhere these do nothing.
            db.execute("PRAGMA fullfsync = ON")
            db.execute("PRAGMA checkpoint_fullfsync = ON")
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA temp_store = MEMORY")
            db.execute("PRAGMA journal_size_limit = 8388608")
        except sqlite3.Error:
            db.close()
            raise
        db.row_factory = Row
        return db, inode if reusable else None

    @contextmanager
    def lock(self, wait: float) -> Iterator[None]:
        """Hold the write lock. Without it, SQLite before 3.51.3 can corrupt its WAL in a checkpoint."""
        from filelock import FileLock, Timeout

        lock = FileLock(os.path.join(self.folder, home.WRITE_LOCK), mode=0o600)
        try:
            lock.acquire(timeout=wait, poll_interval=_LOCK_POLL)
        except Timeout as error:
            raise self._busy() from error
        except OSError as error:
            raise StorageError(f"Cannot lock {lock.lock_file}: {error.strerror}. Check the folder.") from error
        try:
            yield
        finally:
            lock.release()

    def _version(self, db: Connection) -> int:
        version, application = db.execute("SELECT * FROM pragma_user_version, pragma_application_id").fetchone()
        if application != _APPLICATION_ID and db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StorageError(f"{self.path} is another program's database. Choose another palace folder.")
        if version > SCHEMA_VERSION:
            raise StorageError(
                f"{self.path} has format {version}, and this version of mempalace reads up to "
                f"{SCHEMA_VERSION}. Upgrade mempalace-mcp and restart it. The palace was left untouched."
            )
        return int(version)

    def _migrate(self, db: Connection) -> None:
        if (version := self._version(db)) < SCHEMA_VERSION:
            from mempalace_mcp.derive import versions
            from mempalace_mcp.store import migrations

            try:
                migrations.safeguard(db, self.folder, version)
            except OSError as error:
                raise StorageError(
                    f"Cannot back up {self.path} before bringing it to format {SCHEMA_VERSION}: {error.strerror}. "
                    "It was left as it is. Check the disk and the backups folder."
                ) from error
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute("PRAGMA journal_mode = WAL").fetchone()
            migrations.apply(db)
            for name, current in () if version else versions.TABLES.items():  # A new palace has no past to work out.
                set_meta(db, f"derived:{name}", current)

    def _migrated_copy(self, db: Connection) -> Connection:
        """Return a read-only palace of an older format as a copy in memory, which is made once."""
        from mempalace_mcp.store import migrations

        with self._copying:
            if self._copy is None:
                copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                db.backup(copy)
                migrations.apply(copy)
                copy.row_factory = Row
                self._copy = copy
            return self._copy

    def _translate(self, error: sqlite3.Error) -> StorageError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return self._busy()
        if code == sqlite3.SQLITE_READONLY:
            return self._read_only()
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self.damaged(error)
        if code == sqlite3.SQLITE_FULL:
            return PalaceUnwritable(f"The disk that holds {self.path} is full. Free some space and try again.")
        if lacking := re.search(r"no such (?:module|function|table): (?:main\.)?(fts|json)\w*$", str(error)):
            return _unfit_sqlite(f"was built without {'FTS5' if lacking[1] == 'fts' else 'JSON'}")
        return StorageError(f"SQLite failed on {self.path}: {error}. Check the disk, then run 'mempalace doctor'.")

    def damaged(self, how: object) -> PalaceDamaged:
        return PalaceDamaged(
            f"{self.path} is damaged ({how}) and was left as it is. "
            "To bring back the last backup, and what can still be read, run: mempalace repair --restore"
        )

    def _busy(self) -> PalaceBusy:
        return PalaceBusy(
            f"{self.path} is locked by another process, and nothing was changed. "
            "Try again, or close the program that holds it."
        )

    def _read_only(self) -> StorageError:
        return PalaceUnwritable(f"The palace at {self.folder} is read-only. Make it writable to save anything.")


def _unfit_sqlite(why: str) -> StorageError:
    return StorageError(
        f"This Python's SQLite, {sqlite3.sqlite_version}, {why}: mempalace needs 3.35 or later, with FTS5 and JSON. "
        "Nothing is wrong with the palace. Install it on another Python, as with 'uv tool install --managed-python'."
    )


def get_meta(db: Connection, key: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
    return row[0] if row else None


def set_meta(db: Connection, key: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO meta (key, value) VALUES (?, ?)", [key, value])


def clear_meta(db: Connection, key: str, value: object) -> None:
    """Remove a key, unless it has since been given another value."""
    db.execute("DELETE FROM meta WHERE key = ? AND value = ?", [key, value])


def insert(db: Connection, table: str, **values: object) -> int:
    slots = ", ".join("?" * len(values))
    cursor = db.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({slots})", list(values.values()))
    return cursor.lastrowid or 0
