"""Read Gemini CLI's chats: a change log in JSON Lines, or in older versions one JSON document."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.readers.agents import markup
from mempalace_mcp.readers.agents.base import AgentReader, hook_context
from mempalace_mcp.readers.agents.gemini import tools
from mempalace_mcp.readers.turns import (
    Record,
    Step,
    ToolCall,
    ToolResult,
    Turn,
    as_dict,
    as_parts,
    as_text,
    digest,
    without_tags,
)

_INJECTED = r"hook_context|session_context|state_snapshot|loaded_context"
_REFERENCED_FILES = "--- Content from referenced files ---"
_CANNED = re.compile(r"Got it\. Thanks for the (?:additional )?context!|System: Please continue\.")
# The client answers its own summary with this, in the model's name.
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_SUMMARY = re.compile(r"\s*(?:<state_snapshot>|<scratchpad>.*</state_snapshot>[\s`]{0,20}\Z)", re.DOTALL)
_WORKSPACE = re.compile(r"(?:Workspace Directories:\*\*\s+-|working in the directory:) ([^\n]+)")
_SHELL_MODE = "I ran the following shell command:\n```"
_COPYING = "copying"
_REMEMBERED = 400


class GeminiReader(AgentReader):
    client, told_apart = clients.GEMINI.name, tools.TOLD_APART
    has_documents = hides_scripts = True
    # The last message as it was sent, and its turn, if it came in the person's place.
    _prompt: tuple[str, Turn] | None = None

    @staticmethod
    def recognises(record: Record) -> bool:
        header = "sessionId" in record and ("projectHash" in record or "messages" in record)
        return header or record.get("type") == "gemini" or "$set" in record

    @staticmethod
    def project_folder(transcript: Path) -> str | None:
        """Return the folder that `.gemini/projects.json` calls NAME, for `.gemini/tmp/NAME/chats/FILE`."""
        if len(transcript.parents) < 4 or transcript.parent.name != "chats":
            return None
        try:
            known = as_dict(json.loads((transcript.parents[3] / "projects.json").read_bytes()))
        except (OSError, ValueError):
            return None
        names = as_dict(known.get("projects")) or known
        return next((folder for folder, name in names.items() if name == transcript.parents[1].name), None)

    def note_session(self, record: Record) -> None:
        if "sessionId" in record:
            self.state.session = as_text(record["sessionId"]) or self.state.session
            self.state.delegated = record.get("kind") == "subagent"
            self.state.note_folder(as_parts(record.get("directories") or None)[0].get("text"))
            if self.path:
                is_nested = self.state.delegated and self.path.parent.parent.name == "chats"
                self.state.started_by = self.path.parent.name if is_nested else None
                self.state.note_folder(self.project_folder(self.path.parent if is_nested else self.path))

    @cached_property
    def _places(self) -> dict[str, int]:
        """Hold the history's place before each message, by its id and by the digest of its words."""
        return {}

    def steps(self, record: Record) -> Iterator[Step]:
        if "$patch" in record:
            self.state.mode = ""  # It ends a compaction. Applying it would remove the real history.
        listed = record.get("messages") or as_dict(record.get("$set")).get("messages")
        for message in map(as_dict, listed) if isinstance(listed, list) else [record]:
            self.recorder.timestamp = message.get("timestamp")
            self._places.setdefault(as_text(message.get("id")), self.history.place())
            yield from self._message(message)
            yield from _tool_steps(message)
            for call in filter(None, as_parts(message.get("toolCalls"))):
                yield from self._call(call, call.get("timestamp") or message.get("timestamp"))
        if "sessionId" in record or "$set" in record:
            yield from self.recorder.title(as_dict(record.get("$set") or record).get("summary"))
        if target := as_text(record.get("$rewindTo")):
            self.history.look_back()
            yield from self.taken_back(self.history.rewind(self._places.get(target, self.history.place())))

    def _call(self, call: Record, timestamp: object) -> Iterator[Step]:
        self.recorder.timestamp = timestamp
        mark = digest(call.get("id") or timestamp)[:8]
        if call.get("name") not in tools.DIALOGS:
            yield from tools.steps(self.recorder, call)
        elif call.get("result") and mark not in self.state.seen:
            self.note(mark, _REMEMBERED)
            yield from tools.steps(self.recorder, call)
            yield from self.answers(call.get("id"), tools.answers(call), timestamp)
            yield from self.turn(call.get("id"), "human", tools.feedback(call), timestamp)

    def _message(self, message: Record) -> Iterator[Step]:
        if message.get("type") == "error" and (error := _text(message.get("content"))).startswith("[API Error"):
            yield from self.recorder.stopped(message.get("id"), error)
        if message.get("type") not in ("user", "gemini"):
            return
        role = "human" if message["type"] == "user" else "assistant"
        text = _text(message.get("content"))
        # A reply that came from the model names it.
        is_canned = "model" not in message and _CANNED.fullmatch(without_tags(text, _INJECTED).strip())
        if is_canned and text.strip() == _AFTER_SUMMARY and self._prompt:
            # The summary opened with some other words of the model's, and was taken for a prompt.
            sent, turn = self._prompt
            turn.text, self.state.prompts = "", self.state.prompts - 1
            yield from self._summary(sent)
        self._prompt, sent = None, text
        if role == "human":
            if _SUMMARY.match(text):
                yield from self._summary(text)
                text = text if text.lstrip().startswith("<state_snapshot>") else ""
            if text.startswith("<session_context>") and (workspace := _WORKSPACE.search(text)):
                self.state.cwd = self.state.cwd or workspace[1].strip()
                self.state.note_folder(workspace[1].strip())
            text = _typed(text, _text(message.get("displayContent")))
        whole, text = text, text.strip()
        said, written = (
            digest(role, text)[:8],
            digest(message.get("id") or message.get("timestamp"), text)[:8],
        )
        # After a compaction, the latest messages are written again under new ids.
        repeated = written in self.state.seen or (self.state.mode == _COPYING and said in self.state.seen)
        if text and repeated and self.state.mode == _COPYING and said in self._places:
            self._places[as_text(message.get("id"))] = self._places[said]
        if text and not repeated and not is_canned:
            self.state.mode = ""
            self._places[said] = self.history.place()
            self.note(said, _REMEMBERED)
            self.note(written, _REMEMBERED)
            for turn in self.turn(message.get("id"), role, whole, message.get("timestamp")):
                if role == "human":
                    markup.unwrap_pastes(turn)
                    self._prompt = sent, turn
                yield turn
        if text and message.get("toolCalls"):
            self.tool_called()

    def _summary(self, text: str) -> Iterator[Step]:
        """Yield a compaction's summary, without the model's notes before it."""
        self.state.mode = _COPYING
        body = text if text.lstrip().startswith("<state_snapshot>") else text.rpartition("</scratchpad>")[2]
        summary = markup.inside(body, "state_snapshot") or (body if body.strip() else text)
        yield from self.recorder.summary(summary.strip("\n"))


