"""Work out what a finished shell command did: the command itself, its commits and its patches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mempalace_mcp.derive.commands import hides_status
from mempalace_mcp.readers.agents import shell
from mempalace_mcp.readers.work import Command, Commit, Edit

MAX_TEXT = 20_000
OUTPUT_END = 4_000
CUT = "\n[…]\n"

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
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


@dataclass(frozen=True)
class _Git:
    action: str
    arguments: list[str]
    folder: str | None
    stdin: str


def steps(text: str, folder: str | None, failed: bool, output: str) -> Iterator[Command | Commit | Edit]:
    """Yield the steps of one command, without their keys and times."""
    simple = _commands(text, folder) if "git" in text or "apply_patch" in text else []
    patches = [one for one in simple if one.program == "apply_patch"]
    if patches or text.lstrip().startswith("apply_patch"):
        # Its text is a diff, and no diff is kept.
        for one in [] if failed else patches or [shell.Simple(stdin=text, folder=folder)]:
            yield from map(Edit, patched(one.input or "\n".join(one.words[1:]), one.folder))
    gits = [git for one in simple if one.program == "git" and (git := _git(one))]
    output = _COLOUR.sub("", output) if failed or gits or hides_status(text[:MAX_TEXT]) else ""
    if not patches and not text.lstrip().startswith("apply_patch"):
        yield Command(text[:MAX_TEXT], folder, failed, ends(output.strip()))
    yield from _commits(gits, failed, output)


def patched(patch: str, folder: str | None) -> list[str]:
    """Return the paths that a patch in Codex's format names."""
    return [shell.absolute(folder, path.strip()) for path in _PATCHED.findall(patch)]


def _commands(text: str, folder: str | None) -> list[shell.Simple]:
    found = []
    for one in shell.commands(text, folder):
        is_wrapper = shell.script(one.words) == one.words[-1] and len(one.words) > 2
        found += shell.commands(one.words[-1], one.folder) if is_wrapper else [one]
    return found


def ends(output: str) -> str:
    """Return the two ends of a long output, and the whole of a short one."""
    if len(output) <= 2 * OUTPUT_END + len(CUT):
        return output
    # Whole lines where there are any, since half of a secret would not be recognised.
    head, tail = output[:OUTPUT_END], output[-OUTPUT_END:]
    return (head.rpartition("\n")[0] or head) + CUT + (tail.partition("\n")[2] or tail)


def _git(command: shell.Simple) -> _Git | None:
    folder, words = command.folder, iter(command.words[1:])
    for word in words:
        if not word.startswith("-"):
            return _Git(word, list(words), folder, command.input)
        value = next(words, "") if word in _TAKES_A_VALUE else ""
        folder = shell.moved(folder, value) if word == "-C" else folder
    return None


def _commits(gits: list[_Git], failed: bool, output: str) -> Iterator[Commit]:
    """Pair the commits that git announced with the messages on the command line."""
    waiting: dict[str, list[Commit]] = {}
    unnamed = []
    for git in gits:
        if git.action == "commit" and {"--dry-run", "--help", "-h"}.isdisjoint(git.arguments):
            message = _message(git)
            commit = Commit("", " ".join(message.partition("\n\n")[0].split()), message, folder=git.folder)
            waiting.setdefault(commit.subject, []).append(commit)
            if not message or _EXPANDED.search(commit.subject):
                unnamed.append(commit)
    replaying = next((git for git in gits if git.action in _REPLAYING), None)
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


def _message(git: _Git) -> str:
    paragraphs, words = [], iter(git.arguments)
    for word in words:
        if word == "--":
            break
        if flag := _MESSAGE_FLAG.fullmatch(word):
            value = flag[2] or flag[4] or next(words, "")
            if (flag[1] or flag[3]) in ("m", "message"):
                paragraphs.append(value.strip())
            elif value in ("-", "/dev/stdin"):
                paragraphs = [git.stdin.strip()]
    return "\n\n".join(filter(None, paragraphs)).replace("\r\n", "\n")[:MAX_TEXT]
