"""Brings the stored commits into line with a repository's branches, under the capture settings."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mempalace_mcp.commits import table, withholding
from mempalace_mcp.commits.table import COMMITTED, GONE, MERGED, Commit
from mempalace_mcp.config import Settings
from mempalace_mcp.errors import StorageError
from mempalace_mcp.git import Unreadable, log
from mempalace_mcp.git.history import GitCommit
from mempalace_mcp.git.log import Log
from mempalace_mcp.projects import Project, mark
from mempalace_mcp.store import actions, jobs, tombstones, wings
from mempalace_mcp.store.database import WRITE_WAIT, Connection, Store
from mempalace_mcp.store.wings import gate
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.secrets import redact

JOB = "commits"
_BATCH = 100
# A commit of more files than this says nothing about any one of them.
_MOST_PATHS = 200
_MOST_LOST = 200
# Git indents the messages that it lists in a squash, with their trailers and their headers.
_LEFT_OVER = re.compile(r"(?m)^(?:[ \t]+[A-Z][a-z]*(?:-[A-Za-z]+)+: .*|(?:Author|Date): .*|-{3,})(?:\n|$)")


@dataclass(frozen=True)
class Pace:
    """Says how many commits are read before the rest is left to a job, and how long git and the lock may take."""

    commits: int | None
    git_wait: float
    lock_wait: float


SEARCHING, CAPTURING, BULK = Pace(_BATCH, 1.0, 0.2), Pace(_BATCH, 10.0, WRITE_WAIT), Pace(None, 120.0, WRITE_WAIT)


def refresh(store: Store, settings: Settings, project: Project, pace: Pace = CAPTURING) -> bool:
    """Read what has changed in a project that has a wing. Returns whether that left a job."""
    if not (project.tree and store.writable) or project.is_unreadable:
        return False
    clone, stamp = mark("clone", project.folder), mark("refs", log.stamp(project.tree))
    held_back = _held_back(settings, project)
    with store.read() as db:
        if (wing := wings.of_project(db, project)) is None:
            return False
        is_on = settings.capture.actions and gate.mode_for(db, settings, project) == gate.ALL
        wanted = mark("settings", settings.capture.commits, held_back) if is_on and settings.capture.commits else None
        last = table.last_read(db, wing.id, clone)
        is_queued = pace is not BULK and last != (wanted, stamp) and bool(jobs.of_kind(db, JOB, clone))
    is_read = last == (wanted, stamp)
    if not (wanted or last) or (pace is SEARCHING and wanted and (is_read or is_queued)):
        return is_queued
    reader = _Reader(store, Log(project.tree, pace.git_wait), project, wing.id, clone, held_back, pace)
    # A search goes on with what is stored.
    with suppress(*[StorageError] * (pace is SEARCHING)):
        if not last or last[0] != wanted:
            reader.start_again(wanted, bool(last))
        if wanted:
            reader.withhold_private()
        if not wanted or is_read or is_queued:
            return is_queued
        try:
            is_whole = reader.read(settings.capture.commits)
        except Unreadable:
            # A repository that git cannot read is tried again when it changes.
            is_whole = pace is BULK
        with store.write(pace.lock_wait) as db:
            if not is_whole:
                jobs.enqueue(db, JOB, clone, {"folder": project.tree}, jobs.BACKFILLING)
            elif table.last_read(db, wing.id, clone):
                table.note_read(db, wing.id, clone, wanted, stamp)
        return not is_whole
    return False


def _held_back(settings: Settings, project: Project) -> tuple[str, ...]:
    """List the folders inside the project of which not everything is captured, as the starts of git's paths."""
    named = (os.path.expanduser(key) for key, mode in settings.capture.projects.items() if mode != gate.ALL)
    folders = [Path(os.path.realpath(one)) for one in named if os.path.isabs(one)]
    tops = {Path(project.folder), Path(project.tree or project.folder)}
    inside = (one.relative_to(top) for one in folders for top in tops if top in one.parents)
    return tuple(sorted({f"{one.as_posix()}/" for one in inside}))


