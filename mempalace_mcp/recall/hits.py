"""Turns what search found into hits: what is true now leads, and a disagreement is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mempalace_mcp.derive.claims import choices
from mempalace_mcp.memory import conflicts, revisions, summaries
from mempalace_mcp.memory.views import spoken_by, warning
from mempalace_mcp.models import Hit
from mempalace_mcp.recall import later_work, surroundings
from mempalace_mcp.recall.later_work import Change
from mempalace_mcp.recall.selection import Group, Selection
from mempalace_mcp.search import signals
from mempalace_mcp.search.candidates import SPEECH
from mempalace_mcp.search.findings import Match, Remarks
from mempalace_mcp.search.query import Query
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import drawers as stored_drawers
from mempalace_mcp.store import sessions
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import FIRST_CONFIDENCE, DrawerRow
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.passages import Span
from mempalace_mcp.text.words import stems
from mempalace_mcp.work.story import Story
from mempalace_mcp.work_models import Session

# A newer memory answers a query as well as an older one if its cosine is at most this much lower.
_AS_CLOSE = 0.12
# An assistant's passage that is longer than this is an account of its work, and no single statement.
_STATEMENT = 300


@dataclass(frozen=True)
class Request:
    query: Query
    scope: Scope
    limit: int
    code: StalenessChecker


def of(db: Connection, request: Request, ranked: list[Match], remarks: Remarks) -> tuple[Hit, ...]:
    current = list(_without_replaced(db, _stale_lower(db, ranked, request), request.scope))
    changes = [] if request.query.period else later_work.changes(current, stems(request.query.text))
    return tuple(_hits(db, _chosen(db, current, changes, request, remarks), current, changes, request))


def conclusions(db: Connection, found: Sequence[Session]) -> list[Match]:
    """Return for each session the passage that best says what came of it, in the sessions' order."""
    stories = (Story(db, sessions.require(db, one.session_id)) for one in found)
    numbers = [min(said.passages)[1] for story in stories if (said := story.conclusion or story.plan or story.task)]
    stored = stored_drawers.by_number(db, numbers)
    # They are all as likely to be wanted, so their scores differ only enough to keep the order.
    return [Match(stored[n], Span(0, len(stored[n].text)), -at / 1000, None, False) for at, n in enumerate(numbers)]


def _stale_lower(db: Connection, ranked: list[Match], request: Request) -> list[Match]:
    """Rank stale drawers lower. Once enough are known to be sound, the rest cannot be hits, and are not checked."""
    rescored, sound = [], set[object]()
    for found in ranked:
        if len(sound) < request.limit and request.code.reason(db, found.drawer):
            rescored.append(replace(found, score=found.score - signals.STALE_PENALTY))
        else:
            rescored.append(found)
            # Several passages of a session may make only one hit.
            sound.add(found.drawer.session if found.drawer.kind in SPEECH else found.drawer.id)
    return sorted(rescored, key=lambda found: -found.score)


def _without_replaced(db: Connection, ranked: list[Match], scope: Scope) -> Iterator[Match]:
    """Give an outdated drawer's place to the newer one, unless the filter asks for the past or excludes it."""
    by_number = {found.drawer.n: found for found in ranked}
    given: set[int] = set()
    for found in ranked:
        newer = conflicts.replacement(db, found.drawer)
        standing = [found]
        if newer and scope.holds(db, newer.n):
            successor = by_number.get(newer.n) or _unranked(newer, found)
            standing = [replace(successor, score=found.score, is_exact=found.is_exact or successor.is_exact)]
            standing += [found] if scope.include_hidden else []
        for one in standing:
            if one.drawer.n not in given:
                given.add(one.drawer.n)
                yield one


def _unranked(drawer: DrawerRow, instead_of: Match) -> Match:
    wanted = stems(instead_of.span.of(instead_of.drawer.text))
    span = max(passages.cut(drawer.text[:20_000]), key=lambda span: len(stems(span.of(drawer.text)) & wanted))
    return Match(drawer, span, instead_of.score, None, False)


def _chosen(
    db: Connection, ranked: list[Match], changes: list[Change], request: Request, remarks: Remarks
) -> list[Group]:
    """Return the hits in order. A newer word on what one of them says is shown too, however it ranks."""
    selection = Selection(db, request.scope)
    best = selection.best(ranked, request.query, request.limit, remarks.weak)
    groups = {one.matches[0].drawer.n: one for one in best}
    chosen = {found.drawer.n for group in groups.values() for found in group.matches}
    leads, rest = [one.matches[0] for one in groups.values()], [one for one in ranked if one.drawer.n not in chosen]
    ordered = _newer_first(db, leads, rest, changes, request, _AS_CLOSE * remarks.scales[1])
    return list(filter(None, (groups.get(one.drawer.n) or selection.alone(one) for one in ordered)))[: request.limit]


