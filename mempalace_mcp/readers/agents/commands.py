"""Work out what a shell command did: the command itself, its commits and its patches."""

import ntpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from mempalace_mcp.derive import calls, failures
from mempalace_mcp.readers.agents import paths
from mempalace_mcp.readers.work import Command, Commit, Edit, ToolUse, Work
from mempalace_mcp.text import shell
from mempalace_mcp.text.secrets import outputs

MAX_TEXT = 20_000

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)", re.MULTILINE)
_ANNOUNCED = re.compile(r"(?<![^\r\n])\[([^\]\r\n]{1,250}) ([0-9a-f]{7,64})\] ([^\r\n]*)")
_REFUSED = re.compile(
    r"^(?:nothing (?:added )?to commit|no changes added to commit|fatal: |error: |Aborting commit|husky - )"
    r"|\.{5}Failed$",
    re.MULTILINE,
)
_EXPANDED = re.compile(r"[$`]")
_TAKES_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
# These can make any number of commits, with messages that are not on the command line.
_REPLAYING = ("cherry-pick", "revert", "rebase", "merge")
_MESSAGE_FLAG = re.compile(r"-[aeinqsv]*([mF])(.*)|--(message|file)(?:=(.*))?", re.DOTALL)
_SHELL = re.compile(r"(?:ba|z|da|k|fi)?sh|pwsh|powershell|cmd")
_SCRIPT_FLAG = re.compile(r"-[a-z]{0,3}c|-Command|/[cC]")


class _Run(NamedTuple):
    """Holds a program, or a subcommand of git, as one step ran it. `folder` is None if only the shell could know."""

    name: str
    arguments: list[str]
    folder: str | None
    input: str


def steps(text: str, folder: str | None, status: str | None, output: str) -> Iterator[Work]:
    """Yield the steps of one command, without their keys and times."""
    kind = calls.stated(status)
    has_ended, failed = kind != calls.ATTEMPT, kind == calls.FAILURE
    runs = list(_runs(text, folder)) if (has_ended and "git" in text) or "apply_patch" in text else []
    patches = [one for one in runs if one.name == "apply_patch"]
    gits = [git for one in runs if has_ended and one.name == "git" and (git := _git(one))]
    is_telling = has_ended and output and (failed or gits or shell.hides_status(text[:MAX_TEXT]))
    output = re.sub(failures.COLOUR, "", output) if is_telling else ""
    # A patch's text is a diff, and no diff is kept.
    if not patches:
        yield Command(text[:MAX_TEXT], folder, status, outputs.cleaned(text[:MAX_TEXT], failures.ends(output.strip())))
    elif kind == calls.COMMAND:
        yield from (
            Edit(path) for one in patches for path in patched(one.input or "\n".join(one.arguments), one.folder)
        )
    elif status:
        yield ToolUse("apply_patch", folder, status)
    yield from _commits(gits, failed, output)


def patched(patch: str, folder: str | None) -> list[str]:
    """Return the paths that a patch in Codex's format names."""
    return [paths.absolute(folder, path.strip()) for path in _PATCHED.findall(patch)]


def script(words: list[str]) -> str:
    """Return the line that a list of arguments stands for, without a `bash -lc` around it."""
    return words[-1] if _is_shell(words) else shlex.join(words)


def _is_shell(words: list[str]) -> bool:
    return len(words) > 2 and bool(_SHELL.fullmatch(_program(words[0])) and _SCRIPT_FLAG.fullmatch(words[-2]))


def _program(word: str) -> str:
    return ntpath.basename(word).lower().removesuffix(".exe")


def _runs(line: str, folder: str | None, is_inner: bool = False) -> Iterator[_Run]:
    piped_in = ""
    for step in shell.split(line):
        if (words := step.command)[:1] == ["cd"]:
            folder = paths.moved(folder, words[-1]) if len(words) > 1 else None
        elif _is_shell(words) and not is_inner:
            yield from _runs(words[-1], folder, True)
        elif words:
            yield _Run(_program(words[0]), words[1:], folder, step.input or piped_in)
        piped_in = step.input if words == ["cat"] and step.joint == "|" else ""


def _git(command: _Run) -> _Run | None:
    folder, words = command.folder, iter(command.arguments)
    for word in words:
        if not word.startswith("-"):
            return _Run(word, list(words), folder, command.input)
        value = next(words, "") if word in _TAKES_A_VALUE else ""
        folder = paths.moved(folder, value) if word == "-C" else folder
    return None


def _commits(gits: list[_Run], failed: bool, output: str) -> Iterator[Commit]:
    """Pair the commits that git announced with the messages on the command line."""
    waiting: dict[str, list[Commit]] = {}
    unnamed = []
    for git in gits:
        if git.name == "commit" and {"--dry-run", "--help", "-h"}.isdisjoint(git.arguments):
            message = _message(git)
            commit = Commit("", " ".join(message.partition("\n\n")[0].split()), message, folder=git.folder)
            waiting.setdefault(commit.subject, []).append(commit)
            if not message or _EXPANDED.search(commit.subject):
                unnamed.append(commit)
    replaying = next((git for git in gits if git.name in _REPLAYING), None)
    unnamed.reverse()
    for line in _ANNOUNCED.finditer(output) if waiting or replaying else []:
        if alike := waiting.get(" ".join(line[3].split())):
            commit = alike.pop()
        elif unnamed and not unnamed[-1].sha:
            commit = unnamed.pop()
            commit.message = ""
        elif replaying:
            commit = Commit("", "", folder=replaying.folder)
        else:
            continue
        branch = line[1].partition(" (")[0]
        commit.sha, commit.subject, commit.branch = line[2], line[3].strip(), None if " " in branch else branch
        yield commit
    if waiting and not failed and not _REFUSED.search(output):
        silent = (commit for alike in waiting.values() for commit in alike if not commit.sha)
        yield from (commit for commit in silent if commit.subject and not commit.subject.startswith(("$", "`")))


def _message(git: _Run) -> str:
    paragraphs, words = [], iter(git.arguments)
    for word in words:
        if word == "--":
            break
        if flag := _MESSAGE_FLAG.fullmatch(word):
            value = flag[2] or flag[4] or next(words, "")
            if (flag[1] or flag[3]) in ("m", "message"):
                paragraphs.append(value.strip())
            elif value in ("-", "/dev/stdin"):
                paragraphs = [git.input.strip()]
    return "\n\n".join(filter(None, paragraphs)).replace("\r\n", "\n")[:MAX_TEXT]
