"""Holds the operator's tools: rating, consolidating and archiving. None of them crosses MCP."""

import json
import secrets
from collections import Counter
from datetime import datetime, timedelta

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.memory import filing, retention, summaries, trust
from mempalace_mcp.memory.views import glimpse
from mempalace_mcp.store import drawers, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.scope import Scope, visible
from mempalace_mcp.text import times, validate

_PROMOTION_SESSIONS = 2
_WELL_RETAINED = 0.5
_BATCH = 500


def rate(db: Connection, actor: Actor, drawer: DrawerRow, importance: float | None, emotion: str | None) -> None:
    if importance is not None:
        days = validate.number("importance", importance, retention.MIN_IMPORTANCE, retention.MAX_IMPORTANCE)
        trust.record(db, actor, "importance", drawer.id, value=f"{days:g}")
    if emotion is not None:
        trust.record(
            db, actor, "emotion", drawer.id, value=validate.choice("emotion", emotion, tuple(retention.EMOTIONS))
        )


def consolidate(context: Context, wing: str | None, room: str | None, dry_run: bool) -> models.Consolidated:
    transaction = context.store.read if dry_run else context.write
    with context.store.read() as db:
        scope = _scope(context, db, wing, room)
        rooms = scope.rooms if scope.rooms is not None else [row[0] for row in db.execute("SELECT id FROM rooms")]
    rolled = []
    for room_id in rooms:
        with transaction() as db:
            rolled.append(_roll_up(db, context, room_id, dry_run))
    with transaction() as db:
        often = "d.n IN (SELECT drawer FROM recalled GROUP BY drawer HAVING count(*) >= ?)"
        condition = f"{often} AND NOT d.long_term AND d.kind != 'summary' AND {scope.where()[0]}"
        recalled = drawers.select(db, condition, [_PROMOTION_SESSIONS])
        promoted = [drawer.id for drawer in recalled if retention.of(drawer, context.now()) >= _WELL_RETAINED]
        for drawer_id in [] if dry_run else promoted:
            trust.record(db, context.actor(None), "promote", drawer_id)
    if not dry_run and any(rolled):
        context.wake()
    return models.Consolidated(tuple(filter(None, rolled)), tuple(promoted), dry_run)


def archive(
    context: Context, older_than_days: float, max_importance: float, wing: str | None, room: str | None, dry_run: bool
) -> models.Archived:
    days = validate.number("older_than_days", older_than_days, 0, 36_500)
    floor = validate.number("max_importance", max_importance, retention.MIN_IMPORTANCE, retention.MAX_IMPORTANCE)
    rule = f"recorded more than {days:g} days ago, never returned by a search, importance {floor:g} or less"
    cutoff = times.stamp(context.now() - timedelta(days=days))
    batch, last, chosen = None if dry_run else "a_" + secrets.token_hex(4), 0, []
    while True:
        # In short transactions, so that agents can go on saving.
        with context.store.read() if dry_run else context.write() as db:
            condition = (
                f"{_scope(context, db, wing, room).where()[0]} AND d.n > ? AND d.recorded_at < ? AND d.recalls = 0"
                f" AND d.kind != 'summary' ORDER BY d.n LIMIT {_BATCH}"
            )
            page = drawers.select(db, condition, [last, cutoff])
            for drawer in (drawer for drawer in page if retention.importance(drawer) <= floor):
                chosen.append(glimpse(drawer, 100))
                if batch:
                    trust.record(db, context.actor(None), "archive", drawer.id, value=batch, note=rule)
        if len(page) < _BATCH:
            return models.Archived(rule, tuple(chosen), batch if chosen else None, dry_run)
        last = page[-1].n


def stats(db: Connection, now: datetime) -> models.Stats:
    kinds: Counter[str] = Counter()
    long_term = recalled = last = 0
    retained = 0.0
    while page := drawers.select(db, f"{visible()} AND d.n > ? ORDER BY d.n LIMIT {_BATCH}", [last]):
        kinds.update(drawer.kind for drawer in page)
        long_term += sum(drawer.long_term for drawer in page)
        recalled += sum(drawer.recalls > 0 for drawer in page)
        retained += sum(retention.of(drawer, now) for drawer in page)
        last = page[-1].n
    archived = db.execute("SELECT count(*) FROM drawers WHERE trust_status != 'current' AND archived").fetchone()[0]
    average = round(retained / kinds.total(), 3) if kinds else None
    return models.Stats(kinds.total(), dict(kinds.most_common()), long_term, archived, recalled, average)


def _scope(context: Context, db: Connection, wing: str | None, room: str | None) -> Scope:
    if room is not None and not room.strip():
        raise InvalidInput("room is empty. Name one, or leave it out to mean all rooms.")
    if wing is not None and not wing.strip():
        raise InvalidInput("wing is empty. Name one, or give '*' to mean all wings.")
    return context.reach(db, wing).scope(db, validate.optional_name("room", room))


def _roll_up(db: Connection, context: Context, room: int, dry_run: bool) -> models.RolledUp | None:
    """Add a room's new memories to its summary.

    The watermark is the last memory rolled up, in order of arrival, so a backdated one is not missed.
    """
    old = db.execute("SELECT * FROM summaries WHERE room = ?", [room]).fetchone()
    new = drawers.select(db, "d.room = ? AND d.memory_clock > ?", [room, old["watermark"] if old else 0])
    if not new:
        return None
    wing = wings.by_id(db, new[0].wing)
    title, total = summaries.heading(wing.name, new[0].room_name), len(new) + (old["rolled_up"] if old else 0)
    if not dry_run:
        now, actor = context.now(), context.actor(None)
        draft = filing.Draft(title, wing, new[0].room_name, "summary", "tool", now, added_by="consolidate")
        summary, _ = filing.file_one(db, filing.prepare(draft), actor)
        pool = [*new, *drawers.by_number(db, json.loads(old["members"]) if old else []).values()]
        pool.sort(key=lambda d: (not d.visible, d.is_hearsay, retention.decay(d, now), -d.clock))
        members = [drawer.n for drawer in pool[: summaries.MAX_MEMBERS]]
        watermark = max(drawer.memory_clock or 0 for drawer in new)
        summaries.save(db, summary.n, room, members, watermark, total)
    return models.RolledUp(wing.name, new[0].room_name, len(new), total, filing.drawer_id(wing.key, title, None))
