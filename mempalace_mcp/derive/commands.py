"""Reads a stored command line: its steps, and which of them check the project or only look at it."""

import re
from collections.abc import Iterable, Iterator

from mempalace_mcp.derive import ecosystems
from mempalace_mcp.derive.ecosystems import Run
from mempalace_mcp.text import shell

# Redaction may lengthen a text, and an export takes 4,000 characters.
MAX_KEPT = 3_000
# From this length on, a text that is written to a file counts as its contents.
_CONTENTS = 40

_IDLE = ("", "cd", "echo", "printf", "export", "unset", "source", ".", "set", "true", "sleep", "pwd")
_SHOW_FILES = ("cat", "head", "tail", "sed", "awk", "grep", "rg", "jq", "nl", "diff", "journalctl")
_SHOW_RECORDS = frozenset(("logs", "log", "show", "diff", "grep", "blame", "view", "--log", "--log-failed", "--help"))
_ASK = ("grep", "rg", "diff", "cmp", "test", "[", "[[", "which", "pgrep", "lsof")
_REDIRECT = re.compile(r"\s+(?:[12&]?>>?\s*(?:&[12]|/dev/null))")
_WRAPPER = re.compile(r"(?:timeout \d+\w? |time )+")
_SETTING = re.compile(r"(?:\w+=\S* )+")
_ONLY_LOOKS = re.compile(
    r"(?:ls|cat|head|tail|grep|rg|find|fd|echo|printf|pwd|which|type|wc|sed -n|awk|jq|tree|stat|file|diff|sleep"
    r"|true|env|test|\[|sort|less|nl|git (?:-C \S+ )?(?:status|diff|log|show|branch|blame|grep|ls-\w+|rev-\w+|remote"
    r"|cat-file)|gh \w+ (?:view|list|checks|diff))(?= |$)|\S+ (?:--help|--version|-h)$"
)


def kept(text: str) -> str:
    """Return what is stored of a command: all but its here-documents, and the text that it writes to a file."""
    text = _elided(text, _contents(text), "…").strip()
    return text if len(text) <= MAX_KEPT else text[: MAX_KEPT - 1] + "…"


def _contents(text: str, is_inner: bool = False) -> Iterator[tuple[int, int]]:
    found = shell.split(text)
    for step, following in zip(found, [*found[1:], None], strict=False):
        yield from ((one.start, one.end) for one in step.documents if one.text)
        yield from ((one.start, one.end) for how, one in step.redirects if how == "<<<" and len(one.text) >= _CONTENTS)
        # A quoted script, as for `ssh` or `bash -c`, may write a file too.
        for start, end in (quote for word in step.words for quote in word.quotes if not is_inner):
            if ">" in (script := text[start + 1 : end - 1]) or "<<" in script:
                yield from ((start + 1 + first, start + 1 + last) for first, last in _contents(script, True))
        is_written = any(">" in how and how[-1] != "&" and one.text != "/dev/null" for how, one in step.redirects)
        is_teed = step.joint == "|" and following and following.command[:1] == ["tee"]
        if (is_written or is_teed) and (words := step.command)[:1] in (["echo"], ["printf"]):
            start, end = step.words[-len(words)].end + 1, step.words[-1].end
            yield from [(start, end)] if end - start >= _CONTENTS else []


def _elided(text: str, spans: Iterable[tuple[int, int]], mark: str) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        pieces += [text[done:start], mark] if start >= done else []
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _quoted_phrases(text: str) -> Iterator[tuple[int, int]]:
    words = (word for step in shell.split(text) for word in (*step.words, *(one for _, one in step.redirects)))
    return ((start, end) for word in words for start, end in word.quotes if " " in text[start:end])


def steps(text: str) -> list[str]:
    """Split a line into the commands that run in turn, without what only trims or redirects their output."""
    found = shell.split(text)
    first = (step for before, step in zip([None, *found], found, strict=False) if not before or before.joint != "|")
    plain = (_REDIRECT.sub("", " ".join(text[one.start : one.end].replace("\\\n", " ").split())) for one in first)
    return [one[wrapper.end() :] if (wrapper := _WRAPPER.match(one)) else one for one in plain if one]


def checks(text: str) -> list[str]:
    """Return the steps that test, lint, format or build, each with the `cd` or `source` that it may need."""
    found, before = [], ""
    for step in steps(text):
        if step.startswith(("cd ", "source ", ". ")):
            before += f"{step} && "
        elif purpose(step):
            found.append(before + step)
    return found


def purpose(step: str) -> str | None:
    """Return the job of a step that checks the project."""
    return next((run.job for run in ecosystems.runs(step)[:1] if run.is_check), None)


def brief(text: str) -> str:
    """Return a command on one line, without the long texts that it quotes."""
    return _elided(text, ((start, end) for start, end in _quoted_phrases(text) if end - start > 24), '"…"')


def pipelines(runs: Iterable[Run]) -> list[list[Run]]:
    """Group each step with those that take its output."""
    found: list[list[Run]] = []
    for run in runs:
        found += [] if found and found[-1][-1].step.joint == "|" else [[]]
        found[-1].append(run)
    return found


def is_idle(run: Run) -> bool:
    return run.program in _IDLE


def shows_text(run: Run) -> bool:
    """Say whether a step prints a file, a log or a page, in which any error is somebody else's."""
    return run.program in _SHOW_FILES or (not run.job and not _SHOW_RECORDS.isdisjoint(run.arguments[:6]))


def answers_no(run: Run, status: str | None) -> bool:
    """Say whether this status is a program's way to answer "no" or "not yet"."""
    words = [run.program, *run.arguments[:2]]
    return (status == "1" and run.program in _ASK) or (words == ["gh", "pr", "checks"] and status in ("1", "8"))


def only_looks(step: str) -> bool:
    return bool(_ONLY_LOOKS.match(_bare(step)))


def _bare(step: str) -> str:
    return step[setting.end() :] if (setting := _SETTING.match(step)) else step
