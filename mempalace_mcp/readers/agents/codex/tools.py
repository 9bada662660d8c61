"""Turn Codex's tool calls into edits, commands and to-dos.

A call can be written three times: as the model's call, as an event, and as the model's result. Whichever first tells
how it ended is used. A call made from a script has only the event.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from mempalace_mcp.readers.agents import commands, paths
from mempalace_mcp.readers.agents.recorder import Recorder
from mempalace_mcp.readers.turns import Record, Step, as_dict, as_parts, as_text, from_json

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec")
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
_CODE = re.compile(r"(-?\d{1,10})(?:\.0)?")
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_STOPPED = re.compile(r"(?:exec command |command |patch )?(?:rejected|aborted) by user")
_INTERRUPTED = 130
_MAX_SCRIPT = 200_000
_STRING = r"""(?:"((?:[^"\\\n]|\\.){1,500})"|'([^'\n]{1,500})')"""
_SCRIPTED_STEP = re.compile(rf"""\bstep"?: ?{_STRING},\s{{0,40}}"?status"?: ?["'](\w+)""")


class Call(NamedTuple):
    id: str
    tool: str
    arguments: Record
    folder: str | None


class CodexWork:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._open: dict[str, Call] = {}
        self._ended: set[str] = set()
        # The commands that outlived their calls, with what they have printed, by the client's number for them.
        self._running: dict[str, tuple[Call, str]] = {}

    def called(self, item: Record) -> Iterator[Step]:
        key = as_text(item.get("call_id") or item.get("id"))
        arguments = as_dict(from_json(item.get("arguments"))) or as_dict(item.get("action"))
        arguments = arguments or {"input": item.get("input")}
        tool = "local_shell" if item.get("type") == "local_shell_call" else as_text(item.get("name"))
        folder = self._folder(arguments.get("workdir") or arguments.get("working_directory"))
        self._open[key] = Call(key, tool, arguments, folder)
        self._ended.discard(key)
        if tool == "update_plan":
            yield from self._recorder.todos(key, arguments.get("plan"), "step")
        elif tool == "exec" and (script := as_text(item.get("input")).rpartition("tools.update_plan("))[1]:
            steps = [
                {"step": from_json(f'"{double}"') or double or single, "status": status}
                for double, single, status in _SCRIPTED_STEP.findall(script[2][:_MAX_SCRIPT])
            ]
            yield from self._recorder.todos(key, steps or None, "step")

    def close(self, item: Record) -> Call | None:
        """Return the call that this result belongs to."""
        if not (call := self._open.pop(as_text(item.get("call_id")), None)):
            self._recorder.history.look_back()
        return call

    def returned(self, call: Call, text: str) -> Iterator[Step]:
        if call.id in self._ended or call.tool not in (*_SHELLS, "write_stdin", "apply_patch"):
            return
        code, running, output = _outcome(text)
        if call.tool == "apply_patch":
            if code == 0 or (code is None and text.startswith("Success.")):
                for path in commands.patched(as_text(call.arguments.get("input")), call.folder):
                    yield from self._recorder.edited(call.id, path, None)
            return
        if call.tool == "write_stdin":
            if not (started := self._running.pop(str(call.arguments.get("session_id")), None)):
                self._recorder.history.look_back()
                return
            call, output = started[0], started[1] + output
        if running:
            self._running[running] = call, commands.ends(output)
        elif code is not None:
            command = call.arguments.get("cmd") or call.arguments.get("command")
            yield from self._ran(call.id, command, call.folder, code, output)

    def command_ended(self, item: Record) -> Iterator[Step]:
        key, code = as_text(item.get("call_id") or item.get("id")), _CODE.fullmatch(str(item.get("exit_code")))
        if item.get("source") in ("user_shell", "unified_exec_interaction"):
            return
        if item.get("status") == "declined":
            self._ended.add(key)
        elif code:
            output = as_text(item.get("aggregated_output")) or as_text(item.get("stdout")) + as_text(item.get("stderr"))
            yield from self._ran(key, item.get("command"), self._folder(item.get("cwd")), int(code[1]), output)

    def patch_ended(self, item: Record) -> Iterator[Step]:
        key, changes = as_text(item.get("call_id") or item.get("id")), as_dict(item.get("changes"))
        if item.get("success") is False or item.get("status") in ("failed", "declined"):
            self._ended.add(key)
            return
        for path, change in changes.items():
            self._ended.add(key)
            change = as_dict(as_dict(change).get("update") or change)
            for one in (path, as_text(change.get("move_path"))):
                yield from self._recorder.edited(key, _path(one), self._recorder.folder)

    def _ran(self, key: str, command: object, folder: str | None, code: int, output: str) -> Iterator[Step]:
        text = commands.script(list(map(as_text, command))) if isinstance(command, list) else as_text(command)
        if text and (not key or key not in self._ended):
            self._ended.add(key)
            if code != _INTERRUPTED and not (code and _STOPPED.match(output)):
                yield from self._recorder.ran(key, text, folder, code != 0, output)

    def _folder(self, named: object) -> str | None:
        return paths.absolute(self._recorder.folder, _path(as_text(named))) if as_text(named) else self._recorder.folder


def output_text(item: Record) -> str:
    return "".join(as_text(part.get("text") or part.get("content")) for part in as_parts(item.get("output")))


def _outcome(text: str) -> tuple[int | None, str, str]:
    """Return a result's exit code, the number of its process if that still runs, and its output."""
    wrapped = as_dict(from_json(text)) if text.startswith("{") else {}
    if isinstance(code := as_dict(wrapped.get("metadata")).get("exit_code"), int):
        return code, "", as_text(wrapped.get("output"))
    header, _, output = text.partition("\nOutput:")
    exited, running = _EXIT.search(header), _RUNNING.search(header)
    return int(exited[1]) if exited else None, running[1] if running else "", output.removeprefix("\n")


def _path(location: str) -> str:
    """Return the path of what may be a file URL, from any machine."""
    if not location.startswith("file://"):
        return location
    path = unquote(location.removeprefix("file://"))
    return path[1:] if path[2:3] == ":" else path
