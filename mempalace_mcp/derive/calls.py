"""Says whether a tool call passed, failed, or ended in a way that is unknown, and what to keep of its output.

`judge` reads stored fields only, so that a better rule reaches the past. The tool hook calls `observe`, so this loads
next to nothing.
"""

from collections import Counter, namedtuple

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
# A reader gives one of these as the status of a call that the user's own rule turned back. It is stored as blocked,
# with these words as its reason, and is no failure.
BY_RULE = ("mempalace held this call", "mempalace blocked this call")
# A shell exits with 130 on Ctrl-C.
_UNFINISHED = (REFUSED, INTERRUPTED, NOT_RUN, RUNNING, "130", *BY_RULE)
_MOST_LINES = 6
_SHORT_OUTPUT = 5
# These leave the end of an output as it is.
_KEEP_THE_END = ("tail", "tee", "cat")

# `checks` has the steps that check the project, one to a line. Only a call that failed has a signature.
Judged = namedtuple("Judged", "kind outcome checks signature", defaults=(None, None, None))


def stated(status: str | None) -> str:
    """Return the kind that a command's status alone gives it."""
    return ATTEMPT if status is None or status in _UNFINISHED else COMMAND if status in ("0", OK) else FAILURE


def observe(text: str, status: str | None, output: str) -> tuple[Judged, str | None]:
    """Judge a command that has just ended as it will be judged once it is stored. Also return its error lines."""
    error, summary = kept(text, status, output)
    return judge(COMMAND, commands.kept(text), error, status or RUNNING, shell.hides_status(text), summary), error


def kept(text: str, status: str | None, output: str) -> tuple[str | None, str | None]:
    """Return what is stored of a command's output: its error lines, and the table's lines of success or failure."""
    if status in (BLOCKED, TIMED_OUT):
        return next(iter(failures.plain(output)), None) if status == BLOCKED else f"Command {status}", None
    if not output or stated(status) == ATTEMPT or (stated(status) == COMMAND and not shell.hides_status(text)):
        return None, None
    runs, said = ecosystems.runs(text), failures.plain(output)
    jobs = {(run.ecosystem, run.job, bool(run.tasks)): run for run in runs if run.job}.values()
    summary = [line for line in said if jobs and ecosystems.says("failed", line)][-1:]
    if summary or _states_failure(runs, status):
        error = failures.lines(output) if summary else failures.described(output)
    else:
        error = _hidden_errors(runs, said)
        share = _MOST_LINES // (len(jobs) or 1) or 1
        summary = [line for run in jobs for line in [one for one in said if ecosystems.says_passed(one, run)][-share:]]
    return "\n".join(error) or None, "\n".join(summary[:_MOST_LINES]) or None


def judge(
    kind: str, text: str, error: str | None, status: str | None, piped: bool, summary: str | None = None
) -> Judged:
    """Return what follows from an action's stored fields. With no status, it keeps the kind that it was filed as."""
    first = (error or "").partition("\n")[0]
    status = first if status == BLOCKED and first in BY_RULE else status
    if kind == TOOL:
        outcome = {COMMAND: PASSED, FAILURE: FAILED, ATTEMPT: UNKNOWN}[stated(status)]
    elif kind not in KINDS:
        return Judged(kind)
    elif status is None:
        outcome = _outcome_in_format_2(kind, text, first)
    elif stated(status) == ATTEMPT:
        kind, outcome = ATTEMPT, UNKNOWN
    else:
        outcome = _outcome(text, first, status, piped, (summary or "").splitlines())
        kind = FAILURE if outcome == FAILED else COMMAND
    checks = "\n".join(commands.checks(text)) if kind in (COMMAND, FAILURE) else None
    return Judged(kind, outcome, checks or None, failures.signature(first) if outcome == FAILED and first else None)


