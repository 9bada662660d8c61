"""Answers `why`: the sessions behind a target, and the reasons that were given in them."""

from collections.abc import Iterator
from dataclasses import replace

from mempalace_mcp.context import Context
from mempalace_mcp.git import Unreadable
from mempalace_mcp.git.history import Repository
from mempalace_mcp.store import actions, sessions, wings
from mempalace_mcp.store.actions import Action
from mempalace_mcp.store.database import Connection
from mempalace_mcp.text import times
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import attribution, handoff
from mempalace_mcp.work.attribution import Sources
from mempalace_mcp.work.story import Story
from mempalace_mcp.work.why.reasons import Reasons
from mempalace_mcp.work.why.targets import Lead, Tracer, Trail
from mempalace_mcp.work_models import Commit, Origin, Why

_MOST_SESSIONS, _MOST_COMMITS = 3, 2
_SUBJECT = 100
_NOTHING = "No captured session is known to be behind that. It can be a path, path:line, a symbol or a commit."
_NO_GIT = "Git could not be read, so this rests on the sessions' edits alone."


def answer(db: Connection, context: Context, target: str) -> Why:
    """Find the sessions behind a target.

    A remote caller's project has no tree and no folder, so nothing but the palace is read for them.
    """
    sources, trail = _trace(db, context, target)
    found: list[Origin] = []
    for place, lead in enumerate(trail.leads):
        if len(found) == _MOST_SESSIONS:
            return Why(tuple(found), len(trail.leads) - place, _joined(trail.note, trail.gap))
        if (story := Story(db, sessions.by_id(db, lead.session))).is_real:
            made = list(_stored_commits(sources, story, lead, trail))
            reasons = Reasons(db, story, lead, trail, made).best()
            commits = [Commit(one.sha[:10], one.subject, link) for one, link in lead.commits]
            commits = (commits or [handoff.commit(one) for one in made])[:_MOST_COMMITS]
            shown = tuple(replace(one, subject=shorten(one.subject, _SUBJECT)) for one in commits)
            wing = None if story.session.wing == sources.wing else wings.by_id(db, story.session.wing).name
            # A session that merely spoke of a symbol is behind it only if it says why.
            if reasons or lead.commits or not trail.is_symbol:
                found.append(Origin(story.session.key, times.day(story.ended_at), story.title, shown, reasons, wing))
    note = trail.note if found or not trail.leads else None
    return Why(tuple(found), note=_joined(note, trail.gap) or (None if found else _NOTHING))


def _joined(*notes: str | None) -> str | None:
    return " ".join(filter(None, notes)) or None


def _trace(db: Connection, context: Context, target: str) -> tuple[Sources, Trail]:
    project, folder, has_failed = context.project, context.folder, False
    if project.tree:
        repository = Repository(project.tree)
        try:
            if repository.head():
                sources = Sources(db, project, repository)
                return sources, Tracer(sources, repository, folder, project.tree).trace(target)
        except Unreadable:
            has_failed = True
    sources = Sources(db, project, None, context.is_outside)
    trail = Tracer(sources, None, folder, project.tree).trace(target)
    return sources, replace(trail, note=None, gap=_NO_GIT) if has_failed else trail


def _stored_commits(sources: Sources, story: Story, lead: Lead, trail: Trail) -> Iterator[Action]:
    """Yield the session's commits that hold the target. Without git, those are the next after each edit of it."""
    if lead.stored:
        yield lead.stored
    for commit, _ in lead.commits[:10]:
        named = (one for one in attribution.by_name(sources, commit) if one.session == lead.session)
        yield from filter(None, (actions.find(sources.db, one.key) for one in named))
    if trail.is_file and not trail.has_history:
        edits = (one.at for one in story.did(actions.EDIT) if one.text in lead.paths)
        following = (next((one for one in story.commits if one.at >= at), None) for at in edits)
        yield from dict.fromkeys(filter(None, following))
