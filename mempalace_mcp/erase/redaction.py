"""Applies today's redaction to what is already stored.

An id is a hash of the text, and other machines hold the text too. So a redacted copy is filed with the drawer's
history, and the drawer is purged, which every machine and release understands. The old id leads to the copy.
An action likewise gives way to a copy with a new key. A message gets a later version.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mempalace_mcp.commits import table as commit_table
from mempalace_mcp.context import Context
from mempalace_mcp.erase import erasure, traces
from mempalace_mcp.graph import facts, lookup
from mempalace_mcp.ingest import screening
from mempalace_mcp.memory import filing, trust
from mempalace_mcp.progress import Progress
from mempalace_mcp.readers.turns import digest
from mempalace_mcp.rules import drafts
from mempalace_mcp.store import actions, drawers, events, messages, occurrences, rules, tombstones, wings
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text.secrets import MARKER, redact, redact_value
from mempalace_mcp.work import todos

_PAGE = 200
_AROUND = 60


@dataclass(frozen=True)
class Redaction:
    """Names a drawer, fact, action or message that holds a secret. `preview` shows the place, without the secret."""

    id: str
    wing: str
    kinds: tuple[str, ...]
    preview: str


def find(context: Context, progress: Progress) -> list[Redaction]:
    """List the drawers, facts and actions, hidden ones too, in whose text or remarks redaction finds something."""
    found: list[Redaction] = []
    with context.store.read() as db:
        last, total = 0, db.execute("SELECT coalesce(max(n), 0) FROM drawers").fetchone()[0]
        while page := drawers.select(db, f"d.n > ? ORDER BY d.n LIMIT {_PAGE}", [last]):
            progress(last := page[-1].n, total)
            for one in page:
                topics = (said.topic for said in occurrences.of(db, one.n))
                found += _in(one.id, one.wing_name, [one.text, *topics, *_notes(db, one.id)])
        for row in lookup.select(db, "1"):
            stated = f"{row['predicate']} is {row['object']}"
            found += _in(row["id"], wings.by_id(db, row["wing"]).name, [stated, row["subject"], row["source_closet"]])
        for rule in rules.select(db):
            found += _in(rule.id, wings.by_id(db, rule.wing).name, [rule.text, rule.quote, *rule.triggers.values()])
        for key, wing in db.execute("SELECT a.key, s.wing FROM actions a JOIN sessions s ON s.id = a.session"):
            if action := actions.find(db, key):
                detail = None if action.kind == actions.TODOS else action.detail
                found += _in(key, wings.by_id(db, wing).name, [*screening.lines_of(action), detail])
        for commit in commit_table.select(db, "message != ''"):
            found += _in(commit.id, wings.by_id(db, commit.wing).name, [commit.message])
        listed = {one.id for one in found}
        for filed in messages.select(db, "1"):
            # A secret that one of its drawers holds too is listed once, as that drawer's.
            if not listed.intersection(row["id"] for row in occurrences.of_message(db, filed.message.key)):
                found += _in(filed.message.key, wings.by_id(db, filed.wing).name, [filed.message.plain])
    return found


def apply(context: Context, found: list[Redaction]) -> None:
    for one in found:
        with context.store.read() as db:
            copies = [_clean_copy(action) for action in [actions.find(db, one.id)] if action]
        actions.judge_ahead(copies)
        with context.write() as db:
            actor = context.actor(None)
            if drawer := drawers.find(db, one.id):
                for said in occurrences.of(db, drawer.n):
                    _redact_message(db, actor, occurrences.message_key(said.source_key))
                replace_drawer(db, actor, drawer, redact(drawer.text).text)
            _redact_message(db, actor, one.id)
            for row in lookup.select(db, "id = ?", one.id):
                _replace_fact(db, actor, row)
            if one.id.startswith(commit_table.PREFIX):  # It is read from git again, under today's rules.
                commit_table.erase(db, [commit.n for commit in commit_table.with_hash(db, one.id)])
                commit_table.expect_reading(db)
                erasure.expect_scrub(db)
            if rule := rules.find(db, one.id):
                _replace_rule(db, actor, rule)
            if place := db.execute("SELECT session, run FROM actions WHERE key = ?", [one.id]).fetchone():
                actions.save(db, place["session"], copies, place["run"])
                traces.purge_marks(db, actor, [tombstones.step_mark(one.id)])
        context.store.make_way()


def _in(record_id: str, wing: str, texts: list[str | None]) -> Iterator[Redaction]:
    for text in filter(None, texts):
        clean, kinds = redact(text)
        if clean != text:
            at = next((m.start() for m in MARKER.finditer(clean) if not text.startswith(clean[: m.end()])), 0)
            yield Redaction(record_id, wing, kinds, " ".join(clean[max(0, at - _AROUND) : at + _AROUND].split()))
            return


def _notes(db: Connection, drawer_id: str) -> list[str | None]:
    return [event.note for event in events.about(db, drawer_id) if event.target == drawer_id]


def _clean(text: str | None) -> str | None:
    return text and redact(text).text


def _redact_message(db: Connection, actor: Actor, key: str) -> None:
    if (filed := messages.find(db, key)) and (clean := filed.message.redacted()) != filed.message:
        messages.revise(db, filed, clean)
        drop_earlier_versions(db, actor)


def drop_earlier_versions(db: Connection, actor: Actor) -> None:
    erasure.expect_scrub(db)
    # It erases nothing, but has sync take the earlier version out of the repository.
    traces.purge(db, actor, f"t_{secrets.token_hex(7)}", None)


def replace_drawer(db: Connection, actor: Actor, old: DrawerRow, text: str) -> None:
    wing, history = wings.by_id(db, old.wing), events.about(db, old.id)
    runs = dict(db.execute("SELECT source_key, run FROM occurrences WHERE drawer = ?", [old.n]).fetchall())
    said = [replace(one, topic=_clean(one.topic)) for one in occurrences.of(db, old.n)]
    room = old.room_name if old.kind == "note" else None
    identity, twin = filing.identify(db, wing, text, room, avoiding=old.id)
    body = filing.Body.of(text, old.memory_clock is not None)
    for one in said:
        copy = filing.place(db, identity, wing, body, [one], runs[one.source_key], bulk=True)
    drawers.change(db, identity, recalls=copy.recalls + old.recalls)
    # Where two texts differed only in their secrets, a hidden one must not hide the one that replaced it.
    if twin is None or (old.visible and not twin.visible):
        _copy_history(db, history, old.id, identity)
        if twin:
            trust.record(db, actor, "restore", identity, note="a redacted text is the same")
    events.append(db, actor, drawers.REDACTED, identity, other=old.id)
    # With no hash of the old text: beside the copy, that would let a weak password be guessed.
    traces.purge(db, actor, old.id, None)
    for named in {identity, *(event.target for event in history)}:
        trust.refresh(db, named)


def _replace_fact(db: Connection, actor: Actor, old: Row) -> None:
    wing = wings.by_id(db, old["wing"])
    value = redact_value(old["predicate"], old["object"])
    triple = facts.Triple(redact(old["subject"]).text, old["predicate"], value)
    identity = facts.identify(wing.key, triple, old["valid_from"])
    if tombstones.holds(db, identity) or lookup.select(db, "id = ?", identity):
        identity = "t_" + secrets.token_hex(7)
    facts.create(db, identity, wing, triple, _clean(old["source_closet"]), old["recorded_at"])
    _copy_history(db, events.about(db, old["id"]), old["id"], identity)
    facts.refresh(db, identity)
    traces.purge(db, actor, old["id"], None)


def _replace_rule(db: Connection, actor: Actor, old: rules.Rule) -> None:
    clean = {name: _clean(getattr(old, name)) for name in ("text", "quote", *rules.TRIGGERS)}
    _copy_history(db, events.about(db, old.id), old.id, identity := drafts.new_id())
    rules.add(db, replace(old, id=identity, **clean))  # type: ignore[arg-type]
    traces.purge(db, actor, old.id, None)


def _clean_copy(old: actions.Action) -> actions.Action:
    if old.kind == actions.TODOS:
        items = [item._replace(id=redact(item.id).text, text=redact(item.text).text) for item in todos.load(old.text)]
        copy = replace(old, text=todos.dump(items))
    else:
        copy = replace(old, text=redact(old.text).text, detail=_clean(old.detail), folder=_clean(old.folder))
    return replace(copy, key=digest(drawers.REDACTED, old.key), summary=_clean(old.summary))


def _copy_history(db: Connection, history: list[events.Stored], old: str, new: str) -> None:
    copies: dict[str | None, str] = {}  # An undo must name the copy of the event that it cancels.
    for event in history:
        target, other = (new if one == old else one for one in (event.target, event.other))
        if target and target != other:
            actor, value = Actor(event.actor, event.at), copies.get(event.value, event.value)
            copy = events.append(db, actor, event.kind, target, other=other, value=value, note=_clean(event.note))
            copies[event.id] = copy.id
