"""Reads and writes what sessions did. An action is no drawer: it has no vector, and no place among the turns.

| Kind | `text` | `detail` | `name` |
|---|---|---|---|
| edit | the path in the repository | | |
| command, failure or attempt | its text, without documents | the lines that name an error | |
| tool | the tool's name, and then its path, pattern or address | the line that names its error | |
| commit | its subject | LATER, if the person made it afterwards | its hash, as long as it is known |
| branch | its name, or nothing | the working tree | |
| title | the client's name for the session | CHOSEN, if the person gave it | |
| todos | the list, as JSON | the key of the step that last changed it | |
| stop | what ended a turn: "a usage limit" or "an API error" | | |

A command or a tool call also has the `folder` in which it started and the `status` that the client stated. `piped`
says that a pipe, `;` or `||` hid the status of one of its steps. `summary` has the lines in which a tool of the table
of ecosystems said that it passed or failed. From these, `derive.calls` works out a command's kind, and each call's
`outcome`, `checks` and `signature`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

from mempalace_mcp.derive import calls
from mempalace_mcp.store import events, tombstones
from mempalace_mcp.store.database import Connection, Row, Store, insert
from mempalace_mcp.store.scope import each
from mempalace_mcp.text.words import words

COMMAND, FAILURE, ATTEMPT = calls.KINDS
EDIT, TOOL, COMMIT, BRANCH, TITLE, TODOS, STOP = "edit", "tool", "commit", "branch", "title", "todos", "stop"
CALLS = (*calls.KINDS, TOOL)
KINDS = (EDIT, *CALLS, COMMIT, BRANCH, TITLE, TODOS, STOP)
# The kinds that are found by their words.
INDEXED = (EDIT, *CALLS, COMMIT, BRANCH)
LATER, CHOSEN = "later", "chosen"
# Why an action no longer counts. Mining it again mends only the first.
UNDONE, TAKEN_BACK = 1, 2
# A query that looks an edit, a branch or a commit up by its text must repeat this, or it cannot use the index.
BY_TEXT = "a.kind IN ('edit', 'branch', 'commit')"
_MOST_MATCHES = 100


@dataclass(frozen=True)
class Action:
    """Holds one thing that a session did. `key` names it in any copy of its transcript, and on any machine."""

    key: str
    kind: str
    at: str
    text: str
    detail: str | None = None
    name: str | None = None
    withdrawn: int = 0
    folder: str | None = None
    status: str | None = None
    piped: int = 0
    summary: str | None = None

    @cached_property
    def judged(self) -> calls.Judged:
        return calls.judge(self.kind, self.text, self.detail, self.status, bool(self.piped), self.summary)

    @property
    def error(self) -> str:
        return (self.detail or "") if self.kind in CALLS else ""


_FIELDS = [one.name for one in fields(Action)]
_COLUMNS = ", ".join(f"a.{name}" for name in _FIELDS)


def find(db: Connection, key: str) -> Action | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM actions a WHERE key = ?", [key]).fetchone()
    return Action(*row) if row else None


def of(db: Connection, session: int, *kinds: str) -> list[Action]:
    """Return the session's actions of these kinds that still count, oldest first."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM actions a WHERE session = ? AND kind IN ({', '.join('?' * len(kinds))})"
        " AND NOT withdrawn ORDER BY at, n",
        [session, *kinds],
    )
    return [Action(*row) for row in rows]


def held(db: Connection, session: int | None, *kinds: str) -> list[Action]:
    """Return all that a session did, or every session, of these kinds or of any. Withdrawn actions are among them."""
    among = "kind IN (SELECT value FROM json_each(?2))" + (" AND session = ?1" if session else "")
    rows = db.execute(f"SELECT {_COLUMNS} FROM actions a WHERE {among} ORDER BY n", [session, each(kinds or KINDS)])
    return [Action(*row) for row in rows]


def any_in(db: Connection, wing: int) -> bool:
    found = "SELECT 1 FROM sessions s CROSS JOIN actions a ON a.session = s.id WHERE s.wing = ?"
    return db.execute(found, [wing]).fetchone() is not None


def with_text(
    db: Connection, kind: str, text: str, most: int = -1, *, wing: int | None = None, period: Sequence[str] = ("", "~")
) -> list[Row]:
    """Return the session, time and key of a file's edits, or of a branch's uses, latest first."""
    return db.execute(
        "SELECT a.session, a.at, a.key FROM actions a CROSS JOIN sessions s ON s.id = a.session WHERE a.text = ?"
        f" AND a.kind = ? AND {BY_TEXT} AND a.at BETWEEN ? AND ? AND s.wing = coalesce(?, s.wing) AND NOT a.withdrawn"
        " ORDER BY a.at DESC LIMIT ?",
        [text, kind, *period, wing, most],
    ).fetchall()


