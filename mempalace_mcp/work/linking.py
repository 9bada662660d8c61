"""Stores which session each of the person's own commits came from, where there can be little doubt.

It looks again at all their commits since the oldest thing that is new, be that a commit or an edit. So a link that a
later capture shows to be wrong is withdrawn, and the outcome does not depend on the order in which things arrive.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cache

from mempalace_mcp.derive.speech import cues, forms
from mempalace_mcp.errors import PalaceBusy
from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.history import GitCommit, Repository
from mempalace_mcp.memory import filing, trust
from mempalace_mcp.projects import Project
from mempalace_mcp.store import actions, drawers, jobs, messages, occurrences, sessions, wings
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import WRITE_WAIT, Connection, Store, get_meta, set_meta
from mempalace_mcp.store.events import Actor
from mempalace_mcp.text import passages, times
from mempalace_mcp.text.secrets import repeats
from mempalace_mcp.work import attribution
from mempalace_mcp.work.attribution import WINDOW, Sources
from mempalace_mcp.work.story import Story

JOB = "link"
_MOST_COMMITS, _MOST_BRANCHES, _BATCH = 5000, 100, 50
# The seconds that git may take in the background, and that it or the write lock may while a caller waits.
_PATIENT, _HURRIED = 60.0, 1.0


@dataclass(frozen=True)
class _Seen:
    """Says how far a working tree is linked: up to these commits, and up to the action with this number and clock."""

    head: str | None = None
    tips: list[str] = field(default_factory=list)
    action: int = 0
    clock: int = 0


@dataclass(frozen=True)
class _Link:
    action: Action
    session: int
    # The key of the latest edit that it rests on. It is filed under that edit's run, and so is undone with it.
    edit: str
    message: str


@dataclass
class _Changes:
    links: list[_Link] = field(default_factory=list)
    wrong: set[str] = field(default_factory=set)
    hashes: dict[str, str] = field(default_factory=dict)


def expect(store: Store, project: Project) -> None:
    """Queue the linking of a project's commits, if anything is new."""
    with store.read() as db:
        if not (project.tree and project.head):
            return
        seen = _seen(db, project.tree)
        if seen.head == project.head and _first_new_action(db, seen, None) is None:
            return
    _queue(store, project.tree, WRITE_WAIT)


def has_moved(store: Store, project: Project) -> bool:
    """Say whether another commit is checked out than when the project was last linked."""
    with suppress(Unreadable):
        if project.tree and store.writable and (head := Repository(project.tree, _HURRIED).head()):
            with store.read() as db:
                return _seen(db, project.tree).head != head and attribution.first_action(db) is not None
    return False


def link(store: Store, project: Project, hurried: bool = False) -> None:
    """Bring a project's links up to date. What a hurried caller would have to wait for is left to a job."""
    if project.tree is None:
        return
    with suppress(*[PalaceBusy] * hurried):
        try:
            repository = Repository(project.tree, _HURRIED if hurried else _PATIENT)
            _link(store, project, repository, _HURRIED if hurried else WRITE_WAIT)
        except Unreadable:
            if hurried:
                _queue(store, project.tree, _HURRIED)


def _queue(store: Store, tree: str, wait: float) -> None:
    with store.write(wait) as db:
        jobs.enqueue(db, JOB, _mark(tree), {"folder": tree}, jobs.CITING)


def _link(store: Store, project: Project, repository: Repository, wait: float) -> None:
    if (head := repository.head()) is None:
        return
    with store.read() as db:
        sources, before = Sources(db, project, repository), _seen(db, repository.tree)
        last = db.execute("SELECT n, clock FROM actions ORDER BY n DESC LIMIT 1").fetchone() or (0, 0)
        edited, began = _first_new_action(db, before, sources), attribution.first_action(db)
        now, changes = replace(before, head=head, action=last[0], clock=last[1]), _Changes()
        if began and (edited or head != before.head):
            now = replace(now, tips=list(dict.fromkeys([head, *_branch_tips(sources, repository)])))
            written = repository.first_authored(now.tips, before.tips, began, _MOST_COMMITS)
            if start := min(filter(None, [edited, written]), default=None):
                start = max(start - attribution.LAG, began - attribution.LAG)
                commits = repository.since(now.tips, start - WINDOW, _MOST_COMMITS, repository.person)
                changes = _changes(sources, repository, commits, start)
    for first in range(0, len(changes.links), _BATCH):
        with store.write(wait) as db:
            for one in changes.links[first : first + _BATCH]:
                _save(db, one)
        store.make_way()
    if now != before:
        with store.write(wait) as db:
            for key, sha in changes.hashes.items():
                actions.name_commit(db, key, sha)
            for key in changes.wrong:
                _withdraw(db, key)
            set_meta(db, _mark(repository.tree), json.dumps(asdict(now)))


