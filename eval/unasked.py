"""Replays a history, and counts what would have been said unasked."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from eval import replay
from eval.common import part
from eval.history import History
from mempalace_mcp import clients
from mempalace_mcp.hook import tools
from mempalace_mcp.readers.turns import ToolCall, Turn
from mempalace_mcp.readers.work import Command
from mempalace_mcp.text.frame import Said
from mempalace_mcp.worker.speaker import Speaker

BY_DEFAULT = ("briefing", "failure")
KINDS = (*BY_DEFAULT, "file", "prompt")
_SETTINGS = "[worker]\nenabled = {}\n[briefing]\non_file = true\non_prompt = true\n"


class Occasion(NamedTuple):
    kind: str
    session: str
    at: datetime
    trigger: str
    # It is empty if nothing was said.
    text: str


def occasions(loaded: History, kinds: tuple[str, ...] = BY_DEFAULT) -> Iterator[Occasion]:
    # Only recall at a prompt needs vectors, which the worker makes.
    for moment in replay.moments(loaded, _SETTINGS.format(json.dumps("prompt" in kinds))):
        if "prompt" in kinds:
            moment.palace.wait_until_indexed()
        yield from (Occasion(kind, moment.session.name, *rest) for kind, *rest in _in_session(moment, kinds))


def _in_session(moment: replay.Moment, kinds: tuple[str, ...]) -> Iterator[tuple[str, datetime, str, str]]:
    folder, client, request = str(moment.palace.path), moment.client, ""

    def speaker(at: datetime) -> Speaker:
        return Speaker(folder, str(moment.history.tree), moment.session.id, lambda: at)

    if "briefing" in kinds:
        yield "briefing", moment.session.start, "", speaker(moment.session.start).at_start(False).text
    for step in (step for step in moment.steps if step.at):
        event = {}
        if isinstance(step, Turn) and (step.role == "human" or step.form == "plan"):
            request = step.text[:600]
            if step.role == "human" and "prompt" in kinds:
                yield "prompt", step.at, request, speaker(step.at).at_prompt(step.text).text
        elif isinstance(step, ToolCall) and step.tool in client.file_tools:
            event = {"tool_name": step.tool, "tool_input": step.arguments}
        elif isinstance(step, Command):
            event = {"tool_name": client.shell_tools[0], "tool_input": {"command": step.text}}
            if "failure" in kinds and (said := hint(moment, step)).text:
                yield "failure", step.at, f"{step.text[:400]}\n{step.output[-400:]}", said.text
        if "file" in kinds and (paths := tools.files_of(client, event)):
            yield "file", step.at, f"{', '.join(paths)}, for: {request}", speaker(step.at).at_files(paths).text


def hint(moment: replay.Moment, step: Command) -> Said:
    """Return what the hook says when a command has ended."""
    folder, client = str(moment.palace.path), moment.client
    event = {"tool_name": client.shell_tools[0], "tool_input": {"command": step.text}, "error": step.output}
    kind = clients.TOOL_FAILED if step.failed else clients.TOOL
    if not (step.output and (signature := tools.known_error(folder, client, kind, event))):
        return Said()
    is_ours = step.folder and Path(step.folder).is_relative_to(moment.history.tree) and Path(step.folder).is_dir()
    cwd = step.folder if is_ours else str(moment.history.tree)
    return Speaker(folder, cwd, moment.session.id, lambda: step.at).at_failure(step.text, signature)


def measure(loaded: History) -> dict[str, object]:
    sizes, briefed = Counter[str](), []
    for one in occasions(loaded):
        sizes[one.session] += len(one.text)
        briefed += [bool(one.text)] if one.kind == "briefing" else []
    return {
        "Sessions that get a briefing": part(briefed),
        "Characters said in the median session": round(statistics.median(sizes.values())),
    }
