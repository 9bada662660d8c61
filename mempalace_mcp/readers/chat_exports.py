"""Tells a JSON file's format from its content, and reads the conversations in it one at a time."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import json_array, json_lines, opencode_database, prompt_history, transcripts
from mempalace_mcp.readers.agents.registry import recognise
from mempalace_mcp.readers.chats import slack
from mempalace_mcp.readers.chats.chatgpt import ChatGPT
from mempalace_mcp.readers.chats.claude_ai import ClaudeAi
from mempalace_mcp.readers.reading import Keep, speech
from mempalace_mcp.readers.source import CHAT_FILE, Source
from mempalace_mcp.readers.transcripts import Cursor, Reading
from mempalace_mcp.readers.turns import Record, State, as_dict

__all__ = ["CHAT_FILE", "SUFFIXES", "Readings", "holds_speech"]

SUFFIXES = (".jsonl", ".json", ".ndjson", ".zst")

_HEAD = 1 << 16
_CHAT = re.compile(r'"mapping"\s*:\s*\{|"chat_messages"\s*:\s*\[')
_SLACK = re.compile(r'"ts"\s*:\s*"?\d{9}|"type"\s*:\s*"message"')
_TRANSCRIPT = re.compile(r'"(?:sessionI[dD]|leafUuid|session_meta|response_item)"|<user_query>')
_LINK = re.compile(r'"https:\\?/')
_MANIFEST = re.compile(r'"export_url"\s*:|conversations[-_]\d{1,6}\.zip')
_MANIFEST_FILE = re.compile(r"manifest-[0-9a-f]{8}-.*\.json")
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.json")


def holds_speech(source: Source) -> bool:
    """Say whether the file is an export, its manifest, a transcript or a client's history. Only its start is read."""
    try:
        if _format(_first(source)) or (source.archive is None and _is_manifest(source)):
            return True
        with source.open() as file:
            is_telling = bool(_TRANSCRIPT.search(json_lines.head(file)))
            is_transcript = transcripts.speaks_in_array(file) or (is_telling and transcripts.starts_like_one(file))
            return is_transcript or prompt_history.is_in(file)
    except SourceError:
        return False


@dataclass
class Readings:
    """Reads the conversations of one mine, and remembers the members of the Slack workspace that it is in."""

    keep: Keep = speech
    _members: dict[str, dict[str, str]] = field(default_factory=dict)

    def of(self, source: Source) -> Iterator[Reading]:
        """Yield each conversation in a file. Raises SourceError after the last conversation that is whole."""
        if opencode_database.holds(source.path):
            yield transcripts.read_source(source, keep=self.keep)
            return
        kind = _format(_first(source))
        if kind is None and _is_manifest(source):
            raise transcripts.NotATranscript(
                f"{source} holds only the links to an export. Open it, download the zips whose names start with"
                " 'conversations', and mine those. If the links have expired, ask for a new export."
            )
        if kind is None:
            with source.open() as file:
                is_history = prompt_history.is_in(file)
            yield from (
                prompt_history.readings(source) if is_history else [transcripts.read_source(source, keep=self.keep)]
            )
            return
        with source.open() as file:
            records = json_array.elements(file, str(source), bare=True)
            if kind is slack.Slack:
                yield from self._day(source, records)
                return
            for line, record in records:
                reader = (ChatGPT if kind is ChatGPT else ClaudeAi)(State())
                reading = Reading(Cursor(reader.client, state=reader.state), keep=self.keep)
                if reader.recognises(as_dict(record)):
                    reading.take(reader, record, line)
                else:
                    reading.problems.append((line, "this is not a conversation"))
                yield reading

    def _day(self, source: Source, records: Iterator[tuple[int, object]]) -> Iterator[Reading]:
        reader = slack.Slack(source, self._names(source))
        reading = Reading(Cursor(reader.client, state=reader.state))
        try:
            for line, record in records:
                reading.take(reader, as_dict(record), line)
        except SourceError:
            yield reading
            raise
        yield reading

    def _names(self, day: Source) -> dict[str, str]:
        users = slack.directory(day)
        if users and str(users) not in self._members:
            self._members = {str(users): slack.names(users)}
        return self._members[str(users)] if users else {}


def _first(source: Source) -> Record:
    """Return the first record of what may be an export. Raises SourceError if an export is damaged that early."""
    name = source.path.name
    is_named = CHAT_FILE.fullmatch(name) or (_DAY_FILE.fullmatch(name) and slack.directory(source))
    if not is_named and _opens_as_a_transcript(source):
        return {}
    head = _head(source)
    if not head or not (is_named or _CHAT.search(head) or (head.startswith("[") and _SLACK.search(head))):
        return {}
    try:
        with source.open() as file:
            return as_dict(next(chain(json_array.elements(file, str(source), bare=True), [(0, {})]))[1])
    except SourceError:
        if _TRANSCRIPT.search(head) and not is_named:
            return {}
        raise


def _opens_as_a_transcript(source: Source) -> bool:
    """Say whether the first line is a record of an agent's, and of no export. That is quick, and the usual case."""
    with source.open() as file:
        line = next(json_lines.lines(io.BytesIO(file.readline(_HEAD)), 0), None)
    return bool(line and line.record and recognise([line.record]) and not _format(line.record))


def _is_manifest(source: Source) -> bool:
    """Say whether it is the list of download links that Claude.ai sends in place of an export."""
    if source.path.suffix.lower() != ".json" or not _LINK.search(head := _head(source)) or _TRANSCRIPT.search(head):
        return False
    return bool(_MANIFEST_FILE.fullmatch(source.path.name) or (_MANIFEST.search(head) and "conversations" in head))


def _head(source: Source) -> str:
    with source.open() as file:
        return json_lines.head(file)


def _format(record: Record) -> type | None:
    return next((reader for reader in (ChatGPT, ClaudeAi, slack.Slack) if reader.recognises(record)), None)