def _text(content: object) -> str:
    texts = (as_text(part.get("text")) for part in as_parts(content) if not part.get("thought"))
    return "".join(text for text in texts if not text.startswith(_SHELL_MODE))


def _typed(sent: str, displayed: str) -> str:
    if (rest := without_tags(sent, _INJECTED).partition(_REFERENCED_FILES)[0]) != sent:
        sent = rest.strip("\n")  # The client's blocks stood on lines of their own.
    if not displayed:
        return sent
    command = markup.SLASH_COMMAND.fullmatch(displayed.strip())
    if command and not sent.lstrip().startswith(command[1]):
        # What was sent is the command's template, with the person's words somewhere in it.
        said = command[2] or ""
        return markup.command_speech(command[1], said) if said[:20] in sent else ""
    # When a hook blocks a turn, its reason is sent as the user, with the old prompt on display.
    opening = displayed.split("@")[0].strip()[:20]
    return without_tags(displayed, _INJECTED) if opening in sent else ""


def _tool_steps(message: Record) -> Iterator[Step]:
    timestamp = message.get("timestamp")
    if message.get("type") == "user":
        yield from hook_context(message.get("id"), message.get("content"), timestamp)
        for part in as_parts(message.get("content")):
            if response := as_dict(part.get("functionResponse")):
                yield ToolResult(as_text(response.get("id")), timestamp, response.get("response"))
    for call in filter(None, as_parts(message.get("toolCalls"))):
        key, at = as_text(call.get("id")), call.get("timestamp") or timestamp
        yield ToolCall(key, at, as_text(call.get("name")), as_dict(call.get("args")))
        if call.get("result"):
            yield ToolResult(key, at, call["result"])
