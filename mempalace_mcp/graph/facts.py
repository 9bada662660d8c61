"""Keeps the knowledge graph: facts of subject, predicate and object, each with the time in which it held."""

import hashlib
from dataclasses import dataclass

from mempalace_mcp import models
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.graph import fact_rows, lookup, periods
from mempalace_mcp.store import events, tombstones, wings
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.wings.reach import Reach
from mempalace_mcp.text import fact_names, validate
from mempalace_mcp.text.secrets import redact_value
from mempalace_mcp.text.validate import folded

DIRECTIONS = ("outgoing", "incoming", "both")
PERIOD_EVENTS = ("fact_begun", "fact_ended")
_MAX_ENTITY = 500
_PAGE_CHARACTERS = 16_000
_IN_SEARCH = 5


@dataclass(frozen=True)
class Triple:
    subject: str
    predicate: str
    object: str

    def __str__(self) -> str:
        return f"{self.subject} → {self.predicate} → {self.object}"

    @staticmethod
    def of(row: Row) -> "Triple":
        return Triple(row["subject"], row["predicate"], row["object"])

    @staticmethod
    def checked(subject: str, predicate: str, value: str) -> "Triple":
        relation = folded(validate.name("predicate", predicate)).replace(" ", "_")
        return Triple(
            validate.name("subject", subject, _MAX_ENTITY),
            relation,
            redact_value(relation, validate.name("object", value, _MAX_ENTITY)),
        )


