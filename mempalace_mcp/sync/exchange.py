"""Runs one sync: takes what is new in the repository, adds what it lacks, and pushes.

Git never merges. Each round starts from the remote as it is, so a rejected push only means another round, and no
machine holds a commit with which it could bring back a history that a purge has replaced.
"""

import hashlib
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from mempalace_mcp import __version__, home
from mempalace_mcp.config import Settings
from mempalace_mcp.erase import erasure, scrubbing, words
from mempalace_mcp.errors import SourceError, SyncError
from mempalace_mcp.memory import novelty_tags
from mempalace_mcp.progress import Progress
from mempalace_mcp.store import drawers, locks, tombstones, wings
from mempalace_mcp.store.database import Connection, Store, get_meta, set_meta
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.scope import each
from mempalace_mcp.sync import files as sync_files
from mempalace_mcp.sync import unsent
from mempalace_mcp.sync.outcome import Synced, history_problem, note_attempt, note_history, note_refused, refused
from mempalace_mcp.sync.repository import Files, Refused, Rejected, Repository, shown
from mempalace_mcp.text import times
from mempalace_mcp.transfer import clocks, records
from mempalace_mcp.transfer.counts import Counts
from mempalace_mcp.transfer.merge import Merger
from mempalace_mcp.transfer.records import Problem, Record

_ROUNDS = 8
# What a hosting service offers to put in a new repository.
_HARMLESS = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?|\.git(ignore|attributes|keep)")
_UNFINISHED = "The history of the sync repository may still hold purged text. To replace it, run: mempalace sync"
_REFUSED = (
    "The history of {} still holds purged text, because its host refused to replace it ({}). Allow force pushes to "
    "the branch and run 'mempalace sync', or make a new repository and run 'mempalace sync init URL' on each machine."
)
_HOSTS_COPIES = (
    "The history of the sync repository was replaced. Its host may keep the old commits for a time, as may any clone "
    "that you made by hand. To be sure, ask the host to collect its garbage."
)