def _changes(sources: Sources, repository: Repository, commits: Sequence[GitCommit], start: datetime) -> _Changes:
    db, changes, kept = sources.db, _Changes(), set[str]()
    person = repository.person
    is_private = cache(lambda session: any(repeats.MARK in one.message.text for one in messages.of(db, session)))
    of_path: dict[str, list[GitCommit]] = defaultdict(list)
    cut = [commit for commit in commits if commit.is_cut]
    for commit in commits:
        for path in commit.paths:
            of_path[path].append(commit)
    for commit in commits:
        # A link that a full clone made must not be withdrawn because this one cannot see the commit's files.
        if commit.authored < start or commit.is_cut or commit.is_by_a_bot or (person and not commit.author & person):
            continue
        named = attribution.by_name(sources, commit)
        for one in named:
            if one.link == attribution.MADE and (made := actions.find(db, one.key)) and not made.name:
                changes.hashes[one.key] = commit.sha
        others = {other.sha: other for path in commit.paths for other in (*of_path[path], *cut)}.values()
        rivals = attribution.by_files(sources, commit, others)
        changes.wrong.update(one.key for one in named if one.link == attribution.LATER)
        changes.wrong.update(_stored_at(db, [one.session for one in rivals], commit))
        is_known = any(one.link in (attribution.MADE, attribution.SQUASHED) for one in named)
        sure = None if is_known or not commit.subject else attribution.certain(commit, rivals)
        if not (sure and sure.last_edit) or any(
            one.session == sure.session and one.link == attribution.REWROTE for one in named
        ):
            continue
        # Nothing stored can tell whether its message repeats one of the session's private spans.
        told = replace(commit, raw_message=repeats.MARK) if is_private(sure.session) else commit
        action = _action(sessions.by_id(db, sure.session).key, told)
        # One commit may be on two branches, before and after a rebase. The newer comes first.
        if action.key not in kept:
            kept.add(action.key)
            if actions.find(db, action.key) != action and _may_link(sources, sure.session, repository.tree):
                changes.links.append(_Link(action, sure.session, sure.last_edit, told.message))
    changes.wrong -= kept
    return changes


def _action(session_key: str, commit: GitCommit) -> Action:
    """Return the link as an action, under a key that is the same on every machine and after a rebase."""
    at = times.stamp(commit.authored)
    key = _digest(actions.LATER, session_key, at, commit.subject)
    return Action(key, actions.COMMIT, at, commit.subject, actions.LATER, commit.sha)


def _stored_at(db: Connection, among: Sequence[int], commit: GitCommit) -> Iterator[str]:
    """Yield the links that have the commit's time. One may be to this commit as it was before it was reworded."""
    stored = "SELECT key FROM actions WHERE session = ? AND kind = ? AND at = ? AND detail = ? AND NOT withdrawn"
    for session in among:
        yield from (
            row[0] for row in db.execute(stored, [session, actions.COMMIT, times.stamp(commit.authored), actions.LATER])
        )


def _may_link(sources: Sources, session: int, tree: str) -> bool:
    """Say whether this tree's commits may be linked to a session. One that ran in another tree is linked there."""
    is_here = sources.ran_in(session, tree) or not (
        sources.is_a_strangers(session) or os.path.exists(os.path.join(sources.tree_of(session) or "\0", ".git"))
    )
    return is_here and Story(sources.db, sessions.by_id(sources.db, session)).is_real


def _save(db: Connection, link: _Link) -> None:
    edit = db.execute("SELECT run FROM actions WHERE key = ? AND NOT withdrawn", [link.edit]).fetchone()
    if edit is None:  # It was undone or purged meanwhile.
        return
    session, now = sessions.by_id(db, link.session), times.stamp(times.now())
    actions.save(db, session.id, [link.action], edit["run"])
    drafts = (
        filing.Draft(
            text=span.of(link.message),
            wing=wings.by_id(db, session.wing),
            room=cues.COMMITS,
            kind="conversation",
            origin="assistant",
            # A later date would make the session look active again, here and wherever the drawer is synced.
            recorded_at=times.moment(min(link.action.at, session.active_at)),
            added_by="git",
            source_key=f"{link.action.key}:{span.start}",
            session=session.key,
            client=session.client,
            run=edit["run"],
            form=forms.COMMIT,
        )
        for span in passages.cut(link.message)
    )
    filing.file_all(db, [filing.prepare(draft) for draft in drafts], Actor(None, now))


def _withdraw(db: Connection, key: str) -> None:
    actions.withdraw(db, key)
    filed = "SELECT source_key, drawer FROM standing WHERE source_key > ?1 || ':' AND source_key < ?1 || ';'"
    for source_key, number in db.execute(filed, [key]).fetchall():
        occurrences.revise(db, source_key, number, undone=1)
        if not db.execute("SELECT 1 FROM standing WHERE drawer = ?", [number]).fetchone():
            drawer = drawers.by_number(db, [number])[number]
            trust.record(db, Actor(None, times.stamp(times.now())), "retire", drawer.id, value=JOB)


def _branch_tips(sources: Sources, repository: Repository) -> Iterator[str]:
    """Yield the tips of the latest branches that sessions in this tree were on."""
    for name, tip in list(repository.branches().items())[:_MOST_BRANCHES]:
        if any(sources.ran_in(row[0], repository.tree) for row in actions.with_text(sources.db, actions.BRANCH, name)):
            yield tip


def _first_new_action(db: Connection, seen: _Seen, sources: Sources | None) -> datetime | None:
    """Return the time of the oldest edit or commit that has been filed since the last linking."""
    # SQLite gives the numbers of deleted rows out again. If the last one seen is gone, only the clock can tell.
    is_there = db.execute("SELECT 1 FROM actions WHERE n = ? AND clock = ?", [seen.action, seen.clock]).fetchone()
    rows = db.execute(
        "SELECT session, min(at) FROM actions NOT INDEXED WHERE n > ? AND clock > ? AND kind IN (?, ?)"
        " AND detail IS NULL GROUP BY session",
        [seen.action if is_there else 0, seen.clock, actions.EDIT, actions.COMMIT],
    )
    found = [at for session, at in rows.fetchall() if sources is None or sources.holds(session)]
    return times.moment(min(found)) if found else None


def _seen(db: Connection, tree: str) -> _Seen:
    return _Seen(**json.loads(get_meta(db, _mark(tree)) or "{}"))


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def _mark(tree: str) -> str:
    """Return the key under which the palace notes how far a tree is linked. A purge finds no path in a hash."""
    return f"linked:{hashlib.sha256(json.dumps([tree]).encode()).hexdigest()[:20]}"
