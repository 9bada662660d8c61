"""Reads what a running session has typed and met since its last capture, and files none of it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.config import Settings
from mempalace_mcp.derive import calls
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import cursors, pointers, record, screening, speech
from mempalace_mcp.projects import Project
from mempalace_mcp.readers import opencode_database, transcripts
from mempalace_mcp.readers.reading import Reading, speech_and_work
from mempalace_mcp.readers.work import Command
from mempalace_mcp.rules import typed
from mempalace_mcp.rules.evidence import Source
from mempalace_mcp.store import sessions, tombstones, wings
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.wings import gate, recognition
from mempalace_mcp.text.secrets import redact

_SESSIONS, _FRESH_SECONDS = 10, 6 * 3600


def sources(
    store: Store, settings: Settings, project: Project, client: str | None
) -> tuple[list[Source], list[Source]]:
    """Return the typed messages and the errors that the project's running sessions have not had captured."""
    said, errors, purged_at = list[Source](), list[Source](), dict[str, str]()
    # Where capture leaves some out, what was typed a turn ago is only in the transcript.
    whole = not gate.keeps_actions(store, settings, project)
    for session, reading in _readings(store, project, client, whole):
        with store.read() as db:
            gone = cursors.among_withheld(db, (step.key for step in reading.steps if not whole))
            gone |= screening.purged_steps(db, reading, session) | set(record.rewound_in(reading))
            purged_at[session] = tombstones.session_purged_at(db, session)
        for turn in (one for one in reading.turns if one.role == "human" and not one.delegated and one.key not in gone):
            message = speech.message_of(turn)
            said.append(Source(session, message.at, message.key, typed.own_text(message)))
        for call in (one for one in reading.work if isinstance(one, Command) and one.key not in gone):
            judged, error = calls.observe(call.text, call.status, call.output)
            if judged.signature and error:
                errors.append(Source(session, speech.time_of(call, None), call.key, redact(error).text))
    said, errors = ([one for one in some[::-1] if one.at > purged_at[one.session]] for some in (said, errors))
    return said, errors


def _readings(store: Store, project: Project, client: str | None, whole: bool) -> Iterator[tuple[str, Reading]]:
    with store.read() as db:
        wing = wings.of_project(db, project)
        started = sessions.transcripts(db, wing.id, _SESSIONS) if wing else []
    for path in dict.fromkeys([*map(Path, started), *_lately_written(client)]):
        with suppress(OSError, SourceError):
            saved, reading = pointers.read_on(store, path)
            state = reading.cursor.state
            with store.read() as db:
                is_ours = str(path) in started or (
                    state.cwd and recognition.identify(db, state.cwd).folder == project.folder
                )
            if is_ours:
                reading = transcripts.read(path, keep=speech_and_work) if whole and saved else reading
                yield record.session_key(state.session or path.stem), reading


def _lately_written(client: str | None) -> list[Path]:
    """List the client's freshest transcripts, since a session that began before `install` has sent no start."""
    with suppress(OSError, SourceError):
        if client == clients.OPENCODE.name:
            since = datetime.fromtimestamp(time.time() - _FRESH_SECONDS, UTC)
            databases = map(Path, clients.OPENCODE.databases())
            return [one for path in databases for one in opencode_database.sessions(path, since)[-_SESSIONS:]]
        if (known := clients.HOOKED.get(client or "")) and known.transcripts:
            found = [(path.stat().st_mtime, path) for path in Path(known.history_path()).glob(known.transcripts)]
            return [path for at, path in sorted(found, reverse=True)[:_SESSIONS] if at > time.time() - _FRESH_SECONDS]
    return []
