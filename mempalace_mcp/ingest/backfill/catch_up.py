"""Finds the transcripts that a hook should have had captured, and that were not read to their end."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from mempalace_mcp import clients
from mempalace_mcp.config import Settings
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import cursors, pointers, record, screening
from mempalace_mcp.ingest.backfill import state as wiring
from mempalace_mcp.ingest.modes import Places
from mempalace_mcp.readers import opencode_database
from mempalace_mcp.readers.agents.registry import READERS
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Turn, digest
from mempalace_mcp.readers.work import Command, Edit
from mempalace_mcp.store import actions, jobs, messages, sessions, spool
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times, validate

if TYPE_CHECKING:
    from mempalace_mcp.store.spool import Pointer


def note_hook(store: Store, pointer: "Pointer") -> None:
    """Take a client's first event as its wiring, where a plugin or the person did that."""
    with store.read() as db:
        is_first = (client := pointer["client"]) and not wiring.of(db, client)
    if client and is_first and "since" not in pointer:
        with store.write(flush=False) as db:
            wiring.wire(db, client, times.stamp(times.from_file(pointer["at"]) or times.now()), by_install=False)


def run(store: Store, settings: Settings, started: str | None) -> None:
    """Queue a capture of each transcript that is behind. `started` is the client whose hook has just run, if any."""
    gate.note_settings(store, settings)
    places, settled = Places(store, settings), []
    for path, version, pointer in _changed(store, started):
        if pointer and pointers.admit(store, places, pointer):
            with store.write(flush=False) as db:
                jobs.enqueue(db, "capture", spool.job_key(pointer), pointer, jobs.URGENT)
        else:
            settled.append((path, version))
    if settled:
        with store.write(flush=False) as db:
            cursors.save_versions(db, settled)


def count(store: Store, settings: Settings) -> int:
    """Count the transcripts that hold something which is still to be captured. It writes nothing."""
    places = Places(store, settings)
    behind = (pointer for _, _, pointer in _changed(store, None, every_client=True) if pointer)
    return sum(pointers.place(store, places, one, pointers.peek(store, one))[1] != gate.OFF for one in behind)


def _changed(
    store: Store, started: str | None, every_client: bool = False
) -> Iterator[tuple[Path, str, "Pointer | None"]]:
    """Yield what has changed since the wiring and since the last look, with a pointer if it is behind."""
    with store.read() as db:
        wired, known = {name: wiring.of(db, name) for name in clients.HOOKED}, cursors.versions(db)
    for name, how in ((name, how) for name, how in wired.items() if how):
        since = times.moment(how.since)
        # Nothing tells us when a plugin is removed, so only its own hook shows that it still wants new sessions.
        takes_new = how.by_install or name == started or every_client
        with store.read() as db:  # A second profile keeps its transcripts in another folder.
            begun = cursors.paths_of(db, name) if clients.HOOKED[name].transcripts else []
        for path, modified, version in _transcripts(clients.HOOKED[name], Path(how.history), begun, since):
            if known.get(digest(path)) == version:
                continue
            try:
                reading = pointers.read_on(store, path)[1]
            except (OSError, SourceError):  # Clients keep other files there too.
                yield path, version, None
                continue
            state = reading.cursor.state
            cwd = state.folder or state.cwd or READERS[name].project_folder(path)
            with store.read() as db:
                session = sessions.find(db, key := record.session_key(state.session or path.stem))
                # Where no hook has seen the session, what was said before the wiring is history.
                start = None if session and session.active_at >= how.since else how.since
                is_behind = _has_news(db, pointers.from_time(reading, start), key)
            if not (cwd and is_behind):
                yield path, version, None
            elif takes_new or start is None:
                pointer: Pointer = {
                    "event": clients.STOP,
                    "client": name,
                    "session": state.session,
                    "transcript": validate.storable(str(path)),
                    "cwd": cwd,
                    "reason": None,
                    "ending": None,
                    "at": modified.timestamp(),
                    "since": start,
                }
                yield path, version, pointer


def _transcripts(
    client: clients.Client, history: Path, begun: list[Path], since: datetime
) -> list[tuple[Path, datetime, str]]:
    """List a client's transcripts that were written to since a time, oldest first, each with its time and version."""
    found, paths = [], list(begun)
    with suppress(OSError, SourceError):
        paths += history.glob(client.transcripts) if client.transcripts else ()
        for database in () if client.transcripts else opencode_database.at(history):
            paths += opencode_database.sessions(database, since)
    for path in dict.fromkeys(paths):
        with suppress(OSError, SourceError):
            if (modified := Source.of(path).modified) >= since:
                # A database says when a message began and not when it ended, so its log of writes stands in.
                file = path if client.transcripts else Path(f"{path.parent}-wal")
                size = file.stat() if file.exists() else path.parent.stat()
                found.append((path, modified, f"{size.st_size} {size.st_mtime_ns}"))
    return sorted(found, key=lambda one: one[1])


def _has_news(db: Connection, reading: Reading, session: str) -> bool:
    """Say whether the session's own agent or its person said or did something that is not accounted for."""
    steps = [one for one in reading.steps if isinstance(one, Turn | Command | Edit) and not one.delegated]
    keys = {one.key for one in steps if not isinstance(one, Turn) or one.is_dialogue}
    keys -= cursors.among_withheld(db, keys) | screening.purged_steps(db, reading, session)
    return any(not (messages.find(db, key) or actions.find(db, key)) for key in keys)
