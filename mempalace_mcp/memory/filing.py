"""Validates, redacts, deduplicates, tags and indexes a text. It is the one write path."""

import hashlib
import itertools
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from mempalace_mcp.derive.claims import numeric
from mempalace_mcp.memory import conflicts, trust
from mempalace_mcp.projects import Project
from mempalace_mcp.staleness import record as citation_record
from mempalace_mcp.store import drawers, embeddings, events, fulltext, jobs, occurrences, reindexing, tombstones, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.occurrences import Occurrence
from mempalace_mcp.store.scope import MEMORY_KINDS
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.secrets import redact

_BULK_PASSAGES = 64
_MAX_PATH = 4096


@dataclass(frozen=True)
class Draft:
    text: str
    wing: str | Project | wings.Wing
    room: str
    kind: str
    origin: str
    recorded_at: datetime
    added_by: str | None = None
    source_file: str | None = None
    source_key: str | None = None
    session: str | None = None
    client: str | None = None
    topic: str | None = None
    emotion: str | None = None
    run: str | None = None
    form: str = ""


@dataclass(frozen=True)
class Body:
    """Holds a text that is free of secrets, with what its indexes will hold."""

    text: str
    entries: list[fulltext.IndexEntry]
    stated: numeric.Claims

    @staticmethod
    def of(text: str, is_memory: bool) -> "Body":
        return Body(text, fulltext.entries(text), numeric.find(text) if is_memory else numeric.Claims())


# A body, and the kinds of the secrets that were cut from it.
Content = tuple[Body, tuple[str, ...]]


@dataclass(frozen=True)
class Prepared:
    draft: Draft
    body: Body
    redacted: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    """Holds what filing a draft did. There is no drawer if the text was purged, which counts as a replay."""

    drawer: DrawerRow | None
    is_new: bool = False
    is_replay: bool = False
    restored: bool = False


@dataclass(frozen=True)
class _Target:
    """Holds what stays the same for all that one transaction files in a wing."""

    wing: wings.Wing
    keys: list[str]
    has_purges: bool
    index: fulltext.Additions


def content(text: str, is_memory: bool) -> Content:
    """Validate, redact and analyse a text. Raises InvalidInput."""
    clean, redacted = redact(validate.text("content", text))
    return Body.of(clean, is_memory), redacted


def prepare(draft: Draft, made: Content | None = None) -> Prepared:
    """Do all that needs no write lock. `made` is its `content`, if that is at hand. Raises InvalidInput."""
    body, redacted = made or content(draft.text, draft.kind in MEMORY_KINDS)
    clean = replace(
        draft,
        text=body.text,
        wing=draft.wing if isinstance(draft.wing, Project | wings.Wing) else validate.name("wing", draft.wing),
        room=validate.name("room", draft.room),
        added_by=validate.optional_name("added_by", draft.added_by),
        source_file=validate.optional_name("source_file", draft.source_file, _MAX_PATH),
        session=validate.optional_name("session_id", draft.session),
        topic=validate.optional_name("topic", draft.topic),
    )
    return Prepared(clean, body, redacted)


def drawer_id(wing_key: str, text: str, room: str | None) -> str:
    """Return a drawer's id, which is the same on every machine. Only a note's room is part of it."""
    identity = "\0".join([wing_key, validate.folded(room or ""), text.strip()])
    return "d_" + hashlib.sha256(identity.encode()).hexdigest()[:14]


def twins(identity: str, text: str, room: str, wing_keys: Sequence[str]) -> list[str]:
    """List the ids that the same drawer has on machines that made its wing with other keys before they met."""
    for part in (None, room):
        if identity in (ids := [drawer_id(key, text, part) for key in wing_keys]):
            return [one for one in ids if one != identity]
    return []


