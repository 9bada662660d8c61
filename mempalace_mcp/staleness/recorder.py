"""Does the jobs that record what memories cite. Jobs that wait together share one reading of the repository."""

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, chain
from typing import cast

from mempalace_mcp import git
from mempalace_mcp.config import Settings
from mempalace_mcp.errors import SourceError
from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.trees import Commit, WorkingTree
from mempalace_mcp.progress import Progress
from mempalace_mcp.projects import Project
from mempalace_mcp.staleness import baseline, citations, record, resolver
from mempalace_mcp.staleness.code.index import Codebase
from mempalace_mcp.store import drawers, events, jobs, wings
from mempalace_mcp.store.database import Connection, Store
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.events import Actor
from mempalace_mcp.store.jobs import Job
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text import times

_BATCH = 500
_SINGLE_WALKS = 8


class Recorder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._batch: _Batch | None = None

    def catch_up(self, settings: Settings, drawer_id: str | None = None, progress: Progress | None = None) -> None:
        """Do the waiting jobs now, or one drawer's. One that fails is left to the worker, which reports it."""
        with self._store.read() as db:
            waiting = sorted(jobs.of_kind(db, citations.JOB, drawer_id), key=lambda job: job.id)
        for done, job in enumerate(waiting if self._store.writable else ()):
            if progress:
                progress(done, len(waiting))
            with suppress(SourceError):
                self.run_job(settings, job, waiting)

    def run_job(self, settings: Settings, job: Job, others: Iterable[Job] | None = None) -> None:
        """Do one job. `others` are those that will follow, by default all that wait."""
        with self._store.read() as db:
            if not _is_waiting(db, job):
                return
            if self._batch is None or job.id not in self._batch.said:
                waiting = jobs.of_kind(db, citations.JOB, None) if others is None else others
                later = (one for one in waiting if one.id > job.id)
                self._batch = _Batch(db, [job, *sorted(later, key=lambda one: one.id)[:_BATCH]])
            batch = self._batch
            drawer = drawers.find(db, job.key) if settings.staleness.enabled else None
            if drawer and drawer.kind == "extracted" and not drawer.visible:
                drawer = None  # It was undone or hidden while it waited, so no reply would show what it cites.
            known = citations.latest(db, job.key)
            earlier = citations.load(known[0]) if known else None
            project = drawer and batch.repository(db, drawer, earlier, _request(job))
        try:
            found = batch.survey(job, drawer, project, earlier) if drawer and project else None
        finally:
            del batch.said[job.id]
            self._batch = batch if batch.said else None
        with self._store.write(flush=False) as db:  # If a power cut takes this back, the job is done again.
            # Another process may have done it, or the memory been verified or purged, meanwhile.
            if (
                project
                and found
                and (found.citations or earlier)
                and _is_waiting(db, job)
                and drawers.find(db, job.key)
            ):
                events.append(db, Actor(None, _request(job)["at"]), citations.EVENT, job.key, note=found.dump())
                citations.note_checkout(db, project, times.stamp(times.now()))
            jobs.finish(db, job)


class _Checkout(WorkingTree):
    """Lists the branch's commits once it has been asked for many, which spares a walk for each memory."""

    _walks = 0

    def commit_before(self, moment: float | None = None) -> Commit | None:
        self._walks += 1
        if self._walks <= _SINGLE_WALKS:
            return super().commit_before(moment)
        ids, ages = self._history
        place = 0 if moment is None else bisect_left(ages, -max(int(moment), 1))
        return Commit(self.top, ids[place]) if place < len(ids) else None

    @cached_property
    def _history(self) -> tuple[list[str], list[int]]:
        """Return the commits, latest first, and the earliest time so far at each, negated so that it only rises."""
        words = self._git("rev-list", "--timestamp", "--first-parent", "--ignore-missing", "HEAD", "--").split()
        return [one.decode() for one in words[1::2]], list(accumulate((-int(one) for one in words[::2]), max))


class _Batch:
    """Holds what was read for some jobs. All were queued before any of it was read, so it is fresh enough for each."""

    def __init__(self, db: Connection, waiting: list[Job]) -> None:
        found = {job.id: drawers.find(db, job.key) for job in waiting}
        self.said = {number: baseline.said_in(drawer) if drawer else [] for number, drawer in found.items()}
        self._searches = {job.id: (_request(job), resolver.searches(self.said[job.id])) for job in waiting}
        self._projects: dict[str, Project] = {}
        self._code: dict[str, Codebase[WorkingTree]] = {}

    def survey(
        self, job: Job, drawer: DrawerRow, project: Project, earlier: citations.Baseline | None
    ) -> citations.Baseline | None:
        request, top = _request(job), str(project.tree)
        code = self._code.setdefault(top, Codebase(_Checkout(top)))
        code.expect(
            name
            for other, names in map(self._searches.__getitem__, self.said)
            if other["folder"] == request["folder"] and abs(other["time"] - request["time"]) < baseline.SITTING
            for name in names
        )
        try:
            maker = baseline.BaselineMaker(drawer.text, self.said[job.id], project, code)
            return maker.survey(baseline.Moment(request["time"], request["exact"]), earlier)
        except Unreadable as error:
            # Where git is missing or refuses the folder, trying again is no use.
            if git.ask(top, "rev-parse", "--git-dir"):
                raise SourceError(f"git failed in {top}, so {job.key} is not checked. Try 'git fsck'.") from error
            return None

    def repository(
        self, db: Connection, drawer: DrawerRow, earlier: citations.Baseline | None, request: record.Request
    ) -> Project | None:
        """Find the repository that it cited before, else its wing's, else the one that it was filed in."""
        here = self._identify(db, request["folder"])
        if not earlier and request["here"] and not wings.identities(db, drawer.wing):
            return here if here.tree else None
        others = citations.folders(db, earlier.repository if earlier else (), drawer.wing)
        for project in chain([here], (self._identify(db, folder) for folder in others)):
            if earlier:
                fits = not set(earlier.repository).isdisjoint(citations.keys(project))
            else:
                fits = (wing := wings.of_project(db, project)) is not None and wing.id == drawer.wing
            if project.tree and fits:
                return project
        return None

    def _identify(self, db: Connection, folder: str) -> Project:
        if folder not in self._projects:
            self._projects[folder] = recognition.identify(db, folder)
        return self._projects[folder]


def _request(job: Job) -> record.Request:
    return cast(record.Request, job.payload)


def _is_waiting(db: Connection, job: Job) -> bool:
    return db.execute("SELECT 1 FROM jobs WHERE id = ?", [job.id]).fetchone() is not None
