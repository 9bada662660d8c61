"""Finds the failures that keep coming back in a project, and the commands that work in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from mempalace_mcp.derive import calls, commands, failures, shapes
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.store import actions, sessions, wings
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import fixes

if TYPE_CHECKING:
    from mempalace_mcp.work_models import Pitfall

# Only the latest sessions count, so that old habits fade and the cost does not grow with the history.
WINDOW = 200
# A pitfall lapses once this many sessions have gone by without it.
LATELY = 20
# Of those, this many make it frequent. A session weighs this share of the one after it, since work comes in runs.
_FREQUENT, _FADING = 3, 0.8
_RECENT = f"(SELECT id FROM sessions WHERE wing = ?1 ORDER BY active_at DESC LIMIT {WINDOW})"
_FAILURES = (
    "SELECT a.*, s.read_here, s.client FROM actions a CROSS JOIN sessions s ON s.id = a.session"
    " WHERE NOT a.withdrawn AND {} ORDER BY a.at DESC, a.n DESC"
)
# An error's id is this and its signature.
PREFIX = "p_"
# A failed read, edit or plan is a slip, which the tool's own error mends.
_FILE_TOOL = re.compile(r"(?i)read|edit|write$|file|patch|replace|view|create|plan")
_LEAST_SESSIONS = 2
_LEAST_SHARE = 0.25
_LONGEST_COMMAND = 200
_MOST_ALIKE, _MOST_EXAMPLES = 5, 3


@dataclass(frozen=True)
class Recurring:
    """Holds the failures that have one cause, the latest first."""

    met: Sequence[Row]

    @property
    def id(self) -> str:
        return PREFIX + str(self.met[0]["signature"])

    @property
    def error(self) -> str:
        """Return its commonest recent wording, or else the shortest."""
        said = Counter[str](row["detail"].partition("\n")[0] for row in self.met[:LATELY])
        return max(said, key=lambda line: (said[line], -len(line)))

    @property
    def sessions(self) -> set[int]:
        return {row["session"] for row in self.met}

    @property
    def program(self) -> str:
        """Return the program and subcommands that most of the failing lines share, or nothing."""
        latest, shared = self.met[:LATELY], Counter[tuple[str, ...]]()
        for row in () if failures.is_signed(self.error, ()) else latest:  # The shell's errors are no program's.
            runs = (act.run for act in shapes.acts(row["text"], None) if not commands.is_idle(act.run))
            starts = ([run.program, *run.arguments[:2]] for run in runs)
            names = [tuple(takewhile(re.compile(r"[A-Za-z][\w:-]{0,30}").fullmatch, one)) for one in starts]
            shared.update(dict.fromkeys((name[:n] for name in names for n in range(1, len(name) + 1)), 1))
        usual = [name for name, count in shared.items() if count * 3 > len(latest) * 2]
        # With two programs in most of the lines, nothing says which of them failed.
        return max(map(" ".join, usual), key=len) if len({name[0] for name in usual}) == 1 else ""


@dataclass(frozen=True)
class Sequel:
    """Holds one failure and what its session did next, as it happened. It is evidence to review, and never advice."""

    session: str
    command: str
    error: str
    # Each command with its outcome, and each edited file with "edit".
    then: tuple[tuple[str, str], ...]


def meetings(db: Connection, wing: int, signature: str) -> list[Row]:
    """Return a project's failures with this signature, latest first, but for those that belong to another machine."""
    rows = db.execute(_FAILURES.format(f"a.signature = ?2 AND +a.session IN {_RECENT}"), [wing, signature])
    return list(filter(_bears_here, rows))


def _bears_here(row: Row) -> bool:
    is_local = row["status"] == calls.BLOCKED or shapes.is_local(row["detail"])
    return bool(row["read_here"] or not is_local)


