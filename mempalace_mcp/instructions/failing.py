"""Finds the commands that an instruction file recommends, and that keep failing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mempalace_mcp.derive import calls, failures, shapes
from mempalace_mcp.instructions import reading
from mempalace_mcp.instructions.reading import Command
from mempalace_mcp.instructions.results import FAILING, Finding
from mempalace_mcp.rules.instruction_files import Line, shown
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import fixes, pitfalls

_LEAST_SESSIONS = 2
# One session in which it has passed since outweighs this many in which it failed.
_FAILURES_A_PASS = 10

Ran = tuple[Row, shapes.Act]


def find(db: Connection, wing: int, lines: Sequence[Line], top: Path) -> Iterator[Finding]:
    causes = [list(_culprits(pitfall.met)) for pitfall in pitfalls.recurring(db, wing)]
    # In prose, one word may only name a tool, and only a check is sure to be no ordinary phrase.
    starts = (act.words[: max(2, len(act.name))] for failed in causes for _, act in failed if act.run.is_check)
    commands = list(reading.commands(lines, {" ".join(one) for one in starts if one[1:]}))
    for failed in causes:
        programs = {act.run.program for _, act in failed}
        for one in (one for one in commands if one.act.run.program in programs):
            met = [(row, act) for row, act in failed if _runs(act, one.act)]
            if len({row["session"] for row, _ in met}) >= _LEAST_SESSIONS:
                yield from _judged(db, wing, one, met, top)


def _judged(db: Connection, wing: int, one: Command, met: Sequence[Ran], top: Path) -> Iterator[Finding]:
    # A line that gives only a wrapper recommends it for every command, and some of those may work.
    is_wrapper, rows = len(one.act.words) == 1 and not one.act.run.job, [row for row, _ in met]
    mend = next((fix.mend for fix in fixes.known(db, rows) if _bears_on(fix.mend, one, is_wrapper)), None)
    error, sessions = rows[0]["detail"].partition("\n")[0], {row["session"] for row in rows}
    if _says_so(one, mend.worked) if mend else not _is_its_own(one.act, met, error):
        return
    act = replace(mend.failed, rest=mend.failed.rest[:1]) if mend and is_wrapper else one.act
    # A run with an option that the line lacks, and that the failures lacked too, does not show that the line works.
    usual = Counter(option for _, tried in met for option in _options(tried))
    given = _options(act) | {option for option, count in usual.items() if count * 2 > len(met)}
    passed = list(_passes(db, wing, act))
    passes = {row["session"]: row["at"] for row, ran in passed if _options(ran) <= given}
    since = sum(at > rows[0]["at"] for at in passes.values())
    if len(passes) >= len(sessions) or since * _FAILURES_A_PASS >= len(sessions):
        return
    subject = mend.subject if mend and is_wrapper else " ".join(act.words)
    message = f'`{subject}` failed in {len(sessions)} sessions, with "{shorten(error, 160)}".'
    added = Counter(option for _, option in {(row["session"], n) for row, ran in passed for n in _options(ran) - given})
    if mend:
        message += f" {mend.advice[0].upper()}{mend.advice[1:]}."
    elif added and (best := max(sorted(added), key=added.__getitem__)) and added[best] >= _LEAST_SESSIONS:
        message += f" With `{best}`, it passed in {added[best]} sessions."
    elif failures.cannot_start(error):
        for other, count in Counter(_next_check(db, met)).most_common(1):
            message += f" `{other}` passed next, {count} times." * (count >= _LEAST_SESSIONS)
    yield Finding(FAILING, shown(one.line.path, top), one.line.number, subject, message, mend.worked if mend else None)


def _options(act: shapes.Act) -> set[str]:
    """Return the long options. Short ones mostly say how much to print, or which tests to run."""
    return {word.partition("=")[0] for word in act.words if re.match(r"--\w", word)}


def _bears_on(mend: shapes.Mend, one: Command, is_wrapper: bool) -> bool:
    drops_it = is_wrapper and one.act.words[0] not in mend.worked.split() and not mend.mistake
    return drops_it or mend.applies_to(one.text, one.act.folder)


def _runs(act: shapes.Act, wanted: shapes.Act) -> bool:
    """Say whether a step is the recommended one, as far as that goes before any placeholder."""
    words = list(takewhile(lambda word: not re.search(r"[\[{$…]", word), wanted.words))
    is_there = wanted.folder in (shapes.TOP, act.folder) and wanted.variables.keys() <= act.variables.keys()
    # The agent may have put options of its own between the words.
    given = iter(act.words)
    return bool(words) and is_there and _same_job(act, wanted) and all(word in given for word in words)


def _same_job(act: shapes.Act, wanted: shapes.Act) -> bool:
    """Say whether both name the same job. `bun run test` is not `bun test`."""
    ours, theirs = ([*takewhile(re.compile(r"\w[\w:-]*").fullmatch, one.words[1:3])] for one in (wanted, act))
    return act.words[:1] == wanted.words[:1] and theirs[: len(ours)] == ours


def _culprits(rows: Sequence[Row]) -> Iterator[Ran]:
    """Yield each step that failed: it is the only one that does anything, or the error names it."""
    for row in rows:
        acts, named = list(shapes.acts(row["text"], row["folder"])), set(re.findall(r"[\w:./-]*\w", row["detail"]))
        is_signed = failures.is_signed(row["detail"].partition("\n")[0], ())
        for act in acts:
            is_alone = not is_signed and all(one is act or one.only_looks for one in acts)
            yield from [(row, act)] if is_alone or named & set(act.words[:3]) else ()


def _next_check(db: Connection, met: Sequence[Ran]) -> Iterator[str]:
    """Yield, for each failure, the check of the same kind that passed straight after it."""
    for row, failed in met:
        for after in fixes.following(db, row)[:1]:
            acts = list(shapes.acts(after["text"], after["folder"])) if after["outcome"] == calls.PASSED else []
            if len(acts) == 1 and acts[0].run.is_check and acts[0].run.job == failed.run.job:
                yield from filter(None, [shapes.spelled(acts[0])] if acts[0].name != failed.name else [])


def _is_its_own(wanted: shapes.Act, met: Sequence[Ran], error: str) -> bool:
    """Say whether the fault lies in the line, and not in the code or in the arguments that the agent added."""
    is_specific = len(wanted.words) > 1 or "/" in wanted.words[0]
    alike = ((row, act.words == wanted.words or _options(act) == _options(wanted) != set()) for row, act in met)
    exact = {row["session"] for row, is_same in alike if is_same and is_specific}
    quotes_it = any(word.startswith("-") and word in wanted.words for word in re.split(r"['\"`]", error)[1::2])
    return failures.cannot_start(error) or quotes_it or len(exact) > _LEAST_SESSIONS


def _says_so(one: Command, worked: str) -> bool:
    """Say whether the same line gives what works, or its section the folder to run it in."""
    folder, _, command = worked.removesuffix(" …").rpartition(" && ")
    is_there = command in one.line.text and command not in one.text
    return is_there or (folder.startswith("cd ") and folder.split()[1] in one.section)


def _passes(db: Connection, wing: int, wanted: shapes.Act) -> Iterator[Ran]:
    """Return the times that the command passed, the latest last."""
    rows = db.execute(
        "SELECT a.session, a.at, a.text, a.folder FROM sessions s CROSS JOIN actions a ON a.session = s.id"
        " WHERE s.wing = ? AND a.outcome = ? AND instr(a.text, ?) AND NOT a.withdrawn ORDER BY a.at",
        [wing, calls.PASSED, wanted.name[-1]],
    )
    acts = ((row, act) for row in rows for act in shapes.acts(row["text"], row["folder"]))
    return ((row, act) for row, act in acts if _runs(act, wanted) and act.folder == wanted.folder)
