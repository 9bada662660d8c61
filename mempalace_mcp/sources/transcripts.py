"""Reading the speech in a transcript, from where the last reading stopped."""

import copy
import json
import os
import stat
import zlib
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from mempalace_mcp.errors import SourceError
from mempalace_mcp.sources import json_lines
from mempalace_mcp.sources.claude_code import ClaudeCode
from mempalace_mcp.sources.codex import Codex
from mempalace_mcp.sources.gemini import Gemini
from mempalace_mcp.sources.turns import Reader, Record, State, Turn

_READERS: dict[str, type[Reader]] = {reader.client: reader for reader in (Codex, Gemini, ClaudeCode)}
_SNIFFED_LINES = 50
_CHECKED_BYTES = 4096


class NotATranscript(SourceError):
    """The file is readable, but in no format that we know."""


@dataclass
class Cursor:
    client: str | None = None
    offset: int = 0
    checksum: int = 0
    # Where the agent last spoke: the next reading needs it to make sense of a "yes, do that".
    context: int | None = None
    state: State = field(default_factory=State)

    def dump(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def load(saved: str) -> "Cursor":
        values = json.loads(saved)
        return Cursor(**values | {"state": State(**values["state"])})


@dataclass
class Reading:
    cursor: Cursor
    turns: list[Turn] = field(default_factory=list)
    previous: Turn | None = None
    cut_short: bool = False
    damaged_lines: list[int] = field(default_factory=list)


def read(path: Path, cursor: Cursor | None = None) -> Reading:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise SourceError(f"{path} is not a regular file. Give the path of a transcript.")
        with path.open("rb") as file:
            if cursor is None or not cursor.offset or _checksum(file, cursor.offset) != cursor.checksum:
                return _read_whole(path, file)
            return _read_lines(file, copy.deepcopy(cursor))
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _read_whole(path: Path, file: BinaryIO) -> Reading:
    head = list(islice(json_lines.lines(file, 0), _SNIFFED_LINES))
    first = head[0].record if head else None
    if head and (first is None or "messages" in first):
        records = json_lines.document(file)
        if client := _client(records):
            reader = _READERS[client](State())
            turns = [turn for record in records for turn in reader.read(record)]
            return Reading(Cursor(client, state=reader.state), turns)
    if client := _client([line.record for line in head if line.record]):
        return _read_lines(file, Cursor(client))
    if not head or (len(head) == 1 and not head[0].complete and path.suffix == ".jsonl"):
        return Reading(Cursor())  # Its first line is still on its way.
    raise NotATranscript(
        f"{path} is not a Claude Code, Codex or Gemini CLI transcript, or is cut short: "
        "it starts with no JSON record of theirs. Give the file as the client wrote it."
    )


def _read_lines(file: BinaryIO, cursor: Cursor) -> Reading:
    reader_type = _READERS[str(cursor.client)]
    reading = Reading(cursor)
    if cursor.context is not None and (record := next(json_lines.lines(file, cursor.context)).record):
        earlier = list(reader_type(State(cursor.state.session, cursor.state.cwd)).read(record))
        reading.previous = earlier[-1] if earlier else None
    reader = reader_type(cursor.state)
    for line in json_lines.lines(file, cursor.offset):
        if line.record is None and not line.complete:
            reading.cut_short = True  # The client may still be writing it.
            break
        cursor.offset = line.end
        if line.record is None:
            reading.damaged_lines.append(line.number)
        for turn in reader.read(line.record or {}):
            reading.turns.append(turn)
            cursor.context = line.start if turn.role == "assistant" else None
    reading.turns = [turn for turn in reading.turns if turn.text]
    cursor.checksum = _checksum(file, cursor.offset)
    return reading


def _client(records: list[Record]) -> str | None:
    for record in records:
        for name, reader in _READERS.items():
            if reader.recognises(record):
                return name
    return None


def _checksum(file: BinaryIO, offset: int) -> int:
    """Of the start of the file and of what lies before the offset. A rewrite or a cut changes it."""
    if os.fstat(file.fileno()).st_size < offset:
        return -1
    checksum = 0
    for start in (0, max(0, offset - _CHECKED_BYTES)):
        file.seek(start)
        checksum = zlib.crc32(file.read(min(_CHECKED_BYTES, offset)), checksum)
    return checksum