def recurring(db: Connection, wing: int) -> list[Recurring]:
    """Return the errors that several sessions met, the most common first. A fault in the code at hand is none."""
    causes: dict[str, list[Row]] = defaultdict(list)
    for row in db.execute(_FAILURES.format(f"a.session IN {_RECENT} AND +a.signature IS NOT NULL"), [wing]):
        causes[row["signature"]] += [row] if _bears_here(row) else []
    found = [one for one in map(Recurring, causes.values()) if len(one.sessions) >= _LEAST_SESSIONS]
    return sorted((one for one in found if _is_pitfall(db, one)), key=lambda one: -len(one.sessions))


def _is_pitfall(db: Connection, one: Recurring) -> bool:
    is_slip = one.met[0]["kind"] == actions.TOOL and _FILE_TOOL.search(one.met[0]["text"].partition(" ")[0])
    if is_slip or failures.is_failed_test(one.error) or one.error.startswith("CONFLICT"):
        return False
    # A compiler also reports what is not installed, and only a fix can tell that from a fault in the code.
    return not failures.source_of(one.error) or bool(fixes.known(db, one.met))


def lately(db: Connection, wing: int, most: int = LATELY) -> set[int]:
    return set(_latest(db, wing)[:most])


def _latest(db: Connection, wing: int) -> list[int]:
    """Return the latest sessions that did any work. One that only talked could not have met an error."""
    rows = db.execute(
        "SELECT id FROM sessions s WHERE wing = ? AND EXISTS (SELECT 1 FROM actions WHERE session = s.id"
        " AND kind IN (?, ?, ?, ?) AND NOT withdrawn) ORDER BY active_at DESC LIMIT ?",
        [wing, actions.EDIT, actions.COMMAND, actions.FAILURE, actions.TOOL, LATELY],
    )
    return [row[0] for row in rows]


def current(db: Connection, wing: int, client: str | None = None) -> Iterator[Recurring]:
    """Yield the recurring errors that a recent session met, unless the check that failed has passed in a later one.

    A client is spared the errors of other clients' tools and permissions.
    """
    recent = lately(db, wing)
    for one in recurring(db, wing):
        is_ours = not client or any(row["client"] == client or not _is_of_a_client(row) for row in one.met)
        if is_ours and one.sessions & recent and not _has_passed_since(db, wing, one.met[0]):
            yield one


def likely(db: Connection, wing: int, client: str | None = None, kept: Collection[str] = ()) -> Iterator[Recurring]:
    """Yield the current errors that the next session may well meet, the likeliest first, and those with a `kept` id."""
    weights = {session: _FADING**age for age, session in enumerate(_latest(db, wing))}
    found = [([weights[n] for n in one.sessions & weights.keys()], one) for one in current(db, wing, client)]
    for met, one in sorted(found, key=lambda pair: -sum(pair[0])):
        is_often = len(met) >= _FREQUENT or sum(met) > 1 or one.id in kept
        if is_often or (len(met) > 1 and any(fix.mend.failed.run.is_check for fix in fixes.known(db, one.met))):
            yield one


def _is_of_a_client(row: Row) -> bool:
    return bool(row["kind"] == actions.TOOL or row["status"] == calls.BLOCKED)


def _has_passed_since(db: Connection, wing: int, last: Row) -> bool:
    failed = [act for act in shapes.acts(last["text"], last["folder"]) if not act.only_looks]
    if len(failed) != 1 or not failed[0].run.is_check:
        return False
    rows = db.execute(
        f"SELECT DISTINCT text, folder FROM actions WHERE session IN {_RECENT} AND kind = ?2 AND outcome = ?3"
        " AND at > ?4 AND session != ?5 AND instr(checks, ?6) AND NOT withdrawn",
        [wing, actions.COMMAND, calls.PASSED, last["at"], last["session"], failed[0].name[-1]],
    )
    return any(shapes.repeats(act, failed[0], last["detail"]) for row in rows for act in shapes.acts(*row))


