"""Turn Gemini CLI's tool calls into edits, commands, plans, to-dos and the person's answers."""

import re
from collections.abc import Iterator

from mempalace_mcp.readers.agents import markup, paths
from mempalace_mcp.readers.agents.recorder import Recorder
from mempalace_mcp.readers.turns import Record, Step, as_dict, as_parts, as_text, from_json, without_tags

# The tools whose result is the person's reply.
DIALOGS = ("ask_user", "exit_plan_mode")

_WRITTEN = re.compile(r"Successfully [a-z ]{1,40} file: ([^\n]{1,4096}?)(?: \(\d+ replacements\))?\.(?:\s|$)")
_FIELD = re.compile(r"(Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")
_UNFINISHED = re.compile(r"Command (?:was cancelled by user|moved to background|is running in background)")
_TIMED_OUT = "Command was automatically cancelled"
_FEEDBACK = "Plan rejected. User feedback:"


def steps(recorder: Recorder, call: Record) -> Iterator[Step]:
    key, arguments, response = as_text(call.get("id")), as_dict(call.get("args")), _response(call)
    if not response or call.get("status") not in ("success", "error", None):
        return
    if call.get("name") == "run_shell_command":
        if outcome := _outcome(_output(call) or _unwrapped(as_text(response.get("error")))):
            given = as_text(arguments.get("dir_path") or arguments.get("directory"))
            folder = paths.absolute(recorder.folder, given) if given else recorder.folder
            yield from recorder.ran(key, as_text(arguments.get("command")), folder, *outcome)
    elif call.get("status") == "error" or response.get("error"):
        return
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


def answers(call: Record) -> list[markup.Answer]:
    """Return the person's answers to `ask_user`, which are numbered as its questions are."""
    given = as_dict(as_dict(from_json(_output(call))).get("answers"))
    asked = enumerate(markup.questions(call.get("args")))
    return [markup.answer(one, said) for number, one in asked if (said := as_text(given.get(str(number))).strip())]


def feedback(call: Record) -> str:
    """Return what the person said in turning a plan down."""
    output = _output(call)
    return output[len(_FEEDBACK) :].partition("\n\nThe plan is stored at:")[0] if output.startswith(_FEEDBACK) else ""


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


def _outcome(text: str) -> tuple[bool, str] | None:
    """Return whether a command failed and what it printed, or None if it did not run to its end."""
    if text.startswith(_TIMED_OUT):
        return True, text
    _, label, body = f"\n{text}".partition("\nOutput: ")
    if not label or _UNFINISHED.match(text):
        return None
    lines, told = body.split("\n"), dict[str, str]()
    while len(lines) > 1 and (field := _FIELD.fullmatch(lines[-1])) and field[1] not in told:
        # The client's own error comes only with a signal or with all the other fields. Any other is the command's.
        if field[1] == "Error" and "Signal" not in told:
            break
        told[field[1]] = field[2]
        lines.pop()
    error = told.get("Error", "(none)")
    failed = told.get("Exit Code", "0") not in ("0", "(none)") or told.get("Signal", "0") not in ("0", "(none)")
    output = "\n".join(lines if error == "(none)" else [*lines, error])
    return failed or error != "(none)", output.removeprefix("(empty)")
