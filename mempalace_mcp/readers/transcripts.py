"""Read an agent's transcript, from where the last reading stopped.

A client's reader turns records into steps, and this module fetches the records from JSON files. A session in a
database joins at `Source.open`, which gives it as such a file.
"""

import copy
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

from mempalace_mcp import clients
from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import json_array, json_lines
from mempalace_mcp.readers.agents.base import AgentReader
from mempalace_mcp.readers.agents.history import History
from mempalace_mcp.readers.agents.registry import READERS, recognise
from mempalace_mcp.readers.reading import Cursor, Keep, Reading, speech
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Record, State, Turn, as_dict, is_withdrawn
from mempalace_mcp.text import times

__all__ = [
    "Cursor",
    "NotATranscript",
    "Reading",
    "opening",
    "read",
    "read_source",
    "speaks_in_array",
    "starts_like_one",
    "subagent_files",
]

_SNIFFED_LINES = 50
_SNIFFED_ELEMENTS = 500
_CHECKED_BYTES = 4096
_MAX_DOCUMENT = 4 * json_lines.MAX_RECORD
# Without one of these near its start, a JSON document is not worth loading.
_TELLING = re.compile(r'"(?:sessionId|projectHash|messages?|payload|leafUuid|sessionID|gemini)"')
_MESSAGES = re.compile(r'"messages"\s*:\s*(?=\[)')


class NotATranscript(SourceError):
    """Means that the file is readable, but in no format that we know."""


def read(path: Path, cursor: Cursor | None = None, keep: Keep = speech) -> Reading:
    return read_source(Source(path, times.now()), cursor, keep)


def read_source(source: Source, cursor: Cursor | None = None, keep: Keep = speech) -> Reading:
    """Read the steps after the cursor, or all of them if it no longer fits. Only what `keep` returns is held."""
    with source.open() as file:
        if cursor is None or not cursor.offset:
            return _read_whole(source.path, file, keep)
        if _checksum(file, cursor.offset) != cursor.checksum:
            return _with_erased(_read_whole(source.path, file, keep), cursor)
        history = History(is_partial=True)
        reading = _read_lines(source.path, file, copy.deepcopy(cursor), keep, history)
        # Only a reading from the start knows what was rewound, what a late result belongs to, a line's number, or
        # what an earlier private span holds.
        if history.is_lacking or reading.problems or (cursor.state.private and reading.cursor.offset > cursor.offset):
            start = Cursor(cursor.client, withheld=cursor.withheld)
            again = _read_lines(source.path, file, start, keep, History(), since=cursor.offset)
            again.previous = reading.previous
            return again
        return reading


def subagent_files(path: Path) -> list[Path]:
    """Return the transcripts of the subagents that this transcript's session started."""
    with suppress(OSError, ValueError, SourceError), Source(path, times.now()).open() as file:
        head = [line.record for line in islice(json_lines.lines(file, 0), _SNIFFED_LINES) if line.record]
        if reader_type := recognise(head):
            reader = reader_type(State())
            for record in head:
                reader.note_session(record)
            return sorted(set(reader.subagent_transcripts(path, reader.state.session or path.stem)) - {path})
    return []


def opening(source: Source) -> tuple[Reading, str | None] | None:
    """Read JSON Lines only up to the first turn. Return that reading, and the turn's time as it is written."""
    with source.open() as file:
        head = (line.record for line in islice(json_lines.lines(file, 0), _SNIFFED_LINES) if line.record)
        if not (reader_type := recognise(head)):
            return None
        reader = reader_type(State(), path=source.path)
        reading = Reading(Cursor(reader.client, state=reader.state))
        for line in json_lines.lines(file, 0):
            record = line.record or {}
            turns = reading.take(reader, record, line.number)
            # A queued prompt comes before the first record that names the folder.
            if turns and (reader.state.cwd or reader.project_folder(source.path)):
                return reading, stamp if isinstance(stamp := record.get("timestamp"), str) else None
            if line.number > _SNIFFED_LINES and (reading.turns or reader.is_delegated(record)):
                break
    return reading, None


def starts_like_one(file: IO[bytes]) -> bool:
    head = [line.record for line in islice(json_lines.lines(file, 0), _SNIFFED_LINES) if line.record]
    return bool(recognise(head) or _document_header(file))


def speaks_in_array(file: IO[bytes]) -> bool:
    """Say whether it is a transcript saved as one array. Other data can have the same keys, so it must hold speech."""
    if reader_type := _array_reader(file):
        reader = reader_type(State())
        return any(isinstance(step, Turn) for record in _first_elements(file) for step in reader.read(record))
    return False


def _array_reader(file: IO[bytes]) -> type[AgentReader] | None:
    start = json_lines.head(file)
    return recognise(_first_elements(file)) if start.startswith("[") and _TELLING.search(start) else None


def _first_elements(file: IO[bytes]) -> Iterator[Record]:
    with suppress(json_array.Damaged):
        yield from (as_dict(element) for _, element in islice(json_array.elements(file, ""), _SNIFFED_ELEMENTS))