def sequels(db: Connection, one: Recurring) -> list[Sequel]:
    """Return what ran next in the latest sessions that met the error. A session's last try is the one that counts."""
    last = list({row["session"]: row for row in reversed(one.met)}.values())[::-1][:_MOST_EXAMPLES]
    return [
        Sequel(
            sessions.by_id(db, row["session"]).key,
            row["text"],
            row["detail"],
            tuple((step["text"], step["outcome"] or step["kind"]) for step in fixes.following(db, row)),
        )
        for row in last
    ]


def working_commands(db: Connection, wing: int, most: int = 5) -> list[tuple[str, int]]:
    """Return the checks that have passed in the most sessions, with that number. Each job has one for each folder."""
    passed: dict[tuple[str | None, str], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    whole, broken, failing = set[str](), set[str](), dict[str | None, tuple[str, ...]]()
    rows = db.execute(
        "SELECT a.session, a.checks, a.folder, a.outcome, a.detail, s.read_here FROM actions a"
        f" CROSS JOIN sessions s ON s.id = a.session WHERE a.session IN {_RECENT} AND a.kind IN (?2, ?3, ?4)"
        " AND (a.kind = ?2 OR (a.checks IS NOT NULL AND a.outcome != ?5)) AND NOT a.withdrawn"
        " ORDER BY s.active_at, a.session, a.at, a.n",
        [wing, actions.EDIT, actions.COMMAND, actions.FAILURE, calls.UNKNOWN],
    )
    session = None
    for row in rows:
        checks = row["checks"].split("\n") if row["checks"] else []
        if not checks or session != row["session"]:
            failing.clear()
        session = row["session"]
        for one in filter(None, (shapes.usual(check, row["folder"]) for check in checks)):
            name = one.text.removesuffix(" …")
            if row["outcome"] == calls.FAILED:
                failing.setdefault(one.job, one.checked)
                # It did not get as far as the code. A task may have been renamed.
                broken |= {name} if len(checks) == 1 and failures.cannot_start(row["detail"] or "") else set()
            # A check that passes where another has just failed, with no edit between, may only check less.
            elif name and failing.get(one.job, one.checked) == one.checked:
                if row["read_here"] or not shapes.has_full_path(name):
                    passed[one.job, one.folder][name].add(row["session"])
                whole.add(one.text)
                broken.discard(name)
    ways = ([(len(met), name) for name, met in names.items() if name not in broken] for names in passed.values())
    found = sorted((max(some) for some in ways if some), key=lambda one: (-one[0], one[1]))
    least = max(_LEAST_SESSIONS, found[0][0] * _LEAST_SHARE) if found else 0
    return [(name if name in whole else f"{name} …", count) for count, name in found if count >= least][:most]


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


def public(db: Connection, one: Recurring, wing: Wing, named: bool) -> "Pitfall":
    from mempalace_mcp.work_models import Pitfall  # The hook has no use for the models, which load slowly.

    fix = next(iter(fixes.known(db, one.met)), None)
    row, advice, worked = (fix.failure, fix.mend.advice, fix.mend.worked) if fix else (one.met[0], "", "")
    where = (times.day(row["at"]), sessions.by_id(db, row["session"]).key, wing.name if named else None)
    command, error = shorten(commands.brief(row["text"]), _LONGEST_COMMAND), row["detail"].partition("\n")[0]
    return Pitfall(one.id, command, error, advice, worked, len(one.sessions), *where)


def for_query(db: Connection, query: str, places: Sequence[Wing], own: Wing | None) -> Iterator["Pitfall"]:
    """Yield what got past the errors that a query quotes, whole or in part."""
    quoted = [*failures.lines(query), *query.splitlines()[:1]]
    exact, asked = list(filter(None, map(failures.signature, quoted))), failures.wording(" ".join(query.split()))
    for wing in places:
        alike = _alike(db, wing.id, asked) if failures.lines(query) and wing is places[0] else []
        for signature in dict.fromkeys([*exact, *alike]):
            if (met := meetings(db, wing.id, signature)) and (
                found := public(db, Recurring(met), wing, wing != own)
            ).fix:
                yield found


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
