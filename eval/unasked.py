"""Replays a history, and counts what would have been said unasked."""

import json
import os
import re
import statistics
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from eval import replay
from eval.common import git, part
from eval.history import History
from mempalace_mcp import clients, projects
from mempalace_mcp.hook import tools
from mempalace_mcp.readers.turns import ToolCall, Turn
from mempalace_mcp.readers.work import Command, Commit, Edit
from mempalace_mcp.store import actions, wings
from mempalace_mcp.text import times
from mempalace_mcp.text.frame import Said
from mempalace_mcp.work import listing
from mempalace_mcp.work.story import Story
from mempalace_mcp.worker.speaker import Speaker

BY_DEFAULT = ("briefing", "failure")
KINDS = (*BY_DEFAULT, "file", "prompt")
# The subject of a commit that the replay makes up.
STAND_IN = "stand-in"
_SOON = timedelta(days=2)
_STATUS = re.compile(r"git status(?: +-[-\w=]+)*")
_SETTINGS = "[worker]\nenabled = {}\n[briefing]\non_file = true\non_prompt = true\n"


class Occasion(NamedTuple):
    kind: str
    session: str
    at: datetime
    trigger: str
    # It is empty if nothing was said.
    text: str


def occasions(loaded: History, kinds: tuple[str, ...] = BY_DEFAULT) -> Iterator[Occasion]:
    committed = commit_times(loaded)
    # Only recall at a prompt needs vectors, which the worker makes.
    for moment in replay.moments(loaded, _SETTINGS.format(json.dumps("prompt" in kinds))):
        if "briefing" in kinds:
            yield Occasion("briefing", moment.session.name, moment.session.start, "", briefing(moment, committed).text)
        if "prompt" in kinds:
            moment.palace.wait_until_indexed()
        yield from (Occasion(kind, moment.session.name, *rest) for kind, *rest in _in_session(moment, kinds))


def commit_times(loaded: History) -> dict[str, list[int]]:
    """Return when each path was committed, on any branch of the repository, while the history ran."""
    since, committed = (loaded.sessions[0].start - _SOON).isoformat(), defaultdict[str, list[int]](list)
    until = (max(one.end for one in loaded.sessions) + _SOON * 7).isoformat()
    copy = Path((loaded.tree / ".git/objects/info/alternates").read_text(encoding="utf-8").strip()).parent
    span = ("--exclude=*/entire/*", "--all", f"--since={since}", f"--until={until}")
    log = git(copy, "log", *span, "--no-renames", "--name-only", "--format=%x00%at")
    for at, *paths in (entry.split("\n") for entry in log.split("\0")[1:]):
        for path in filter(None, paths):
            committed[path].append(int(at))
    return committed


def briefing(moment: replay.Moment, committed: Mapping[str, list[int]]) -> Said:
    _stand_in_for_the_tree(moment, committed)
    speaker = Speaker(
        str(moment.palace.path), str(moment.history.tree), moment.session.id, lambda: moment.session.start
    )
    # A busy machine must not change what is said.
    with patch("mempalace_mcp.worker.speaker._BRIEFING_DEADLINE", 120), patch("mempalace_mcp.git.state._WAIT", 60):
        return speaker.at_start(False, moment.client.name)


def _stand_in_for_the_tree(moment: replay.Moment, committed: Mapping[str, list[int]]) -> None:
    """Change the files that were probably uncommitted, since no history holds its working tree.

    If the session runs `git status` before it changes anything, that says which. Otherwise they are those that a recent
    session edited on this branch, and that no branch of the repository committed until soon after this one began.
    """
    tree, start, branch = moment.history.tree, moment.session.start.timestamp(), replay.first_branch(moment.session)
    before = takewhile(lambda step: not isinstance(step, Edit | Commit), moment.steps)
    ran = (one for one in before if isinstance(one, Command) and _STATUS.fullmatch(one.text) and one.status == "0")
    status, edited, dirty = next(ran, None), {}, []
    with moment.palace.store.read() as db:
        wing = getattr(wings.of_project(db, projects.identify(str(tree))), "id", 0)
        for story in (Story(db, one) for one in reversed(list(islice(listing.newest(db, listing.Filter(wing)), 12)))):
            if story.branch not in (None, branch):
                subprocess.run(["git", "-C", tree, "branch", story.branch], capture_output=True)
            done = max((one.at for one in story.did(actions.COMMIT) if not one.detail), default="")
            edited |= {
                one.text: (one.at, one.at > done and story.branch in (None, branch)) for one in story.did("edit")
            }
    for path, (at, is_open) in sorted(edited.items(), key=lambda one: one[1]):
        edit, soon = int(times.moment(at).timestamp()), _SOON.total_seconds()
        later = [one for one in committed.get(path, ()) if one >= edit]
        if not (tree / path).resolve().is_relative_to(tree) or (tree / path).is_dir():
            continue
        if status and path in status.output:
            dirty.append(path)
        elif is_open and later and min(later) <= start:
            # It was committed by hand, perhaps on a branch that the replay does not have.
            _commit(tree, path, min(later))
        elif is_open and later and not status and min(later) < start + soon and edit > start - soon:
            dirty.append(path)
    for path in dirty:
        _change(tree / path)


def _commit(tree: Path, path: str, at: int) -> None:
    _change(tree / path)
    git(tree, "add", "-f", path)
    # A copy of a repository may lack its largest files, which `git commit` refuses.
    made = ("commit-tree", "-p", "HEAD", "-m", STAND_IN, git(tree, "write-tree", "--missing-ok"))
    with patch.dict(os.environ, GIT_AUTHOR_DATE=f"@{at} +0000"):
        git(tree, "update-ref", "HEAD", git(tree, *made))


def _change(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(b"\n")


def _in_session(moment: replay.Moment, kinds: tuple[str, ...]) -> Iterator[tuple[str, datetime, str, str]]:
    folder, client, request = str(moment.palace.path), moment.client, ""

    def speaker(at: datetime) -> Speaker:
        return Speaker(folder, str(moment.history.tree), moment.session.id, lambda: at)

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
        briefed += [len(one.text)] if one.kind == "briefing" else []
    return {
        "Sessions that get a briefing": part([bool(one) for one in briefed]),
        "Characters of the median briefing": round(statistics.median(briefed)),
        "Characters said in the median session": round(statistics.median(sizes.values())),
    }
