"""Turn Codex's tool calls into edits, commands and to-dos.

A call can be written three times: as the model's call, as an event, and as the model's result. Whichever first tells
how it ended is used. A call made from a script has only the event.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from mempalace_mcp.derive import calls, failures
from mempalace_mcp.readers.agents import commands, paths, statuses
from mempalace_mcp.readers.agents.recorder import Call, Recorder
from mempalace_mcp.readers.turns import Record, Step, as_dict, as_parts, as_text, from_json

# `write_stdin` asks after a command that still runs.
TOLD_APART = ("apply_patch", "update_plan", "request_user_input", "write_stdin")

_SHELLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec")
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_SANDBOXED = re.compile(r"ExecToolCallOutput \{ exit_code: (-?\d{1,10}),")
_QUOTED = re.compile(r'(?:message|text): "((?:[^"\\]|\\.)*+)')
_DENIED = re.compile(r'`: (?:SandboxDenied|CreateProcess \{ message: "Rejected)')
_ENDINGS = {"completed": calls.OK, "failed": calls.ERROR, "declined": calls.REFUSED}
_MAX_SCRIPT = 200_000
_STRING = r"""(?:"((?:[^"\\\n]|\\.){1,500})"|'([^'\n]{1,500})')"""
_SCRIPTED_COMMAND = re.compile(rf"""\bcmd"?: ?{_STRING}""")
_SCRIPTED_STEP = re.compile(rf"""\bstep"?: ?{_STRING},\s{{0,40}}"?status"?: ?["'](\w+)""")


class CodexWork:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._open: dict[str, Call] = {}
        self._ended: set[str] = set()
        # The commands that outlived their calls, with what they have printed, by the client's number for them.
        self._running: dict[str, tuple[Call, str]] = {}

    def called(self, item: Record) -> Iterator[Step]:
        key = _id(item)
        arguments = as_dict(from_json(item.get("arguments"))) or as_dict(item.get("action"))
        arguments = arguments or {"input": item.get("input")}
        tool = "local_shell" if item.get("type") == "local_shell_call" else as_text(item.get("name"))
        folder = self._folder(arguments.get("workdir") or arguments.get("working_directory"))
        call = self._open[key] = Call(key, tool, arguments, folder)
        self._ended.discard(key)
        yield from (
            self._recorder.began(key, _command(arguments), folder) if tool in _SHELLS else self._recorder.used(call)
        )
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
        if call.id in self._ended:
            return
        if call.tool == "exec" and (held := statuses.stopped(text.partition("Script error:\n")[2])) in calls.BY_RULE:
            # No event tells of a script's call that was turned back. If it has only one, that is the one.
            script = as_text(call.arguments.get("input"))[:_MAX_SCRIPT]
            if script.count("tools.") == 1 and (found := _SCRIPTED_COMMAND.search(script)):
                line = as_text(from_json(f'"{found[1]}"')) if found[1] else found[2]
                yield from self._recorder.ran(call.id, line, call.folder, held, "")
            else:
                yield from self._recorder.used(call, held)
            return
        if call.tool not in (*_SHELLS, "write_stdin", "apply_patch"):
            yield from self._recorder.used(call, statuses.stopped(text))
            return
        code, running, output = _outcome(text)
        if call.tool == "apply_patch":
            if code == "0" or (code is None and text.startswith("Success.")):
                for path in _patched(call):
                    yield from self._recorder.edited(call.id, path, None)
            else:
                yield from self._patch_failed(call.id, _patched(call), statuses.stopped(text), output or text)
            return
        if call.tool == "write_stdin":
            if not (running or code):
                yield from self._recorder.used(call, statuses.stopped(text) or calls.ERROR, text)
                return
            if not (started := self._running.pop(str(call.arguments.get("session_id")), None)):
                self._recorder.history.look_back()
                return
            call, output = started[0], started[1] + output
        if code and not running:
            yield from self._ran(call.id, call.arguments, call.folder, code, output)
        elif not running and calls.stated(status := _without_header(text)) == calls.FAILURE:
            said = max(_QUOTED.findall(text), key=len, default=text)
            said = as_text(from_json(f'"{said}"')) or said
            yield from self._ran(call.id, call.arguments, call.folder, str(status), said)
        elif call.id not in self._ended:
            self._running |= {running: (call, failures.ends(output))} if running else {}
            status = calls.RUNNING if running else _without_header(text)
            yield from self._recorder.began(call.id, _command(call.arguments), call.folder, status)

    def command_ended(self, item: Record) -> Iterator[Step]:
        status = calls.REFUSED if item.get("status") == "declined" else statuses.of_code(item.get("exit_code"))
        if status and item.get("source") not in ("user_shell", "unified_exec_interaction"):
            output = as_text(item.get("aggregated_output")) or as_text(item.get("stdout")) + as_text(item.get("stderr"))
            yield from self._ran(_id(item), item, self._folder(item.get("cwd")), status, output)

    def mcp_ended(self, item: Record) -> Iterator[Step]:
        asked, result = as_dict(item.get("invocation")) or item, as_dict(item.get("result"))
        call = Call(_id(item), as_text(asked.get("tool")), as_dict(asked.get("arguments")), self._recorder.folder)
        reply = as_dict(result.get("Ok")) or result
        error = as_text(result.get("Err") or as_dict(item.get("error")).get("message"))
        error = error or (
            as_text(as_parts(reply.get("content") or None)[0].get("text")) if reply.get("isError") else ""
        )
        failed = error or reply.get("isError") or item.get("status") == "failed"
        self._ended.add(call.id)
        yield from self._recorder.used(self._open.get(call.id, call), calls.ERROR if failed else calls.OK, error)

    def searched(self, item: Record) -> Iterator[Step]:
        call = Call(
            _id(item), as_text(item["type"]).removesuffix("_call"), as_dict(item.get("action")), self._recorder.folder
        )
        yield from self._recorder.used(call, _ENDINGS.get(as_text(item.get("status"))))

    def patch_ended(self, item: Record) -> Iterator[Step]:
        key, changes = _id(item), as_dict(item.get("changes"))
        if item.get("success") is False or item.get("status") in ("failed", "declined"):
            self._ended.add(key)
            status = calls.REFUSED if item.get("status") == "declined" else None
            yield from self._patch_failed(key, list(map(_path, changes)), status, as_text(item.get("stderr")))
            return
        for path, change in changes.items():
            self._ended.add(key)
            change = as_dict(as_dict(change).get("update") or change)
            for one in (path, as_text(change.get("move_path"))):
                yield from self._recorder.edited(key, _path(one), self._recorder.folder)

    def _patch_failed(self, key: str, files: list[str], status: str | None, error: str) -> Iterator[Step]:
        call = Call(key, "apply_patch", {"path": next(iter(files), "")}, self._recorder.folder)
        yield from self._recorder.used(call, status or calls.ERROR, error)

    def _ran(self, key: str, given: Record, folder: str | None, status: str, output: str) -> Iterator[Step]:
        if (text := _command(given)) and (not key or key not in self._ended):
            self._ended.add(key)
            # Codex makes up an exit code for a command that the person turned down.
            status = (status != "0" and "by user" in output[:40] and statuses.stopped(output)) or status
            yield from self._recorder.ran(key, text, folder, status, output)

    def _folder(self, named: object) -> str | None:
        return paths.absolute(self._recorder.folder, _path(as_text(named))) if as_text(named) else self._recorder.folder