def _outcome(text: str, error: str, status: str, piped: bool, summary: list[str]) -> str:
    if stated(status) == COMMAND and not piped:
        return PASSED
    runs = ecosystems.runs(text)
    if _states_failure(runs, status) or any(ecosystems.says("failed", line) for line in summary):
        return FAILED
    if error and failures.is_signed(error, _programs(runs)):
        return FAILED
    # Shortening or redaction may have taken out the pipe, or whole steps.
    is_seen = stated(status) == COMMAND and shell.hides_status(text)
    if len(text) < commands.MAX_KEPT and _all_passed(runs, is_seen, summary):
        return PASSED
    # A test that passes may well log an error.
    is_logged = summary and _all_passed([run for run in runs if run.job], False, summary)
    return FAILED if error and not is_logged else UNKNOWN


def _outcome_in_format_2(kind: str, text: str, error: str) -> str:
    """Format 2 kept no status. Behind a pipe its kind was a guess, which only the error's own words can bear out."""
    if kind != ATTEMPT and not shell.hides_status(text):
        return PASSED if kind == COMMAND else FAILED
    is_sure = failures.cannot_start(error) or failures.is_missing(error) or ecosystems.says("failed", error)
    is_sure = is_sure or failures.is_signed(error, _programs(ecosystems.runs(text)))
    return FAILED if kind == FAILURE and is_sure else UNKNOWN


def _states_failure(runs: list[Run], status: str | None) -> bool:
    """Say whether the status is that of a failure, and not just the answer "no", as when `grep` finds nothing."""
    return stated(status) == FAILURE and not (runs and commands.answers_no(runs[-1], status))


def _all_passed(runs: list[Run], is_seen: bool, summary: list[str]) -> bool:
    """Say whether each step passed, by its status or its words. `is_seen` says that the line's status was 0."""
    pipelines, needed = commands.pipelines(runs), Counter[tuple[str, ...]]()
    pipefail = any(run.program == "set" and "pipefail" in run.arguments and "+o" not in run.arguments for run in runs)
    for pipeline in reversed(pipelines):
        # What stands before `&&` has passed if what follows it has run.
        joint = pipeline[-1].step.joint
        is_seen = is_seen and (joint == "&&" or (pipeline is pipelines[-1] and joint != "&"))
        acting = [run for run in pipeline if not commands.is_idle(run)]
        if not acting or (is_seen and (pipefail or acting[0] is pipeline[-1]) and not acting[0].step.hides_status):
            continue
        is_cut = any(run.program not in _KEEP_THE_END for run in acting[1:])
        said = tuple(line for line in summary if ecosystems.says_passed(line, acting[0]))
        needed[said] += 1
        if needed[said] > len(said) or (is_cut and ecosystems.reports_in_parts(acting[0])):
            return False
        is_seen = True
    return True


def _hidden_errors(runs: list[Run], said: list[str]) -> list[str]:
    """Return the error lines that are the command's own, and not the text of some file or log that it showed."""
    programs = _programs(runs)
    if signed := [line for line in said if failures.is_signed(line, programs)]:
        return failures.described("\n".join(signed[:3]))
    acting = [first for first, *_ in commands.pipelines(runs) if not commands.is_idle(first)]
    if not acting or any(map(commands.shows_text, acting)):
        return []
    echoed = {" ".join(run.arguments) for run in runs if run.program == "echo"}
    printed = "\n".join(line for line in said if line not in echoed)
    found = failures.lines(printed, is_sure=len(said) > _SHORT_OUTPUT or len(acting) > 1)
    if not any(run.job for run in runs):
        # Here, what looks like a failed test is more often an item of some list.
        return [line for line in found if not failures.is_failed_test(line)]
    # What a test logs on its way is followed by more, where the error that ends a run comes last.
    if any(run.job == ecosystems.TEST for run in runs) and {*found}.isdisjoint(said[-_SHORT_OUTPUT:]):
        return list(filter(failures.is_failed_test, found))
    return found


def _programs(runs: list[Run]) -> set[str]:
    return {word for run in runs for word in (run.program, *run.launcher[:1])}
