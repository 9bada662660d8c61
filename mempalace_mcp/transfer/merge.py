"""Merges records into the palace. The outcome depends neither on their order nor on how often they come."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from mempalace_mcp.erase import traces
from mempalace_mcp.graph import fact_rows, facts
from mempalace_mcp.ingest import joining, retirement
from mempalace_mcp.memory import filing, summaries, trust
from mempalace_mcp.store import actions, drawers, events, occurrences, recalls, rules, tombstones, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.occurrences import Occurrence
from mempalace_mcp.store.scope import MEMORY_KINDS
from mempalace_mcp.transfer import records, work
from mempalace_mcp.transfer.counts import Counts
from mempalace_mcp.transfer.records import Problem, Record

# Per transaction, so that agents can go on saving.
_BATCH_RECORDS, _BATCH_CHARACTERS = 200, 400_000
_PROBLEMS_KEPT = 50


@dataclass
class Merger:
    """Takes records in. `synced` ones are taken as they are, and `clocks` then corrects dates in the future."""

    store: Store
    actor: Actor
    synced: bool = False
    # They are made from another program's palace, which knows nothing of our runs.
    converted: bool = False
    run: str | None = None
    dry_run: bool = False
    # How to begin a transaction, if not by the store's own way.
    write: Callable[[], AbstractContextManager[Connection]] | None = None
    problems: list[str] = field(default_factory=list)
    # By name in Counts, and `known`, `purged`, `cut`, `refused` and `future`.
    tally: Counter[str] = field(default_factory=Counter)
    by_wing: Counter[str] = field(default_factory=Counter)
    _announced: dict[str, records.Wing] = field(default_factory=dict)

    @property
    def counts(self) -> Counts:
        return Counts.of(self.tally)

    def take(self, stream: Iterable[Record | Problem]) -> None:
        for batch in _batches(stream):
            with self.store.read() as db:
                bodies = [self._prepare(db, record) for record in batch]
            with self.store.read() if self.dry_run else (self.write or self.store.write)() as db:
                for record, body in zip(batch, bodies, strict=True):
                    if outcome := self._merge(db, record, body):
                        self.tally[outcome] += 1
                if self.counts and not (self.synced or self.dry_run):
                    events.tick(db)  # Their own clocks may be old, and a sync is due only when the clock has moved.
            self.store.make_way()

    def refuse(self, message: str) -> None:
        self.tally["refused"] += 1
        if len(self.problems) < _PROBLEMS_KEPT:
            self.problems.append(message)

    def _prepare(self, db: Connection, record: Record | Problem) -> filing.Body | None:
        """Do the slow part outside the write lock, and only for text that is not here yet."""
        if isinstance(record, records.Action):
            record.at = record.at if self.synced else min(record.at, self.actor.at)
            actions.judge_ahead([] if work.clock_if_news(db, record, self.synced) is None else [record.stored])
        if not isinstance(record, records.Drawer) or self.dry_run or drawers.find(db, record.id):
            return None
        return filing.Body.of(record.text, _is_memory(record))

    def _merge(self, db: Connection, record: Record | Problem, body: filing.Body | None) -> str | None:
        match record:
            case Problem():
                self.refuse(record.message)
            case records.Wing():
                self._announced[record.key] = record
            case records.Drawer() | records.Fact() | records.Rule() | records.Action() | records.Message() if (
                record.wing not in self._announced
            ):
                name = record.key if isinstance(record, records.Action | records.Message) else record.id
                self.refuse(f"{name}: no earlier line introduces its wing, {record.wing!r}. Put that line back.")
            case records.Drawer() | records.Fact() | records.Rule() if tombstones.holds(db, record.id):
                return "purged"
            case records.Drawer():
                return self._drawer(db, record, body)
            case records.Fact():
                return self._fact(db, record)
            case records.Rule():
                return self._rule(db, record)
            case records.Event() if record.kind in rules.EVENTS and not self.synced:
                return self._imported_change(db, record)
            case records.Event():
                return self._event(db, record)
            case records.Action():
                return self._action(db, record)
            case records.Message():
                return self._message(db, record)
            case records.Summary() if not self.dry_run:
                members = [found.n for member in record.members if (found := drawers.find(db, member))]
                summaries.adopt(db, record.drawer, members)
        return None

    def _wing(self, db: Connection, key: str) -> wings.Wing:
        announced = self._announced[key]
        return wings.adopt(db, key, announced.name, announced.identities, announced.other_keys)

    def _drawer(self, db: Connection, record: records.Drawer, body: filing.Body | None) -> str:
        known = drawers.find(db, record.id)
        if not known and self._has_purged_twin(db, record):
            if not self.dry_run:
                scope = tombstones.WITH_ITS_WING if tombstones.went_with_a_wing(db, record.text) else None
                traces.purge(db, self.actor, record.id, record.text, scope)
            return "purged"
        said = [one.stored() for one in record.occurrences]
        if not self.synced:
            said = [replace(one, recorded_at=min(one.recorded_at, self.actor.at)) for one in said]
        news = self._news(db, known, said) if known else said
        if self.synced and any(one.recorded_at[:10] > self.actor.at[:10] for one in news):
            self.tally["future"] += 1
        if not known:
            self.by_wing[self._announced[record.wing].name] += 1
        outcome = "drawers" if not known else "repeats" if news else "known"
        if self.dry_run or not news:
            return outcome
        wing = self._wing(db, record.wing)
        if known:  # Stored text is never overwritten, and never moved.
            wing, body = wings.by_id(db, known.wing), filing.Body.of(known.text, _is_memory(record))
            if self._was_undone(db, known) and not all(one.undone for one in news):
                trust.record(db, self.actor, "reinstate", known.id)
        events.witness(db, max(one.clock for one in news))
        body = body or filing.Body.of(record.text, _is_memory(record))
        placed = filing.place(db, record.id, wing, body, news, self.run, bulk=True)
        if record.recalls:
            drawers.change(db, placed.n, recalls=max(placed.recalls, record.recalls))
            for session in record.recalled_in:
                recalls.note_session(db, [placed.id], session)
        return outcome

    def _action(self, db: Connection, record: records.Action) -> str:
        if tombstones.steps_among(db, [record.key]):
            return "purged"
        if (clock := work.clock_if_news(db, record, self.synced)) is None:
            return "known"
        if not self.dry_run:
            work.adopt(db, record.model_copy(update={"clock": clock}), self._wing(db, record.wing), self.run)
        return "actions"

    def _message(self, db: Connection, record: records.Message) -> str:
        if tombstones.steps_among(db, [record.key]):
            return "purged"
        if (clock := work.message_clock(db, record, self.synced)) is None:
            return "known"
        if not self.dry_run:
            at = record.at if self.synced else min(record.at, self.actor.at)
            arrived = record.model_copy(update={"clock": clock, "at": at})
            self.tally["cut"] += work.adopt_message(db, arrived.stored(self._wing(db, record.wing).id, self.run))
        return "messages"

    def _has_purged_twin(self, db: Connection, record: records.Drawer) -> bool:
        if not (
            tombstones.holds(db, tombstones.text_mark(record.text)) or tombstones.went_with_a_wing(db, record.text)
        ):
            return False
        theirs = self._announced[record.wing]
        ours = wings.counterpart(db, theirs.key, theirs.name, theirs.identities)
        # The purge may have dropped our wing, whose key was then most likely its name or an identity.
        keys = [theirs.key, *theirs.other_keys, *theirs.identities, wings.key_for(theirs.name)]
        keys += wings.keys(db, ours) if ours else []
        twins = filing.twins(record.id, record.text, record.occurrences[0].room, keys)
        return any(tombstones.holds(db, twin) for twin in twins)

    def _news(self, db: Connection, known: drawers.DrawerRow, said: list[Occurrence]) -> list[Occurrence]:
        """Pick the occurrences to take. Of two versions the later clock wins, and on a tie the published one."""
        own, undone = {one.source_key: one for one in occurrences.of(db, known.n)}, self._undone_keys(db, known)
        news = []
        for one in said:
            rival = own.get(one.source_key)
            if rival and None in (one.novelty, rival.novelty):  # One side has not worked it out yet.
                rival = replace(rival, novelty=one.novelty)
            if not rival or one.clock > rival.clock or (self.synced and one.clock == rival.clock and one != rival):
                news.append(one)
            elif one.source_key in undone and not one.undone:
                # A later clock than the undo's has the other machines take it too.
                news.append(replace(rival, undone=False, clock=rival.clock + 1))
        return news

    def _undone_keys(self, db: Connection, known: drawers.DrawerRow) -> set[str]:
        """Return the occurrences of an undone import, which can be done again. An undone mine stays undone."""
        if self.synced:
            return set()
        is_all = self.converted and self._was_undone(db, known)
        imported = "run IN (SELECT id FROM runs WHERE mode = 'import')"
        keys = (
            f"SELECT source_key FROM occurrences WHERE drawer = ? AND NOT outdated AND (? OR (undone AND {imported}))"
        )
        return {row[0] for row in db.execute(keys, [known.n, is_all])}

    def _was_undone(self, db: Connection, known: drawers.DrawerRow) -> bool:
        """Say whether its run was undone, rather than its file changed, which no import takes back."""
        if self.synced or not retirement.is_retired(db, known.n):
            return False
        if self.converted and not any(one.origin == "file" for one in occurrences.of(db, known.n)):
            return True
        retired_by = [event.value for event in events.about(db, known.id) if event.kind == "retire"][-1]
        return db.execute("SELECT 1 FROM runs WHERE id = ? AND undone", [retired_by]).fetchone() is not None

    def _fact(self, db: Connection, record: records.Fact) -> str:
        known = db.execute("SELECT * FROM facts WHERE id = ?", [record.id]).fetchone()
        if self.dry_run or (known and not self.synced):
            return "known" if known else "facts"
        triple = facts.Triple(record.subject, record.predicate, record.object)
        if known:  # Two machines stated it. The spelling that was published stands.
            published = record.model_dump(include={"subject", "object", "source_closet", "recorded_at"})
            fact_rows.change(db, record.id, **published)
            return "known"
        facts.create(db, record.id, self._wing(db, record.wing), triple, record.source_closet, record.recorded_at)
        facts.refresh(db, record.id)
        return "facts"

    def _rule(self, db: Connection, record: records.Rule) -> str:
        if rules.find(db, record.id):
            return "known"
        if tombstones.steps_among(db, [record.source or ""]):
            return "purged"
        if not self.dry_run:
            rules.add(db, record.stored(self._wing(db, record.wing).id))
        return "rules"

    def _imported_change(self, db: Connection, record: records.Event) -> str:
        """Take an event of a rule from a file, which can neither put the rule in force nor end one that is."""
        if _has_event(db, record) or ((known := rules.find(db, record.target)) and known.state == rules.ACTIVE):
            return "known"
        return self._event(
            db, record.model_copy(update={"kind": rules.OFFER}) if record.kind == rules.ACCEPT else record
        )

    def _join(self, db: Connection, record: records.Event) -> None:
        """Carry out a merge of wings. The one that stays may be new here."""
        if record.target in self._announced:
            self._wing(db, record.target)
        joining.apply(db, record.target, record.other or "")

    def _event(self, db: Connection, record: records.Event) -> str:
        if _has_event(db, record):
            return "known"
        if tombstones.holds(db, tombstones.event_mark(record.replica, record.seq, record.at)):
            return "purged"
        if not self.dry_run:
            about_purged = tombstones.holds(db, record.target) or tombstones.holds(db, record.other)
            event = events.Event(**record.model_dump(exclude={"type", "replica", "seq", "clock"}))
            event = replace(event, note=None) if about_purged else event
            events.adopt(db, event, record.replica, record.seq, record.clock)
            if record.kind == "purge":
                traces.erase(db, self.actor, record.target, record.value, record.other, record.at)
            elif record.kind == joining.EVENT:
                self._join(db, record)
            elif record.kind in rules.EVENTS:
                rules.refresh(db, record.target)
            elif record.kind in facts.PERIOD_EVENTS:
                facts.refresh(db, record.target)
            else:
                for named in filter(None, (record.target, record.other)):
                    trust.refresh(db, named)
            if record.kind == "reinstate":
                retirement.forget_gone(db, record.target)
        return "purges" if record.kind == "purge" else "events"


def _has_event(db: Connection, record: records.Event) -> bool:
    same = "replica = :replica AND seq = :seq AND at = :at AND kind = :kind AND target = :target"
    return db.execute(f"SELECT 1 FROM events WHERE {same}", vars(record)).fetchone() is not None


def _is_memory(record: records.Drawer) -> bool:
    return any(one.kind in MEMORY_KINDS for one in record.occurrences)


def _batches(stream: Iterable[Record | Problem]) -> Iterator[list[Record | Problem]]:
    batch: list[Record | Problem] = []
    characters = 0
    for record in stream:
        batch.append(record)
        characters += len(record.text) if isinstance(record, records.Drawer | records.Action | records.Message) else 0
        if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
