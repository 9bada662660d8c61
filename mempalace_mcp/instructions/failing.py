"""Finds the commands that an instruction file recommends, and that keep failing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mempalace_mcp.derive import calls, failures, shapes
from mempalace_mcp.instructions.reading import Command
from mempalace_mcp.instructions.results import FAILING, Finding
from mempalace_mcp.rules.instruction_files import shown
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import fixes, pitfalls

_LEAST_SESSIONS = 2
# One session in which it has passed since outweighs this many in which it failed.
_FAILURES_A_PASS = 10


def find(db: Connection, wing: int, commands: Sequence[Command], top: Path) -> Iterator[Finding]:
    for pitfall in pitfalls.recurring(db, wing):
        tried = [(row, list(shapes.acts(row["text"], row["folder"]))) for row in pitfall.met]
        programs = {act.run.program for _, acts in tried for act in acts}
        for one in (one for one in commands if one.act.run.program in programs):
            met = [row for row, acts in tried if any(_runs(act, one.act) and _failed(act, acts, row) for act in acts)]
            if len(sessions := {row["session"] for row in met}) < _LEAST_SESSIONS:
                continue
            mends = (fix.mend for fix in fixes.known(db, met))
            # A line that gives only a wrapper recommends it for every command, and some of those may work.
            is_wrapper = len(one.act.words) == 1 and not one.act.run.job
            mend = next((mend for mend in mends if _bears_on(mend, one, is_wrapper)), None)
            # Without a fix, the fault may lie in the code or in the arguments that the agent added.
            is_its_own = mend or failures.cannot_start(pitfall.error) or _is_exact(one, met)
            if not is_its_own or (mend and _says_so(one, mend.worked)):
                continue
            act = replace(mend.failed, rest=mend.failed.rest[:1]) if mend and is_wrapper else one.act
            passes = _passes(db, wing, act)
            since = sum(at > met[0]["at"] for at in passes.values())
            if len(passes) < len(sessions) and since * _FAILURES_A_PASS < len(sessions):
                subject, error = " ".join(act.words), shorten(met[0]["detail"].partition("\n")[0], 160)
                message = f'`{subject}` failed in {len(sessions)} sessions, with "{error}".'
                message += f" {mend.advice[0].upper()}{mend.advice[1:]}." if mend else ""
                place = shown(one.line.path, top), one.line.number
                yield Finding(FAILING, *place, subject, message, mend.worked if mend else None)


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


def _failed(act: shapes.Act, acts: Sequence[shapes.Act], row: Row) -> bool:
    """Say whether this step is the one that failed: it is the only one that does anything, or the error names it."""
    named = set(re.findall(r"[\w:./-]*\w", row["detail"]))
    others = [one for one in acts if one is not act and not one.only_looks]
    is_signed = failures.is_signed(row["detail"].partition("\n")[0], ())
    return bool(named & set(act.words[:3])) if others or is_signed else True


def _is_exact(one: Command, met: Sequence[Row]) -> bool:
    """Say whether the very words of the line failed, in more sessions than a fix would need."""
    acts = ((row, act) for row in met for act in shapes.acts(row["text"], row["folder"]))
    sessions = {row["session"] for row, act in acts if act.words == one.act.words}
    return len(one.act.words) > 1 and len(sessions) > _LEAST_SESSIONS


def _says_so(one: Command, worked: str) -> bool:
    """Say whether the same line gives what works, or its section the folder to run it in."""
    folder, _, command = worked.removesuffix(" …").rpartition(" && ")
    is_there = command in one.line.text and command not in one.text
    return is_there or (folder.startswith("cd ") and folder.split()[1] in one.section)


def _passes(db: Connection, wing: int, wanted: shapes.Act) -> dict[int, str]:
    """Return the sessions in which the command passed, each with the last time that it did."""
    rows = db.execute(
        "SELECT a.session, a.at, a.text, a.folder FROM sessions s CROSS JOIN actions a ON a.session = s.id"
        " WHERE s.wing = ? AND a.outcome = ? AND instr(a.text, ?) AND NOT a.withdrawn ORDER BY a.at",
        [wing, calls.PASSED, wanted.name[-1]],
    )
    acts = ((row, act) for row in rows for act in shapes.acts(row["text"], row["folder"]))
    return {row["session"]: row["at"] for row, act in acts if _runs(act, wanted) and act.folder == wanted.folder}
