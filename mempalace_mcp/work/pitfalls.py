"""Finds the failures that keep coming back in a project, and the commands that work in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mempalace_mcp.derive import commands, failures
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.store import actions, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import times
from mempalace_mcp.work import fixes
from mempalace_mcp.work.fixes import Fix

if TYPE_CHECKING:
    from mempalace_mcp.work_models import Pitfall

# Only the latest sessions count, so that old habits fade and the cost does not grow with the history.
WINDOW = 200
_RECENT = f"(SELECT id FROM sessions WHERE wing = ?1 ORDER BY active_at DESC LIMIT {WINDOW})"
# An error's id is this and its signature.
PREFIX = "p_"
_LEAST_SESSIONS = 2
_LEAST_SHARE = 0.25
_MOST_ALIKE = 5


@dataclass(frozen=True)
class Recurring:
    signature: str
    error: str
    sessions: int
    last_at: str

    @property
    def id(self) -> str:
        return PREFIX + self.signature


@dataclass(frozen=True)
class Working:
    command: str
    sessions: int
    # It was only ever run with arguments, which differed.
    takes_more: bool = False


def recurring(db: Connection, wing: int) -> list[Recurring]:
    """Return the errors that several sessions met, the most common first. A failing test or a conflict is none."""
    rows = db.execute(
        "SELECT signature, detail, count(DISTINCT session) AS met, max(at) AS last_at FROM actions"
        f" WHERE session IN {_RECENT} AND kind = ?2 AND +signature IS NOT NULL AND NOT withdrawn"
        " GROUP BY +signature HAVING met >= ?3 ORDER BY met DESC, last_at DESC",
        [wing, actions.FAILURE, _LEAST_SESSIONS],
    )
    found = (Recurring(signature, detail.partition("\n")[0], met, last) for signature, detail, met, last in rows)
    return [one for one in found if not failures.is_failed_test(one.error) and not one.error.startswith("CONFLICT")]


def current(db: Connection, wing: int) -> Iterator[tuple[Recurring, Fix]]:
    """Yield the recurring errors that have a known fix, and whose command has not worked since."""
    for one in recurring(db, wing):
        if fix := best_fix(db, wing, one.signature):
            met = _met(db, wing, fix)
            last = max(met.values(), default=fix.at)
            if len(met) >= _LEAST_SESSIONS and not _has_lapsed(db, wing, fix, max(fix.at, last)):
                yield replace(one, sessions=len(met), last_at=last), fix


def _met(db: Connection, wing: int, fix: Fix) -> dict[int, str]:
    """Return when each recent session last failed in the way that the fix mends. One error may have many causes."""
    rows = db.execute(
        f"SELECT session, at, text FROM actions WHERE signature = ?2 AND +session IN {_RECENT} AND NOT withdrawn"
        " ORDER BY at",
        [wing, fix.signature],
    )
    return {session: at for session, at, text in rows if fix.applies_to(text)}


def best_fix(
    db: Connection, wing: int, signature: str, command: str | None = None, own: int | None = None
) -> Fix | None:
    """Return the fix that most of the latest sessions found, or else the latest. `own` is a session to leave out."""
    known = (fix for fix in fixes.known(db, wing, signature) if fix.session != own)
    found = [fix for fix in known if command is None or fix.applies_to(command)]
    votes = Counter((fix.how, commands.gist(fix.worked)) for fix in found)
    return max(found, key=lambda fix: votes[fix.how, commands.gist(fix.worked)], default=None)


def working_commands(db: Connection, wing: int, most: int = 5) -> list[Working]:
    """Return the commands that have most often tested, linted, formatted and built the project."""
    passed: dict[str, set[int]] = defaultdict(set)
    for text, listed in db.execute(
        f"SELECT checks, group_concat(DISTINCT session) FROM actions WHERE session IN {_RECENT} AND kind = ?2"
        " AND checks IS NOT NULL AND NOT withdrawn GROUP BY checks",
        [wing, actions.COMMAND],
    ):
        for check in text.split("\n"):
            passed[check].update(map(int, listed.split(",")))
    forms: dict[str, list[str]] = defaultdict(list)
    for check in passed:
        forms[commands.gist(check)].append(check)
    found = []
    for gist, checks in forms.items():
        in_all = len({session for check in checks for session in passed[check]})
        usual = max(checks, key=lambda check: len(passed[check]))
        found.append(
            Working(usual, len(passed[usual]))
            if len(passed[usual]) * 2 > in_all
            else Working(gist, in_all, gist not in passed)
        )
    found.sort(key=lambda one: (-one.sessions, one.command))
    least = max(_LEAST_SESSIONS, found[0].sessions * _LEAST_SHARE) if found else 0
    usable = [one for one in found if one.sessions >= least and not commands.is_unsafe(one.command)]
    return list(_one_way_each(one for one in usable if _still_runs(db, wing, one.command)))[:most]


def _one_way_each(ranked: Iterator[Working]) -> Iterator[Working]:
    """Yield the usual command for each purpose, and its variants, such as `test:ci` beside `test`."""
    usual: dict[str | None, str] = {}
    for one in ranked:
        first = usual.setdefault(commands.purpose(one.command.rpartition(" && ")[2]), one.command)
        if one.command == first or one.command.startswith((f"{first}:", f"{first}-", "cd ")):
            yield one


def _still_runs(db: Connection, wing: int, command: str) -> bool:
    """Say whether its latest run got as far as checking the code. A task may since have been renamed."""
    last = db.execute(
        f"SELECT kind, detail FROM actions WHERE session IN (SELECT id FROM {_RECENT} LIMIT 20) AND kind IN (?2, ?3)"
        " AND (checks = ?4 OR substr(checks, 1, length(?4) + 1) = ?4 || ' ') AND NOT withdrawn ORDER BY at DESC LIMIT"
        " 1",
        [wing, actions.COMMAND, actions.FAILURE, command],
    ).fetchone()
    return last is None or last["kind"] == actions.COMMAND or not failures.cannot_start(last["detail"] or "")


def _has_lapsed(db: Connection, wing: int, fix: Fix, since: str) -> bool:
    """Say whether the command that failed has succeeded since."""
    step = fix.failed.rpartition(" && ")[2]
    # A check that needed another program, or some setting up, has mended itself whatever its arguments are now.
    is_replaced = fix.how == fixes.INSTEAD and commands.gist(fix.failed) != commands.gist(fix.worked)
    by_gist = commands.purpose(step) and (is_replaced or fix.how in (fixes.AFTER, fixes.EDITED))
    shape = commands.shape(step)
    # Only the commands that hold its most telling word are worth parsing.
    telling = max(re.findall(r"[^\s#…]+", " ".join(shape)), key=len, default="")
    for text, checks in db.execute(
        f"SELECT text, checks FROM actions WHERE session IN {_RECENT} AND kind = ?2 AND at > ?3 AND NOT withdrawn"
        " AND instr(text, ?4)",
        [wing, actions.COMMAND, since, commands.gist(step) if commands.purpose(step) else telling],
    ):
        if by_gist and commands.gist(fix.failed) in map(commands.gist, (checks or "").split("\n")):
            return True
        if not by_gist and shape in map(commands.shape, commands.steps(text)):
            return True
    return False


def require(db: Connection, item: str, preferred: Wing | None) -> tuple[str, Wing]:
    """Return the whole id of the error whose id starts so, and its wing. Raises NotFound or InvalidInput."""
    found = db.execute(
        "SELECT DISTINCT a.signature, s.wing FROM actions a JOIN sessions s ON s.id = a.session"
        " WHERE a.signature >= ?1 AND a.signature < ?1 || 'g' ORDER BY s.wing IS NOT ?2 LIMIT 20",
        [item.removeprefix(PREFIX), preferred and preferred.id],
    ).fetchall()
    if not found:
        raise NotFound(f"There is no pitfall {item!r}. 'mempalace pitfalls' lists them.")
    if len({row[0] for row in found}) > 1:
        raise InvalidInput(f"Several pitfalls' ids start with {item!r}. Give more of it.")
    return PREFIX + found[0][0], wings.by_id(db, found[0][1])


def public(db: Connection, fix: Fix, wing: Wing, named: bool) -> "Pitfall":
    from mempalace_mcp.work_models import Pitfall  # The hook has no use for the models, which load slowly.

    met = max(1, len(_met(db, wing.id, fix)))
    where = (times.day(fix.at), sessions.by_id(db, fix.session).key, wing.name if named else None)
    return Pitfall(PREFIX + fix.signature, fix.failed, fix.error, fix.advice, fix.worked, met, *where)


def for_query(db: Connection, query: str, places: Sequence[Wing], own: Wing | None) -> Iterator["Pitfall"]:
    """Yield what got past the errors that a query quotes, whole or in part."""
    quoted = [*failures.lines(query), *query.splitlines()[:1]]
    exact, asked = list(filter(None, map(failures.signature, quoted))), failures.wording(" ".join(query.split()))
    for wing in places:
        alike = _alike(db, wing.id, asked) if failures.lines(query) and wing is places[0] else []
        for signature in dict.fromkeys([*exact, *alike]):
            if fix := best_fix(db, wing.id, signature):
                yield public(db, fix, wing, wing != own)


def _alike(db: Connection, wing: int, asked: str) -> list[str]:
    """Return the recent errors that hold the query, or whose message the query holds."""
    rows = db.execute(
        f"SELECT signature, detail FROM actions WHERE session IN {_RECENT} AND kind = ?2 AND +signature IS NOT NULL"
        " AND NOT withdrawn GROUP BY +signature ORDER BY count(*) DESC",
        [wing, actions.FAILURE],
    )
    wanted, found = _bare(asked), []
    for signature, detail in rows if wanted.count(" ") > 1 else ():
        error = detail.partition("\n")[0].lower()
        message = _bare(error.rpartition("error: ")[2])
        if f" {wanted} " in f" {_bare(error)} " or (message.count(" ") > 1 and f" {message} " in f" {wanted} "):
            found.append(signature)
    return found[:_MOST_ALIKE]


def _bare(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d]+", text))
