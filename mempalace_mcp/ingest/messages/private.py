"""Gathers a session's private spans, so that their repeats can be cut. They are read from transcripts, never stored."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from glob import escape
from pathlib import Path
from typing import Any

from mempalace_mcp.derive import lexicon
from mempalace_mcp.errors import SourceError
from mempalace_mcp.ingest import record
from mempalace_mcp.readers import source, transcripts
from mempalace_mcp.readers.reading import Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.store import actions
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.secrets import private
from mempalace_mcp.text.secrets.repeats import PrivateSpans
from mempalace_mcp.work import todos

JOB = "private"
# The sessions that one was forked from, and those that first filed a message which it holds too. Each showing
# of a plan has the plan's key, a dot and more.
_ANCESTORS = (
    "WITH RECURSIVE line (key) AS (SELECT value FROM json_each(?1)"
    " UNION SELECT s.key FROM (SELECT value FROM json_each(?2)"
    " UNION SELECT substr(coalesce(json_extract(facts, '$.copy_of'), key), 1, 20) FROM messages"
    " WHERE session = (SELECT id FROM sessions WHERE key = ?3)) j"
    " CROSS JOIN messages m ON m.key >= j.value AND m.key < j.value || '/' CROSS JOIN sessions s ON s.id = m.session"
    " UNION SELECT s.parent FROM line JOIN sessions s USING (key)) SELECT key FROM line WHERE key IS NOT NULL"
)
_SOURCES = (
    "SELECT path FROM sources WHERE id IN"
    " (SELECT source FROM messages WHERE session = (SELECT id FROM sessions WHERE key = ?))"
)
_NO_TEXT = ("key", "kind", "at", "name", "status")


def family(db: Connection, reading: Reading, path: Path) -> list[str]:
    """Return the reading's session, the one that started it, and those that it goes on from."""
    state = reading.cursor.state
    named = [record.session_key(one) for one in (state.session or path.stem, state.parent, state.started_by) if one]
    keys = (turn.key for turn in [*reading.turns, *reading.plans_and_summaries])
    return [row[0] for row in db.execute(_ANCESTORS, [each(named), each(keys), named[0]])]


def repeats(db: Connection, reading: Reading, path: Path) -> PrivateSpans:
    """Return the finder of all that the reading's session, and those before it, marked private."""
    spans = [*reading.private, *(span for turn in reading.turns for span in private.spans(turn.text))]
    own = record.session_key(reading.cursor.state.session or path.stem)
    for session in family(db, reading, path):
        if session != own or all(step.delegated for step in reading.steps):
            stored = [Path(row[0]) for row in db.execute(_SOURCES, [session])]
            for other in set(filter(source.exists, stored)) or _beside(path, session):
                with suppress(OSError, SourceError):
                    spans += _spans_in(Source.of(other), source.status(other).st_size) if other != path else []
    return PrivateSpans(spans, lexicon.ROUTINE | lexicon.FILLER | lexicon.VAGUE)


def without(found: PrivateSpans, stored: Iterable[Action]) -> Iterator[Action]:
    for one in stored:
        if one.kind == actions.TODOS:
            items = [item._replace(text=found.cut(item.text)) for item in todos.load(one.text)]
            yield replace(one, text=todos.dump(items))
        else:
            texts = {name: text for name, text in vars(one).items() if isinstance(text, str) and name not in _NO_TEXT}
            cut: dict[str, Any] = {name: found.cut(text) for name, text in texts.items()}
            yield replace(one, **cut)


def _beside(path: Path, session: str) -> list[Path]:
    """Find by its name the transcript of a session that is not filed yet. Gemini's has only the start of its id."""
    if session != Path(session).name:
        return []
    if named := [one for folder in path.parents[:4] if source.exists(one := folder / f"{session}.jsonl")]:
        return named
    names = (f"rollout-*{escape(session)}.jsonl", f"../session-*{escape(session[:8])}.json*")
    return [
        *filter(source.exists, [path.with_name(session)]),
        *(one for name in names for one in path.parent.glob(name)),
    ]


@lru_cache(64)
def _spans_in(transcript: Source, size: int) -> list[str]:
    """Read the spans of a transcript of this size. Few have any, and to look for the tag is far quicker."""
    with transcript.open() as file:
        blocks = iter(lambda: file.read(1 << 20) + file.readline(1 << 24), b"")
        is_marked = any(b"<private" in block or b"u003cprivate" in block for block in map(bytes.lower, blocks))
    return transcripts.read_source(transcript).private if is_marked else []
