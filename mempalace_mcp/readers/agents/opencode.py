"""Read OpenCode's sessions, from its database or from the JSON that `opencode export` prints."""

import re
from collections.abc import Iterator
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.derive import calls
from mempalace_mcp.readers import opencode_database
from mempalace_mcp.readers.agents import commands, markup, paths, statuses
from mempalace_mcp.readers.agents.base import AgentReader, hook_context
from mempalace_mcp.readers.agents.recorder import Call
from mempalace_mcp.readers.turns import Record, Step, ToolCall, ToolResult, as_dict, as_parts, as_text, without_tags
from mempalace_mcp.text.frame import FRAME

_SCRIPTED = "scripted"
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-.*")
_EXITED = re.compile(r"(?m)^Exited with code \d+$")
_ENDINGS = {"tool terminated command after exceeding timeout": calls.TIMED_OUT, "User aborted the": calls.INTERRUPTED}


class OpenCodeReader(AgentReader):
    client = clients.OPENCODE.name
    has_documents = erases_rewinds = True
    told_apart = ("write", "edit", "multiedit", "apply_patch", "patch", "todowrite", "plan_exit", "question")

    @staticmethod
    def recognises(record: Record) -> bool:
        info = as_dict(record.get("info"))
        return ("id" in info and "directory" in info) or ("sessionID" in info and "parts" in record)

    @staticmethod
    def subagent_transcripts(transcript: Path, session: str) -> Iterator[Path]:
        if opencode_database.holds(transcript):
            yield from opencode_database.subagents(transcript)

    def note_session(self, record: Record) -> None:
        info, state = as_dict(record.get("info")), self.state
        if "directory" not in info:
            state.session = state.session or as_text(info.get("sessionID")) or None
            return
        state.session, state.cwd = as_text(info.get("id")) or None, as_text(info["directory"]) or None
        state.note_folder(state.cwd)
        state.started_by = as_text(info.get("parentID")) or None
        state.delegated = bool(state.started_by)
        # `opencode run` has nobody to ask.
        rules = ((rule.get("permission"), rule.get("action")) for rule in as_parts(info.get("permission")))
        state.mode = _SCRIPTED if ("question", "deny") in rules else ""

    def steps(self, record: Record) -> Iterator[Step]:
        info = as_dict(record.get("info"))
        if "directory" in info and not _UNTITLED.fullmatch(title := as_text(info.get("title"))):
            yield from self.recorder.title(title)
        for message in as_parts(record.get("messages") or record):
            yield from self._message(as_dict(message.get("info")), as_parts(message.get("parts")))

    def _message(self, info: Record, parts: list[Record]) -> Iterator[Step]:
        # A fork gives every message a new id, so the time stands for it.
        at = self.recorder.timestamp = as_dict(info.get("time")).get("created")
        texts = [part for part in parts if part.get("type") == "text" and not part.get("ignored")]
        said = "\n\n".join(as_text(part.get("text")) for part in texts if not part.get("synthetic"))
        if info.get("role") == "user":
            yield from hook_context(at, [part for part in texts if part.get("synthetic")], at)
            is_unsure = bool(info.get("may_be_scripted"))
            is_scripted = self.state.mode == _SCRIPTED or (is_unsure and _unquoted(said) != said)
            for turn in self.turn(None, "human", _unquoted(said) if is_scripted else said, at):
                if is_scripted:
                    markup.mark_scripted(turn)
                else:
                    # As in clients that never mark a script, one that may be a script's is a person's with a second.
                    self.state.prompts += 1 if is_unsure else 2
                markup.unwrap_pastes(turn)
                yield turn
        elif info.get("mode") == "compaction":
            yield from self.recorder.summary(said)
        elif info.get("role") == "assistant":
            yield from self.turn(None, "assistant", said, at)
            for call in (part for part in parts if part.get("type") == "tool"):
                self.tool_called()
                yield from self._call(call, at)
            if (error := as_dict(info.get("error"))) and error.get("name") != "MessageAbortedError":
                details = as_dict(error.get("data"))
                yield from self.recorder.stopped(at, (details.get("statusCode"), details.get("message")))

    def _call(self, call: Record, began: object) -> Iterator[Step]:
        tool, state = as_text(call.get("tool")), as_dict(call.get("state"))
        at = self.recorder.timestamp = as_dict(state.get("time")).get("end") or began
        # Some providers number the calls afresh in each reply.
        key, arguments = f"{as_text(call.get('callID'))}@{began}", as_dict(state.get("input"))
        yield ToolCall(key, at, tool, arguments)
        yield ToolResult(key, at, state.get("output") or state.get("error"))
        yield from self._work(Call(key, tool, arguments, self.recorder.folder), state)
        yield from self.turn(key, "human", markup.refusal_reason(as_text(state.get("error"))), at)

    def _work(self, call: Call, state: Record) -> Iterator[Step]:
        recorder, (key, tool, arguments, _), details = self.recorder, call, as_dict(state.get("metadata"))
        output, error = as_text(state.get("output")), as_text(state.get("error"))
        failure = calls.NOT_RUN if tool in clients.OPENCODE.shell_tools else calls.ERROR
        status = (statuses.stopped(error) or failure) if state.get("status") == "error" else None
        if tool in clients.OPENCODE.shell_tools:
            named = as_text(arguments.get("workdir"))
            folder = paths.absolute(recorder.folder, named) if named else recorder.folder
            said = next((word for words, word in _ENDINGS.items() if words in output[-1000:]), None)
            said = calls.TIMED_OUT if details.get("timeout") else said
            status = status or statuses.of_code(details.get("exit")) or said
            printed = without_tags(output, f"{FRAME}|mempalace-rules|shell_metadata").removeprefix("(no output)")
            printed = _EXITED.sub("", printed)
            yield from recorder.ran(key, as_text(arguments.get("command")), folder, status, printed or error)
        elif state.get("status") != "completed":
            yield from recorder.used(call, status, error)
        elif tool in ("write", "edit", "multiedit"):
            change = {"old_string": arguments.get("oldString"), "new_string": arguments.get("newString")}
            change |= {"replace_all": arguments.get("replaceAll")}
            path = as_text(arguments.get("filePath") or arguments.get("path"))
            yield from recorder.file_tool(key, path, recorder.folder, arguments | change)
        elif tool in ("apply_patch", "patch"):
            for path in commands.patched(as_text(arguments.get("patchText")), recorder.folder):
                yield from recorder.edited(key, path, None)
        elif tool == "todowrite":
            yield from recorder.todos(key, arguments.get("todos"), "content")
        elif tool == "plan_exit":
            yield from recorder.present_plan("", approved=True)
        elif tool == "question" and isinstance(given := details.get("answers"), list):
            chosen = (", ".join(as_text(label.get("text")) for label in as_parts(labels)) for labels in given)
            pairs = zip(markup.questions(arguments), chosen, strict=False)
            yield from self.answers(key, [markup.answer(*pair) for pair in pairs if pair[1]], recorder.timestamp)
        else:
            yield from recorder.used(call, calls.OK)


def _unquoted(prompt: str) -> str:
    """Take off the quotes that `opencode run` puts round an argument with a space in it."""
    inner = prompt[1:-1]
    is_quoted = prompt[:1] == prompt[-1:] == '"' and " " in inner and '"' not in inner.replace('\\"', "")
    return inner.replace('\\"', '"') if is_quoted else prompt
