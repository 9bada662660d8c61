"""Turn Claude Code's tool calls and their results into edits, commands, plans and to-dos."""

import re
from collections.abc import Iterator

from mempalace_mcp.derive import calls
from mempalace_mcp.readers.agents import markup, statuses
from mempalace_mcp.readers.agents.recorder import Call, Recorder
from mempalace_mcp.readers.turns import Record, Step, as_dict, as_parts, as_text, without_tags
from mempalace_mcp.readers.work import PENDING, Commit, TodoChange

_EDITORS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_SHELLS = ("Bash", "PowerShell")
_PLANNERS = ("ExitPlanMode", "exit_plan_mode")
TOLD_APART = (*_EDITORS, *_PLANNERS, "TodoWrite", "TaskCreate", "TaskUpdate", "AskUserQuestion")
_FAILURE = re.compile(r"(?:Error: )?(?:Exit code:? (-?\d+)\n?|(?=Command timed out))")
_NOTIFIED_CODE = re.compile(r"exit code (-?\d+)\)?\Z")
_NOTIFIED = {"completed": calls.OK, "failed": calls.ERROR, "killed": calls.INTERRUPTED}
_CLIENTS_LINE = re.compile(r"^(?:Shell cwd was reset to .*|</?(?:error|persisted-output)>)$\n?", re.MULTILINE)
_CREATED = re.compile(r"Task #(\w+) created")


class ClaudeCodeWork:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._open: dict[str, Call] = {}
        self._background: dict[str, Call] = {}
        # The shell's folder at the last prompt or result. A call's own record may be written after it has run.
        self.folder: str | None = None

    def called(self, part: Record, record: Record) -> Iterator[Step]:
        folder = as_text(record.get("cwd")) or self._recorder.folder
        call = Call(as_text(part.get("id")), as_text(part.get("name")), as_dict(part.get("input")), folder)
        self._open[call.id] = call
        if call.tool in _SHELLS:
            yield from self._recorder.began(call.id, _command(call), self.folder or folder)
        else:
            yield from self._recorder.used(call)
        if call.tool in _PLANNERS:
            yield from self._recorder.present_plan(as_text(call.arguments.get("plan")), approved=False)

    def returned(self, part: Record, record: Record) -> Iterator[Step]:
        recorder, details = self._recorder, as_dict(record.get("toolUseResult"))
        if not (call := self._open.pop(as_text(part.get("tool_use_id")), None)):
            recorder.history.look_back()
            return
        arguments = call.arguments
        text = "\n".join(as_text(inner.get("text")) for inner in as_parts(part.get("content")))
        if call.tool in _SHELLS:
            yield from self._ran(
                call._replace(folder=self.folder or call.folder), text, bool(part.get("is_error")), record
            )
        elif part.get("is_error") or details.get("success") is False:
            error = (
                without_tags(text, "system-reminder").replace("</tool_use_error>", "") if part.get("is_error") else ""
            )
            status = statuses.stopped(error) or calls.ERROR
            yield from recorder.used(call, status, error.removeprefix("<tool_use_error>").removeprefix("### Error"))
        elif call.tool in _EDITORS:
            path = as_text(arguments.get("file_path") or arguments.get("notebook_path"))
            yield from recorder.file_tool(call.id, path, call.folder, arguments)
        elif call.tool in _PLANNERS and not details.get("awaitingLeaderApproval"):
            plan = as_text(details.get("plan")) or as_text(arguments.get("plan"))
            yield from recorder.present_plan(plan, approved=True)
        elif call.tool == "TodoWrite":
            yield from recorder.todos(call.id, arguments.get("todos"), "content")
        elif call.tool in ("TaskCreate", "TaskUpdate"):
            yield from self._task(call, details, text)
        else:
            yield from recorder.used(call, calls.OK)

    def notified(self, text: str) -> Iterator[Step]:
        """Yield the background command whose end this notification reports."""
        if call := self._background.pop(markup.inside(text, "task-id"), None):
            code = _NOTIFIED_CODE.search(markup.inside(text, "summary"))
            status = statuses.of_code(code and code[1]) or _NOTIFIED.get(markup.inside(text, "status"))
            yield from self._recorder.ran(call.id, _command(call), call.folder, status, "")
        elif "Background command" in text:
            self._recorder.history.look_back()

    def _ran(self, call: Call, text: str, is_error: bool, record: Record) -> Iterator[Step]:
        details = as_dict(record.get("toolUseResult"))
        if task := as_text(details.get("backgroundTaskId")):
            self._background[task] = call
            yield from self._recorder.began(call.id, _command(call), call.folder, calls.RUNNING)
            return
        failure = _FAILURE.match(text) if is_error else None
        output = text[failure.end() :] if failure else text
        if details.get("interrupted") is True or (is_error and "[Request interrupted" in output[:200]):
            status = calls.INTERRUPTED
        elif failure:
            status = statuses.of_code(failure[1]) or calls.TIMED_OUT
        elif is_error:
            # Early versions print no exit code, so there an error that is not the client's is the command's own.
            has_run = as_text(record.get("version")).startswith(("0.", "1.")) and not text.startswith(
                "<tool_use_error>"
            )
            status = statuses.stopped(text) or (calls.ERROR if has_run else calls.NOT_RUN)
        else:
            status = calls.OK
        made = as_dict(as_dict(details.get("gitOperation")).get("commit"))
        sha, branch = as_text(made.get("sha")), as_text(made.get("branch"))
        known = Commit(sha, "", branch=branch if branch not in ("", "HEAD") else None) if sha else None
        output = _CLIENTS_LINE.sub("", without_tags(output, "system-reminder"))
        yield from self._recorder.ran(call.id, _command(call), call.folder, status, output, known)

    def _task(self, call: Call, details: Record, text: str) -> Iterator[Step]:
        subject, status = as_text(call.arguments.get("subject")), as_text(call.arguments.get("status"))
        task = call.arguments.get("taskId")
        if call.tool == "TaskCreate":
            created = _CREATED.match(text)
            task, status = as_dict(details.get("task")).get("id") or (created and created[1]), PENDING
        if isinstance(task, str | int) and (subject or status):
            yield from self._recorder.record(call.id, TodoChange(str(task), subject or None, status or None))


def _command(call: Call) -> str:
    return as_text(call.arguments.get("command"))
