"""The one write path: validate, redact, deduplicate, tag and index."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from mempalace_mcp.memory import citing, conflicts, trust
from mempalace_mcp.store import drawers, embeddings, events, fulltext, jobs, sessions, wings
from mempalace_mcp.store.database import Connection, insert
from mempalace_mcp.store.drawers import Stored
from mempalace_mcp.store.events import Act
from mempalace_mcp.store.projects import Project
from mempalace_mcp.store.scope import MEMORY_KINDS, live
from mempalace_mcp.text import checks, claims, novelty, times
from mempalace_mcp.text.secrets import redact

# Strongest first. One text can arrive as several of these, and the outcome must not depend on the order.
KINDS = ("note", "diary", "summary", "extracted", "file", "conversation")
ORIGINS = ("human", "tool", "import", "file", "assistant")
_BULK_PASSAGES = 64
_MAX_PATH = 4096
_NOVELTY_WINDOW = 20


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


@dataclass(frozen=True)
class Prepared:
    draft: Draft
    entries: list[fulltext.Entry]
    redacted: tuple[str, ...]
    stated: claims.Claims


@dataclass(frozen=True)
class Outcome:
    """There is no drawer if the text was purged, which counts as a replay."""

    drawer: Stored | None
    is_new: bool = False
    is_replay: bool = False
    restored: bool = False


def prepare(draft: Draft) -> Prepared:
    """All that can be done without the write lock. Raises InvalidInput."""
    text, redacted = redact(checks.text("content", draft.text))
    clean = replace(
        draft,
        text=text,
        wing=draft.wing if isinstance(draft.wing, Project | wings.Wing) else checks.name("wing", draft.wing),
        room=checks.name("room", draft.room),
        added_by=checks.optional_name("added_by", draft.added_by),
        source_file=checks.optional_name("source_file", draft.source_file, _MAX_PATH),
        session=checks.optional_name("session_id", draft.session),
        topic=checks.optional_name("topic", draft.topic),
    )
    stated = claims.find(text) if draft.kind in MEMORY_KINDS else claims.Claims()
    return Prepared(clean, fulltext.entries(text), redacted, stated)


def drawer_id(wing_key: str, text: str, room: str | None) -> str:
    """The same on every machine. Only a note's room is part of it."""
    identity = "\0".join([wing_key, checks.folded(room or ""), text.strip()])
    return "d_" + hashlib.sha256(identity.encode()).hexdigest()[:14]


def file_all(
    db: Connection, batch: Sequence[Prepared], act: Act, here: Project | None = None, judge_in: float | None = None
) -> list[Outcome]:
    """`judge_in` is the delay before the judge looks at the new memories, if it is to."""
    bulk = sum(len(item.entries) for item in batch) > _BULK_PASSAGES
    targets = {target: wings.ensure(db, target, here) for target in dict.fromkeys(i.draft.wing for i in batch)}
    outcomes = [_file(db, item, targets[item.draft.wing], act, bulk or bool(item.draft.run)) for item in batch]
    for item, outcome in zip(batch, outcomes, strict=True):
        if (drawer := outcome.drawer) and drawer.is_memory and not outcome.is_replay:
            citing.expect(db, drawer, item.draft.wing if isinstance(item.draft.wing, Project) else here, item.draft.run)
            if judge_in is not None and not drawer.is_hearsay:
                jobs.enqueue(db, "review", drawer.id, {}, jobs.BACKGROUND, judge_in)
    return outcomes


