"""The library's front door. Tools and commands parse, call one method here, and format."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Self

from mempalace_mcp import home, models
from mempalace_mcp.config import SettingsFile
from mempalace_mcp.errors import InvalidInput
from mempalace_mcp.memory import briefing, duplicates, filing, recall, trust, viewing
from mempalace_mcp.search import finder
from mempalace_mcp.search import query as queries
from mempalace_mcp.sources import backfill
from mempalace_mcp.store import drawers, embeddings, jobs, projects, sessions, spool, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.events import Act
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.text import checks, times
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.worker.delegate import Delegate

When = datetime | str | None


class Palace:
    """One palace folder. Any number of threads and processes may use it at once.

    `project` is the folder whose wing is preferred, by default the working directory.
    `clock` gives the present, for tests and simulations. `agent` marks the caller as an agent, not a person.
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
        self.store = Store(self.path)
        self.worker = Delegate(self.store, self.settings)
        self._folder = os.path.abspath(project or ".")
        self._clock = clock
        self._agent = agent
        self.settings()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()
        self.store.close()

    @cached_property
    def project(self) -> projects.Project:
        return projects.identify(self._folder)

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
    ) -> models.Filed:
        """File a note, by default in the current project's wing. It is on disk when this returns."""
        self.settings()
        present = self._now()
        prepared = filing.prepare(
            filing.Draft(
                text=content,
                wing=self.project if wing is None else wing,
                room=room,
                kind="note",
                origin="tool" if self._agent else "human",
                recorded_at=times.from_caller("recorded_at", recorded_at, present),
                added_by=added_by,
                source_file=source_file,
                session=session_id,
            )
        )
        act, here = Act(prepared.draft.added_by, times.stamp(present)), self.project
        home.create(self.path)
        with self.store.write() as db:
            replaced = drawers.require(db, supersedes, "supersedes") if supersedes else None
            linked = [drawers.require(db, other, "related_to") for other in related_to]
            [outcome] = filing.file_all(db, [prepared], act, here)
            drawer = outcome.drawer
            if replaced:
                if replaced.id == drawer.id:
                    raise InvalidInput(f"{drawer.id} has this very text, so it cannot supersede itself.")
                trust.record(db, act, "supersede", replaced.id, other=drawer.id)
            for other in linked:
                trust.record(db, act, "relate", drawer.id, other=other.id)
        self.worker.wake()
        return models.Filed(
            success=True,
            drawer_id=drawer.id,
            wing=drawer.wing_name,
            room=drawer.room_name,
            reason=None if outcome.is_new else "already_exists",
            restored=outcome.restored,
            superseded=replaced.id if replaced else None,
            redacted=prepared.redacted,
        )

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
    ) -> models.Recall:
        """Search by meaning and by keyword. `since` is inclusive and `before` is not."""
        parsed = queries.parse(redact(checks.text("query", query, checks.MAX_QUERY)).text)
        checks.whole("limit", limit, 1, checks.MAX_RESULTS)
        if min_similarity is not None:
            checks.number("min_similarity", min_similarity, -1, 1)
        self.worker.await_capture()
        with self.store.read() as db:
            scope = self._scope(db, wing, room, since, before, include_hidden)
            own = wings.of_project(db, self.project)
        findings = finder.find(self.store, self.worker, parsed, scope, limit, own.id if own else None)
        return recall.answer(findings, limit, min_similarity)

    def check_duplicate(self, content: str, threshold: float = 0.9) -> models.Duplicates:
        text = redact(checks.text("content", content)).text
        return duplicates.check(self.store, self.worker, text, checks.number("threshold", threshold, 0, 1))

    def get(self, drawer_id: str, *, depth: int = 1, offset: int = 0, page: int | None = None) -> models.Drawer:
        """A drawer, hidden or not. `depth` is how far to follow links and neighbouring turns."""
        checks.whole("depth", depth, 0, viewing.MAX_DEPTH)
        checks.whole("offset", offset, 0, checks.MAX_TEXT * 8)
        with self.store.read() as db:
            return viewing.view(db, drawers.require(db, drawer_id), depth, offset, page)

    def delete(self, drawer_id: str, *, by: str | None = None) -> models.Changed:
        """Hide a drawer. Its text stays, marked historical."""
        with self.store.write() as db:
            drawer = drawers.require(db, drawer_id)
            if not trust.standing(db, drawer.id).deleted:
                trust.record(db, self._act(by), "delete", drawer.id)
        return models.Changed(True, drawer.id, "historical")

    def taxonomy(self) -> dict[str, dict[str, int]]:
        with self.store.read() as db:
            return wings.taxonomy(db)

    def wings(self) -> dict[str, int]:
        return {wing: sum(rooms.values()) for wing, rooms in self.taxonomy().items()}

    def rooms(self, wing: str | None = None) -> tuple[str, dict[str, int]]:
        """The wing's own spelling (or "all"), and its rooms with their counts."""
        wanted = checks.optional_name("wing", wing)
        with self.store.read() as db:
            tree = wings.taxonomy(db)
            name = wings.require(db, wanted, self.project).name if wanted else None
        return (name, tree.get(name, {})) if name else ("all", _room_counts(tree))

    def status(self) -> models.Status:
        self.settings()
        with self.store.read() as db:
            tree = wings.taxonomy(db)
            stored = Scope().size(db)[1]
            own = wings.of_project(db, self.project)
            problems = self._problems(db)
        counts = {wing: sum(rooms.values()) for wing, rooms in tree.items()}
        if spool.waiting(self.path) and self.store.writable and not self.store.is_free():
            problems.append("Another process has the database locked. Captures wait until it lets go.")
        if pending := self.worker.pending():
            self.worker.wake()
        return models.Status(
            total_drawers=sum(counts.values()),
            wings=counts,
            rooms=_room_counts(tree),
            palace_path=self.path,
            current_wing=own.name if own else self.project.name,
            pending=pending,
            problems=(*problems, *self.worker.problems()),
            hidden_drawers=stored - sum(counts.values()),
        )

    def mine_conversations(
        self,
        path: str | os.PathLike[str],
        *,
        wing: str | None = None,
        dry_run: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> models.Mined:
        """File a transcript or a tree of them, each under its own project unless `wing` is given."""
        root, wing = Path(path).expanduser().absolute(), checks.optional_name("wing", wing)

        def advance(done: int, total: int) -> None:
            if not dry_run:
                self.worker.wake()
            progress(done, total)

        return backfill.mine(self.store, self.settings(), root, wing, self.project, dry_run, advance)

    def briefing(self, wing: str | None = None) -> str:
        """What an agent is told at the start of a session; empty if there is nothing to tell."""
        wing = checks.optional_name("wing", wing)
        self.worker.await_capture()
        with self.store.read() as db:
            found = wings.require(db, wing, self.project) if wing else wings.of_project(db, self.project)
            return briefing.compose(db, found, self._now()) if found else ""

    def session_for(self, client: str | None, revealed: str | None) -> str | None:
        """The session that a client's call belongs to, from what it revealed and what its hooks reported."""
        with self.store.read() as db:
            known = sessions.find(db, revealed) if revealed else None
            # Claude Code goes on revealing the old session after /clear.
            if revealed and not (known and known.ended == "clear"):
                return revealed
            own = wings.of_project(db, self.project)
            recent = sessions.latest(db, own.id, 10) if own and client else []
        since = times.stamp(self._now() - timedelta(hours=12))
        return next((s.key for s in recent if s.client == client and not s.ended and s.active_at > since), None)

    def wait_until_indexed(self, progress: Callable[[int], None] | None = None) -> None:
        """Return when everything saved or spooled is searchable by meaning. Raises ModelUnavailable."""
        self.worker.drain(progress)

    def _problems(self, db: Connection) -> list[str]:
        found = [spool.last_failure(self.path)]
        if not self.store.writable:
            found.append(f"The palace at {self.path} is read-only, so nothing is captured. Make it writable.")
        failing = jobs.failing(db)
        for job in failing[:5]:
            state = "was set aside" if job.attempts >= jobs.MAX_ATTEMPTS else "will be tried again"
            found.append(f"A {job.kind} job failed and {state}: {job.error or 'its process kept dying.'}")
        if len(failing) > 5:
            found.append(f"{len(failing) - 5} more jobs are failing.")
        count, example = embeddings.failures(db)
        found.append(f"{count} passages could not be embedded, and match by keyword only: {example}" if count else None)
        return [problem for problem in found if problem]

    def _scope(
        self,
        db: Connection,
        wing: str | None,
        room: str | None,
        since: When,
        before: When,
        include_hidden: bool,
    ) -> Scope:
        start, end = times.optional("since", since), times.optional("before", before)
        if start and end and start >= end:
            raise InvalidInput("since must be earlier than before. For one day, make before the next day.")
        wing, room = checks.optional_name("wing", wing), checks.optional_name("room", room)
        rooms = wings.room_ids(db, wings.require(db, wing, self.project) if wing else None, room)
        return Scope(rooms, times.stamp(start) if start else None, times.stamp(end) if end else None, include_hidden)

    def _now(self) -> datetime:
        return times.parse("clock", self._clock())

    def _act(self, by: str | None) -> Act:
        return Act(checks.optional_name("by", by), times.stamp(self._now()))


def _room_counts(tree: dict[str, dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, tree.values()), Counter[str]()).most_common())