class Exchange:
    def __init__(self, store: Store, settings: Settings, actor: Actor, interactive: bool, dry_run: bool) -> None:
        self._store = store
        self._settings = settings
        self._act = actor
        self._dry_run = dry_run
        self._repository = Repository(Path(store.folder, home.SYNC_COPY), settings.sync.url, interactive)
        self._arrival = Merger(store, actor, synced=True, dry_run=dry_run)
        self._holds_purged_text = False
        self._has_moved = False
        # The other branches that hold a palace.
        self._others: list[str] = []
        self._notes: list[str] = []
        self._is_refused = False
        # An upgrade may read lines and fields that this version passes over.
        reader = [__version__, records.FIELDS]
        chosen = json.dumps([settings.sync.url, settings.sync.exclude_wings, settings.sync.conversation, reader])
        self._basis = hashlib.sha256(chosen.encode()).hexdigest()

    def pull(self) -> Files:
        """Return our files in the repository. Raises SyncError if it is not ours."""
        branch, branches = self._repository.pull(_choose)
        palaces = [name for name, files in branches.items() if sync_files.MARKER in files]
        judged = [branch] if branch in branches else [] if palaces else list(branches)
        if other := next(filter(None, (_foreign(branches[name]) for name in judged)), None):
            erasure.remove(self._repository.folder)
            raise SyncError(
                f"{shown(self._settings.sync.url)} holds other things, such as {other!r}, so nothing was sent to it. "
                "Make an empty private repository for the palace. To read another MemPalace's, clone and import it."
            )
        self._others = [name for name in palaces if name != branch]
        # The default branch is new, so the palace moves there.
        self._has_moved = bool(palaces) and branch not in palaces
        if self._has_moved:
            tops = {path.partition("/")[0] for path in _ours(branches[palaces[0]])}
            return _ours(self._repository.copy_from(palaces[0], sorted(tops)))
        return _ours(branches.get(branch, {}))

    def run(self, progress: Progress, wait: float = locks.PATIENCE) -> Synced:
        with locks.held(self._store, home.SYNC_LOCK, wait):
            with self._store.read() as db:
                clock = get_meta(db, "clock")
            try:
                sent = self._rounds(progress)
            except (SyncError, SourceError, OSError) as error:
                disk = f"Cannot use {self._repository.folder}: {error}. Check the disk, then run: mempalace sync"
                failure = SyncError(disk if isinstance(error, OSError) else str(error))
                self._end(clock, str(failure))
                raise failure from error
            self._end(clock, None)
        if future := self._arrival.tally["future"]:
            self._notes.append(f"{future:,} arrived with a date in the future. Check the clocks of your machines.")
        return Synced(
            shown(self._settings.sync.url),
            self._arrival.counts,
            sent,
            tuple(self._arrival.problems),
            " ".join(self._notes) or None,
            self._dry_run,
        )

    def _end(self, clock: int, error: str | None) -> None:
        if self._holds_purged_text:  # In git's objects, where it cannot be picked out.
            erasure.remove(self._repository.folder)
        if not self._dry_run:
            with self._store.write() as db:
                note_attempt(db, self._act.at, clock, error)
            scrubbing.scrub(self._store, self._settings.backup)

    def _rounds(self, progress: Progress) -> Counts:
        attempt = 0
        while True:
            with self._store.read() as db:
                self._holds_purged_text |= unsent.has_purges(db)
            if self._dry_run:
                return self._foresee(self.pull(), progress)
            self._receive(self.pull(), progress)
            clocks.correct(self._store, times.now())
            try:
                return Counts.of(self._send(is_retry=attempt > 0))
            except Rejected:
                if (attempt := attempt + 1) == _ROUNDS:
                    raise
                time.sleep(random.uniform(0, 0.1 * attempt))

    def _receive(self, files: Files, progress: Progress) -> None:
        with self._store.write() as db:
            # Whatever was in a file that has gone is sent again.
            kept = each(map(_hashed, self._read_before(db, files)))
            db.execute("DELETE FROM sync_files WHERE path NOT IN (SELECT value FROM json_each(?))", [kept])
            set_meta(db, "sync_basis", self._basis)
            note_refused(db, {path: why for path, why in refused(db).items() if path in files})
        for path, held, why in self._take_changed(files, progress):
            with self._store.write() as db:
                rest = {other: noted for other, noted in refused(db).items() if other != path}
                note_refused(db, rest | {path: why} if why else rest)
                db.execute("DELETE FROM sync_files WHERE path = ?", [_hashed(path)])
                _note_file(db, path, files[path], held)

    def _foresee(self, files: Files, progress: Progress) -> Counts:
        """Count what a sync would send."""
        held = [[mark] for _, marks, _ in self._take_changed(files, progress) for mark in marks]
        with self._store.read() as db:
            unchanged = each(
                _hashed(path) for path, blob in self._read_before(db, files).items() if files[path] == blob
            )
            # It stands in for the real table until this read ends.
            db.execute("CREATE TEMP TABLE published (mark INTEGER PRIMARY KEY)")
            db.execute(
                "INSERT INTO temp.published (mark) SELECT mark FROM main.published JOIN sync_files f ON f.id = file"
                " WHERE path IN (SELECT value FROM json_each(?))",
                [unchanged],
            )
            db.executemany("INSERT OR IGNORE INTO temp.published (mark) VALUES (?)", held)
            return unsent.count(db, self._settings.sync)

    def _take_changed(
        self, files: Files, progress: Progress
    ) -> Iterator[tuple[str, list[int], tuple[int, str] | None]]:
        """Yield each file once it is taken, with the marks of all its records, and what was refused of it."""
        with self._store.read() as db:
            read, unread = self._read_before(db, files), refused(db)
        # In this order the marker comes first, then the purges, the wings and their work.
        changed = sorted(path for path, blob in files.items() if read.get(path) != blob or path in unread)
        tally, problems = self._arrival.tally, self._arrival.problems
        problems.clear()  # Those of an earlier round are met again.
        for done, path in enumerate(changed):
            progress(done, len(changed))
            held: list[int] = []
            count, listed = tally["refused"], len(problems)
            self._arrival.take(self._wanted(path, held, whole=path in unread or path not in read))
            self._holds_purged_text |= bool(tally["purges"] or tally["purged"] or tally["cut"])
            count = tally["refused"] - count
            yield path, held, (count, "".join(problems[listed : listed + 1])) if count else None

    def _read_before(self, db: Connection, files: Files) -> dict[str, str]:
        """Return the hash of each file as it was last read. New settings or an upgrade have all read again."""
        is_same = get_meta(db, "sync_basis") == self._basis
        read = dict(db.execute("SELECT path, blob FROM sync_files").fetchall()) if is_same else {}
        return {path: read[_hashed(path)] for path in files if _hashed(path) in read}

    def _wanted(self, path: str, held: list[int], whole: bool) -> Iterator[Record | Problem]:
        """Yield the file's records that are new and not left out. The marks of all its records are added to `held`."""
        if path.startswith(sync_files.WORK) and not self._settings.sync.conversation:
            return
        with self._store.read() as db:
            marks_of = "SELECT mark FROM published JOIN sync_files f ON f.id = file WHERE path = ?"
            rows = db.execute(marks_of, [_hashed(path)])
            seen = set() if whole else {row[0] for row in rows}
        for record in records.read(self._repository.folder / path, f"{path} in the sync repository"):
            if isinstance(record, records.Wing) and self._is_excluded(record):
                return
            held += (marks := sync_files.marks(record))
            if not (marks and seen.issuperset(marks)) and not self._is_left_out(record):
                yield record

    def _is_excluded(self, wing: records.Wing) -> bool:
        with self._store.read() as db:
            here = wings.counterpart(db, wing.key, wing.name, wing.identities)
            return unsent.is_excluded(self._settings.sync, *(wings.names(db, here) if here else [wing.name]))

    def _is_left_out(self, record: Record | Problem) -> bool:
        if self._settings.sync.conversation or not isinstance(record, records.Drawer):
            return False
        with self._store.read() as db:
            return all(one.kind == "conversation" for one in record.occurrences) and not drawers.find(db, record.id)

    def _send(self, is_retry: bool) -> Counter[str]:
        novelty_tags.save_all(self._store)
        if self._holds_purged_text:  # An echo of what was just purged must not be sent.
            words.cut_echoes(self._store)
        sent, writer = Counter[str](), sync_files.Writer(self._repository.folder)
        with self._store.read() as db:
            purged, struck = tombstones.count(db), self._strike(db)
        if struck:
            with self._store.write() as db:
                db.executemany("DELETE FROM published WHERE mark = ?", [[m] for some in struck.values() for m in some])
        with self._store.read() as db:
            if tombstones.count(db) != purged:  # Once its event is sent, nothing here would take its text out.
                raise Rejected("A purge is under way. When it has ended, run: mempalace sync")
            for item in unsent.items(db, self._settings.sync):
                writer.add(item.wing, item.record)
                sent[item.counts_as] += 1
        with self._store.read() as db:
            is_owed = history_problem(db) is not None
        # An older release took purged lines out of the files, and left them in the history.
        is_owed |= bool(struck or sent["purges"]) or writer.has_purges_of_an_older_release()
        # A push that lost to a purge has left its objects there. Only after one that wins is it safe to drop them.
        left_text = is_retry and self._holds_purged_text
        is_unmarked = not (self._repository.folder / sync_files.MARKER).exists()
        is_news = writer.added or struck or self._has_moved or is_unmarked or left_text
        if is_news or is_owed:
            writer.mark_as_ours()
            message = f"Add {Counts.of(sent).in_words()}" if sent else "Tidy the palace's files"
            files = self._replace_history(message) if is_owed else None
            if files is None and not is_news:
                return sent
            files = files or self._repository.push(message)
            for path, marks in writer.added.items():
                with self._store.write() as db:
                    _note_file(db, path, files.get(path), marks)
                self._store.make_way()
            if is_owed and not self._is_refused:
                self._clear_the_rest()
            elif self._holds_purged_text and not self._is_refused:
                self._repository.drop_old_commits()
        return sent

    def _replace_history(self, message: str) -> Files | None:
        """Replace the branch's history. If the host refuses, say so, and leave it to be tried at each later sync."""
        self._note_history(_UNFINISHED)
        try:
            return self._repository.replace_history(message)
        except Refused as error:
            self._is_refused = True
            self._notes.append(
                refusal := _REFUSED.format(shown(self._settings.sync.url), str(error).partition(" Nothing is lost")[0])
            )
            self._note_history(refusal)
            return None

    def _clear_the_rest(self) -> None:
        """Purge the other branches that hold a palace, and say what may still hold the replaced commits."""
        for branch in self._others:
            self._repository.switch_to(branch)
            self._holds_purged_text = True
            with self._store.read() as db:
                self._strike(db)
            sync_files.Writer(self._repository.folder).mark_as_ours()
            self._replace_history("Take out what was purged")
        if tags := ", ".join(self._repository.tags()):
            self._notes.append(f"These tags of the sync repository may hold purged text, so delete them: {tags}.")
        if not self._repository.drop_old_commits():
            self._notes.append(_HOSTS_COPIES)
        if not self._is_refused:
            self._note_history(None)

    def _note_history(self, problem: str | None) -> None:
        with self._store.write() as db:
            note_history(db, problem)

    def _strike(self, db: Connection) -> dict[Path, list[int]]:
        """Take purged text out of the working copy. Returns the marks that each changed file has lost."""
        self._holds_purged_text |= unsent.has_purges(db)
        folders = (sync_files.WINGS, sync_files.WORK) if self._holds_purged_text else ()
        paths = sorted(path for name in folders for path in self._repository.folder.glob(f"{name}/*/*.jsonl"))
        return {path: marks for path in paths if (marks := sync_files.strike(db, path)) is not None}


