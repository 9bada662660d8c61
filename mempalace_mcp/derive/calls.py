"""Judges a stored tool call from what the client stated of it."""

from typing import NamedTuple

from mempalace_mcp.derive import commands, failures

# A command ended well or failed. An attempt is one with no such end on record, so it proves nothing.
COMMAND, FAILURE, ATTEMPT = KINDS = ("command", "failure", "attempt")
# The statuses that are no exit code.
OK, ERROR, TIMED_OUT = "ok", "error", "timed out"
REFUSED, INTERRUPTED, NOT_RUN, RUNNING = "refused", "interrupted", "not run", "running"
# A shell exits with 130 on Ctrl-C.
_UNFINISHED = (REFUSED, INTERRUPTED, NOT_RUN, RUNNING, "130")


class Judged(NamedTuple):
    kind: str
    # The steps that test, lint, format or build, one to a line.
    checks: str | None = None
    signature: str | None = None


def judge(kind: str, text: str, error: str | None, status: str | None, piped: bool) -> Judged:
    """Return what follows from an action's stored fields. With no status, it keeps the kind that it was filed as."""
    if kind in KINDS and status is not None:
        is_hidden_failure = error and piped and _error_is_its_own(text)
        kind = FAILURE if is_hidden_failure and status not in _UNFINISHED else stated(status)
    if kind not in (COMMAND, FAILURE):
        return Judged(kind)
    signature = failures.signature(error.partition("\n")[0]) if kind == FAILURE and error else None
    return Judged(kind, "\n".join(commands.checks(text)) or None, signature)


def stated(status: str | None) -> str:
    """Return the kind that a command's status alone gives it."""
    return ATTEMPT if status is None or status in _UNFINISHED else COMMAND if status in ("0", OK) else FAILURE


def main_steps(text: str) -> list[str]:
    """Return the steps of a command that could print an error worth keeping."""
    return [one for one in commands.steps(text) if not one.startswith(("cd ", "echo ", "source ", "true"))]


def _error_is_its_own(text: str) -> bool:
    steps = main_steps(text)
    return len(steps) == 1 or bool(steps and all(map(commands.purpose, steps)))
