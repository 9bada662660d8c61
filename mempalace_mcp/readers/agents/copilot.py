"""Read GitHub Copilot CLI's sessions: `events.jsonl`, and the to-dos and the name that are kept beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mempalace_mcp import clients
from mempalace_mcp.derive import calls
from mempalace_mcp.errors import SourceError
from mempalace_mcp.readers import databases
from mempalace_mcp.readers.agents import commands, markup, statuses
from mempalace_mcp.readers.agents.base import AgentReader, hook_context
from mempalace_mcp.readers.agents.recorder import MAX_TODOS, Call
from mempalace_mcp.readers.turns import RELAYED, Record, Step, ToolCall, ToolResult, as_dict, as_parts, as_text, clean
from mempalace_mcp.readers.work import DONE

_EVENTS = ("session.start", "session.resume", "user.message", "assistant.message", "tool.execution_start")
_ENDING = re.compile(r"^<(?:shellId: \S{1,200} completed|exited) with exit code (-?\d{1,10})>$", re.MULTILINE)
_RUNNING = re.compile(r"<command (?:started in [a-z ]{1,40} )?with shellId: ([^\s>]{1,200})")
_ANSWER = re.compile(r"User (?:selected|responded):(.*)", re.DOTALL)
_FEEDBACK = "Plan not approved. User feedback:"
_TODOS = "SELECT title, status FROM todos ORDER BY rowid LIMIT ?"


class CopilotReader(AgentReader):
    client = clients.COPILOT.name
    erases_rewinds = hides_scripts = True
    told_apart = ("create", "edit", "apply_patch", "ask_user", "exit_plan_mode", "read_bash", "read_powershell")
    # Why hooks last kept the agent from stopping. The client sends each reason on as the person's message.
    _reasons: tuple[str, ...] = ()

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("type") in _EVENTS and isinstance(record.get("data"), dict)

    @staticmethod
    def subagent_transcripts(transcript: Path, session: str) -> Iterator[Path]:
        yield from ()  # Their events are among the session's own.

    def note_session(self, record: Record) -> None:
        kind, data = record.get("type"), as_dict(record.get("data"))
        if kind in ("session.start", "session.resume", "session.context_changed") and not self.is_delegated(record):
            place = as_dict(data.get("context")) or data
            self.state.session = as_text(data.get("sessionId")) or self.state.session
            self.state.cwd = self.state.cwd or as_text(place.get("cwd")) or None
            self.state.note_folder(place.get("cwd"))
            self.state.note_branch(place.get("branch"))

    def is_delegated(self, record: Record) -> bool:
        return bool(record.get("agentId") or as_dict(record.get("data")).get("parentToolCallId"))

    @cached_property
    def _open(self) -> dict[str, Call]:
        """Hold the calls that have not returned, by their id, and the commands that still run, by their shell's."""
        return {}

    def steps(self, record: Record) -> Iterator[Step]:
        kind, data, at = record.get("type"), as_dict(record.get("data")), record.get("timestamp")
        key = as_text(data.get("toolCallId"))
        if kind == "user.message":
            # Skills, other agents and the client itself speak in the person's place too.
            if data.get("source") in (None, "user") and not data.get("isAutopilotContinuation"):
                for turn in self.turn(record.get("id"), "human", _typed(as_text(data.get("content"))), at):
                    if self.state.mode and not self._reasons:
                        self.history.look_back()
                    turn.form = RELAYED if any(reason in turn.text for reason in self._reasons) else ""
                    markup.unwrap_pastes(turn)
                    yield turn
        elif kind in ("assistant.message", "session.task_complete"):
            self.state.mode, self._reasons = "", ()
            yield from self.turn(record.get("id"), "assistant", as_text(data.get("content") or data.get("summary")), at)
        elif kind == "tool.execution_start":
            given = data.get("arguments")
            arguments = as_dict(given) or ({"input": given} if isinstance(given, str) else {})
            call = self._open[key] = Call(key, as_text(data.get("toolName")), arguments, self.recorder.folder)
            self.tool_called()
            yield ToolCall(key, at, call.tool, arguments)
            is_shell = call.tool in clients.COPILOT.shell_tools
            yield from self.recorder.began(key, _command(call), call.folder) if is_shell else self.recorder.used(call)
        elif kind == "tool.execution_complete":
            output = as_text(as_dict(data.get("result")).get("content") or as_dict(data.get("error")).get("message"))
            yield ToolResult(key, at, output)
            if began := self._open.pop(key, None):
                yield from self._returned(began, data, output)
                reason = markup.refusal_reason(as_text(as_dict(data.get("error")).get("message")))
                yield from self.turn(key, "human", reason, at)
            elif not data.get("isUserRequested"):
                self.history.look_back()
        elif kind == "system.notification" and (code := statuses.of_code(as_dict(data.get("kind")).get("exitCode"))):
            yield from self._shell_ended(data["kind"].get("shellId"), code)
        elif kind == "hook.end" and data.get("hookType") != "postToolUse":
            said = as_dict(data.get("output"))
            if reason := clean(as_text(said.get("reason"))):
                self.state.mode, self._reasons = "blocked", (*self._reasons[-20:], reason)
            yield from hook_context(record.get("id"), said.get("additionalContext"), at)
        elif kind == "session.error":
            yield from self.recorder.stopped(record.get("id"), (data.get("errorType"), data.get("message")))
        elif kind == "session.compaction_complete":
            yield from self.recorder.summary(as_text(data.get("summaryContent")))

    def closing_steps(self) -> Iterator[Step]:
        if not self.path or self.path.name != "events.jsonl":
            return
        self.recorder.timestamp = None
        with suppress(OSError, SourceError):
            if (database := self.path.with_name("session.db")).is_file():
                rows = databases.read(database, lambda db: db.execute(_TODOS, [MAX_TODOS]).fetchall())
                listed = [{"title": title, "status": DONE if status == "done" else status} for title, status in rows]
                yield from self.recorder.todos(f"{self.state.session}", listed or None, "title")
        with suppress(OSError):
            if (about := self.path.with_name("workspace.yaml")).is_file():
                with about.open("rb") as file:
                    fields = dict(
                        line.partition(": ")[::2] for line in file.read(1 << 16).decode(errors="replace").splitlines()
                    )
                # Unless the person chose it, the name may be only the first prompt.
                if fields.get("user_named") == "true":
                    yield from self.recorder.title(fields.get("name", "").strip("'\"|>-"), chosen=True)

    def _returned(self, call: Call, data: Record, output: str) -> Iterator[Step]:
        recorder, arguments = self.recorder, call.arguments
        if call.tool == "exit_plan_mode":
            yield from recorder.present_plan("", approved=output.startswith("Plan approved"))
            if output.startswith(_FEEDBACK):
                feedback = output[len(_FEEDBACK) :].partition("Please update the plan based on")[0]
                yield from self.turn(call.id, "human", feedback.removeprefix(" ").strip("\n"), recorder.timestamp)
        elif call.tool.removeprefix("read_") in clients.COPILOT.shell_tools:
            yield from self._ran(call, data, output)
        elif data.get("success") is not True:
            yield from recorder.used(call, statuses.stopped(output) or calls.ERROR, output)
        elif call.tool in ("create", "edit"):
            change = {"old_string": arguments.get("old_str"), "new_string": arguments.get("new_str")}
            change = {"content": arguments.get("file_text")} if call.tool == "create" else change
            yield from recorder.file_tool(call.id, as_text(arguments.get("path")), call.folder, change)
        elif call.tool == "ask_user" and (chosen := _ANSWER.match(output)):
            asked = {"question": arguments.get("question") or arguments.get("message")}
            if isinstance(choices := arguments.get("choices"), list):
                asked["options"] = [{"label": one} for one in choices]
            yield from self.answers(call.id, [markup.answer(asked, chosen[1].strip())], recorder.timestamp)
        else:
            patch = as_text(arguments.get("input")) if call.tool == "apply_patch" else ""
            reported = [as_text(one.get("path")) for one in as_parts(data.get("fileEdits"))]
            for path in [*reported, *commands.patched(patch, call.folder)]:
                yield from recorder.edited(call.id, path, call.folder)
            yield from recorder.used(call, calls.OK)
            if call.tool.removeprefix("stop_") in clients.COPILOT.shell_tools:
                yield from self._shell_ended(arguments.get("shellId"), calls.INTERRUPTED)

    def _ran(self, call: Call, data: Record, output: str) -> Iterator[Step]:
        ending = next(reversed(list(_ENDING.finditer(output))), None)
        if code := statuses.of_code(ending[1] if ending else as_dict(data.get("shellExecution")).get("exitCode")):
            began = call if _command(call) else self._open.pop(f"shell {call.arguments.get('shellId')}", None)
            if began:
                printed = output[: ending.start()] if ending else output
                yield from self.recorder.ran(began.id, _command(began), began.folder, code, printed)
            else:
                self.history.look_back()
        elif _command(call) and (running := _RUNNING.search(output)):
            self._open[f"shell {running[1]}"] = call
            yield from self.recorder.began(call.id, _command(call), call.folder, calls.RUNNING)
        elif data.get("success") is not True:
            yield from self.recorder.ran(
                call.id, _command(call), call.folder, statuses.stopped(output) or calls.NOT_RUN, output
            )

    def _shell_ended(self, shell: object, status: str) -> Iterator[Step]:
        """Yield a background command's status. Its output may still be asked for."""
        if call := self._open.get(f"shell {shell}"):
            yield from self.recorder.began(call.id, _command(call), call.folder, status)
        else:
            self.history.look_back()


def _command(call: Call) -> str:
    return as_text(call.arguments.get("command"))


def _typed(content: str) -> str:
    return content.removeprefix("[[PLAN]] ")