def _choose(default: str, branches: dict[str, Files]) -> str:
    """Return the default branch, unless that holds other things and another holds a palace."""
    palaces = (name for name in sorted(branches) if sync_files.MARKER in branches[name])
    return next(palaces, default) if _foreign(branches.get(default, {})) else default


def _foreign(files: Files) -> str | None:
    """Return a file that shows a branch to be in use for something else."""
    return None if sync_files.MARKER in files else next((one for one in files if not _HARMLESS.fullmatch(one)), None)


def _ours(files: Files) -> Files:
    return {path: blob for path, blob in files.items() if sync_files.OURS.fullmatch(path)}


def _hashed(path: str) -> str:
    """Return how the palace names a file of the repository. Its path has a wing's name, which a purge must erase."""
    return hashlib.sha256(path.encode()).hexdigest()


def _note_file(db: Connection, path: str, blob: str | None, marks: Iterable[int]) -> None:
    noted = "INSERT INTO sync_files (path, blob) VALUES (?1, ?2) ON CONFLICT (path) DO UPDATE SET blob = ?2"
    db.execute(noted, [_hashed(path), blob])
    file = db.execute("SELECT id FROM sync_files WHERE path = ?", [_hashed(path)]).fetchone()[0]
    db.executemany("INSERT OR REPLACE INTO published (mark, file) VALUES (?, ?)", [(mark, file) for mark in marks])
