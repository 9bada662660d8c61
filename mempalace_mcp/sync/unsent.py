"""Finds what this palace holds that the sync repository lacks, and may have."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mempalace_mcp import config
from mempalace_mcp.store import drawers, messages, occurrences, rules, tombstones, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each
from mempalace_mcp.sync import files as sync_files
from mempalace_mcp.text.validate import folded
from mempalace_mcp.transfer import dump, records
from mempalace_mcp.transfer.counts import Counts

_UNSENT = "NOT EXISTS (SELECT 1 FROM published WHERE mark = mark({}))"
_EVENT = _UNSENT.format(dump.EVENT_ORDER)


@dataclass(frozen=True)
class Item:
    """Holds one record to send. `counts_as` is a field of Counts. What concerns a purge has no wing."""

    wing: records.Wing | None
    record: records.Record
    counts_as: str


def is_excluded(settings: config.Sync, *names: str) -> bool:
    return bool(set(map(folded, names)) & set(map(folded, settings.exclude_wings)))


def has_purges(db: Connection) -> bool:
    db.create_function("mark", -1, sync_files.mark, deterministic=True)
    return db.execute(f"SELECT 1 FROM events e WHERE kind = 'purge' AND {_EVENT}").fetchone() is not None


def count(db: Connection, settings: config.Sync) -> Counts:
    return Counts.of(Counter(item.counts_as for item in items(db, settings)))


def items(db: Connection, settings: config.Sync) -> Iterator[Item]:
    """Yield what is to be sent, in the order in which it happened here, which is how a diff reads best."""
    db.create_function("mark", -1, sync_files.mark, deterministic=True)
    every_wing = [wings.Wing(**row) for row in db.execute("SELECT id, key, name FROM wings")]
    sent = {one.id: dump.wing(db, one) for one in every_wing if not is_excluded(settings, *wings.names(db, one))}
    # A summary is made from what is here, so each machine makes its own.
    kinds = "('summary')" if settings.conversation else "('summary', 'conversation')"
    # If a memory that was sent turns out to be conversation, the other machines must learn of that.
    wanted = f"d.kind NOT IN {kinds} OR (d.memory_clock IS NOT NULL AND NOT {_UNSENT.format('d.id')})"
    for (number,) in db.execute(
        "SELECT DISTINCT d.n FROM occurrences o JOIN drawers d ON d.n = o.drawer"
        f" WHERE ({wanted}) AND {_UNSENT.format('d.id, o.source_key, o.clock')} ORDER BY 1"
    ):
        one = drawers.by_number(db, [number])[number]
        if wing := sent.get(one.wing):
            every = occurrences.of(db, number)
            said = [o for o in every if not _is_published(db, one.id, o.source_key, o.clock)]
            counts_as = "drawers" if len(said) == len(every) else "repeats"
            yield Item(wing, dump.drawer(one.id, wing.key, one.text, said), counts_as)
    for row in db.execute(f"SELECT * FROM facts WHERE {_UNSENT.format('id')} ORDER BY n"):
        if wing := sent.get(row["wing"]):
            yield Item(wing, dump.fact(row, wing.key), "facts")
    for rule in rules.select(db, _UNSENT.format("id")):
        if wing := sent.get(rule.wing):
            # Its evidence is conversation, and stays here if the rest of that does.
            rule = rule if settings.conversation else replace(rule, quote=None)
            yield Item(wing, dump.rule(rule, wing.key), "rules")
    for row in db.execute(
        f"SELECT *, {dump.EVENT_WING} AS wing FROM events e WHERE {_EVENT}"
        f" AND NOT EXISTS (SELECT 1 FROM drawers WHERE id = e.target AND kind IN {kinds}) ORDER BY clock, replica, seq"
    ):
        if tombstones.holds(db, row["target"]):
            yield Item(None, dump.event(row), "purges" if row["kind"] == "purge" else "events")
        elif wing := sent.get(row["wing"]):
            yield Item(wing, dump.event(row), "events")
    if settings.conversation:
        yield from _actions(db, sent, [one.id for one in every_wing if one.id not in sent])
        unsent = _UNSENT.format("m.key, m.clock, 'message'")
        for filed in messages.select(db, f"{unsent} ORDER BY m.n"):
            if wing := sent.get(filed.wing):
                yield Item(wing, dump.message(filed, wing.key), "messages")


def _actions(db: Connection, sent: dict[int, records.Wing], excluded: list[int]) -> Iterator[Item]:
    """Yield the unsent actions. A session whose speech was mined into an excluded wing is that wing's too."""
    spoke_there = (
        "SELECT o.session FROM drawers d CROSS JOIN occurrences o ON o.drawer = d.n"
        " WHERE d.wing IN (SELECT value FROM json_each(?)) AND o.session AND o.kind != 'note' AND NOT o.undone"
    )
    wanted = f"s.id NOT IN ({spoke_there}) AND {_UNSENT.format('a.key, a.clock')} ORDER BY a.clock, a.n"
    for row in db.execute(f"{dump.ACTIONS} WHERE {wanted}", [each(excluded)]):
        if wing := sent.get(row["wing"]):
            yield Item(wing, dump.action(row, wing.key), "actions")


def _is_published(db: Connection, *parts: object) -> bool:
    return db.execute("SELECT 1 FROM published WHERE mark = ?", [sync_files.mark(*parts)]).fetchone() is not None