@dataclass
class _Reader:
    store: Store
    log: Log
    project: Project
    wing: int
    clone: str
    held_back: tuple[str, ...]
    pace: Pace
    private: Sequence[tuple[str, str]] = ()

    def start_again(self, wanted: str | None, had_some: bool) -> None:
        with self.store.write(self.pace.lock_wait) as db:
            table.erase_clone(db, self.wing, self.clone)
            if had_some:
                jobs.enqueue(db, "reindex", "commit_index", {}, jobs.BACKFILLING)
            if wanted:
                table.note_read(db, self.wing, self.clone, wanted, "")

    def withhold_private(self) -> None:
        """Take back the commits that were read before a private span was captured."""
        own = "wing = ? AND landed_at >= ? AND at <= ? AND is_own AND message != ''"
        with self.store.read() as db:
            self.private = withholding.private_periods(db, self.wing)
            found = [one.n for period in self.private for one in table.select(db, own, self.wing, *period)]
        if found:
            with self.store.write(self.pace.lock_wait) as db:
                table.withhold(db, found)
                tombstones.expect_scrub(db)

    def read(self, most: int) -> bool:
        """Read the latest commits first. Returns whether that was all."""
        places = self.log.reachable(most)
        with self.store.read() as db:
            listed = db.execute("SELECT sha, n, clone, state, branch FROM commits WHERE wing = ?", [self.wing])
            stored = {row["sha"]: row for row in listed}
            lost = _made_by_sessions(db, self.wing)
        wanted = {sha: (MERGED if one.is_in_trunk else COMMITTED, one.branch) for sha, one in places.items()}
        own = {sha: row for sha, row in stored.items() if row["clone"] == self.clone}
        lost |= {sha: row["branch"] for sha, row in own.items() if row["state"] != MERGED}
        wanted |= self._gone(lost, wanted)
        with self.store.write(self.pace.lock_wait) as db:
            table.erase(db, (row["n"] for sha, row in own.items() if sha not in wanted))
            for sha, row in stored.items():
                # Another clone may not have seen the merge yet.
                if sha in wanted and wanted[sha][0] != row["state"] and (sha in own or wanted[sha][0] == MERGED):
                    table.move(db, row["n"], self.clone, wanted[sha][0])
        new = [sha for sha in wanted if sha not in stored]
        now = new[: self.pace.commits]
        for start in range(0, len(now), _BATCH):
            if not self._save(self.log.commits(now[start : start + _BATCH]), wanted):
                return True
            if len(now) > _BATCH:
                self.store.make_way()
        return len(now) == len(new)

    def _gone(self, lost: dict[str, str], wanted: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        """Return the commits of deleted branches. If the branch is still there, the commit was rewritten or reset."""
        kept = {sha[:7] for sha in wanted}
        asked = [sha for sha, branch in lost.items() if branch and branch not in self.log.names and sha[:7] not in kept]
        found = self.log.unreachable(asked[-_MOST_LOST:])
        return {sha: (GONE, next(lost[one] for one in asked if sha.startswith(one))) for sha in found}

    def _save(self, read: Sequence[GitCommit], places: dict[str, tuple[str, str]]) -> bool:
        """Save commits. Returns False if the wing was purged or turned off meanwhile."""
        found = [self._row(one, *places[one.sha]) for one in read]
        with self.store.write(self.pace.lock_wait) as db:
            if not table.last_read(db, self.wing, self.clone):
                return False
            was_off, hidden = gate.off_times(db, self.project), {one.sha for one in withholding.purged(db, found)}
            for one, row in zip(read, found, strict=True):
                is_private = row.is_own and any(a <= row.landed_at and row.at <= b for a, b in self.private)
                # Git lists no files for a merge, or where a clone lacks history, so those may be of any folder.
                is_held = any(path.startswith(self.held_back) for path in one.paths) if one.paths else self.held_back
                if is_private or is_held or was_off(one.authored):
                    hidden.add(one.sha)
            blank = {"branch": "", "author": "", "message": "", "paths": ""}
            table.add(db, [replace(one, **blank) if one.sha in hidden else one for one in found])  # type: ignore[arg-type]
        return True

    def _row(self, one: GitCommit, state: str, branch: str) -> Commit:
        message = re.sub(r"\n\s*\n", "\n\n", _LEFT_OVER.sub("", one.message)).strip()
        paths = "\n".join(one.paths) if len(one.paths) <= _MOST_PATHS else ""
        return Commit(
            None,
            one.sha,
            self.wing,
            self.clone,
            state,
            redact(validate.storable(branch)).text,
            times.stamp(one.authored),
            times.stamp(one.committed),
            not self.log.person or bool(one.author & self.log.person),
            validate.storable(one.name[:100]),
            # A bot's body is a list of links, or another project's release notes.
            message.partition("\n")[0] if one.is_by_a_bot else message,
            validate.storable(paths),
        )


def _made_by_sessions(db: Connection, wing: int) -> dict[str, str]:
    """Return the branch on which each of the sessions' commits was made, by its hash, oldest first."""
    # A branch's action has the last time at which the session was on it.
    rows = db.execute(
        "SELECT a.name, (SELECT text FROM actions b WHERE b.session = a.session AND b.kind = ?2 AND b.at >= a.at"
        " ORDER BY b.at LIMIT 1) FROM sessions s CROSS JOIN actions a ON a.session = s.id"
        " WHERE s.wing = ?1 AND a.kind = ?3 AND a.name IS NOT NULL AND NOT a.withdrawn ORDER BY a.at",
        [wing, actions.BRANCH, actions.COMMIT],
    )
    return {sha: branch or "" for sha, branch in rows if re.fullmatch(r"[0-9a-f]{7,64}", sha)}
