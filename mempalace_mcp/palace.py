"""Offers the whole library through one class. Tools and commands parse, call one method here, and format."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self

from mempalace_mcp import home, models
from mempalace_mcp.briefing.unasked import Unasked
from mempalace_mcp.commits import answers as commit_answers
from mempalace_mcp.commits import reading as commit_reading
from mempalace_mcp.commits.answers import Asked
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.context import Context, Visitor, VisitorContext
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.graph.facts import Facts
from mempalace_mcp.graph.rooms import Graph
from mempalace_mcp.ingest.backfill import state as backfill_state
from mempalace_mcp.memory import curation, duplicates, filing, notes, review, summaries, trust, views
from mempalace_mcp.memory.diary import Diaries
from mempalace_mcp.metrics import recurring
from mempalace_mcp.metrics.results import Stats
from mempalace_mcp.recall import log as recall_log
from mempalace_mcp.recall import working_set as working_sets
from mempalace_mcp.recall.listings import Browsing
from mempalace_mcp.recall.reply import Reply
from mempalace_mcp.rules.api import Rules
from mempalace_mcp.rules.evidence import Source
from mempalace_mcp.search.findings import Findings, Search
from mempalace_mcp.search.query import Query
from mempalace_mcp.search.query import parse as parse_query
from mempalace_mcp.staleness.api import Staleness
from mempalace_mcp.store import drawers, wings
from mempalace_mcp.store.database import Store
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.store.wings import gate
from mempalace_mcp.store.wings.reach import ALL
from mempalace_mcp.sync.api import Sync
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.work import questions
from mempalace_mcp.work.api import Work
from mempalace_mcp.worker import health
from mempalace_mcp.worker.handle import WorkerHandle

if TYPE_CHECKING:
    from mempalace_mcp.ingest.api import Mining
    from mempalace_mcp.instructions.api import Instructions
    from mempalace_mcp.metrics.api import Metrics
    from mempalace_mcp.transfer.api import Transfer
    from mempalace_mcp.upkeep.api import Upkeep

When = datetime | str | None


class Palace:
    """Opens one palace folder. Any number of threads and processes may use it at once.

    `project` is the folder whose wing is read and written, by default the working directory.
    `clock` gives the present, for tests and simulations. `agent` marks the caller as an agent, not a person.
    Trust, facts, the room graph and diaries are under `trust`, `facts`, `graph` and `diary`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        project: str | os.PathLike[str] | None = None,
        clock: times.Clock = times.now,
        agent: bool = False,
    ) -> None:
        self.path = home.locate(path)
        home.create(self.path)
        self.settings = SettingsFile(self.path)
        self.settings()
        self.store = Store(self.path)
        self.worker = WorkerHandle(self.store, self.settings)
        folder, origin = os.path.abspath(home.from_here(project or ".")), "tool" if agent else "human"
        # What its searches are logged as, if they are.
        self._source: str | None = recall_log.SEARCH if agent else recall_log.LIBRARY
        self._stand_at(Context(self.store, self.settings, folder, clock, origin, self.worker.wake))

    def _stand_at(self, context: Context) -> None:
        self._context = context
        self.trust = review.Review(context)
        self.facts = Facts(context)
        self.graph = Graph(context)
        self.diary = Diaries(context)
        self.browse = Browsing(context)
        self.staleness = Staleness(context)
        self.sync = Sync(context)
        self.work = Work(
            context, self._find, self.worker.await_capture, self.worker.capture_missed, self._keeps_actions
        )
        self.unasked = Unasked(context, self.staleness.checker, self.work._catch_up)
        self.rules = Rules(context, self.worker, self.work._catch_up, self._live)
        for part in ("instructions", "metrics", "mining", "transfer", "upkeep"):
            vars(self).pop(part, None)

    # These load on first use. A server needs none of them, and they would slow its start.
    @cached_property
    def instructions(self) -> "Instructions":
        from mempalace_mcp.instructions.api import Instructions

        return Instructions(self._context, self.worker, self.worker.await_capture)

    @cached_property
    def metrics(self) -> "Metrics":
        from mempalace_mcp.metrics.api import Metrics

        return Metrics(self._context, self.staleness, self.worker.await_capture)

    @cached_property
    def mining(self) -> "Mining":
        from mempalace_mcp.ingest.api import Mining

        return Mining(self._context, self.worker.finish_upgrade)

    @cached_property
    def transfer(self) -> "Transfer":
        from mempalace_mcp.transfer.api import Transfer

        return Transfer(self._context)

    @cached_property
    def upkeep(self) -> "Upkeep":
        from mempalace_mcp.upkeep.api import Upkeep

        return Upkeep(self._context)

    def _live(self, client: str | None) -> tuple[list[Source], list[Source]]:
        from mempalace_mcp.ingest.backfill import live

        return live.sources(self.store, self.settings(), self._context.project, client)

    def _keeps_actions(self) -> bool:
        return gate.keeps_actions(self.store, self.settings(), self._context.project)

    def seen_by(self, visitor: Visitor) -> Self:
        """Return this palace as a remote caller uses it. It shares our connections, so it is not closed."""
        view = copy.copy(self)
        view._source = None if visitor.read_only else recall_log.REMOTE
        view._stand_at(VisitorContext(self._context, visitor))
        return view

    def as_listed(self) -> Self:
        """Return this palace as the web page uses it, whose links name wings as they are listed."""
        view = copy.copy(self)
        view._stand_at(replace(self._context, as_listed=True))
        return view

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()
        self.store.close()

    def remember(
        self,
        content: str,
        *,
        wing: str | None = None,
        room: str = "general",
        source_file: str | None = None,
        added_by: str | None = None,
        session_id: str | None = None,
        recorded_at: When = None,
        supersedes: str | None = None,
        related_to: Sequence[str] = (),
        importance: float | None = None,
        emotion: str | None = None,
    ) -> models.Filed:
        """File a note, by default in the current project's wing. It is on disk when this returns."""
        if validate.optional_name("wing", wing) == ALL:
            raise InvalidInput('A note goes in one wing, and "*" means them all. Name the project, or a person.')
        draft = filing.Draft(
            text=content,
            wing=self._context.project if wing is None else wing,
            room=room,
            kind="note",
            origin=self._context.origin,
            recorded_at=times.from_caller("recorded_at", recorded_at, self._context.now()),
            added_by=added_by,
            source_file=source_file,
            session=session_id,
        )
        return notes.save(self._context, draft, supersedes, related_to, importance, emotion)

    def recall(
        self,
        query: str,
        *,
        limit: int = 5,
        wing: str | None = None,
        room: str | None = None,
        min_similarity: float | None = None,
        since: When = None,
        before: When = None,
        include_hidden: bool = False,
        session_id: str | None = None,
        counted: bool = True,
        in_session: str | None = None,
        branch: str | None = None,
        file: str | None = None,
    ) -> models.Recall:
        """Search by meaning and by keyword. `since` is inclusive and `before` is not.

        Unless `counted` is False it is logged, and its hits count as recalled in `session_id` if they are not weak.
        `in_session`, `branch` and `file` keep it to one session, or to those on a branch or that edited a file.
        """
        asked, now = redact(validate.text("query", query, validate.MAX_QUERY)).text, self._context.now()
        parsed = parse_query(asked, now)
        validate.whole("limit", limit, 1, validate.MAX_RESULTS)
        floor = None if min_similarity is None else validate.number("min_similarity", min_similarity, -1, 1)
        session = validate.optional_name("session_id", session_id)
        self._catch_up()
        with self.store.read() as db:
            # A session's id says where to look, as a wing's name does.
            reach = self._context.reach(db, wing or (ALL if in_session else None))
            place, (start, end) = (
                reach.scope(db, validate.optional_name("room", room)),
                times.period(since, before, now),
            )
            chosen = self.work.selected(db, reach, in_session, branch, file)
            scope = replace(place, since=start, before=end, include_hidden=include_hidden, sessions=chosen)
        recent = None
        if questions.asks_for_recent_work(asked) and not (room or in_session):
            recent = self.work.sessions(
                asked, wing=wing, branch=branch, file=file, since=since, before=before, limit=limit
            )
        findings = Findings([]) if recent and recent.sessions else self._find(parsed, scope, limit, floor)
        with self.store.read() as db:
            wanted = Asked(parsed, reach, scope, room, limit, floor, self._context.project.tree)
            reply = Reply(db, wanted, self.staleness.checker(), self.facts, self._context.own_wing(db))
            found = reply.of_sessions(recent) if recent and recent.sessions else reply.of_findings(findings, asked)
        if counted and self._source and self._may_log(asked):
            ids, logged = [hit.id for hit in found.results], recall_log.as_logged(asked)
            listed = [one for hit in found.results for one in summaries.listed(hit.wing, hit.room, hit.text)]
            self._log(recall_log.LoggedRecall(times.stamp(now), self._source, session, ids, listed, found.weak, logged))
        return found

    def _catch_up(self) -> None:
        self.worker.await_capture()
        if commit_reading.refresh(self.store, self.settings(), self._context.project, commit_reading.SEARCHING):
            self.worker.wake()

    def _may_log(self, query: str) -> bool:
        settings, context = self.settings(), self._context
        gate.note_settings(self.store, settings)
        with self.store.read() as db:
            is_on = gate.keeps_queries(db, settings, context.project, context.folder)
        return is_on and not recall_log.is_probe(query, settings.metrics.probes)

    def _log(self, *entries: recall_log.LoggedRecall) -> None:
        recall_log.write_or_spool(self.store, self.settings().metrics.keep_recalls, *entries)

    def _find(self, query: str | Query, scope: Scope, limit: int, floor: float | None = None) -> Findings:
        parsed = parse_query(query, self._context.now()) if isinstance(query, str) else query
        ranking = self.worker.rank(Search(parsed, scope, limit, floor))
        with self.store.read() as db:
            return ranking.load(db, scope)

    def recall_between(self, since: When, before: When, *, wing: str | None = None) -> list[models.Glimpse]:
        """Return all that was recorded in a period, oldest first, with no search. Raw conversation is left out."""
        with self.store.read() as db:
            start, end = times.period(since, before, self._context.now())
            condition, parameters = replace(self._context.reach(db, wing).scope(db), since=start, before=end).where()
            found = drawers.select(db, f"{condition} AND d.kind NOT IN ('conversation', 'summary')", parameters)
        return [views.glimpse(drawer, None) for drawer in sorted(found, key=lambda drawer: drawer.order)]

    def recall_related(self, drawer_id: str, depth: int = 1) -> list[models.Glimpse]:
        """Return the visible drawers within `depth` links, nearest first."""
        validate.whole("depth", depth, 0, views.MAX_DEPTH)
        with self.store.read() as db:
            return list(views.related(db, drawers.require(db, drawer_id), depth, self._context.reach(db), None))

    def relate(self, drawer_id: str, other_id: str, *, by: str | None = None) -> None:
        """Link two drawers, both ways."""
        with self._context.write() as db:
            one, other = drawers.require(db, drawer_id), drawers.require(db, other_id, "other_id")
            review.relate(db, self._context.actor(by), one, other)

    def check_duplicate(self, content: str, threshold: float = 0.9) -> models.Duplicates:
        text = redact(validate.text("content", content)).text
        with self.store.read() as db:
            scope = self._context.reach(db).scope(db)
        return duplicates.check(self.store, self.worker, scope, text, validate.number("threshold", threshold, 0, 1))

    def get(self, drawer_id: str, *, depth: int = 1, offset: int = 0, page: int | None = None) -> models.Drawer:
        """Return a drawer, hidden or not. `depth` is how far to follow links and neighbouring turns."""
        validate.whole("depth", depth, 0, views.MAX_DEPTH)
        validate.whole("offset", offset, 0, validate.MAX_TEXT * 8)
        with self.store.read() as db:
            if commit := commit_answers.view(db, validate.name("drawer_id", drawer_id)):
                return commit
            drawer, reach = drawers.require(db, drawer_id), self._context.reach(db)
            return views.view(db, drawer, depth, offset, page, self._context.now(), self.staleness.checker(), reach)

    def delete(self, drawer_id: str, *, by: str | None = None) -> models.Changed:
        """Hide a drawer. Its text stays, marked historical."""
        with self._context.write() as db:
            drawer = drawers.require(db, drawer_id)
            if not trust.standing(db, drawer.id).deleted:
                trust.record(db, self._context.actor(by), "delete", drawer.id)
        return models.Changed(True, drawer.id, "historical")

    def rate(
        self, drawer_id: str, *, importance: float | None = None, emotion: str | None = None, by: str | None = None
    ) -> models.Drawer:
        """State a drawer's importance, in days from 1 to 500, or its emotion."""
        if importance is None and emotion is None:
            raise InvalidInput("There is nothing to set. Give an importance, an emotion or both.")
        with self._context.write() as db:
            curation.rate(db, self._context.actor(by), drawers.require(db, drawer_id), importance, emotion)
        return self.get(drawer_id)

    def consolidate(
        self, wing: str | None = None, room: str | None = None, *, dry_run: bool = False
    ) -> models.Consolidated:
        """Roll each room's new memories into its summary, and promote those recalled in several sessions."""
        self._log()
        return curation.consolidate(self._context, wing, room, dry_run)

    def archive(
        self,
        older_than_days: float,
        max_importance: float,
        *,
        wing: str | None = None,
        room: str | None = None,
        dry_run: bool = False,
    ) -> models.Archived:
        """Hide what is that old, that unimportant, and was never recalled. `trust.restore` undoes it."""
        self._log()
        return curation.archive(self._context, older_than_days, max_importance, wing, room, dry_run)

    def working_set(
        self,
        session_id: str | None = None,
        *,
        wing: str | None = None,
        caller_session: str | None = None,
        offset: int = 0,
        paged: bool = False,
    ) -> models.WorkingSet:
        """Return what one session recorded: the one named, else the caller's, else the project's latest."""
        self.worker.await_capture()
        return working_sets.working_set(self._context, session_id, wing, caller_session, offset, paged)

    def session_for(self, client: str | None, revealed: str | None) -> str | None:
        return working_sets.session_for(self._context, client, revealed)

    def briefing(self, wing: str | None = None) -> str:
        """Return what an agent is told at the start of a session, which is empty if there is nothing to tell."""
        parts = self.unasked._briefing(wing).text, self.rules._standing(wing).text()
        return "\n".join(filter(None, reversed(parts)))

    def wait_until_indexed(self, progress: Callable[[int], None] | None = None) -> None:
        """Return when everything saved or spooled is searchable by meaning. Raises ModelUnavailable."""
        self.worker.drain(progress)

    def taxonomy(self, wing: str | None = None) -> dict[str, dict[str, int]]:
        with self.store.read() as db:
            reach = self._context.reach(db, wing)
            return {name: rooms for name, rooms in wings.taxonomy(db).items() if reach.lists(name)}

    def wings(self) -> dict[str, int]:
        return _wing_counts(self.taxonomy(ALL))

    def rooms(self, wing: str | None = None) -> tuple[str, dict[str, int]]:
        """Return the wing's own spelling (or "all"), and its rooms with their counts."""
        with self.store.read() as db:
            only = self._context.reach(db, wing).named
        return only.name if only else "all", _room_counts(self.taxonomy(wing))

    def status(self) -> models.Status:
        gate.note_settings(self.store, self.settings())
        with self.store.read() as db:
            tree, stored, own = wings.taxonomy(db), Scope().size(db)[1], self._context.own_wing(db)
            backfill = backfill_state.progress(db)
        total, problems = (
            sum(_wing_counts(tree).values()),
            health.problems(self.store, self._context.project) + self.worker.problems(),
        )
        if pending := self.worker.pending():
            self.worker.wake()
        behind, missed = health.missed(self.store, self.settings())
        return models.Status(
            total_drawers=total,
            wings=_wing_counts(tree),
            rooms=self.rooms()[1],
            palace_path=self.path,
            current_wing=own.name if own else self._context.project.wing_name,
            pending=pending,
            problems=(*problems, *missed.values()),
            hidden_drawers=stored - total,
            backfill=backfill,
            behind=behind,
        )

    def stats(self, since: datetime | str = "7d", *, weeks: int | None = None) -> Stats:
        """Return the scorecard as the last scans left it, with what is kept and the errors that recur."""
        self._log()
        scorecard = self.metrics.scorecard(since, weeks=weeks)
        with self.store.read() as db:
            kept = curation.stats(db, self._context.now())
            errors = recurring.errors(db, self._context.reach(db).wings, scorecard.since)
        in_force = tuple(one for one in self.rules.listed() if one.counts)
        return Stats(**vars(scorecard), **vars(kept), recurring_errors=errors, rules=in_force)


def _wing_counts(tree: dict[str, dict[str, int]]) -> dict[str, int]:
    return {wing: sum(rooms.values()) for wing, rooms in tree.items()}


def _room_counts(tree: dict[str, dict[str, int]]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for rooms in tree.values():
        counts.update(rooms)
    return dict(counts.most_common())
