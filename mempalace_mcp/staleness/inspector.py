"""Holds one memory's citations against the working tree. The hook uses it, so it is standard library only."""

import math
import os
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.trees import Stamp, WorkingTree, digest
from mempalace_mcp.projects import Project
from mempalace_mcp.staleness import citations
from mempalace_mcp.staleness.citations import FILE, Baseline, Citation
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.drawers import DrawerRow
from mempalace_mcp.store.wings import recognition
from mempalace_mcp.text.secrets import redact

if TYPE_CHECKING:
    from mempalace_mcp.staleness.code.index import Codebase

_SHOWN = 3
_REMEMBERED = 2000
# A check that could not be finished is not tried again for this long.
_RETRY_SECONDS = 120.0
# A file that changed this recently can change again within the same timestamp, so its verdict is not cached.
_SETTLED_SECONDS = 2.0


@dataclass(frozen=True)
class Cause:
    """Says why one citation no longer holds. Memories that lost the same thing share the `key`."""

    key: str
    reason: str
    cited: Citation
    # The citation as it would be made now, unless the thing is gone.
    now: Citation | None


@dataclass(frozen=True)
class Freshness:
    is_known: bool
    reason: str | None = None
    causes: tuple[Cause, ...] = ()


@dataclass(frozen=True)
class Checked:
    verdict: Freshness
    stamps: dict[str, Stamp]
    until: float


@dataclass
class Memo:
    """Caches what earlier replies found out. A verdict stands while the files that it rests on are unchanged."""

    baselines: dict[str | None, Baseline | None] = field(default_factory=dict)
    checked: dict[tuple[str, str, str | None], Checked] = field(default_factory=dict)
    projects: dict[str, tuple[Stamp, Project]] = field(default_factory=dict)


class Inspector:
    def __init__(self, project: Project, patience: float | None, memo: Memo) -> None:
        self._project = project
        self._patience = patience
        self._began = time.time()
        self._deadline: float | None = None
        self._memo = memo
        self._trees: dict[tuple[tuple[str, ...], int], WorkingTree | None] = {}
        self._code: dict[str, Codebase[WorkingTree]] = {}

    def verdict(self, db: Connection, drawer: DrawerRow) -> Freshness | None:
        known, memo = citations.latest(db, drawer.id), self._memo
        if known is None:
            return None
        if len(memo.baselines) > _REMEMBERED:
            memo.baselines, memo.checked = {}, {}
        note = known[0]
        baseline = memo.baselines[note] = memo.baselines.get(note) or citations.load(note)
        if baseline is None:
            return None
        if self._deadline is None and self._patience is not None:
            self._deadline = time.monotonic() + self._patience
        tree = self._tree(db, baseline.repository, drawer.wing)
        if tree is None or citations.is_awaited(db, drawer.id):
            return Freshness(False)
        key = (tree.top, drawer.id, note)
        last = memo.checked.get(key)
        if last and self._patience is None and not last.verdict.is_known:
            last = None  # A search may have given up on it.
        if last and time.monotonic() < last.until and all(tree.stamp(path) == s for path, s in last.stamps.items()):
            return last.verdict
        if self._is_late():
            return Freshness(False)
        memo.checked[key] = checked = self._check(tree, baseline, drawer.text)
        return checked.verdict

    def _check(self, tree: WorkingTree, baseline: Baseline, text: str) -> Checked:
        cited = {one.path for one in baseline.citations}
        if all(_is_untouched(tree, one) for one in baseline.citations):
            verdict, now_in, is_told = Freshness(True), cited, True
        else:
            verdict, now_in, is_told = self._follow(tree, baseline, text)
        stamps = {path: tree.stamp(path) for path in cited | now_in}
        quiet = self._began - max(map(tree.changed_at, stamps))
        # A verdict that something is gone or has moved depends on every file, so it is never reused.
        if verdict.reason or stamps.keys() != cited or quiet < _SETTLED_SECONDS:
            return Checked(verdict, stamps, 0.0)
        return Checked(verdict, stamps, math.inf if is_told else time.monotonic() + min(_RETRY_SECONDS, quiet / 4))

    def _follow(self, tree: WorkingTree, baseline: Baseline, text: str) -> tuple[Freshness, set[str], bool]:
        """Return the verdict, the files that hold the cited things now, and whether the fate of each could be told."""
        from mempalace_mcp.staleness.code.index import Codebase
        from mempalace_mcp.staleness.drift import Drift

        fates = Drift(self._code.setdefault(tree.top, Codebase(tree)), baseline, text).fates()
        moved = {cited.path for cited, fate in fates.items() if cited.is_place and fate and fate.now}
        gone = {cited.path for cited in fates if cited.path not in moved and _is_missing(tree, cited.path)}
        causes = tuple(
            Cause(_key(cited, fate.now, gone), redact(fate.reason).text, cited, fate.now)
            for cited, fate in fates.items()
            if fate and fate.reason
        )
        reasons = list(dict.fromkeys(cause.reason for cause in causes))
        more = f"; and {len(reasons) - _SHOWN} more" if len(reasons) > _SHOWN else ""
        is_told = all(fates.values())
        verdict = Freshness(bool(reasons) or is_told, "; ".join(reasons[:_SHOWN]) + more or None, causes)
        return verdict, {fate.now.path for fate in fates.values() if fate and fate.now}, is_told

    def _tree(self, db: Connection, repository: tuple[str, ...], wing: int) -> WorkingTree | None:
        """Return the caller's own, if it is of that repository."""
        if (repository, wing) not in self._trees:
            top = _top(self._project, repository)
            if top is None:
                others = (self._identify(db, folder) for folder in citations.folders(db, repository, wing))
                top = next(filter(None, (_top(other, repository) for other in others if other)), None)
            self._trees[repository, wing] = WorkingTree(top, self._deadline) if top else None
        return self._trees[repository, wing]

    def _identify(self, db: Connection, folder: str) -> Project | None:
        """Identify a folder's project, afresh after any change in .git, since it may now hold another repository."""
        try:
            found = os.stat(os.path.join(folder, ".git"))
        except (OSError, ValueError):
            return None
        stamp, known = (found.st_ino, found.st_ctime_ns), self._memo.projects.get(folder)
        if known is None or known[0] != stamp:
            if self._is_late():
                return None
            known = self._memo.projects[folder] = (stamp, recognition.identify(db, folder))
        return known[1]

    def _is_late(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline


def _is_untouched(tree: WorkingTree, cited: Citation) -> bool:
    """Say whether a citation plainly holds, without loading the modules that read code."""
    try:
        if cited.is_place:
            return bool(tree.status(cited.path)) and (cited.kind == FILE or tree.holds_files(cited.path))
        return bool(cited.digest) and cited.digest == digest(tree.read(cited.path) or "")
    except Unreadable:
        return False


def _is_missing(tree: WorkingTree, path: str) -> bool:
    try:
        return tree.status(path) is None
    except Unreadable:
        return False


def _key(cited: Citation, now: Citation | None, gone: set[str]) -> str:
    # All that left with a deleted file has one cause. A value that has changed since is a cause of its own.
    if cited.path in gone and (now is None or now.value == cited.value):
        return f"deleted {cited.path}"
    if cited.is_place:
        return f"place {cited.path}"
    return f"changed {cited.label} {now.path}" if now else f"gone {cited.label}"


def _top(project: Project, repository: tuple[str, ...]) -> str | None:
    fits = project.tree and not set(repository).isdisjoint(citations.keys(project))
    return project.tree if fits and os.path.exists(f"{project.tree}/.git") else None
