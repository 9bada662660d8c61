"""Reads Claude Code's and Codex's `history.jsonl`, which keeps what the person typed after a transcript is deleted."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from mempalace_mcp import clients
from mempalace_mcp.readers import json_lines
from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.agents.claude_code import prompts as claude_prompts
from mempalace_mcp.readers.agents.codex import prompts as codex_prompts
from mempalace_mcp.readers.reading import Cursor, Reading
from mempalace_mcp.readers.source import Source
from mempalace_mcp.readers.turns import Reader, Record, State, Turn, as_dict, as_text, clean, digest
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import Span

# Older versions of Claude Code name no session. Their lines of one project and one day make a session that starts so.
UNNAMED = "day-"
PREFIX = "typed-"

_SNIFFED_LINES, _ENDING = 5, 24
_PASTE = re.compile(r"\[(?:Pasted text|\.\.\.Truncated text) #(\d+)(?: \+\d+ lines)?(?:\.\.\.)?\]")
_TELLING = re.compile(r'"(?:display|ts)"\s*:')
_HASH = re.compile(r"[0-9a-f]{8,64}")


class Key(NamedTuple):
    """Holds the parts of a line's key. They let a transcript find its lines, even those that were purged."""

    second: int
    session: str
    ending: str
    whole: str = ""

    def __str__(self) -> str:
        return f"{PREFIX}{self.second:012d}-{self.session}-{self.ending}-{self.whole}"

    @staticmethod
    def of(at: datetime, session: str | None, text: str, pasted: tuple[Span, ...] = ()) -> "Key":
        """Clients space out pastes and slash commands differently, so only the last typed letters are compared."""
        edges = [0, *(edge for span in pasted for edge in span), len(text)]
        typed = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return Key(max(0, int(at.timestamp())), digest(session)[:8], digest("".join(typed.split())[-_ENDING:])[:4])

    @staticmethod
    def parse(key: str) -> "Key":
        second, *rest = key.removeprefix(PREFIX).split("-")
        return Key(int(second), *rest)


def is_in(file: IO[bytes]) -> bool:
    lines = islice(json_lines.lines(file, 0), _SNIFFED_LINES) if _TELLING.search(json_lines.head(file)) else ()
    return any(_Prompts.recognises(line.record or {}) for line in lines)


def gave(reading: Reading) -> bool:
    return bool(reading.steps) and reading.steps[0].key.startswith(PREFIX)


def readings(source: Source) -> Iterator[Reading]:
    """Yield a reading for each session, and first one with no turns for the lines that are damaged."""
    damage, found = Reading(Cursor()), dict[tuple[str, str], tuple[_Prompts, Reading]]()
    with source.open() as file:
        for line in json_lines.lines(file, 0):
            record = line.record or {}
            at = times.from_file(record.get("timestamp") or record.get("ts"))
            if line.record is None and not line.complete:
                damage.cut_short = True
            elif problem := line.problem or ("" if at and _Prompts.recognises(record) else "it is no dated prompt"):
                damage.problems.append((line.number, problem))
            if at and _Prompts.recognises(record):
                folder = as_text(record.get("project"))
                named = as_text(record.get("sessionId") or record.get("session_id") or record.get("conversation_id"))
                session = named or f"{UNNAMED}{at:%Y%m%d}-{digest(folder)[:8]}"
                if (session, folder) not in found:
                    reader = _Prompts(State(session, folder or None), source.path.with_name("paste-cache"))
                    client = clients.CLAUDE_CODE if "display" in record else clients.CODEX
                    found[session, folder] = reader, Reading(Cursor(client.name, state=reader.state))
                reader, reading = found[session, folder]
                reading.take(reader, record, line.number)
    if damage.problems or damage.cut_short:
        yield damage
    yield from (reading for _, reading in found.values() if reading.steps)


class _Prompts(Reader):
    client = "history"

    def __init__(self, state: State, pastes: Path) -> None:
        super().__init__(state)
        self._pastes = pastes

    @staticmethod
    def recognises(record: Record) -> bool:
        if "display" in record:
            return "timestamp" in record and ("project" in record or "pastedContents" in record)
        return "ts" in record and "text" in record and ("session_id" in record or "conversation_id" in record)

    def read(self, record: Record) -> Iterator[Turn]:
        said = codex_prompts.Prompt(as_text(record.get("display")))
        if "display" not in record:
            said = codex_prompts.prompt(as_text(record["text"]))
        if not _is_speech(said.text):
            return
        pastes = {number: self._paste(record, number) for number in _PASTE.findall(said.text)}
        whole = _PASTE.sub(lambda mark: pastes[mark[1]] or mark[0], said.text)
        for turn in self.turn(None, "human", whole, record.get("timestamp") or record.get("ts")):
            end, turn.form = 0, said.form
            for pasted in filter(None, (clean(pastes[number]) for number in _PASTE.findall(said.text))):
                if (start := turn.text.find(pasted, end)) >= 0:
                    turn.pasted += (Span(start, end := start + len(pasted)),)
            # Long pastes are deleted in time, so the key does without them.
            key = Key.of(turn.at or times.now(), turn.session, _PASTE.sub("", said.text))
            turn.key = str(key._replace(whole=digest(turn.at, said.text)[:8]))
            yield turn

    def _paste(self, record: Record, number: str) -> str:
        """Return a paste, or nothing if it is gone. Claude Code keeps a long one in a file of its own."""
        entry = as_dict(as_dict(record.get("pastedContents")).get(number))
        if _HASH.fullmatch(name := as_text(entry.get("contentHash"))):
            with suppress(OSError), (self._pastes / f"{name}.txt").open("rb") as file:
                return file.read(json_lines.MAX_RECORD).decode(errors="replace")
        return as_text(entry.get("content"))


def _is_speech(text: str) -> bool:
    """Leave out what a transcript's reader does: shell commands, and slash commands that say nothing of the work."""
    if command := markup.SLASH_COMMAND.fullmatch(text.strip()):
        text = f"<command-name>{command[1]}</command-name><command-args>{command[2] or ''}</command-args>"
    return not text.startswith("!") and bool(claude_prompts.typed(text))
