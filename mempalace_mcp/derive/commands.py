"""Reads a stored command line: its steps, which of them check the project, and which must never be suggested."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from mempalace_mcp.derive import ecosystems
from mempalace_mcp.derive.ecosystems import Run
from mempalace_mcp.text import shell

# Redaction may lengthen a text, and an export takes 4,000 characters.
MAX_KEPT = 3_000
# A longer line is not searched for what is unsafe, and is never suggested.
_LONGEST_ADVICE = 400
# From this length on, a text that is written to a file counts as its contents.
_CONTENTS = 40
_LONGEST_NAME = 12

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
_UNSAFE = re.compile(
    r"--no-verify|--no-gpg-sign|\bgit\b.*\b(?:commit\b.* -\w*n\b|push\b.* (?:-\w*f|\+\w)|reset\b.*--hard"
    r"|clean\b|add\b.* -f\b|branch\b.* -D|checkout\b.* (?:--|-f|\.)(?: |$)|restore\b|stash (?:drop|clear))"
    r"|--force|--admin|--insecure|\bcurl\b.* -\w*k\b"
    r"|\b(?:rm|rmdir|del|shred|mkfs|dd|kill|pkill|killall|sudo|doas|su|chown|eval|Remove-Item|iex)\s|-delete\b"
    r"|chmod\b.*(?:777|a\+w)|\b(?:curl|wget|iwr)\b.*\||\b(?:sh|bash|zsh)\b.*(?:<\(|\$\()\s*(?:curl|wget)|\|\s*(?:ba"
    r"|z)?sh\b"
    r"|(?i:hooksPath|gpgsign=false|HUSKY=0|\bSKIP\w*=|NO_VERIFY|ssl[_-]?verify|strict-ssl|REJECT_UNAUTHORIZED"
    r"|HostKeyChecking|--no-check-cert|--trusted-host|--break-system-packages|--dangerously|--no-sandbox|--privileged"
    r"|--skip-|-DskipTests|--ignore-scripts|--accept-data-loss|drop (?:table|database))|\|\|\s*true",
    re.DOTALL,
)
_DESTROYS = re.compile(
    r"(?i)\b(?:drop(?:db|user)?|delete|destroy|truncate|flush\w*|prune|purge|wipe|reset|uninstall|remove|erase|down"
    r"|unlock)\b"
)
# A setting that is turned off, or an option that forces, skips or agrees to something.
_OVERRIDES = re.compile(
    r"(?i)\S+=(?:0|false|off|no)|-[a-z]{0,3}f|-y|--?(?:no-(?:verif|check|lock|hook|valid|audit)|allow|unsafe|disable"
    r"|overwrite"
    r"|ignore|yes|auto-approve)\S*"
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


def removed(text: str) -> Iterator[str]:
    """Yield the paths that a line gives to `rm` or `git rm`, until it changes folder."""
    for words in takewhile(lambda one: one[:1] != ["cd"], (step.command for step in shell.split(text))):
        if (words[:1] == ["rm"] or words[:2] == ["git", "rm"]) and "--cached" not in words:
            yield from (posixpath.normpath(one) for one in words[words.index("rm") + 1 :] if not one.startswith("-"))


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


def gist(check: str) -> str:
    """Return a check without the arguments that follow its name, such as `uv run pytest`."""
    before, joint, step = check.rpartition(" && ")
    for run in ecosystems.runs(step)[:1]:
        cuts = (step[: word.end] for word in run.step.words[:_LONGEST_NAME])
        step = next((cut for cut in cuts if run.is_check and purpose(cut) == run.job), step)
    return before + joint + step


def brief(text: str) -> str:
    """Return a command on one line, without the long texts that it quotes."""
    return _elided(text, ((start, end) for start, end in _quoted_phrases(text) if end - start > 24), '"…"')


def shape(step: str) -> list[str]:
    """Return a step's words without the numbers and texts that differ from one use to the next."""
    bare = _elided(step, _quoted_phrases(step), "…")
    return re.sub(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b|\b\d+\b", "#", bare).split()


def program(step: str) -> str:
    return _bare(step).partition(" ")[0]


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


def is_unsafe(text: str) -> bool:
    """Say whether the line goes round a safeguard, or destroys something."""
    return len(text) > _LONGEST_ADVICE or bool(_UNSAFE.search(text))


def destroys(step: str) -> bool:
    """Say whether a step that is no check may throw something away."""
    return not purpose(step) and not only_looks(step) and bool(_DESTROYS.search(step))


def overrides(step: str, failed: str) -> bool:
    """Say whether a step differs from the one that failed by getting round whatever stopped that."""
    return not purpose(failed) and any(map(_OVERRIDES.fullmatch, set(step.split()) - set(failed.split())))


def _bare(step: str) -> str:
    return step[setting.end() :] if (setting := _SETTING.match(step)) else step