class Facts:
    """Files facts in the current project's wing and reads those within reach, as `Palace.facts`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def add(
        self,
        subject: str,
        predicate: str,
        object: str,
        *,
        valid_from: str | None = None,
        valid_to: str | None = None,
        source_closet: str | None = None,
        by: str | None = None,
    ) -> models.FactAdded:
        triple, source = Triple.checked(subject, predicate, object), validate.remark("source_closet", source_closet)
        start, end = periods.normalise("valid_from", valid_from), periods.normalise("valid_to", valid_to)
        if start and end and periods.is_before(end, start):
            raise InvalidInput(f"valid_to ({end}) is before valid_from ({start}). Swap or correct them.")
        with self._context.write() as db:
            wing = wings.ensure(db, self._context.project)
            alike = lookup.on_predicate(db, triple.subject, triple.predicate, self._context.reach(db).sql)
            value = fact_names.entity(triple.object)
            same = [row for row in alike if row["object_folded"] == value and row["wing"] == wing.id]
            fact_id, is_new = self._file(db, wing, triple, same, (start, end), source, self._context.actor(by))
            others = [row for row in lookup.distinct(alike) if row["object_folded"] != value and not end]
            still_open = self._public(db, [row for row in others if lookup.is_open(db, row, self._today())])
        note = "These are still open. If the new fact replaces one, end it with kg_invalidate." if still_open else None
        reason = None if is_new else "already_exists"
        return models.FactAdded(True, fact_id, str(triple), reason, still_open[-_IN_SEARCH:], note)

    def invalidate(
        self, subject: str, predicate: str, object: str, *, ended: str | None = None, by: str | None = None
    ) -> models.FactEnded:
        triple, given = Triple.checked(subject, predicate, object), periods.normalise("ended", ended)
        today = self._today()
        # If the given end is this month or year, use today, or the fact would stay current until that is over.
        end = today if today.startswith(given or "") else given or today
        with self._context.write() as db:
            within = self._context.reach(db).sql
            alike = lookup.on_predicate(db, triple.subject, triple.predicate, within)
            same = [row for row in alike if row["object_folded"] == fact_names.entity(triple.object)]
            own = self._context.own_wing(db)
            same = [row for row in same if own and row["wing"] == own.id] or same
            if not same:
                raise NotFound(f"The fact {triple} was never stored in this project. {_advice(db, triple, within)}")
            still_open, last = [row for row in same if lookup.is_open(db, row, today)], same[-1]["valid_to"]
            if not still_open and (given in (None, last) or (end != given and last.startswith(given))):
                return models.FactEnded(True, str(triple), last, "It had already ended.")
            for row in still_open or _copies(same[-1], same):
                if row["valid_from"] and periods.is_before(end, row["valid_from"]):
                    raise InvalidInput(
                        f"ended ({end}) is before the fact began ({row['valid_from']}). Give a later date."
                    )
                _set_period(db, self._context.actor(by), row["id"], "fact_ended", end)
        return models.FactEnded(True, str(triple), end)

    def query(
        self,
        entity: str,
        *,
        as_of: str | None = None,
        direction: str = "both",
        offset: int = 0,
        paged: bool = False,
        wing: str | None = None,
    ) -> models.FactPage:
        """Return an entity's facts, current then latest first. With `as_of`, those that held within that period."""
        name, period = validate.name("entity", entity, _MAX_ENTITY), periods.normalise("as_of", as_of)
        validate.choice("direction", direction, DIRECTIONS)
        with self._context.store.read() as db:
            within = self._context.reach(db, wing).sql
            known = lookup.about(db, name, within)
            columns = {"outgoing": ["subject_folded"], "incoming": ["object_folded"]}.get(direction)
            rows = [row for row in known if columns is None or row[columns[0]] == fact_names.entity(name)]
            if period:
                rows = [row for row in rows if _held(db, row, period)]
            facts = sorted(self._public(db, rows[::-1]), key=lambda fact: not fact.current)
            return _page(db, within, name, facts, bool(known), offset, paged)

    def timeline(
        self, entity: str | None = None, *, offset: int = 0, paged: bool = False, wing: str | None = None
    ) -> models.FactPage:
        """Return facts, oldest first."""
        name = validate.optional_name("entity", entity, _MAX_ENTITY)
        with self._context.store.read() as db:
            within = self._context.reach(db, wing).sql
            rows = lookup.about(db, name, within) if name else lookup.distinct(lookup.select(db, f"wing IN {within}"))
            return _page(db, within, name or "all", list(self._public(db, rows)), bool(rows) or not name, offset, paged)

    def stats(self) -> models.FactStats:
        with self._context.store.read() as db:
            within = self._context.reach(db).sql
            rows, entities = lookup.distinct(lookup.select(db, f"wing IN {within}")), len(lookup.entities(db, within))
            today = self._today()
            current = sum(lookup.is_current(db, row, today) for row in rows)
            expired = sum(not lookup.is_open(db, row, today) for row in rows)
        predicates = tuple(
            sorted({fact_names.predicate(row["predicate"]): row["predicate"] for row in rows[::-1]}.values())
        )
        return models.FactStats(entities, len(rows), current, expired, predicates, len(rows) - current - expired)

    def matching(self, db: Connection, query: str, reach: Reach) -> tuple[models.Fact, ...]:
        """Return the current facts about an entity that a search names, those that share most of its words first."""
        return self._public(db, lookup.named_in(db, query, reach.sql, self._today())[:_IN_SEARCH])

    def _file(
        self,
        db: Connection,
        wing: wings.Wing,
        triple: Triple,
        same: list[Row],
        period: tuple[str | None, str | None],
        source: str | None,
        actor: events.Actor,
    ) -> tuple[str, bool]:
        start, end = period
        ongoing = [row for row in same if lookup.is_open(db, row, self._today())]
        resumed = bool(same) and not (ongoing or start or end)
        start = self._today() if resumed else start
        exact = [row for row in same if row["id"] == _unpurged_id(db, wing, Triple.of(row), start)]
        known = next(iter(exact + ongoing if start and not end else exact if end else ongoing + exact), None)
        if known is None:
            ids = [_unpurged_id(db, wing, triple, start)]
            create(db, ids[0], wing, triple, source, actor.at)
        else:
            ids = [row["id"] for row in _copies(known, same)]
        # An earlier start corrects the record, unless that would run over an earlier period.
        earlier = start and len(same) == len(ids) and known and periods.is_before(start, known["valid_from"] or "9999")
        reopened = known is not None and resumed
        for fact_id in ids:
            if known is None or earlier or reopened:
                _set_period(db, actor, fact_id, "fact_begun", start)
            if end and (known is None or known["valid_to"] != end):
                _set_period(db, actor, fact_id, "fact_ended", end)
        return known["id"] if known else ids[0], known is None or reopened

    def _public(self, db: Connection, rows: list[Row]) -> tuple[models.Fact, ...]:
        own, today = self._context.own_wing(db) if rows else None, self._today()
        wing_names = {wing: wings.by_id(db, wing).name for wing in {row["wing"] for row in rows}}
        return tuple(
            models.Fact(
                **{column: row[column] for column in ("subject", "predicate", "object", "valid_from", "valid_to")},
                current=lookup.is_current(db, row, today),
                source_closet=row["source_closet"],
                wing=None if own and row["wing"] == own.id else wing_names[row["wing"]],
            )
            for row in rows
        )

    def _today(self) -> str:
        return periods.today(self._context.now())


