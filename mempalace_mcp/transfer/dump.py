"""Turns what the palace holds into records. They are made without validation: nothing stored may fail to leave."""

import json
from collections.abc import Iterable, Iterator

from mempalace_mcp.memory import novelty_tags
from mempalace_mcp.store import drawers, messages, rules, wings
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.occurrences import Occurrence
from mempalace_mcp.transfer import records

_PAGE = 20
# The wing of an event's drawer, fact or rule, or the one that it names; NULL if that was purged, or never came here.
EVENT_WING = (
    "coalesce((SELECT wing FROM drawers WHERE id = e.target), (SELECT wing FROM facts WHERE id = e.target),"
    " (SELECT wing FROM rules WHERE id = e.target), (SELECT id FROM wings WHERE key = e.target),"
    " (SELECT wing FROM wing_keys WHERE key = e.target))"
)
EVENT_ORDER = "e.replica, e.seq, e.at, e.kind, e.target"
ACTIONS = (
    "SELECT a.key, s.wing, s.key AS session, s.client, s.parent, a.kind, a.at, a.text, a.detail, a.name, a.withdrawn,"
    " a.folder, a.status, a.piped, a.summary, a.clock FROM sessions s JOIN actions a ON a.session = s.id"
)


def everything(db: Connection, only: wings.Wing | None) -> Iterator[records.Record]:
    """Yield every record, in an order that is the same in any palace with the same contents and needs no sorting."""
    yield records.HEADER
    chosen, keys = [only and only.id], {}
    for row in db.execute("SELECT id, key, name FROM wings WHERE ?1 IS NULL OR id = ?1 ORDER BY key", chosen):
        keys[row["id"]] = row["key"]
        yield wing(db, wings.Wing(**row))
    # Purges go first, so that an import erases before it adds.
    if not only:
        yield from map(event, db.execute(f"SELECT * FROM events e WHERE kind = 'purge' ORDER BY {EVENT_ORDER}"))
    for one in each_drawer(db, only):
        record = drawer(one.id, keys[one.wing], one.text, novelty_tags.tagged_occurrences(db, one))
        if one.recalls:
            sessions = db.execute("SELECT session FROM recalled WHERE drawer = ? ORDER BY 1", [one.n])
            record.recalls, record.recalled_in = one.recalls, [row[0] for row in sessions]
        yield record
    for row in db.execute("SELECT * FROM facts WHERE ?1 IS NULL OR wing = ?1 ORDER BY id", chosen):
        yield fact(row, keys[row["wing"]])
    for stored in sorted(rules.select(db, "?1 IS NULL OR wing = ?1", chosen), key=lambda one: one.id):
        yield rule(stored, keys[stored.wing])
    history = f"SELECT * FROM events e WHERE kind != 'purge' AND (?1 IS NULL OR {EVENT_WING} = ?1)"
    yield from map(event, db.execute(f"{history} ORDER BY {EVENT_ORDER}", chosen))
    for identity, listed in db.execute(
        "SELECT d.id, s.members FROM summaries s JOIN drawers d ON d.n = s.drawer"
        " WHERE ?1 IS NULL OR d.wing = ?1 ORDER BY d.id",
        chosen,
    ):
        found = drawers.by_number(db, members := json.loads(listed))
        yield records.Summary.model_construct(drawer=identity, members=[found[n].id for n in members if n in found])
    for row in db.execute(f"{ACTIONS} WHERE ?1 IS NULL OR s.wing = ?1 ORDER BY s.key, a.at, a.clock, a.key", chosen):
        yield action(row, keys[row["wing"]])
    for filed in messages.select(db, "?1 IS NULL OR m.wing = ?1 ORDER BY s.key, m.position, m.key", chosen):
        yield message(filed, keys[filed.wing])


def each_drawer(db: Connection, only: wings.Wing | None) -> Iterator[drawers.DrawerRow]:
    """Yield the drawers in the order of their ids."""
    last, condition = "", f"d.id > ?1 AND (?2 IS NULL OR d.wing = ?2) ORDER BY d.id LIMIT {_PAGE}"
    while page := drawers.select(db, condition, [last, only and only.id]):
        yield from page
        last = page[-1].id


def wing(db: Connection, one: wings.Wing) -> records.Wing:
    known_as, other_keys = wings.identities(db, one.id), wings.keys(db, one)[1:]
    return records.Wing.model_construct(key=one.key, name=one.name, identities=known_as, other_keys=other_keys)


def drawer(identity: str, wing_key: str, text: str, said: Iterable[Occurrence]) -> records.Drawer:
    listed = [records.Said.model_construct(**vars(one)) for one in said]
    return records.Drawer.model_construct(id=identity, wing=wing_key, text=text, occurrences=listed)


def fact(row: Row, wing_key: str) -> records.Fact:
    return records.Fact.model_construct(**row).model_copy(update={"wing": wing_key})


def rule(one: rules.Rule, wing_key: str) -> records.Rule:
    return records.Rule.model_construct(**vars(one)).model_copy(update={"wing": wing_key})


def event(row: Row) -> records.Event:
    return records.Event.model_construct(**row)


def action(row: Row, wing_key: str) -> records.Action:
    return records.Action.model_construct(**row).model_copy(update={"wing": wing_key})


def message(one: messages.Filed, wing_key: str) -> records.Message:
    fields = vars(one) | {name: getattr(one.message, name) for name in one.message.__dataclass_fields__}
    return records.Message.model_construct(**fields).model_copy(update={"wing": wing_key})