def _read_whole(path: Path, file: IO[bytes], keep: Keep) -> Reading:
    if reader_type := _array_reader(file):
        return _read_elements(path, file, keep, reader_type)
    head = list(islice(json_lines.lines(file, 0), _SNIFFED_LINES))
    first = head[0].record if head else None
    if head and (first is None or "messages" in first) and (reading := _read_document(path, file, keep)):
        return reading
    if reader_type := recognise(line.record for line in head if line.record):
        return _read_lines(path, file, Cursor(reader_type.client), keep, History())
    if head and first is None and (found := _document_header(file)):
        return _read_elements(path, file, keep, *found)
    if not head or (len(head) == 1 and not head[0].complete and first is None and path.suffix == ".jsonl"):
        return Reading(Cursor(), cut_short=bool(head))  # Its first line is still on its way.
    cause = "it is no JSON record" if first is None else "it is no record of theirs"
    raise NotATranscript(
        f"{path} is not a {clients.listed('title', list(READERS))} transcript, nor a ChatGPT, Claude.ai or Slack "
        f"export: at line {head[0].number}, {cause}. Give the file as it was written."
    )


def _with_erased(reading: Reading, before: Cursor) -> Reading:
    """Take back the last steps of the earlier reading, if the client has erased them since."""
    reader_type, state = READERS.get(str(before.client)), reading.cursor.state
    if reader_type and reader_type.erases_rewinds and state.session == before.state.session and not reading.problems:
        left = {step.key for step in reading.steps}
        erased = tuple(takewhile(lambda key: key not in left, reversed(before.state.recent)))
        reading.steps += filter(None, map(reading.keep, reader_type(state).taken_back(erased)))
    return reading


def _read_document(path: Path, file: IO[bytes], keep: Keep) -> Reading | None:
    if not _TELLING.search(json_lines.head(file)):
        return None
    if file.seek(0, os.SEEK_END) > _MAX_DOCUMENT:
        raise SourceError(f"{path} is one JSON document past the limit of {_MAX_DOCUMENT >> 20} MB. Split it.")
    file.seek(0)
    record = json_lines.parse(file.read()) or {}
    if not (reader_type := recognise([record])):
        return None
    reader = reader_type(State(), path=path)
    reading = Reading(Cursor(reader.client, state=reader.state), keep=keep)
    reading.take(reader, record, 1)
    _finish(reading, reader)
    # Only a second reading, message by message, can tell which line a problem is on.
    found = reading.problems and _document_header(file)
    return _read_elements(path, file, keep, *found) if found else reading


def _read_elements(
    path: Path, file: IO[bytes], keep: Keep, reader_type: type[AgentReader], header: Record | None = None
) -> Reading:
    """Read an array of records, or the `messages` after a document's header, as far as they are whole."""
    reader = reader_type(State(), path=path)
    reading = Reading(Cursor(reader.client, state=reader.state), keep=keep)
    if header:
        reading.take(reader, header, 1)
    try:
        for line, record in json_array.elements(file, str(path), "messages" if header else ""):
            reading.take(reader, as_dict(record), line)
    except json_array.Damaged as damage:
        reading.problems.append((damage.line, damage.cause))
    _finish(reading, reader)
    return reading


def _document_header(file: IO[bytes]) -> tuple[type[AgentReader], Record] | None:
    """Return a document's reader, and what comes before its messages."""
    start = json_lines.head(file)
    header = (messages := _MESSAGES.search(start)) and json_lines.parse(start[: messages.end()] + "[]}")
    if header and (reader_type := recognise([header])) and reader_type.has_documents:
        return reader_type, header
    return None


def _read_lines(path: Path, file: IO[bytes], cursor: Cursor, keep: Keep, history: History, since: int = 0) -> Reading:
    """Read on from the cursor. The lines that end by `since` are read only for what the reader learns from them."""
    reader_type = READERS[str(cursor.client)]
    reading = Reading(cursor, keep=keep)
    if cursor.context is not None and (record := next(json_lines.lines(file, cursor.context)).record):
        earlier = Reading(cursor).take(reader_type(State(cursor.state.session, cursor.state.cwd)), record, 0)
        reading.previous = earlier[-1] if earlier else None
    reader = reader_type(cursor.state, history, path)
    passed = Reading(cursor, keep=lambda step: None, private=reading.private)
    for line in json_lines.lines(file, cursor.offset):
        taker = reading if line.end > since else passed
        if line.record is None and not line.complete:
            reading.cut_short = True  # The client may still be writing it.
            break
        cursor.offset = line.end
        if line.problem:
            taker.problems.append((line.number, line.problem))
        for turn in taker.take(reader, line.record or {}, line.number):
            cursor.context = line.start if turn.role == "assistant" else None
    _finish(reading, reader)
    cursor.checksum = _checksum(file, cursor.offset)
    return reading


def _finish(reading: Reading, reader: AgentReader) -> None:
    reading.steps = [step for step in reading.steps if not is_withdrawn(step)]
    for turn in reading.turns if reader.state.prompts == 1 else ():
        turn.alone = turn.role == "human"
    if reading.steps:
        reading.steps += filter(None, map(reading.keep, reader.closing_steps()))


def _checksum(file: IO[bytes], offset: int) -> int:
    """Return a checksum of the file's start and of what lies before the offset. A rewrite or a cut changes it."""
    if file.seek(0, os.SEEK_END) < offset:
        return -1
    checksum = 0
    for start in (0, max(0, offset - _CHECKED_BYTES)):
        file.seek(start)
        checksum = zlib.crc32(file.read(min(_CHECKED_BYTES, offset)), checksum)
    return checksum