def file_all(
    db: Connection, batch: Sequence[Prepared], actor: Actor, here: Project | None = None, judge_in: float | None = None
) -> list[Outcome]:
    """File prepared drafts. `judge_in` is the delay before the judge looks at the new memories, if it is to."""
    bulk = sum(len(item.body.entries) for item in batch) > _BULK_PASSAGES
    index, has_purges = fulltext.Additions(), not tombstones.are_none(db)
    ensured = {one: wings.ensure(db, one, here) for one in dict.fromkeys(item.draft.wing for item in batch)}
    targets = {one: _Target(wing, wings.keys(db, wing), has_purges, index) for one, wing in ensured.items()}
    outcomes = [_file(db, item, targets[item.draft.wing], actor, bulk or bool(item.draft.run)) for item in batch]
    index.save(db)
    for item, outcome in zip(batch, outcomes, strict=True):
        if (drawer := outcome.drawer) and drawer.is_memory and not outcome.is_replay:
            project = item.draft.wing if isinstance(item.draft.wing, Project) else here
            citation_record.expect(db, drawer, project, item.draft.run, actor)
            if judge_in is not None and not drawer.is_hearsay:
                jobs.enqueue(db, "review", drawer.id, {}, jobs.BACKGROUND, judge_in)
    return outcomes


def place(
    db: Connection,
    identity: str,
    wing: wings.Wing,
    body: Body,
    said: Sequence[Occurrence],
    run: str | None,
    bulk: bool,
) -> DrawerRow:
    """Add occurrences to a drawer, which is made if it is new. What is imported or synced joins the path here."""
    index = fulltext.Additions()
    drawer = _place(db, drawers.find(db, identity) or identity, wing, body, said, run, bulk, index)
    index.save(db)
    return drawer


def _place(
    db: Connection,
    drawer: DrawerRow | str,
    wing: wings.Wing,
    body: Body,
    said: Sequence[Occurrence],
    run: str | None,
    bulk: bool,
    index: fulltext.Additions,
) -> DrawerRow:
    """Add occurrences to a drawer that exists, or to the one that is made with this id."""
    if isinstance(drawer, str):
        first, rest = said[0], said[1:]
        number = occurrences.create_with(db, drawer, wing, body.text, first, run)
        for entry in body.entries:
            found_by = reindexing.with_path(entry, first.kind, first.source_file)
            embeddings.queue(db, index.add_passage(db, number, found_by), bulk)
    else:
        number, rest = drawer.n, said
    if rest:
        occurrences.add(db, number, wing, rest, run)
    if any(one.kind in MEMORY_KINDS for one in said) and (isinstance(drawer, str) or drawer.memory_clock is None):
        index.add_memory(number, wing.id, body.entries)
        drawers.change(db, number, memory_clock=events.tick(db))
        conflicts.record_claims(db, number, body.stated)
    identity, is_outdated = (drawer, False) if isinstance(drawer, str) else (drawer.id, drawer.is_outdated)
    # A new drawer's history may have arrived ahead of it.
    if is_outdated or any(one.outdated for one in said) or (drawer == identity and events.are_about(db, identity)):
        trust.refresh(db, identity)
    return drawers.select(db, "d.n = ?", [number])[0]


def _file(db: Connection, item: Prepared, target: _Target, actor: Actor, bulk: bool) -> Outcome:
    draft, wing = item.draft, target.wing
    if draft.source_key:
        filed = db.execute("SELECT drawer FROM standing WHERE source_key = ?", [draft.source_key])
        for known in drawers.by_number(db, (row[0] for row in filed)).values():
            if not _is_retired(db, known):
                return Outcome(known, is_replay=True)
    room = draft.room if draft.kind == "note" else None
    identity, before = _identify(db, target.keys, draft.text, room, target.has_purges)
    if not before and draft.source_key and target.has_purges and was_purged(db, wing, draft.text):
        return Outcome(None, is_replay=True)
    retired = before is not None and _is_retired(db, before)
    if before and draft.origin == "assistant" and not before.is_hearsay and not retired:
        return Outcome(before, is_replay=True)  # An echo adds nothing to a person's words.
    at = min(times.stamp(draft.recorded_at), actor.at)
    shared = ("kind", "room", "origin", "added_by", "source_file", "session", "client", "topic", "emotion", "form")
    occurrence = Occurrence(
        source_key=draft.source_key or secrets.token_hex(10),
        recorded_at=at,
        clock=events.tick(db),
        novelty=occurrences.novelty_of(db, before.n, draft.source_key) if before else None,
        **{name: getattr(draft, name) for name in shared},
    )
    if retired:
        trust.record(db, actor, "reinstate", identity)
    drawer = _place(db, before or identity, wing, item.body, [occurrence], draft.run, bulk, target.index)
    restored = before is not None and not drawer.visible and _is_deliberate(db, drawer, draft, at)
    if restored:
        trust.record(db, Actor(draft.added_by, actor.at), "restore", identity, note="filed again")
        drawer = drawers.require(db, identity)
    return Outcome(drawer, is_new=before is None, restored=restored)