def has_edited(db: Connection, session: int, paths: Iterable[str]) -> bool:
    edited = "SELECT 1 FROM actions WHERE session = ? AND kind = ? AND NOT withdrawn AND +text IN"
    return bool(db.execute(f"{edited} (SELECT value FROM json_each(?))", [session, EDIT, each(paths)]).fetchone())


def with_hash(db: Connection, sha: str) -> list[Row]:
    """Return the session, key, detail and time of a commit's records, its makers' first. Either hash may be shorter."""
    if not re.fullmatch(r"[0-9a-f]{7,64}", sha := sha.lower()):
        return []
    return db.execute(
        "SELECT session, key, detail, at FROM actions WHERE name >= ?1 AND name < ?1 || 'g' AND NOT withdrawn"
        " AND (instr(name, ?2) = 1 OR instr(?2, name) = 1) ORDER BY detail IS NOT NULL, n",
        [sha[:7], sha],
    ).fetchall()


def any_match(db: Connection, match: str) -> bool:
    return db.execute("SELECT 1 FROM action_index(?) LIMIT 1", [match]).fetchone() is not None


def matching(
    db: Connection, match: str | None, condition: str, parameters: Sequence[object]
) -> list[tuple[int, Action]]:
    """Return the latest actions that count, with their sessions, by their words and a condition on `a` and `s`.

    The index keeps the words of a row that was replaced until it is rebuilt, so check what is returned.
    """
    source, order = "actions a", "+a.at"
    if match:
        source, order = "action_index(?) i CROSS JOIN actions a ON a.n = i.rowid", "i.rowid"
    rows = db.execute(
        f"SELECT a.session, {_COLUMNS} FROM {source} CROSS JOIN sessions s ON s.id = a.session"
        f" WHERE NOT a.withdrawn AND {condition} ORDER BY {order} DESC LIMIT {_MOST_MATCHES}",
        [match, *parameters] if match else parameters,
    )
    return [(session, Action(*stored)) for session, *stored in rows]


def index(db: Connection, table: str, chosen: str) -> None:
    """Add the rows whose numbers `chosen` lists to a keyword index."""
    among = f"n IN (SELECT value FROM json_each(?)) AND +kind IN {INDEXED} ORDER BY n"
    for number, *stored in db.execute(f"SELECT n, {_COLUMNS} FROM actions a WHERE {among}", [chosen]).fetchall():
        one = Action(*stored)
        insert(db, table, rowid=number, words=" ".join(words(f"{one.text} {one.error}")))


def saved(db: Connection, keys: Iterable[str]) -> set[str]:
    """Return those of the keys that need not be filed again."""
    wanted = list(keys)
    rows = db.execute(
        "SELECT a.key FROM json_each(?) j CROSS JOIN actions a ON a.key = j.value WHERE a.withdrawn != ?",
        [each(wanted), UNDONE],
    )
    return {row[0] for row in rows} | tombstones.steps_among(db, wanted)


def save(db: Connection, session: int, found: Sequence[Action], run: str | None, clock: int | None = None) -> None:
    """Save actions that are free of secrets, unless they were purged. Each replaces the one that has its key.

    Their clocks count up from `clock`, so that another palace can put those of one moment in the same order.
    """
    first = events.tick(db) if clock is None else clock
    events.witness(db, first + len(found) - 1)
    purged = tombstones.steps_among(db, (one.key for one in found))
    numbers = []
    for its_clock, one in enumerate((one for one in found if one.key not in purged), first):
        db.execute("DELETE FROM actions WHERE key = ?", [one.key])
        numbers.append(insert(db, "actions", session=session, run=run, clock=its_clock, **_row(one)))
    index(db, "action_index", each(numbers))