def _file(db: Connection, item: Prepared, wing: wings.Wing, act: Act, bulk: bool) -> Outcome:
    draft = item.draft
    if draft.source_key:
        replayed = f"d.n = (SELECT drawer FROM occurrences o WHERE source_key = ? AND {live()})"
        if known := drawers.select(db, replayed, [draft.source_key]):
            return Outcome(known[0], is_replay=True)
    identity = drawer_id(wing.key, draft.text, draft.room if draft.kind == "note" else None)
    before = drawers.find(db, identity)
    if before and draft.origin == "assistant" and not before.is_hearsay:
        return Outcome(before, is_replay=True)  # An echo must not make a person's old words new.
    at = min(times.stamp(draft.recorded_at), act.at)
    session = sessions.touch(db, draft.session, draft.client, wing.id, at) if draft.session else None
    occurrence: dict[str, object] = {
        "origin": draft.origin,
        "added_by": draft.added_by,
        "source_file": draft.source_file,
        "session": session,
        "position": None if session is None else sessions.next_position(db, session),
        "recorded_at": at,
        "clock": events.tick(db),
    }
    if before:
        number = before.n
        _repeat(db, before, draft, wing, occurrence)
    else:
        number = _create(db, identity, item, wing, occurrence, bulk)
    source_key = draft.source_key or secrets.token_hex(10)
    db.execute("DELETE FROM occurrences WHERE source_key = ? AND drawer = ?", [source_key, number])
    insert(
        db,
        "occurrences",
        kind=draft.kind,
        room=wings.ensure_room(db, wing, draft.room),
        emotion=draft.emotion,
        source_key=source_key,
        drawer=number,
        topic=draft.topic,
        run=draft.run,
        **occurrence,
    )
    if draft.kind in MEMORY_KINDS and not (before and before.is_memory):
        fulltext.add_memory(db, number, wing.id, item.entries)
        db.execute("UPDATE drawers SET memory_clock = ? WHERE n = ?", [occurrence["clock"], number])
        conflicts.record_claims(db, number, item.stated)
    if before and not before.visible and trust.standing(db, identity).retired:
        trust.record(db, act, "reinstate", identity)
        before = drawers.find(db, identity)
    restored = before is not None and not before.visible and _is_deliberate(db, before, draft, at)
    if restored:
        trust.record(db, Act(draft.added_by, act.at), "restore", identity, note="filed again")
    return Outcome(drawers.by_number(db, [number])[number], is_new=before is None, restored=restored)


def _create(
    db: Connection, identity: str, item: Prepared, wing: wings.Wing, occurrence: dict[str, object], bulk: bool
) -> int:
    draft = item.draft
    number = insert(
        db,
        "drawers",
        id=identity,
        wing=wing.id,
        room=wings.ensure_room(db, wing, draft.room),
        kind=draft.kind,
        confidence=drawers.FIRST_CONFIDENCE,
        emotion=draft.emotion,
        novelty=round(novelty.nearest_distance(draft.text, _recent_texts(db, wing)), 3),
        **occurrence,
    )
    insert(db, "texts", drawer=number, text=draft.text)
    for entry in item.entries:
        embeddings.queue(db, fulltext.add_passage(db, number, entry), bulk)
    return number


def _recent_texts(db: Connection, wing: wings.Wing) -> list[str]:
    rows = db.execute(
        "SELECT substr(t.text, 1, ?) FROM drawers d JOIN texts t ON t.drawer = d.n"
        " WHERE d.wing = ? ORDER BY d.n DESC LIMIT ?",
        [novelty.TAGGED_CHARACTERS, wing.id, _NOVELTY_WINDOW],
    )
    return [row[0] for row in rows]


def _repeat(db: Connection, known: Stored, draft: Draft, wing: wings.Wing, occurrence: dict[str, object]) -> None:
    changes = dict(occurrence) if str(occurrence["recorded_at"]) >= known.recorded_at else {}
    changes["origin"] = min(known.origin, draft.origin, key=ORIGINS.index)
    changes["occurrences"] = known.occurrences + 1
    if (KINDS.index(draft.kind), ORIGINS.index(draft.origin)) < (
        KINDS.index(known.kind),
        ORIGINS.index(known.origin),
    ):
        changes |= {
            "kind": draft.kind,
            "room": wings.ensure_room(db, wing, draft.room),
            "emotion": draft.emotion,
        }
    assignments = ", ".join(f"{column} = ?" for column in changes)
    db.execute(f"UPDATE drawers SET {assignments} WHERE n = ?", [*changes.values(), known.n])


def _is_deliberate(db: Connection, hidden: Stored, draft: Draft, at: str) -> bool:
    """Filed on purpose, or said by a person after it was hidden. What predates its successor brings nothing back."""
    if draft.kind not in ("note", "diary", "summary"):
        return draft.origin == "human" and at > trust.hidden_at(db, hidden.id)
    successor = drawers.find(db, hidden.superseded_by) if hidden.superseded_by else None
    return draft.origin != "import" and (successor is None or at >= successor.recorded_at)


def file_one(
    db: Connection, item: Prepared, act: Act, here: Project | None = None, judge_in: float | None = None
) -> tuple[Stored, Outcome]:
    """For what is filed on purpose, which no tombstone stops."""
    [outcome] = file_all(db, [item], act, here, judge_in)
    assert outcome.drawer
    return outcome.drawer, outcome