def identify(wing_key: str, triple: Triple, start: str | None) -> str:
    identity = "\0".join([wing_key, *map(folded, vars(triple).values()), start or ""])
    return "t_" + hashlib.sha256(identity.encode()).hexdigest()[:14]


def create(db: Connection, fact_id: str, wing: wings.Wing, triple: Triple, source: str | None, at: str) -> None:
    columns = vars(triple) | _folded_names(triple)
    fact_rows.create(db, id=fact_id, wing=wing.id, source_closet=source, recorded_at=at, **columns)


def refresh(db: Connection, fact_id: str) -> None:
    """Work the period out afresh from all its events."""
    start = end = None
    for event in events.about(db, fact_id):
        if event.kind in PERIOD_EVENTS:
            start, end = (event.value, None) if event.kind == "fact_begun" else (start, event.value)
    fact_rows.change(db, fact_id, valid_from=start, valid_to=end)


def _folded_names(triple: Triple) -> dict[str, str]:
    return {"subject_folded": fact_names.entity(triple.subject), "object_folded": fact_names.entity(triple.object)}


def _unpurged_id(db: Connection, wing: wings.Wing, triple: Triple, start: str | None) -> str:
    fact_id, life = identify(wing.key, triple, start), 0
    while tombstones.holds(db, fact_id):  # A purged id is never used again.
        fact_id = identify(wing.key + "\0" * (life := life + 1), triple, start)
    return fact_id


def _copies(fact: Row, among: list[Row]) -> list[Row]:
    return [row for row in among if lookup.identity(row) == lookup.identity(fact)]


def _set_period(db: Connection, actor: events.Actor, fact_id: str, kind: str, date: str | None) -> None:
    events.append(db, actor, kind, fact_id, value=date)
    refresh(db, fact_id)


def _held(db: Connection, row: Row, period: str) -> bool:
    return periods.overlaps(row["valid_from"], row["valid_to"], period) and not lookup.has_handed_over(db, row, period)


def _advice(db: Connection, triple: Triple, within: str) -> str:
    alike = lookup.on_predicate(db, triple.subject, triple.predicate, within)
    rows = lookup.distinct(alike) or lookup.about(db, triple.subject, within)
    if not rows:
        return str(wings.missing("entity", triple.subject, lookup.entities(db, within)))
    return "Stored: " + "; ".join(str(Triple.of(row)) for row in rows[-5:]) + "."


def _page(
    db: Connection, within: str, entity: str, facts: list[models.Fact], exists: bool, offset: int, paged: bool
) -> models.FactPage:
    end, room = validate.whole("offset", offset, 0, 10**9), _PAGE_CHARACTERS
    if not exists:
        known = lookup.entities(db, within)
        return models.FactPage(
            entity, (), 0, nearest=tuple(wings.nearest(entity, known)), note=str(wings.missing("entity", entity, known))
        )
    while end < len(facts) and (not paged or (room := room - len(repr(facts[end]))) > 0 or end == offset):
        end += 1
    note = f"{len(facts) - end:,} more: call again with offset={end}." if end < len(facts) else None
    return models.FactPage(entity, tuple(facts[offset:end]), len(facts), end if note else None, note=note)
