"""Files a note, and tells its author what it touches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.derive.claims import choices
from mempalace_mcp.derive.claims.vocabulary import subject_words
from mempalace_mcp.memory import conflicts, corrections, curation, filing, novelty_tags, pins, review, trust
from mempalace_mcp.memory.views import glimpse
from mempalace_mcp.projects import Project
from mempalace_mcp.search import legs, signals
from mempalace_mcp.staleness import record as citation_record
from mempalace_mcp.store import drawers, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import validate
from mempalace_mcp.text.novelty import classify_novelty
from mempalace_mcp.text.words import marks_as_letters

_COMPARED = 1000
_TERMS = 10
_PER_TERM = 20
_CANDIDATES = 12
_SHOWN = 3
_CLOSE = 0.3
_SIMILAR = "If this replaces one of similar, add it again with supersedes set to that id."
_PINNED = "The user pinned the drawer that this was to replace, so it stays, marked contested. Tell them."
# Each save is compared with the latest memories on its subject, which are often the same ones again.
_subject = lru_cache(maxsize=512)(subject_words)


def save(
    context: Context,
    draft: filing.Draft,
    supersedes: str | None,
    related_to: Sequence[str],
    importance: float | None,
    emotion: str | None,
) -> models.Filed:
    actor = context.actor(validate.optional_name("added_by", draft.added_by))
    cited = None
    if supersedes not in (None, ""):
        with context.store.read() as db:
            draft = _in_place_of(db, drawers.require(db, supersedes, "supersedes"), draft)
            # A caller from another machine must not make this one read any code.
            cited = corrections.cited_project(db, drawers.require(db, supersedes)) if context.folder else None
    if isinstance(draft.wing, str) and context.origin == "tool" and context.settings().capture.projects:
        with context.store.read() as db:
            gate.require_wing_on(db, context.settings(), validate.name("wing", draft.wing))
    prepared = filing.prepare(replace(draft, added_by=actor.name))
    with context.write() as db:
        replaced = drawers.require(db, supersedes, "supersedes") if supersedes not in (None, "") else None
        others = [related_to] if isinstance(related_to, str) else related_to
        linked = [drawers.require(db, other, "related_to") for other in dict.fromkeys(others)]
        drawer, outcome = filing.file_one(db, prepared, actor, context.project, context.settings().judge.delay)
        # An agent does not overrule what the user pinned.
        is_held = replaced and context.origin == "tool" and pins.state_of(db, replaced.id) == pins.PINNED
        if replaced and is_held and replaced.id != drawer.id:
            trust.record(db, actor, "challenge", replaced.id, other=drawer.id, note="an agent filed a replacement")
            replaced = None
        elif replaced:
            corrections.supersede(db, actor, replaced, drawer)
        if cited:
            citation_record.expect(db, drawer, cited, None, actor)
        for other in linked:
            review.relate(db, actor, drawer, other)
        curation.rate(db, actor, drawer, importance, emotion)
    with context.store.read() as db:
        novelty = novelty_tags.name(db, drawer) if outcome.is_new else classify_novelty(0.0)
        clashes = [
            clash for clash in conflicts.against(db, drawer) + conflicts.raised_by(db, drawer) if not clash.settled
        ]
        known = {drawer.id, *(clash.older.id for clash in clashes), *(other.id for other in linked)}
        similar = [glimpse(other, placed=False) for other in close_to(db, drawer) if other.id not in known][:_SHOWN]
    context.wake()
    return models.Filed(
        success=True,
        drawer_id=drawer.id,
        wing=drawer.wing_name,
        room=drawer.room_name,
        reason=None if outcome.is_new else "already_exists",
        restored=outcome.restored,
        superseded=replaced.id if replaced else None,
        redacted=prepared.redacted,
        novelty=novelty,
        conflicts=tuple(clash.public() for clash in clashes[:_SHOWN]),
        similar=tuple(similar),
        note=_PINNED if is_held else _SIMILAR if similar else None,
    )


def _in_place_of(db: Connection, replaced: DrawerRow, draft: filing.Draft) -> filing.Draft:
    """Give a correction the place and the source file of what it corrects, where it names none of its own."""
    if isinstance(draft.wing, Project) and draft.room == "general":
        draft = replace(draft, room=replaced.room_name)
    # Inside a project of the same name, the name alone would mean that project's wing.
    if isinstance(draft.wing, Project) or validate.folded(str(draft.wing)) == validate.folded(replaced.wing_name):
        draft = replace(draft, wing=wings.by_id(db, replaced.wing))
    if replaced.kind == "note" and not draft.source_file:
        draft = replace(draft, source_file=replaced.source_file)
    return draft


def close_to(db: Connection, drawer: DrawerRow) -> list[DrawerRow]:
    """Return the visible memories of its wing that share most of its subject, closest first. It needs no model."""
    own, statement = _subject(drawer.text[:_COMPARED]), choices.read(drawer.text)
    terms = sorted((marks_as_letters(word.casefold()) for word in own.values()), key=len, reverse=True)[:_TERMS]
    likely = legs.memories(db, drawer.wing, terms, _PER_TERM, _CANDIDATES)
    closeness = {}
    for other in drawers.by_number(db, likely).values():
        if other.visible and other.n != drawer.n:
            words = _subject(other.text[:_COMPARED])
            said = choices.read(other.text) if statement and statement.kind == "choice" else None
            revised = bool(statement and said and choices.revises(statement, said))
            closeness[other] = revised + signals.likeness(own.keys(), words.keys())
    return sorted((other for other in closeness if closeness[other] >= _CLOSE), key=lambda o: (-closeness[o], -o.n))
