"""Finds the sessions behind a commit: by its hash or its subject, or else by its files and its author's time."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.git.history import GitCommit, Repository
from mempalace_mcp.projects import Project
from mempalace_mcp.store import actions, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import each, visible
from mempalace_mcp.text import times
from mempalace_mcp.text.words import stems

# How a session can be tied to a commit, the closest first. docs/work.md says what each means.
MADE, LATER, SQUASHED, REWROTE, EDITED, DISCUSSED = LINKS = (
    "made",
    actions.LATER,
    "squashed",
    "rewrote",
    "edited",
    "discussed",
)
# How long an edit may wait for its commit.
WINDOW = timedelta(days=7)
# How far a transcript's time for a command may be from git's: hooks and the rest of the command line run in between.
LAG = timedelta(minutes=10)
# Git counts whole seconds, and a client dates an edit when it has the result.
_SKEW = timedelta(seconds=5)
_LONGEST_REVIEW = timedelta(days=60)
_MOST_PATHS, _EDITS_OF_A_PATH, _MOST_LINES = 300, 40, 200
# An edit's weight is halved when it is this many hours older than the commit.
_HALF = 0.25
# An edit keeps this share of its weight if an earlier commit has already included its file.
_TAKEN = 0.05
# A link is certain if the edits are under a day old, cover half of the files, and score 1.5 times any other session's.
_SURE_HOURS, _SURE_SHARE, _SURE_LEAD = 24, 0.5, 1.5
_LEAST_SCORE = 0.03
_JUST_BEFORE = timedelta(hours=1)
_PULL_REQUEST = re.compile(r" \(#\d+\)$")


@dataclass
class Candidate:
    """Holds what ties one session to a commit's files. The last three fields ignore edits committed earlier."""

    session: int
    score: float = 0.0
    paths: set[str] = field(default_factory=set)
    fresh: set[str] = field(default_factory=set)
    hours_before: float = float("inf")
    last_edit: str | None = None


@dataclass(frozen=True)
class Named:
    """Points to a stored commit action that stands for a commit, or for one that was squashed into it."""

    session: int
    key: str
    link: str


class Sources:
    """Knows which sessions worked on a project, and on which machine."""

    def __init__(
        self, db: Connection, project: Project, repository: Repository | None, is_outside: bool = False
    ) -> None:
        self.db, self._project, self._repository, self._is_outside = db, project, repository, is_outside
        self.wing = own.id if (own := wings.of_project(db, project)) else None
        self.tree_of, self.holds = cache(self._tree_of), cache(self._holds)

    def _tree_of(self, session: int) -> str | None:
        return next((one.detail for one in reversed(actions.of(self.db, session, actions.BRANCH)) if one.detail), None)

    def _holds(self, session: int) -> bool:
        """Say whether the session belongs to the project. For a caller outside any project, every session does."""
        wing, tree = sessions.by_id(self.db, session).wing, self._project.tree
        return self._is_outside or wing == self.wing or bool(tree and self.ran_in(session, tree))

    def ran_in(self, session: int, tree: str) -> bool:
        return os.path.normpath(self.tree_of(session) or ".") == os.path.normpath(tree)

    def is_own(self, session: int, commit: GitCommit) -> bool:
        """Say whether the session may be of the commit's author. Commits are pulled, and sessions are synced."""
        person = self._repository.person if self._repository else frozenset()
        return not person or bool(person & commit.author) != self.is_a_strangers(session)

    def is_a_strangers(self, session: int) -> bool:
        """Say whether it seems to have run on someone else's machine, and to have come here by sync or import."""
        tree, near = self.tree_of(session), (os.path.expanduser("~"), os.path.dirname(self._project.folder))
        if not tree or self.ran_in(session, self._project.tree or ""):
            return False
        return not any(os.path.normpath(tree).startswith(os.path.join(folder, "")) for folder in near)


def first_action(db: Connection) -> datetime | None:
    """Return when the palace's first session began, before which no commit need be read."""
    first = "SELECT min(at) FROM actions WHERE session IN (SELECT id FROM sessions s WHERE EXISTS"
    at = db.execute(f"{first} (SELECT 1 FROM actions WHERE session = s.id) ORDER BY active_at LIMIT 20)").fetchone()[0]
    return times.moment(at) if at else None


def by_name(sources: Sources, commit: GitCommit) -> list[Named]:
    """Return the stored commits that are this one, even under the hash that they had before a rebase or a squash."""
    db, wanted = sources.db, "a.session, a.key, a.detail, a.at, a.text"

    def link(detail: str | None, at: str) -> str:
        return LATER if detail else MADE if abs(times.moment(at) - commit.authored) <= LAG else REWROTE

    rows = actions.with_hash(db, commit.sha)
    found = {key: Named(session, key, link(detail, at)) for session, key, detail, at in rows}
    titled = db.execute(
        f"SELECT {wanted} FROM json_each(?) j CROSS JOIN actions a ON a.text = j.value WHERE {actions.BY_TEXT}"
        f" AND a.kind = '{actions.COMMIT}' AND NOT a.withdrawn AND a.at BETWEEN ? AND ? ORDER BY a.at DESC",
        [each(_subjects(commit)), times.stamp(commit.authored - _LONGEST_REVIEW), times.stamp(commit.committed + LAG)],
    )
    squashed: dict[str, Named] = {}
    for session, key, detail, at, subject in titled.fetchall():
        if key in found or not sources.holds(session):
            continue
        # A rebase keeps the author's time, and an amendment sets the committer's.
        moments = (commit.authored,) if detail else (commit.authored, commit.committed)
        is_then = min(abs(times.moment(at) - one) for one in moments) <= (_SKEW if detail else LAG)
        if subject == commit.subject:
            # Two people may both say "Fix lint" within minutes. A session that edited nothing only did the committing.
            if is_then and (actions.has_edited(db, session, commit.paths) or sources.is_own(session, commit)):
                found[key] = Named(session, key, link(detail, at))
        elif actions.has_edited(db, session, commit.paths):
            squashed.setdefault(subject, Named(session, key, SQUASHED))
    return sorted([*found.values(), *squashed.values()], key=lambda one: LINKS.index(one.link))


