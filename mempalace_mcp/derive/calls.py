"""Says whether a tool call passed, failed, or ended in a way that is unknown, and what to keep of its output.

`judge` reads stored fields only, so that a better rule reaches the past. The tool hook calls `observe`, so this loads
next to nothing.
"""

from collections import namedtuple

from mempalace_mcp.derive import commands, ecosystems, failures
from mempalace_mcp.derive.ecosystems import Run
from mempalace_mcp.text import shell

# A command ran to its end and was not seen to fail. An attempt has no end on record, or the person stopped it.
COMMAND, FAILURE, ATTEMPT = KINDS = ("command", "failure", "attempt")
TOOL = "tool"
PASSED, FAILED, UNKNOWN = "passed", "failed", "unknown"
# The statuses that are no exit code. The client, a hook or a sandbox blocks a call, and the person refuses one.
OK, ERROR, TIMED_OUT, BLOCKED = "ok", "error", "timed out", "blocked"
REFUSED, INTERRUPTED, NOT_RUN, RUNNING = "refused", "interrupted", "not run", "running"
# A shell exits with 130 on Ctrl-C.
_UNFINISHED = (REFUSED, INTERRUPTED, NOT_RUN, RUNNING, "130")
_MOST_LINES = 6

# `checks` has the steps that check the project, one to a line. Only a call that failed has a signature.
Judged = namedtuple("Judged", "kind outcome checks signature", defaults=(None, None, None))


def stated(status: str | None) -> str:
    """Return the kind that a command's status alone gives it."""
    return ATTEMPT if status is None or status in _UNFINISHED else COMMAND if status in ("0", OK) else FAILURE


def observe(text: str, status: str | None, output: str) -> tuple[Judged, str | None]:
    """Judge a command that has just ended as it will be judged once it is stored. Also return its error lines."""
    error, summary = kept(text, status, output)
    return judge(COMMAND, text, error, status or RUNNING, shell.hides_status(text), summary), error


def kept(text: str, status: str | None, output: str) -> tuple[str | None, str | None]:
    """Return what is stored of a command's output: its error lines, and the table's lines of success or failure."""
    has_failed = stated(status) == FAILURE
    if not (output and (has_failed or shell.hides_status(text))):
        return None, None
    runs = _main(text)
    jobs = list({(run.ecosystem, run.job): run for run in runs if run.job}.values())
    said = failures.plain(output) if jobs else []
    summary = [line for line in said if ecosystems.says_failed(line)][-1:] or [
        line for run in jobs for line in [one for one in said if ecosystems.says_passed(one, run)][-1:]
    ]
    error = failures.described(output) if has_failed else failures.lines(output) if _is_own_output(runs, output) else []
    return "\n".join(error) or None, "\n".join(summary[:_MOST_LINES]) or None


def judge(
    kind: str, text: str, error: str | None, status: str | None, piped: bool, summary: str | None = None
) -> Judged:
    """Return what follows from an action's stored fields. With no status, it keeps the kind that it was filed as."""
    if kind == TOOL:
        outcome = {COMMAND: PASSED, FAILURE: FAILED, ATTEMPT: UNKNOWN}[stated(status)]
    elif kind not in KINDS:
        return Judged(kind)
    elif status is None:
        # Format 2 kept no status, and behind a pipe its kind was a guess.
        is_guess = kind == ATTEMPT or shell.hides_status(text)
        outcome = UNKNOWN if is_guess else PASSED if kind == COMMAND else FAILED
    elif stated(status) == ATTEMPT:
        kind, outcome = ATTEMPT, UNKNOWN
    else:
        outcome = FAILED if stated(status) == FAILURE else _outcome(text, error, piped, summary)
        kind = FAILURE if outcome == FAILED else COMMAND
    checks = "\n".join(commands.checks(text)) if kind in (COMMAND, FAILURE) else None
    signature = failures.signature(error.partition("\n")[0]) if outcome == FAILED and error else None
    return Judged(kind, outcome, checks or None, signature)


def _outcome(text: str, error: str | None, piped: bool, summary: str | None) -> str:
    if not piped:
        return PASSED
    runs, said = _main(text), (summary or "").splitlines()
    if any(map(ecosystems.says_failed, said)):
        return FAILED
    if runs and all(any(ecosystems.says_passed(line, run) for line in said) for run in runs):
        return PASSED
    return FAILED if error and (len(runs) == 1 or (runs and all(run.job for run in runs))) else UNKNOWN


def _main(text: str) -> list[Run]:
    runs = ecosystems.runs(text)
    first = (run for before, run in zip([None, *runs], runs, strict=False) if not before or before.step.joint != "|")
    return [run for run in first if run.program not in ("", "cd", "echo", "source", "true", "export")]


def _is_own_output(runs: list[Run], output: str) -> bool:
    looks = any(commands.only_looks(" ".join([run.program, *run.arguments[:3]])) for run in runs)
    return bool(runs) and not looks and (output.count("\n") < 5 or any(run.job for run in runs))
