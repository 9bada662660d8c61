"""Finds the transcripts that a hook should have had captured, and that were not read to their end."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from mempalace_mcp import __version__, clients
from mempalace_mcp.config import Settings
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import cursors, pointers, record, screening
from mempalace_mcp.ingest.backfill import state as wiring
from mempalace_mcp.ingest.modes import Places
from mempalace_mcp.readers import databases, drift, opencode_database
from mempalace_mcp.readers.agents.registry import READERS
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.turns import Turn, digest
from mempalace_mcp.readers.work import Command, Edit
from mempalace_mcp.store import actions, jobs, messages, sessions, spool
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times, validate

if TYPE_CHECKING:
    from mempalace_mcp.store.spool import Pointer


@dataclass
class Change:
    """Holds a transcript that has changed since the wiring and since the last look."""

    client: str
    path: Path
    modified: datetime
    version: str
    # It is set if the transcript holds something that is still to be captured, which is in `reading`.
    pointer: "Pointer | None" = None
    reading: Reading | None = None
    # The session began after the wiring, and yet no hook told of it.
    is_unheard: bool = False
    is_unreadable: bool = False

    @property
    def unreadable_version(self) -> str:
        """Return what is saved for a transcript that cannot be read. Another release tries it again."""
        return f"{self.version} unreadable by {__version__}"


def note_hook(store: Store, pointer: "Pointer") -> None:
    """Note that a client's hooks run. Its first event counts as its wiring, where a plugin or the person did that."""
    if not (client := pointer["client"]) or "since" in pointer:
        return
    with store.read() as db:
        is_first, was_unheard = not wiring.of(db, client), wiring.unheard(db, client)[0]
    if is_first or was_unheard:
        with store.write(flush=False) as db:
            wiring.set_unheard(db, client, None)
            if is_first:
                wiring.wire(db, client, times.stamp(times.from_file(pointer["at"]) or times.now()), by_install=False)


def run(store: Store, settings: Settings, started: str | None) -> None:
    """Queue a capture of each transcript that is behind. `started` is the client whose hook has just run, if any."""
    gate.note_settings(store, settings)
    places, settled = Places(store, settings), []
    for name, how in wired(store).items():
        for one in (one for one in changes(store, name, how) if not one.is_unreadable):
            examine(store, places, one, how)
            if not one.pointer:
                settled.append((one.path, one.unreadable_version if one.is_unreadable else one.version))
            # Nothing tells us when a plugin is removed, so only its own hook shows that it still wants new sessions.
            elif how.by_install or name == started or one.pointer["since"] is None:
                if pointers.admit(store, places, one.pointer):
                    _queue(store, one, one.pointer, is_unheard=one.is_unheard and name != started)
                else:
                    settled.append((one.path, one.version))
    if settled:
        with store.write(flush=False) as db:
            cursors.save_versions(db, settled)


def _queue(store: Store, one: Change, pointer: "Pointer", is_unheard: bool) -> None:
    version = drift.version_in(one.path) if is_unheard else None
    with store.write(flush=False) as db:
        jobs.enqueue(db, "capture", spool.job_key(pointer), pointer, jobs.URGENT)
        # Once it is captured, nothing else would show that the client gives no briefing and holds no call.
        if is_unheard:
            wiring.set_unheard(db, one.client, (wiring.unheard(db, one.client)[0] + 1, version or ""))


def wired(store: Store) -> dict[str, wiring.Wired]:
    with store.read() as db:
        return {name: how for name in clients.HOOKED if (how := wiring.of(db, name))}


def changes(store: Store, name: str, how: wiring.Wired) -> list[Change]:
    """List a client's transcripts that have changed or are known to be unreadable, oldest first. None is opened."""
    client, since = clients.HOOKED[name], times.moment(how.since)
    with store.read() as db:
        # A second profile keeps its transcripts in another folder.
        known, begun = cursors.versions(db), cursors.paths_of(db, name) if client.transcripts else []
    found = []
    for one in _files(client, Path(how.history), begun) if client.transcripts else _sessions(Path(how.history)):
        if one.modified >= since and (saved := known.get(digest(one.path))) != one.version:
            one.is_unreadable |= saved == one.unreadable_version
            found.append(one)
    return sorted(found, key=lambda one: one.modified)


def _files(client: clients.Client, history: Path, begun: list[Path]) -> Iterator[Change]:
    paths = list(begun)
    with suppress(OSError):
        paths += history.glob(client.transcripts)
    for path in dict.fromkeys(paths):
        with suppress(OSError):
            yield _of_file(client, path, path.stat())


def _sessions(history: Path) -> Iterator[Change]:
    for database in opencode_database.at(history):
        try:
            for path, (at, mark) in opencode_database.activity(database).items():
                yield Change(clients.OPENCODE.name, path, at, mark)
        except SourceError:
            with suppress(OSError):
                whole = _of_file(clients.OPENCODE, database, databases.status(database))
                whole.is_unreadable = database.stat().st_size > 0
                yield from [whole] if whole.is_unreadable else ()


def _of_file(client: clients.Client, path: Path, status: os.stat_result) -> Change:
    modified = times.from_file(status.st_mtime) or times.now()
    return Change(client.name, path, modified, f"{status.st_size} {status.st_mtime_ns}")


def examine(store: Store, places: Places, one: Change, how: wiring.Wired) -> None:
    """Read what is new in a transcript, and fill in whether it is behind or unreadable. It writes nothing."""
    reader = READERS[one.client]
    try:
        saved, reading = pointers.read_on(store, one.path)
    except (OSError, SourceError):
        # Clients keep other files there too.
        if opencode_database.holds(one.path) or (one.path.suffix in (".json", ".jsonl") and one.path.is_file()):
            one.is_unreadable = _is_wanted(places, drift.folder_in(one.path) or reader.project_folder(one.path))
        return
    state = reading.cursor.state
    cwd = state.folder or state.cwd or reader.project_folder(one.path)
    with store.read() as db:
        session = sessions.find(db, key := record.session_key(state.session or one.path.stem))
        # Where no hook has seen the session, what was said before the wiring is history.
        start = None if session and session.active_at >= how.since else how.since
        is_behind = _has_news(db, pointers.from_time(reading, start), key)
    if pointers.is_unread(one.path, saved, reading) or (is_behind and not cwd):
        one.is_unreadable = _is_wanted(places, cwd or drift.folder_in(one.path))
    if cwd and is_behind:
        began = next((step.at for step in reading.turns if step.at), None)
        one.is_unheard = bool(not session and not saved and began and times.stamp(began) >= how.since)
        one.reading, one.pointer = (
            reading,
            {
                "event": clients.STOP,
                "client": one.client,
                "session": state.session,
                "transcript": validate.storable(str(one.path)),
                "cwd": cwd,
                "reason": None,
                "ending": None,
                "at": one.modified.timestamp(),
                "since": start,
            },
        )


def _is_wanted(places: Places, folder: str | None) -> bool:
    return places.mode(places.identify(folder) if folder else None, folder) != gate.OFF


def _has_news(db: Connection, reading: Reading, session: str) -> bool:
    """Say whether the session's own agent or its person said or did something that is not accounted for."""
    steps = [one for one in reading.steps if isinstance(one, Turn | Command | Edit) and not one.delegated]
    keys = {one.key for one in steps if not isinstance(one, Turn) or one.is_dialogue}
    keys -= cursors.among_withheld(db, keys) | screening.purged_steps(db, reading, session)
    return any(not (messages.find(db, key) or actions.find(db, key)) for key in keys)