def by_files(sources: Sources, commit: GitCommit, others: Iterable[GitCommit]) -> list[Candidate]:
    """Return the sessions that had edited the commit's files, the likeliest first.

    An edit goes into its author's next commit of that file, so one of the `others` may have taken it already.
    """
    taken: dict[str, str] = defaultdict(str)
    paths = commit.paths[:_MOST_PATHS]
    for other in others:
        if commit.authored - WINDOW < other.authored < commit.authored and other.author & commit.author:
            for path in paths if other.is_cut else set(paths).intersection(other.paths):
                taken[path] = max(taken[path], times.stamp(other.authored))
    found: dict[int, Candidate] = {}
    period = [times.stamp(commit.authored - WINDOW), times.stamp(commit.authored + _SKEW)]
    for path in paths:
        for session, at, key in actions.with_text(sources.db, actions.EDIT, path, _EDITS_OF_A_PATH, period=period):
            if not sources.holds(session) or path in (one := found.setdefault(session, Candidate(session))).paths:
                continue
            hours = max(0.0, (commit.authored - times.moment(at)).total_seconds() / 3600)
            one.paths.add(path)
            one.score += (1 if at > taken[path] else _TAKEN) / (1 + hours / _HALF) / len(commit.paths)
            if at > taken[path]:
                one.fresh.add(path)
                if hours < one.hours_before:
                    one.hours_before, one.last_edit = hours, key
    return sorted(found.values(), key=lambda one: -one.score)


def certain(commit: GitCommit, found: Sequence[Candidate]) -> Candidate | None:
    """Return the session whose edits the commit holds, if there can be little doubt."""
    if not found or found[0].hours_before > _SURE_HOURS or len(found[0].fresh) < _SURE_SHARE * len(commit.paths):
        return None
    return found[0] if all(found[0].score > _SURE_LEAD * other.score for other in found[1:]) else None


def behind(sources: Sources, commit: GitCommit, others: Iterable[GitCommit]) -> dict[int, str]:
    """Return each session behind a commit with how it is tied to it, the likeliest first."""
    named = by_name(sources, commit)
    found = [(one.session, one.link) for one in named]
    if not (commit.is_by_a_bot or commit.is_merge):
        edited = [one for one in by_files(sources, commit, others) if sources.is_own(one.session, commit)]
        if sure := certain(commit, edited):
            is_known = any(one.link != REWROTE for one in named)
            found.append((sure.session, EDITED if is_known else LATER))
        found += [(one.session, EDITED) for one in edited if _is_likely(commit, one, edited[0], bool(named))]
    ranked: dict[int, str] = {}
    for session, link in sorted(found, key=lambda one: LINKS.index(one[1])):
        ranked.setdefault(session, link)
    return ranked


def _is_likely(commit: GitCommit, one: Candidate, best: Candidate, is_named: bool) -> bool:
    has_much = len(one.fresh) >= _SURE_SHARE * len(commit.paths)
    if is_named or one is not best:
        return bool(one.fresh) and one.score >= max(_LEAST_SCORE, best.score / 5)
    return has_much or one.score >= _LEAST_SCORE


def discussing(sources: Sources, commit: GitCommit) -> list[int]:
    """Return the session that had just spoken of the commit's files or subject. Not every edit is in a transcript."""
    names, about = {posixpath.basename(path) for path in commit.paths[:_MOST_PATHS]}, stems(commit.subject)
    rows = sources.db.execute(
        "SELECT o.session, t.text FROM standing o CROSS JOIN drawers d ON d.n = o.drawer CROSS JOIN texts t"
        f" ON t.drawer = d.n WHERE o.recorded_at BETWEEN ? AND ? AND o.session AND o.form IN ('', '{forms.PLAN}')"
        f" AND {visible()} ORDER BY o.recorded_at DESC LIMIT {_MOST_LINES}",
        [times.stamp(commit.authored - _JUST_BEFORE), times.stamp(commit.authored + _SKEW)],
    )
    for session, text in rows.fetchall():
        is_about = len(about & stems(text)) >= (2 if any(name in text for name in names) else max(3, len(about) / 2))
        if is_about and sources.holds(session) and sources.is_own(session, commit):
            return [session]
    return []


def _subjects(commit: GitCommit) -> Iterator[str]:
    """Yield the commit's subject, and each line that may be the subject of a commit squashed into it."""
    lines = (" ".join(line.split()).removeprefix("* ") for line in commit.message.split("\n")[1:_MOST_LINES])
    yield from dict.fromkeys(filter(None, [commit.subject, _PULL_REQUEST.sub("", commit.subject), *lines]))