def identify(
    db: Connection, wing: wings.Wing, text: str, room: str | None, avoiding: str | None = None
) -> tuple[str, DrawerRow | None]:
    """Return the drawer that has this text, or the id for a new one. A purged id is never used again."""
    return _identify(db, wings.keys(db, wing), text, room, True, avoiding)


def _identify(
    db: Connection, keys: Sequence[str], text: str, room: str | None, has_purges: bool, avoiding: str | None = None
) -> tuple[str, DrawerRow | None]:
    for life in itertools.count():
        candidates = [drawer_id(key + "\0" * life, text, room) for key in keys]
        if avoiding in candidates:
            continue
        if known := next(filter(None, (drawers.find(db, candidate) for candidate in candidates)), None):
            return known.id, known
        if not has_purges:
            break
        # A first id could be the twin of one that was purged under a key that is not known here.
        marks = candidates if life else [*candidates, tombstones.text_mark(text)]
        if not tombstones.holds_any(db, marks) and (life or not tombstones.went_with_a_wing(db, text)):
            break
    return candidates[0], None


def was_purged(db: Connection, target: str | Project | wings.Wing, text: str) -> bool:
    """Say whether the text was purged everywhere, or with this project's wing, under any key that that may have had."""
    if not tombstones.went_with_a_wing(db, text):
        return tombstones.holds(db, tombstones.text_mark(text))
    wing: wings.Wing | None
    if isinstance(target, Project):
        wing, keys = wings.of_project(db, target), [*target.identities, wings.key_for(target.name)]
    elif isinstance(target, str):
        wing, keys = wings.find(db, target, None), [wings.key_for(target)]
    else:
        wing, keys = target, [wings.key_for(target.name)]
    if wing:
        keys += [*wings.keys(db, wing), *wings.identities(db, wing.id)]
        keys += (f"folder:{folder}" for folder in recognition.folders(db, wing.id))
    return tombstones.holds_any(db, [tombstones.text_mark(text), *(drawer_id(key, text, None) for key in keys)])


def _is_retired(db: Connection, drawer: DrawerRow) -> bool:
    return not drawer.visible and trust.standing(db, drawer.id).retired


def _is_deliberate(db: Connection, hidden: DrawerRow, draft: Draft, at: str) -> bool:
    """Say whether a hidden text was filed on purpose after its successor, or said by a person after it was hidden."""
    if draft.kind not in ("note", "diary", "summary"):
        return draft.origin == "human" and not draft.form and at > trust.hidden_at(db, hidden.id)
    successor = drawers.find(db, hidden.superseded_by) if hidden.superseded_by else None
    return draft.origin != "import" and (successor is None or at >= successor.recorded_at)


def file_one(
    db: Connection, item: Prepared, actor: Actor, here: Project | None = None, judge_in: float | None = None
) -> tuple[DrawerRow, Outcome]:
    """File one draft on purpose. It has no source key, so no tombstone stops it."""
    [outcome] = file_all(db, [item], actor, here, judge_in)
    assert outcome.drawer
    return outcome.drawer, outcome