def _newer_first(
    db: Connection, ranked: list[Match], spare: list[Match], changes: list[Change], request: Request, as_close: float
) -> list[Match]:
    """Move each match ahead of those that it outdates. A spare one is kept only if it is moved."""
    query = request.query
    if query.period:
        return ranked  # It asks about then, not now.
    asked = stems(query.text)
    ordered: list[Match] = []
    for found in ranked + spare:
        made = [change for change in changes if change.by is found.drawer]
        led = (
            n
            for n, other in enumerate(ordered[: request.limit])
            if _leads(found, other, query, asked, as_close)
            or (found.is_exact >= other.is_exact and any(change.overtakes(other) for change in made))
        )
        place = next(led, len(ordered))
        # Being newer does not win back the place that being stale has cost.
        if place < len(ordered) and request.code.reason(db, found.drawer):
            behind = (n + 1 for n, other in enumerate(ordered) if not request.code.reason(db, other.drawer))
            place = max([place, *behind])
        if place < len(ordered) or found in ranked:
            ordered.insert(place, found)
    return ordered


def _is_statement(drawer: DrawerRow) -> bool:
    return not (drawer.is_hearsay and len(drawer.text) > _STATEMENT)


def _leads(newer: Match, older: Match, query: Query, asked: set[str], as_close: float) -> bool:
    are_statements = _is_statement(newer.drawer) and _is_statement(older.drawer)
    pair = revisions.comparable(newer.drawer, older.drawer) if are_statements else None
    if pair is None or (older.is_exact and not newer.is_exact and not _names_a_choice(pair[1], query)):
        return False
    if query.names(older.drawer.added_by) and not query.names(newer.drawer.added_by):
        return False
    if choices.revises(*pair):
        return True
    # A mere resemblance counts only if the newer answers the query as well, and is as well trusted.
    is_close = newer.cosine is None or older.cosine is None or newer.cosine >= older.cosine - as_close
    covers = asked & pair[1].words <= pair[0].words
    trusted = newer.drawer.confidence >= older.drawer.confidence
    return choices.resembles(*pair) and is_close and covers and trusted


def _names_a_choice(older: choices.Statement, query: Query) -> bool:
    """Tell whether the query is about a choice, as "PostgreSQL" is, and not a look-up of a name such as "db-01"."""
    return older.kind == "choice" and len(older.chosen) == 1 and all(name.is_word for name in query.identifiers)


def _hits(
    db: Connection, groups: list[Group], ranked: list[Match], changes: list[Change], request: Request
) -> Iterator[Hit]:
    statements = [found.drawer for found in ranked if _is_statement(found.drawer)]
    taken = {found.drawer.n for group in groups for found in group.matches}
    for group in groups:
        found, place = group.matches[0], group.place
        drawer = summaries.rendered(db, found.drawer)
        span = Span(0, len(drawer.text)) if drawer.kind == "summary" else found.span
        shown = surroundings.of_written(drawer, span)
        if place and drawer.kind in SPEECH and shown.text == drawer.text:
            chosen = [one.drawer for one in group.matches]
            shown = surroundings.of_speech(db, chosen, request.scope, taken, group is groups[0])
        taken |= {one.n for one in shown.joined}
        hit = _hit(db, replace(found, drawer=drawer, span=span), shown, _later(found, statements, changes), request)
        yield replace(hit, session=place.session_id) if place else hit


def _later(found: Match, statements: list[DrawerRow], changes: list[Change]) -> str | None:
    """Say which of the other passages that were found seems to have replaced this one."""
    if newer := revisions.reviser(found.drawer, statements) if _is_statement(found.drawer) else None:
        return f"may be outdated by {newer.id} ({times.local_day(newer.recorded_at)})"
    return next((str(change) for change in changes if change.overtakes(found)), None)


def _hit(db: Connection, found: Match, shown: surroundings.Shown, later: str | None, request: Request) -> Hit:
    drawer, span = found.drawer, found.span
    whole = span.of(drawer.text).strip() == drawer.text.strip()
    return Hit(
        id=drawer.id,
        text=shown.text,
        wing=drawer.wing_name,
        room=drawer.room_name,
        date=times.day(drawer.recorded_at),
        similarity=None if found.cosine is None else round(min(found.cosine, 1.0), 3),
        source=None if drawer.kind in ("conversation", "extracted") else drawer.source_file,
        origin="both" if shown.is_dialogue else spoken_by(drawer),
        trust_status=drawer.trust_status,
        confidence=None if drawer.confidence == FIRST_CONFIDENCE else drawer.confidence,
        warning=warning(db, drawer, request.query.asked_at),
        conflict=conflicts.remark(db, drawer) or _superseded(db, drawer) or later,
        stale=next(filter(None, (request.code.reason(db, one) for one in (drawer, *shown.joined))), None),
        more=None if whole else f"from offset {span.start} of {len(drawer.text)}; see get_drawer",
        form=next((one.form for one in (drawer, *shown.joined) if one.form), None),
        question=shown.question,
        answer=shown.answer,
    )


def _superseded(db: Connection, drawer: DrawerRow) -> str | None:
    beaten = db.execute(
        "SELECT d.id FROM events e JOIN drawers d ON d.id = e.target"
        " WHERE e.other = ?1 AND e.kind = 'supersede' AND d.superseded_by = ?1 ORDER BY e.clock DESC",
        [drawer.id],
    ).fetchone()
    return f"replaces {beaten[0]}" if beaten else None