def output_text(item: Record) -> str:
    return "".join(as_text(part.get("text") or part.get("content")) for part in as_parts(item.get("output")))


def _id(item: Record) -> str:
    return as_text(item.get("call_id") or item.get("id"))


def _command(given: Record) -> str:
    command = given.get("cmd") or given.get("command")
    return commands.script(list(map(as_text, command))) if isinstance(command, list) else as_text(command)


def _patched(call: Call) -> list[str]:
    return commands.patched(as_text(call.arguments.get("input")), call.folder)


def _without_header(text: str) -> str | None:
    """Return the status of a command whose result is an error of Codex's own."""
    if sandboxed := _SANDBOXED.search(text):
        return statuses.of_code(sandboxed[1])
    if text.startswith(("exec_command failed", "failed to parse")):
        return calls.REFUSED if "by user" in text[-200:] else calls.BLOCKED if _DENIED.search(text) else calls.NOT_RUN
    return statuses.stopped(text)


def _outcome(text: str) -> tuple[str | None, str, str]:
    """Return a result's exit code, the number of its process if that still runs, and its output."""
    wrapped = as_dict(from_json(text)) if text.startswith("{") else {}
    if isinstance(code := as_dict(wrapped.get("metadata")).get("exit_code"), int):
        return statuses.of_code(code), "", as_text(wrapped.get("output"))
    header, _, output = text.partition("\nOutput:")
    exited, running = _EXIT.search(header), _RUNNING.search(header)
    return statuses.of_code(exited and exited[1]), running[1] if running else "", output.removeprefix("\n")


def _path(location: str) -> str:
    """Return the path of what may be a file URL, from any machine."""
    if not location.startswith("file://"):
        return location
    path = unquote(location.removeprefix("file://"))
    return path[1:] if path[2:3] == ":" else path
