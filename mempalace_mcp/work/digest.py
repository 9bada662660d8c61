"""Sums up a period of work by branch: what git says became of it, what is left open, and what was decided."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from mempalace_mcp import git
from mempalace_mcp.context import Context
from mempalace_mcp.derive.speech import cues, forms, gists
from mempalace_mcp.git import branches
from mempalace_mcp.git.branches import Fate, Made
from mempalace_mcp.git.state import State
from mempalace_mcp.store import actions, drawers
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import visible
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import listing, unfinished
from mempalace_mcp.work.story import Story
from mempalace_mcp.work_models import Commit, Decided, Digest, Landed, Open

_SHORT_HASH, _LINE, _DECISION, _NAMED = 10, 100, 240, 3
_LAST_SESSIONS = 12


def of(db: Connection, context: Context, start: datetime, wing: str | None) -> Digest:
    reach, own, since = context.reach(db, wing), context.own_wing(db), times.stamp(start)
    is_here = not wing and not context.is_outside
    # A repository in which no session has worked yet has no wing, and still has its commits.
    chosen: Sequence[Wing | None] = [own] if is_here else reach.wings
    landed: dict[str, list[Landed]] = {state: [] for state in (branches.MERGED, branches.COMMITTED, branches.ABANDONED)}
    left, decided, notes = list[Open](), list[Decided](), list[str]()
    for place in chosen:
        name = place.name if place and len(chosen) > 1 else None
        stories = list(listing.stories(db, listing.newest(db, listing.Filter(place.id, since=since)))) if place else []
        tree = context.project.tree if place == own and not context.is_outside else _tree(context, stories)
        known = [one for story in reversed(stories) for one in _made(story, since)]
        fates = None
        with suppress(git.Unreadable):
            fates = list(branches.Branches(tree, start).fates(known)) if tree else None
        if fates is None and (known or tree):
            notes.append(f"The repository of {name or 'this project'} could not be read, so no merge is shown.")
        for fate in _unchecked(known) if fates is None else fates:
            landed[fate.state].append(_landed(fate, name))
        closed = {one.branch for one in fates or ()} - {one.branch for one in fates or () if one.state == "committed"}
        left += _open(db, stories, State(tree), context.now(), closed, name)
        decided += _decided(db, place, stories, since, name) if place else ()
    merged, committed, abandoned = map(tuple, landed.values())
    return Digest(
        times.second(since), merged, committed, abandoned, tuple(left), tuple(decided), " ".join(notes) or None
    )


def left_open(db: Connection, context: Context, wing: str | None) -> list[Open]:
    """Return what a project's last few sessions left unfinished, the latest first. It reads no history of branches."""
    own = context.own_wing(db)
    if not (place := context.wing(db, wing) or own):
        return []
    stories = list(islice(listing.stories(db, listing.newest(db, listing.Filter(place.id))), _LAST_SESSIONS))
    tree = context.project.tree if place == own and not context.is_outside else _tree(context, stories)
    return list(_open(db, stories, State(tree), context.now(), set(), None))[::-1]


def _tree(context: Context, stories: Sequence[Story]) -> str | None:
    """Return a working tree of another project that is on this machine. A remote caller is told of none."""
    trees = (one.tree for one in stories if context.folder and one.tree)
    return next((one for one in trees if os.path.exists(os.path.join(one, ".git"))), None)


def _made(story: Story, since: str) -> Iterator[Made]:
    """Yield a session's commits. A branch is noted when the session last committed to it, or else later."""
    places = [one for one in story.did(actions.BRANCH) if one.text]
    # Git tells where the person committed its edits afterwards, which may be another branch.
    for made in (one for one in story.commits if one.at >= since and one.detail != actions.LATER):
        branch = next((one.text for one in places if one.at >= made.at), story.branch)
        yield Made(branch or "", made.name or "", made.text, times.moment(made.at))


def _unchecked(known: Sequence[Made]) -> Iterator[Fate]:
    for name in dict.fromkeys(one.branch for one in known):
        yield Fate(name, branches.COMMITTED, [one for one in known if one.branch == name])


def _landed(fate: Fate, wing: str | None) -> Landed:
    commits = tuple(Commit(one.sha[:_SHORT_HASH], one.subject, "made") for one in fate.commits)
    merge = Commit(fate.merge.sha[:_SHORT_HASH], fate.merge.subject, "merged") if fate.merge else None
    at = fate.merge.committed if fate.merge else fate.commits[-1].at
    return Landed(fate.branch or None, times.day(times.stamp(at)), commits, merge, wing)


def _open(
    db: Connection, stories: Sequence[Story], state: State, now: datetime, closed: set[str], wing: str | None
) -> Iterator[Open]:
    for story in reversed(stories):
        left = unfinished.still(db, story, state, now)
        if not left or (story.branch in closed and not left.uncommitted):
            continue
        said = [
            left.is_cut_off and f"stopped {f'by {left.stopped_by}' if left.stopped_by else 'midway'}",
            (left.todos or left.steps) and f"to do: {_some(left.todos or left.steps)}",
            left.check and f"failing: {shorten(left.check.text, _LINE)}",
            left.refused and f"the {left.refused[0]} {left.refusal}",
            left.uncommitted and f"uncommitted: {_some(left.uncommitted)}",
        ]
        yield Open(story.branch, story.session.key, story.heading, tuple(str(one) for one in said if one), wing)


def _some(items: Sequence[str]) -> str:
    named = ", ".join(shorten(one, _LINE) for one in items[:_NAMED])
    return f"{named} and {len(items) - _NAMED} more" if items[_NAMED:] else named


def _decided(db: Connection, place: Wing, stories: Sequence[Story], since: str, wing: str | None) -> Iterator[Decided]:
    """Yield the decisions that the person stated or had saved, and the plans that they approved."""
    branch_of = {one.session.id: one.branch for one in stories}
    for one in drawers.select(
        db,
        f"d.wing = ? AND r.name = ? AND d.recorded_at >= ? AND {visible()}"
        f" AND (d.origin != 'assistant' OR d.form = '{forms.PLAN}') ORDER BY d.recorded_at",
        [place.id, cues.DECISIONS, since],
    ):
        text = (one.form == forms.PLAN and gists.heading(one.text)) or shorten(one.text, _DECISION)
        yield Decided(branch_of.get(one.session or 0), one.id, times.day(one.recorded_at), text, wing)
