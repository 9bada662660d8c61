"""Reads a step of a command line by the table in `ecosystems.json`, which has a row for each ecosystem.

| Field of a row | What it lists |
|---|---|
| `test`, `lint`, `format`, `types`, `build` | The commands that do that job. Any arguments may follow |
| `install` | The commands that install what the project declares. Only options may follow |
| `launchers` | What runs the command that follows it, such as `uv run` or `timeout 60` |
| `scripts`, `targets` | What runs one named task with its arguments, and what runs several named tasks |
| `options`, `unless` | The options that take a value, and the arguments with which a command has no job |
| `aliases` | Other names of a program |
| `variables`, `imports` | The variables that only choose a toolchain, and those that only choose an import path |
| `passed`, `failed` | Patterns for the start of the lines of success, by job, and of the lines of failure |
| `failed_test`, `noise` | The same for the lines that name a failed test, and for those that never name a cause |
| `in_parts` | True if each package prints a line of success, so that one such line does not speak for the rest |

A command's words may be globs, and options may stand between them. A task has a job if its name is made of the
first row's `names` and `qualifiers` alone. The tool hook imports this, so it loads next to nothing.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache

from mempalace_mcp.text import shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A step that does several jobs counts as the first of them.
TEST, TYPES, FORMAT, LINT, BUILD = CHECKS = ("test", "types", "format", "lint", "build")
INSTALL = "install"
JOBS = (*CHECKS, INSTALL)

_MOST_LAUNCHERS = 5
_KEYWORDS = ("if", "then", "else", "elif", "while", "until", "do", "{", "}", "done", "fi")
_ASKS = ("--help", "-h", "--version", "--dry-run", "--collect-only", "--list")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=")


class Run:
    """Holds what one step runs. In `A=1 uv run pytest -q` these are a variable, a launcher, a program and a flag."""

    def __init__(self, step: shell.Step) -> None:
        self.step = step
        self.variables: dict[str, str] = {}
        # The words of its launchers and wrappers, with their options.
        self.launcher: list[str] = []
        # It has no folder, version or extension, so `./mvnw` is `mvn` and `.venv/bin/python3.12` is `python`.
        self.program = ""
        self.arguments: list[str] = []
        self.job: str | None = None
        self.ecosystem: str | None = None
        # The scripts or targets that it names. `npm run test` and `make test` both name `test`.
        self.tasks: list[str] = []

    @property
    def is_check(self) -> bool:
        return self.job in CHECKS


def runs(line: str) -> list[Run]:
    """Read each step of a line, including those that only take another's output through a pipe."""
    return [read(step) for step in shell.split(line)]


def read(step: shell.Step) -> Run:
    run, words = Run(step), [word.text for word in step.words]
    at = next((n for n, word in enumerate(words) if word not in _KEYWORDS), len(words))
    for _ in range(_MOST_LAUNCHERS):
        while at < len(words) and _VARIABLE.match(words[at]):
            name, _, run.variables[name] = words[at].partition("=")
            at += 1
        if at == len(words):
            break
        run.program, run.arguments = bare(words[at]), words[at + 1 :]
        if not (inner := launched(run.program, run.arguments)):
            _find_job(run)
            break
        run.launcher += words[at : -len(inner)]
        at = len(words) - len(inner)
    return run


def past_variables(words: list[str]) -> list[str]:
    return next((words[n:] for n, word in enumerate(words) if word not in _KEYWORDS and not _VARIABLE.match(word)), [])


def launched(program: str, arguments: list[str]) -> list[str]:
    """Return the words of the command that a launcher runs, or nothing if it is no launcher."""
    run = Run(shell.Step())
    run.program, run.arguments = program, arguments
    return next((rest for _, _, rest in _matches(run, "launchers") if rest), [])


def chooses_toolchain(variable: str) -> bool:
    """Say whether a variable of this name only chooses a toolchain or an import path."""
    return chooses_imports(variable) or any(variable in row.get("variables", ()) for row in table().values())


def chooses_imports(variable: str) -> bool:
    return any(variable in row.get("imports", ()) for row in table().values())


def says(field: str, line: str) -> bool:
    """Say whether any row's `failed`, `failed_test` or `noise` has this line."""
    return bool(_lines(field, None, None).match(line))


def says_passed(line: str, run: Run) -> bool:
    """Say whether this is a step's line of success. A task may run the tools of any ecosystem."""
    return bool(run.job and _lines("passed", None if _runs_any_tool(run) else run.ecosystem, run.job).match(line))


