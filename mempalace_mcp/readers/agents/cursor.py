"""Read Cursor's agent transcripts. They hold speech and tool calls, but no results, no ids and no folder."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.readers import folder_names
from mempalace_mcp.readers.agents import commands, markup, paths
from mempalace_mcp.readers.agents.base import AgentReader
from mempalace_mcp.readers.agents.recorder import MAX_LINE, MAX_PATH, MAX_TODOS, Call
from mempalace_mcp.readers.turns import (
    Reader,
    Record,
    Step,
    ToolCall,
    Turn,
    as_dict,
    as_parts,
    as_text,
    clean,
    digest,
    without_tags,
)
from mempalace_mcp.readers.work import DELETED, TodoChange

_TRANSCRIPTS = "agent-transcripts"
_EDITORS = ("Write", "StrReplace", "Delete")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_TIME = re.compile(
    r"<timestamp>\w{1,9}, ([A-Z][a-z]{2})[a-z]{0,6} (\d\d?), (\d{4}), (\d\d?):(\d\d)\s([AP])M"
    r" \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
)


class CursorReader(AgentReader):
    client = clients.CURSOR.name
    hides_scripts = True
    told_apart = (*_EDITORS, "ApplyPatch", "CreatePlan", "TodoWrite")

    @staticmethod
    def recognises(record: Record) -> bool:
        is_message = record.get("role") in ("user", "assistant") and "content" in as_dict(record.get("message"))
        return is_message and "type" not in record

    @staticmethod
    def project_folder(transcript: Path) -> str | None:
        """Return the folder that NAME spells, for `projects/NAME/agent-transcripts/…`, if it is still there."""
        name = _project_name(transcript)
        drive = re.match(r"([A-Za-z])(-.+)", name) if transcript.drive else None
        top, rest = (Path(f"{drive[1]}:/"), drive[2]) if drive else (Path("/"), f"-{name}")
        found = folder_names.on_disk(top, rest, folder_names.dash_between_words) if name else None
        return str(found) if found else None

    @staticmethod
    def subagent_transcripts(transcript: Path, session: str) -> Iterator[Path]:
        yield from (transcript.parent / "subagents").glob("*.jsonl")

    def note_session(self, record: Record) -> None:
        if not self.path:
            return
        if not self.state.session:
            self.state.session, self.state.cwd = self.path.stem, self.project_folder(self.path)
            self.state.delegated = self.path.parent.name == "subagents"
            self.state.started_by = self.path.parent.parent.name if self.state.delegated else None
        for part in [] if self.state.cwd else as_parts(as_dict(record.get("message")).get("content")):
            path = as_text(as_dict(part.get("input")).get("path"))
            self.state.cwd = self.state.cwd or _start_of(path[:MAX_PATH], _project_name(self.path))
        self.state.note_folder(self.state.cwd)

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter()

    def _identity(self, key: str) -> str | None:
        """Return what tells a repeat apart. Nothing has an id, and times are only to the minute."""
        self.history.look_back()
        self._counts[key] += 1
        return f"{key} {self._counts[key]}" if self._counts[key] > 1 else None

    def turn(self, identity: object, role: str, text: str, timestamp: object) -> Iterator[Turn]:
        self.note_time(timestamp)
        yield from Reader.turn(self, self._identity(self.key(identity, role, clean(text))), role, text, None)

    def steps(self, record: Record) -> Iterator[Step]:
        parts = as_parts(as_dict(record.get("message")).get("content"))
        text = "\n\n".join(as_text(part.get("text")) for part in parts if part.get("type") == "text")
        if record.get("role") == "user":
            at = record.get("timestamp") or _time_in(text.partition("<user_query>")[0])
            for turn in self.turn(None, "human", _typed(text), at):
                markup.unwrap_pastes(turn)
                yield turn
        elif record.get("role") == "assistant":
            # That word stands where the model's thinking was.
            said = (
                text.rstrip().removesuffix("[REDACTED]").rstrip("\n") if text.rstrip().endswith("[REDACTED]") else text
            )
            yield from self.turn(None, "assistant", said, record.get("timestamp"))
            for call in (part for part in parts if part.get("type") == "tool_use"):
                self.tool_called()
                yield from self._call(as_text(call.get("name")), call.get("input"))

    def _call(self, tool: str, given: object) -> Iterator[Step]:
        """Yield what a call set out to do. Nothing says how it ended."""
        recorder, arguments = self.recorder, as_dict(given)
        key = digest(self.state.time or self.state.session, tool, given)
        key = self._identity(key) or key
        call = Call(key, as_text(arguments.get("toolName")) or tool, arguments, recorder.folder)
        yield ToolCall(key, self.state.time, call.tool, arguments)
        if tool == "Shell":
            named = as_text(arguments.get("working_directory"))
            folder = paths.absolute(call.folder, named) if named else call.folder
            yield from recorder.ran(key, as_text(arguments.get("command")), folder, None, "")
        elif tool in _EDITORS:
            yield from recorder.edited(key, as_text(arguments.get("path")), recorder.folder)
        elif tool == "ApplyPatch":
            for path in commands.patched(as_text(given), recorder.folder):
                yield from recorder.edited(key, path, None)
        elif tool == "CreatePlan":
            yield from recorder.present_plan(as_text(arguments.get("plan")), approved=False)
        elif tool == "TodoWrite":
            for item in as_parts(arguments.get("todos"))[:MAX_TODOS]:
                status = DELETED if item.get("status") == "cancelled" else as_text(item.get("status")) or None
                if name := as_text(item.get("id"))[:MAX_LINE]:
                    text = as_text(item.get("content"))[:MAX_LINE] or None
                    yield from recorder.record(key, TodoChange(name, text, status), name)
        else:
            yield from recorder.used(call)


def _typed(text: str) -> str:
    """Return what the person typed. Cursor puts the time, attached files and rules round it, all in tags."""
    before, opening, rest = text.partition("<user_query>")
    if opening:
        query = rest.rpartition("</user_query>")[0] or rest.replace("</user_query>", "")
        return query.removeprefix("\n").removesuffix("\n")
    return without_tags(before, r"timestamp|rules|[a-z]{1,30}(?:_[a-z]{1,30}){1,4}")


def _time_in(text: str) -> str | None:
    if found := _TIME.search(text):
        day, year, hour, minute, hours, minutes = (int(found[n] or 0) for n in (2, 3, 4, 5, 8, 9))
        with suppress(ValueError):
            zone = timezone(timedelta(hours=hours, minutes=minutes) * (-1 if found[7] == "-" else 1))
            month, hour = _MONTHS.index(found[1]) // 3 + 1, hour % 12 + 12 * (found[6] == "P")
            return datetime(year, month, day, hour, minute, tzinfo=zone).isoformat()
    return None


def _project_name(transcript: Path) -> str:
    return next((folder.parent.name for folder in transcript.parents if folder.name == _TRANSCRIPTS), "")


def _start_of(path: str, name: str) -> str | None:
    """Return the start of a file's path that the project's name spells."""
    ends = [found.start() for found in re.finditer(r"[/\\]|$", path[: 2 * len(name) + 20])]
    starts = (path[:end] for end in ends if paths.is_absolute(path) and path[end : end + 1] in "/\\")
    return next((one for one in starts if name and folder_names.dash_between_words(one).lower() == name.lower()), None)
