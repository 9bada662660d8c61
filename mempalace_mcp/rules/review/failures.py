"""Describes a recurring failure for a review: the piece that its cases share, and what ran next."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from mempalace_mcp.derive import calls
from mempalace_mcp.rules import watch
from mempalace_mcp.rules.review.models import Failure, Try
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.rules import Rule
from mempalace_mcp.text import times, words
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import fixes, pitfalls

_COMMAND, _ERROR, _COMMON = 170, 400, 100
# Of what a command and its retry begin with, this much is shown before they differ.
_LEAD = 50
_MOST_COMPARED = 100
# A shorter common piece may mark other errors too.
_TELLING = 16
_PLACE = re.compile(r"(?<!\S)\S*:\d+:(?!\S)")
_LEAST_LIKENESS = 0.4


def described(db: Connection, one: pitfalls.Recurring, in_force: Sequence[Rule]) -> Failure:
    lines = list(dict.fromkeys([one.error, *(row["detail"].partition("\n")[0] for row in one.met[:_MOST_COMPARED])]))
    error = shorten(next(row["detail"] for row in one.met if row["detail"].startswith(one.error)), _ERROR)
    common, lessons = _common(lines), (rule for rule in in_force if rule.on_error)
    examples = sorted(pitfalls.sequels(db, one), key=lambda sequel: _retry(sequel) is None)
    return Failure(
        error=error,
        common=common if common != error else "",
        other_wordings=tuple(shorten(line, _COMMON) for line in lines[1:4] if len(common) < _TELLING),
        sessions=len(one.sessions),
        date=times.local_day(one.met[0]["at"]),
        examples=tuple(map(_try, examples[: 1 + len(one.sessions) // 3])),
        hint=next((shorten(fix.mend.advice, _ERROR) for fix in fixes.known(db, one.met)), ""),
        rule=next((rule.id for rule in lessons if watch.folded(rule.on_error or "") in watch.folded(error)), ""),
    )


def _common(lines: Sequence[str]) -> str:
    """Return the longest run of whole words that every line has, without a line's number."""
    runs = [part.split() for part in _PLACE.split(lines[0][:_ERROR])]
    for line in (one[:_ERROR].split() for one in lines[1:]):
        matched = ((run, SequenceMatcher(None, run, line, autojunk=False).get_matching_blocks()) for run in runs)
        runs = [run[start : start + size] for run, blocks in matched for start, _, size in blocks if size]
    return shorten(max(map(" ".join, runs), key=len, default=""), _COMMON).removesuffix("…")


def _retry(sequel: pitfalls.Sequel) -> int | None:
    """Return the place of the step that is most like the failing command and did not fail, if any is."""
    failing = set(words.words(sequel.command))
    tries = {n: set(words.words(text)) for n, (text, outcome) in enumerate(sequel.then) if outcome != calls.FAILED}
    likeness = {n: len(failing & own) / len(failing | own) for n, own in tries.items() if own}
    return max((n for n in likeness if likeness[n] >= _LEAST_LIKENESS), key=likeness.__getitem__, default=None)


def _try(sequel: pitfalls.Sequel) -> Try:
    """Show the next step and the retry. A long command and its retry are shown from about where they differ."""
    steps = [(" ".join(text.split()), outcome) for text, outcome in sequel.then]
    retry, command = _retry(sequel), " ".join(sequel.command.split())
    if retry is not None and len(command) > _COMMAND:
        text, outcome = steps[retry]
        same = next((n for n, (ours, theirs) in enumerate(zip(command, text, strict=False)) if ours != theirs), 0)
        if same > _LEAD:
            command, steps[retry] = f"…{command[same - _LEAD :]}", (f"…{text[same - _LEAD :]}", outcome)
    shown = (f"{outcome}: {shorten(text, _COMMAND)}" for n, (text, outcome) in enumerate(steps) if n in (0, retry))
    return Try(shorten(command, _COMMAND), tuple(shown))
