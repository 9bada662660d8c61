"""Joins two wings into one. Drawers and facts keep their ids, and the old name leads to the new wing."""

from dataclasses import dataclass

from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.graph import fact_rows
from mempalace_mcp.ingest import placement
from mempalace_mcp.memory import conflicts, filing, summaries, trust
from mempalace_mcp.store import drawers, events, jobs, messages, occurrences, rules, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.scope import visible
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import validate

# Its target is the key of the wing that stays, and its other that of the wing that goes.
EVENT = "join"


@dataclass(frozen=True)
class Merged:
    """Counts what moved. `duplicates` had the same text in both wings, and are now superseded by the target's."""

    source: str
    target: str
    drawers: int
    facts: int
    sessions: int
    duplicates: int
    dry_run: bool = False


def merge(context: Context, source_name: str, target_name: str, dry_run: bool) -> Merged:
    with context.store.read() if dry_run else context.write() as db:
        source = _require(context, db, validate.name("source", source_name))
        target = _require(context, db, validate.name("target", target_name))
        if source == target:
            raise InvalidInput(f"{source_name!r} and {target_name!r} are already one wing. Name two different ones.")
        excluded = set(map(validate.folded, context.settings().sync.exclude_wings))
        if len({excluded.isdisjoint(map(validate.folded, wings.names(db, one))) for one in (source, target)}) > 1:
            raise InvalidInput(
                f"Only one of {source.name!r} and {target.name!r} is in sync.exclude_wings, and the merged wing is "
                "either sent or not. List both or neither in config.toml."
            )
        held = (f"SELECT count(*) FROM {table} WHERE wing = ?" for table in ("drawers", "facts", "sessions"))
        moved = [db.execute(count, [source.id]).fetchone()[0] for count in held]
        twins = _twins(db, source, target)
        if not dry_run:
            _record(db, context.actor(None), source, target, twins)
    if not dry_run:
        context.wake()
    return Merged(source.name, target.name, moved[0], moved[1], moved[2], len(twins), dry_run)


def apply(db: Connection, target_key: str, source_key: str) -> None:
    """Carry out a merge event. It changes nothing if the wings are already one, or either is unknown here."""
    source, target = wings.by_key(db, source_key), wings.by_key(db, target_key)
    if source is None or target is None or source == target:
        return
    for room, name in db.execute("SELECT id, name FROM rooms WHERE wing = ?", [source.id]).fetchall():
        new_room = wings.ensure_room(db, target, name)
        occurrences.move(db, room, new_room)
        summaries.move(db, room, new_room)
        drawers.move(db, room, target.id, new_room)
    for module in (conflicts, fact_rows, messages, placement, rules):
        module.move(db, source.id, target.id)
    sessions.move_all(db, source.id, target.id)
    wings.absorb(db, source, target)
    jobs.enqueue(db, "reindex", "memory_index", {}, jobs.URGENT)  # It lists each memory under its wing.


def apply_all(db: Connection) -> None:
    """Carry out the merges that arrived while this palace was on release 1.0, which only passed them on."""
    for event in db.execute(f"SELECT target, other FROM events WHERE kind = '{EVENT}' ORDER BY clock").fetchall():
        apply(db, event["target"], event["other"] or "")


def _record(db: Connection, actor: Actor, source: Wing, target: Wing, twins: dict[str, str]) -> None:
    events.append(db, actor, EVENT, target.key, other=source.key)
    apply(db, target.key, source.key)
    for moved, kept in twins.items():
        trust.record(db, actor, "supersede", moved, other=kept, note="its wing was merged")


def _require(context: Context, db: Connection, name: str) -> Wing:
    """Find a wing by its listed name first: in a project, the bare name would mean that project's."""
    return wings.find(db, name, None) or wings.require(db, name, context.project)


def _twins(db: Connection, source: Wing, target: Wing) -> dict[str, str]:
    """Map each visible drawer of the source to a visible one of the target that has the same text."""
    keys, found = wings.keys(db, target), {}
    for identity, text, kind, room in db.execute(
        "SELECT d.id, t.text, d.kind, r.name FROM drawers d JOIN texts t ON t.drawer = d.n"
        f" JOIN rooms r ON r.id = d.room WHERE d.wing = ? AND {visible()}",
        [source.id],
    ):
        ids = (filing.drawer_id(key, text, room if kind == "note" else None) for key in keys)
        if twin := next((one for one in filter(None, (drawers.find(db, one) for one in ids)) if one.visible), None):
            found[identity] = twin.id
    return found
