"""Reads what a running session has typed and met since its last capture, and files none of it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.derive import calls
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import cursors, pointers, record, screening, speech
from mempalace_mcp.projects import Project
from mempalace_mcp.readers import opencode_database
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.work import Command
from mempalace_mcp.rules import typed
from mempalace_mcp.rules.evidence import Source
from mempalace_mcp.store import sessions, wings
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text.secrets import redact

_SESSIONS, _FRESH_SECONDS = 10, 6 * 3600


def sources(store: Store, project: Project, client: str | None) -> tuple[list[Source], list[Source]]:
    """Return the typed messages and the errors that the project's running sessions have not had captured."""
    said, errors = list[Source](), list[Source]()
    for session, reading in _readings(store, project, client):
        with store.read() as db:
            gone = cursors.among_withheld(db, (step.key for step in reading.steps))
            gone |= screening.purged_steps(db, reading, session) | set(record.rewound_in(reading))
        for turn in (one for one in reading.turns if one.role == "human" and not one.delegated and one.key not in gone):
            message = speech.message_of(turn)
            said.append(Source(session, message.at, message.key, typed.own_text(message)))
        for call in (one for one in reading.work if isinstance(one, Command) and one.key not in gone):
            judged, error = calls.observe(call.text, call.status, call.output)
            if judged.signature and error:
                errors.append(Source(session, speech.time_of(call, None), call.key, redact(error).text))
    return said[::-1], errors[::-1]


def _readings(store: Store, project: Project, client: str | None) -> Iterator[tuple[str, Reading]]:
    with store.read() as db:
        wing = wings.of_project(db, project)
        started = sessions.transcripts(db, wing.id, _SESSIONS) if wing else []
    for path in dict.fromkeys([*map(Path, started), *_lately_written(client)]):
        with suppress(OSError, SourceError):
            reading = pointers.read_on(store, path)[1]
            state = reading.cursor.state
            with store.read() as db:
                is_ours = str(path) in started or (
                    state.cwd and recognition.identify(db, state.cwd).folder == project.folder
                )
            if is_ours:
                yield record.session_key(state.session or path.stem), reading


def _lately_written(client: str | None) -> list[Path]:
    """List the client's freshest transcripts, since a session that began before `install` has sent no start."""
    with suppress(OSError, SourceError):
        if client == clients.OPENCODE.name:
            since = datetime.fromtimestamp(time.time() - _FRESH_SECONDS, UTC)
            return opencode_database.sessions(Path(clients.OPENCODE.database()), since)[-_SESSIONS:]
        if (known := clients.HOOKED.get(client or "")) and known.transcripts:
            found = [(path.stat().st_mtime, path) for path in Path(known.history_path()).glob(known.transcripts)]
            return [path for at, path in sorted(found, reverse=True)[:_SESSIONS] if at > time.time() - _FRESH_SECONDS]
    return []