def reports_in_parts(run: Run) -> bool:
    return _runs_any_tool(run) or "in_parts" in table().get(run.ecosystem or "", ())


def _runs_any_tool(run: Run) -> bool:
    row = table()[run.ecosystem or "shell"]
    return "passed" not in row or bool(run.tasks and "scripts" in row)


@cache
def table() -> dict[str, dict[str, Any]]:
    with open(os.path.join(os.path.dirname(__file__), "ecosystems.json"), encoding="utf-8") as file:
        return dict(json.load(file))


@cache
def _commands() -> dict[tuple[str, str], list[tuple[str, list[str]]]]:
    """Return the row and the other words of each command, by its field and its program."""
    found: dict[tuple[str, str], list[tuple[str, list[str]]]] = {}
    for name, row in table().items():
        for field in ("launchers", "scripts", "targets", *JOBS):
            for program, *words in map(str.split, row.get(field, ())):
                found.setdefault((field, program), []).append((name, words))
    return found


@cache
def _lines(field: str, ecosystem: str | None, job: str | None) -> re.Pattern[str]:
    listed = [row[field] for name, row in table().items() if field in row and ecosystem in (None, name)]
    if job:
        listed = [patterns for by_job in listed for jobs, patterns in by_job.items() if job in jobs.split()]
    return re.compile("|".join(one for patterns in listed for one in patterns) or "(?!)")


def bare(program: str) -> str:
    name = re.sub(r"\.(?:exe|cmd|bat|phar)$|(?<=3)\.\d+$|(?<=.)@.*", "", program.replace("\\", "/").rpartition("/")[2])
    return next((row["aliases"][name] for row in table().values() if name in row.get("aliases", ())), name)


def _matches(run: Run, field: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield the row and words of each command in a field that the step starts with, and the step's words after it."""
    for name, wanted in _commands().get((field, run.program), ()):
        options, at = table()[name].get("options", ()), 0
        for pattern in wanted:
            at = past_options(run.arguments, at, options, pattern) + 1
            if at > len(run.arguments) or not fnmatchcase(run.arguments[at - 1], pattern):
                break
        else:
            yield name, wanted, run.arguments[past_options(run.arguments, at, options) :]


def past_options(words: Sequence[str], at: int, options: Sequence[str], wanted: str = "") -> int:
    while at < len(words) and words[at].startswith(("-", "+")) and words[at] != wanted:
        at += 2 if words[at] in options else 1
    return at


def _operands(words: Sequence[str], ecosystem: str) -> Iterator[str]:
    at, options = 0, table()[ecosystem].get("options", ())
    while (at := past_options(words, at, options) + 1) <= len(words):
        yield words[at - 1]


def _find_job(run: Run) -> None:
    run.ecosystem, run.job = next(_jobs(run), (None, None))
    refused = (*_ASKS, *table()[run.ecosystem].get("unless", ())) if run.ecosystem else ()
    if any(fnmatchcase(word, pattern) for word in run.arguments for pattern in refused):
        run.job = None


def _jobs(run: Run) -> Iterator[tuple[str, str | None]]:
    """Yield the row and the job that each way of reading a step gives, the best first."""
    installs = (name for name, _, rest in _matches(run, INSTALL) if not any(_operands(rest, name)))
    yield from ((name, INSTALL) for name in installs)
    for name, _, rest in _matches(run, "targets"):
        # `ENV=ci` is a variable, and `4` is the value of `-j`.
        if tasks := [one for one in _operands(rest, name) if not re.match(r"\w+=|\d+$|clean$|:::$", one)]:
            run.tasks, jobs = tasks, {_task_job(run.program, one) for one in tasks}
            yield name, None if None in jobs else min(filter(None, jobs), key=JOBS.index)
    yield from ((name, job) for job in CHECKS for name, _, _ in _matches(run, job))
    for name, _, rest in _matches(run, "scripts"):
        run.tasks = rest[:1]
        yield name, _task_job("", rest[0]) if rest else None


def _task_job(program: str, task: str) -> str | None:
    task = task.rpartition(":")[2] if program == "gradle" else task  # What comes before is a subproject.
    for job in JOBS:
        if any(len(words) == 1 and fnmatchcase(task, words[0]) for _, words in _commands().get((job, program), ())):
            return job
    row, words = table()["shell"], set(re.split(r"[:_/-]|(?<=[a-z])(?=[A-Z])", task))
    words = {word.lower() for word in words} - set(row["qualifiers"].split())
    jobs = [next((job for job in CHECKS if word in row["names"][job].split()), None) for word in words]
    return None if None in jobs else min(filter(None, jobs), key=JOBS.index, default=None)