def unfinished(db: Connection, keys: Iterable[str]) -> dict[str, Action]:
    """Return those of the calls that have no status yet, or that still ran when they were filed."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM json_each(?) j CROSS JOIN actions a ON a.key = j.value"
        " WHERE a.kind IN (SELECT value FROM json_each(?)) AND coalesce(a.status, ?3) = ?3",
        [each(keys), each(CALLS), calls.RUNNING],
    )
    return {row["key"]: Action(*row) for row in rows}


def complete(db: Connection, found: Iterable[Action]) -> None:
    """Write how stored calls ended. Each keeps its row, its text and its run, and stays withdrawn if it is."""
    numbers = []
    for one in found:
        _carry_over(db, one)
        changed = db.execute(
            "UPDATE actions SET at = :at, detail = :detail, folder = :folder, status = :status, piped = :piped,"
            " summary = :summary, kind = :kind, outcome = :outcome, checks = :checks, signature = :signature,"
            " clock = :clock WHERE key = :key RETURNING n",
            _row(one) | {"clock": events.tick(db)},
        )
        numbers += [row[0] for row in changed.fetchall() if one.detail]
    index(db, "action_index", each(numbers))


def rederive(store: Store, after: int, limit: int) -> int | None:
    """Judge again a page of the rows past row number `after`. Return its last row's number, or None if it is empty."""
    with store.read() as db:
        page = f"SELECT n, clock, outcome, checks, signature, {_COLUMNS} FROM actions a WHERE n > ? ORDER BY n LIMIT ?"
        rows = db.execute(page, [after, limit]).fetchall()
    changed = [
        (one, clock)
        for _, clock, outcome, checks, signature, *stored in rows
        if (one := Action(*stored)).judged != (one.kind, outcome, checks, signature)
    ]
    with store.write() as db:
        for one, clock in changed:
            _carry_over(db, one)
            # A row whose clock has moved since was judged when it was written.
            db.execute(
                "UPDATE actions SET kind = ?, outcome = ?, checks = ?, signature = ? WHERE key = ? AND clock = ?",
                [*one.judged, one.key, clock],
            )
    return int(rows[-1]["n"]) if rows else None


def _carry_over(db: Connection, one: Action) -> None:
    """Keep an error pinned or dismissed when its signature is about to change, since that is its pitfall's id."""
    decided = db.execute(
        "SELECT e.* FROM actions a CROSS JOIN events e ON e.kind = 'unasked' AND e.other = 'p_' || a.signature"
        " WHERE a.key = ?1 AND a.signature != ?2 AND NOT EXISTS"
        " (SELECT 1 FROM events WHERE kind = 'unasked' AND target = e.target AND other = 'p_' || ?2) ORDER BY e.clock",
        [one.key, one.judged.signature],
    )
    for old in decided.fetchall():
        actor = events.Actor(old["actor"], old["at"])
        events.append(db, actor, old["kind"], old["target"], other=f"p_{one.judged.signature}", value=old["value"])


def judge_ahead(found: Iterable[Action]) -> None:
    """Judge actions before the write lock is taken to save them, since reading a command line takes time."""
    for one in found:
        _ = one.judged


def _row(one: Action) -> dict[str, object]:
    return {name: getattr(one, name) for name in _FIELDS} | one.judged._asdict()


def withdraw(db: Connection, key: str) -> None:
    db.execute("UPDATE actions SET withdrawn = ?, clock = ? WHERE key = ?", [UNDONE, events.tick(db), key])


def name_commit(db: Connection, key: str, sha: str) -> None:
    db.execute("UPDATE actions SET name = ?, clock = ? WHERE key = ?", [sha, events.tick(db), key])


def take_back(db: Connection, session: int, keys: Iterable[str]) -> None:
    """Withdraw the actions of a rewound branch. A rewind does not undo a commit, so commits stay."""
    db.execute(
        "UPDATE actions SET withdrawn = ?1, clock = ?2 WHERE session = ?3 AND NOT withdrawn AND kind != ?4"
        " AND CASE kind WHEN ?5 THEN detail ELSE key END IN (SELECT value FROM json_each(?6))",
        [TAKEN_BACK, events.tick(db), session, COMMIT, TODOS, each(keys)],
    )


def date_back(db: Connection, session: int, limit: str, at: str) -> None:
    """Give one time to the actions after `limit`. Their clocks count up, which keeps their order on other machines."""
    for (n,) in db.execute(
        "SELECT n FROM actions WHERE session = ? AND at > ? ORDER BY at, n", [session, limit]
    ).fetchall():
        db.execute("UPDATE actions SET at = ?, clock = ? WHERE n = ?", [at, events.tick(db), n])


def undo(db: Connection, run: str) -> set[int]:
    """Withdraw all that a run filed, and return the sessions that it was of."""
    changed = {row[0] for row in db.execute("SELECT session FROM actions WHERE run = ? AND NOT withdrawn", [run])}
    if changed:
        undone = "UPDATE actions SET withdrawn = ?, clock = ? WHERE run = ? AND NOT withdrawn"
        db.execute(undone, [UNDONE, events.tick(db), run])
    return changed


def set_run(db: Connection, key: str, clock: int, run: str) -> None:
    """Note which run filed this version of an action."""
    db.execute("UPDATE actions SET run = ? WHERE key = ? AND clock = ?", [run, key, clock])


def erase(db: Connection, keys: Iterable[str]) -> set[int]:
    """Delete actions, and return the wings that they were in."""
    among, wanted = "key IN (SELECT value FROM json_each(?))", [each(keys)]
    rows = db.execute(f"SELECT wing FROM sessions WHERE id IN (SELECT session FROM actions WHERE {among})", wanted)
    found = {row[0] for row in rows}
    db.execute(f"DELETE FROM actions WHERE {among}", wanted)
    return found
