"""Turn Gemini CLI's tool calls into edits, commands, plans, to-dos and the person's answers."""

import re
from collections.abc import Iterator

from mempalace_mcp.derive import calls
from mempalace_mcp.readers.agents import markup, paths, statuses
from mempalace_mcp.readers.agents.recorder import Call, Recorder
from mempalace_mcp.readers.turns import Record, Step, as_dict, as_parts, as_text, from_json, without_tags

# The tools whose result is the person's reply.
DIALOGS = ("ask_user", "exit_plan_mode")
TOLD_APART = (*DIALOGS, "write_file", "replace", "write_todos")

_WRITTEN = re.compile(r"Successfully [a-z ]{1,40} file: ([^\n]{1,4096}?)(?: \(\d+ replacements\))?\.(?:\s|$)")
_FIELD = re.compile(r"(Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")
_RUNNING = re.compile(r"Command (?:moved to background|is running in background)")
_TIMED_OUT = "Command was automatically cancelled"
_FEEDBACK = "Plan rejected. User feedback:"


def steps(recorder: Recorder, call: Record) -> Iterator[Step]:
    key, arguments, response = as_text(call.get("id")), as_dict(call.get("args")), _response(call)
    used, error = (
        Call(key, as_text(call.get("name")), arguments, recorder.folder),
        _unwrapped(as_text(response.get("error"))),
    )
    stopped = statuses.stopped(error) or (calls.INTERRUPTED if call.get("status") == "cancelled" else None)
    has_ended = response and call.get("status") in ("success", "error", None)
    if used.tool == "run_shell_command":
        given, command = (
            as_text(arguments.get("dir_path") or arguments.get("directory")),
            as_text(arguments.get("command")),
        )
        folder = paths.absolute(recorder.folder, given) if given else recorder.folder
        if has_ended or stopped:
            status, output = _outcome(_output(call) or error)
            yield from recorder.ran(
                key, command, folder, stopped or status or (calls.NOT_RUN if error else None), output
            )
        else:
            yield from recorder.began(key, command, folder)
    elif not has_ended:
        yield from recorder.used(used, stopped)
    elif call.get("status") == "error" or response.get("error"):
        yield from recorder.used(used, stopped or calls.ERROR, error)
    elif call.get("name") in ("write_file", "replace"):
        written = _WRITTEN.match(_output(call))
        name = as_text(arguments.get("file_path"))
        named = [as_text(as_dict(call.get("resultDisplay")).get("filePath")), written[1] if written else ""]
        whole = next((path for path in named if paths.is_absolute(path) and path[-3:] == name[-3:]), name)
        yield from recorder.file_tool(key, whole, recorder.folder, arguments)
    elif call.get("name") == "write_todos":
        yield from recorder.todos(key, arguments.get("todos"), "description")
    elif call.get("name") == "exit_plan_mode" and _output(call).startswith("Plan approved"):
        yield from recorder.present_plan("", approved=True)
    else:
        yield from recorder.used(used, calls.OK)


def answers(call: Record) -> list[markup.Answer]:
    """Return the person's answers to `ask_user`, which are numbered as its questions are."""
    given = as_dict(as_dict(from_json(_output(call))).get("answers"))
    asked = enumerate(markup.questions(call.get("args")))
    return [markup.answer(one, said) for number, one in asked if (said := as_text(given.get(str(number))).strip())]


def feedback(call: Record) -> str:
    """Return what the person said in turning a plan down."""
    output = _output(call)
    said = output.removeprefix(_FEEDBACK).removeprefix(" ").partition("\n\nThe plan is stored at:")[0]
    return said if output.startswith(_FEEDBACK) else ""


def _response(call: Record) -> Record:
    responses = (
        as_dict(as_dict(part.get("functionResponse")).get("response")) for part in as_parts(call.get("result"))
    )
    return next(filter(None, responses), {})


def _output(call: Record) -> str:
    return _unwrapped(as_text(_response(call).get("output")))


def _unwrapped(text: str) -> str:
    text = without_tags(text, "hook_context").strip()
    return text.removeprefix("<untrusted_context>").removesuffix("</untrusted_context>").strip()


def _outcome(text: str) -> tuple[str | None, str]:
    """Return a command's status, and what it printed."""
    if text.startswith(_TIMED_OUT):
        return calls.TIMED_OUT, text
    _, label, body = f"\n{text}".partition("\nOutput: ")
    if (status := calls.RUNNING if _RUNNING.match(text) else statuses.stopped(text)) or not label:
        return status, text if status == calls.BLOCKED else ""
    lines, told = body.split("\n"), dict[str, str]()
    while len(lines) > 1 and (field := _FIELD.fullmatch(lines[-1])) and field[1] not in told:
        # The client's own error comes only with a signal or with all the other fields. Any other is the command's.
        if field[1] == "Error" and "Signal" not in told:
            break
        told[field[1]] = field[2]
        lines.pop()
    error = told.get("Error", "(none)")
    code, failed = (
        statuses.of_code(told.get("Exit Code")),
        told.get("Signal", "0") not in ("0", "(none)") or error != "(none)",
    )
    output = "\n".join(lines if error == "(none)" else [*lines, error])
    return calls.ERROR if failed and code in (None, "0") else code or calls.OK, output.removeprefix("(empty)")
