"""Reads and writes rules. A rule's fields never change: an edit is a new rule that supersedes it.

Whether a rule is in force follows from its events, so machines agree on that, and a change can be taken back.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace

from mempalace_mcp.errors import NotFound
from mempalace_mcp.store import events
from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.scope import each
from mempalace_mcp.text import validate

PREFIX = "rule_"
MAX_TEXT, MAX_TRIGGER, MAX_QUOTE = 500, 200, 1_000
TRIGGERS = ("before_command", "unless_ran", "unless_edited", "after_command", "path", "on_error")
ACTIVE, PROPOSED, REMOVED = "active", "proposed", "removed"
# An offer is what an import makes of an acceptance. It proposes a rule, and leaves one that is in force as it is.
ACCEPT, REOPEN, REMOVE, OFFER = "rule_accept", "rule_reopen", "rule_remove", "rule_offer"
EVENTS = {ACCEPT: ACTIVE, REOPEN: PROPOSED, REMOVE: REMOVED, OFFER: PROPOSED}


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    # The project in which it was made, which is the only one that it holds in unless it is for `everywhere`.
    wing: int
    text: str
    at: str
    everywhere: bool = False
    before_command: str | None = None
    unless_ran: str | None = None
    unless_edited: str | None = None
    after_command: str | None = None
    path: str | None = None
    on_error: str | None = None
    block: bool = False
    # Its evidence: words of the message or the failed call whose key is `source`, and how many sessions had the like.
    quote: str | None = None
    source: str | None = None
    session: str | None = None
    said_at: str | None = None
    said_in: int = 0
    supersedes: str | None = None
    added_by: str | None = None
    state: str = PROPOSED
    since: str | None = None

    @property
    def triggers(self) -> dict[str, str]:
        return {name: value for name in TRIGGERS if (value := getattr(self, name))}


_COLUMNS = ", ".join(one.name for one in fields(Rule))


def select(db: Connection, condition: str = "1", parameters: Sequence[object] = ()) -> list[Rule]:
    """Return the rules that meet a condition, the most repeated first."""
    rows = db.execute(f"SELECT {_COLUMNS} FROM rules WHERE {condition} ORDER BY said_in DESC, at, id", parameters)
    return [replace(Rule(**row), everywhere=bool(row["everywhere"]), block=bool(row["block"])) for row in rows]


def in_force(db: Connection, wing_ids: Iterable[int]) -> list[Rule]:
    """Return the accepted rules of these wings, with those that hold everywhere."""
    among = "state = ? AND (everywhere OR wing IN (SELECT value FROM json_each(?)))"
    return select(db, among, [ACTIVE, each(wing_ids)])


def find(db: Connection, rule_id: str | None) -> Rule | None:
    return next(iter(select(db, "id = ?", [rule_id])), None)


def require(db: Connection, start: object, field: str = "id") -> Rule:
    """Return the rule that has this id, or the only one whose id starts so. Raises NotFound or InvalidInput."""
    wanted = validate.name(field, start)
    if rule := find(db, validate.completed(wanted, (row[0] for row in db.execute("SELECT id FROM rules")), "rules")):
        return rule
    raise NotFound(f"There is no rule {wanted!r}. 'mempalace rules --all' lists them.")


def add(db: Connection, rule: Rule) -> None:
    insert(db, "rules", **vars(rule))
    events.tick(db)  # A sync is due only when the clock has moved.
    refresh(db, rule.id)


def record(db: Connection, actor: Actor, kind: str, rule_id: str, other: str | None = None) -> None:
    """Change a rule's state. `other` is the version that it takes the place of, or gives way to."""
    events.append(db, actor, kind, rule_id, other=other)
    refresh(db, rule_id)


def changes(db: Connection, rule_id: str) -> list[events.Stored]:
    """Return the events that count towards a rule's state, oldest first."""
    found: list[events.Stored] = []
    for event in events.about(db, rule_id):
        if event.target == rule_id and event.kind in EVENTS:
            found += [] if event.kind == OFFER and found and found[-1].kind == ACCEPT else [event]
    return found


def refresh(db: Connection, rule_id: str) -> None:
    state, since = next(((EVENTS[one.kind], one.at) for one in reversed(changes(db, rule_id))), (PROPOSED, None))
    db.execute("UPDATE rules SET state = ?, since = ? WHERE id = ?", [state, since, rule_id])


def move(db: Connection, wing: int, new_wing: int) -> None:
    db.execute("UPDATE rules SET wing = ? WHERE wing = ?", [new_wing, wing])


def erase(db: Connection, rule_id: str) -> int:
    return db.execute("DELETE FROM rules WHERE id = ?", [rule_id]).rowcount
