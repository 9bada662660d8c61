"""Answers questions about the work that sessions did."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import islice

from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.search import dates
from mempalace_mcp.search.findings import Findings
from mempalace_mcp.store import sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import Scope
from mempalace_mcp.store.sessions import SessionRow
from mempalace_mcp.store.wings import gate
from mempalace_mcp.store.wings.reach import ALL, Reach
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.display import counted
from mempalace_mcp.text.secrets import redact
from mempalace_mcp.work import continuation, handoff, linking, listing, matching, messages, pitfalls, questions
from mempalace_mcp.work.listing import Filter
from mempalace_mcp.work.story import Story
from mempalace_mcp.work.why import answer
from mempalace_mcp.work_models import Conversation, Digest, Handoff, Open, Pitfall, Sessions, Why

When = datetime | str | None
Find = Callable[[str, Scope, int], Findings]

MAX_PATH = 4096
_PASSAGES, _RECENT = 20, 20


class Work:
    """Provides `Palace.work`."""

    def __init__(
        self,
        context: Context,
        find: Find,
        await_capture: Callable[[], object],
        capture_missed: Callable[[], object],
        keeps_actions: Callable[[], bool],
    ) -> None:
        self._context, self._find, self._capture_missed = context, find, capture_missed
        self._await_capture, self._keeps_actions = await_capture, keeps_actions

    def sessions(
        self,
        query: str | None = None,
        *,
        wing: str | None = None,
        branch: str | None = None,
        file: str | None = None,
        since: When = None,
        before: When = None,
        limit: int = 10,
        offset: int = 0,
        everywhere: bool = False,
    ) -> Sessions:
        """List sessions, newest first or by how well they match the query.

        Without `wing` they are those of this project and of the wings that are no project. `everywhere` is wing="*".
        """
        asked = redact(validate.text("query", query, validate.MAX_QUERY)).text if query else None
        validate.whole("limit", limit, 1, validate.MAX_RESULTS)
        validate.whole("offset", offset, 0, 10**9)
        start, end = times.period(since, before, now := self._context.now())
        if asked and questions.asks_for_recent_work(asked):
            if (then := dates.named_in(asked, now)) and not (start or end):
                start, end = times.stamp(then.start), times.stamp(then.end)
            asked = None
        self._catch_up()
        with self._context.store.read() as db:
            reach = self._context.reach(db, wing or (ALL if everywhere else None))
            wanted = Filter(None, validate.optional_name("branch", branch), self._files(db, file, reach), start, end)
            is_kept_here = not reach.named and any(one.wing in reach.barred for one in listing.newest(db, wanted))
        wanted = replace(wanted, wing=reach.named.id) if reach.named else replace(wanted, barred=reach.barred)
        if (found := self._listed(asked, wanted, reach, limit, offset)) is not None:
            return found
        if is_kept_here:
            return Sessions((), 'No session of this project matches. The wing "*" lists those of other projects too.')
        return Sessions((), "No session matches." if query or branch or file or start or end else _NONE_YET)

    def session(self, session_id: str) -> Handoff:
        """Return one session as a handoff, from which another agent can carry on. The start of an id will do."""
        self._catch_up()
        with self._context.store.read() as db:
            return self._handoff(db, sessions.require(db, session_id), False)

    def handoff(self, session_id: str | None = None) -> Handoff:
        """Return the longer handoff that `continue` uses, by default of the last session here.

        It first captures whatever the hooks have missed, since a session that hit a usage limit may have run none.
        """
        self._capture_missed()
        self._catch_up()
        with self._context.store.read() as db:
            return self._handoff(db, self._last(db) if session_id is None else sessions.require(db, session_id), True)

    def digest(self, since: datetime | str = "7d", *, wing: str | None = None) -> Digest:
        """Return what was merged, committed, abandoned, left open and decided since then, in this project or a wing."""
        from mempalace_mcp.work import digest

        if (start := times.bound("since", since, now := self._context.now())) is None or start > now:
            raise InvalidInput("since must be a time in the past, such as 7d, yesterday or 2026-03-14.")
        self._catch_up()
        with self._context.store.read() as db:
            return digest.of(db, self._context, start, wing)

    def unfinished(self, wing: str | None = None) -> list[Open]:
        """List what the last sessions of this project, or of a wing, left unfinished, the latest first."""
        from mempalace_mcp.work import digest

        self._catch_up()
        with self._context.store.read() as db:
            return digest.left_open(db, self._context, wing)

    def conversation(self, session_id: str) -> Conversation:
        """Return every message of a session, in order and as it was written. The start of an id will do."""
        self._await_capture()
        with self._context.store.read() as db:
            row = sessions.require(db, session_id)
            story, wing = Story(db, row), wings.by_id(db, row.wing).name
            title = story.title if story.is_real else f"Session {row.key}"
            return Conversation(row.key, wing, row.client, title, tuple(messages.spoken(db, row.id)))

    def why(self, target: str) -> Why:
        """Return the sessions behind a path, `path:line`, a symbol or a commit, with the reasons given in them."""
        wanted = validate.name("target", target, MAX_PATH)
        self._catch_up()
        with self._context.store.read() as db:
            return answer.answer(db, self._context, wanted)

    def pitfalls(self, wing: str | None = None) -> list[Pitfall]:
        """List the failures that recur, the most common first, with any fix. The default is the current project."""
        self._await_capture()
        with self._context.store.read() as db:
            reach = self._context.reach(db, wing)
            found = ((place, one) for place in reach.wings for one in pitfalls.current(db, place.id))
            return [pitfalls.public(db, one, place, place != self._implied(db, reach)) for place, one in found]

    def selected(
        self, db: Connection, reach: Reach, session_id: str | None, branch: str | None, file: str | None
    ) -> list[int] | None:
        """Return the sessions that a search is to be kept to, or None for no such limit."""
        if not (session_id or branch or file):
            return None
        wanted = Filter(branch=validate.optional_name("branch", branch), files=self._files(db, file, reach))
        only = [sessions.require(db, session_id).id] if session_id else None
        return [one.id for one in (listing.among(db, wanted, only) if only else listing.newest(db, wanted))]

    def _handoff(self, db: Connection, row: SessionRow, for_a_file: bool) -> Handoff:
        context = self._context
        # A remote caller has no folder, and is told nothing of this machine's.
        folder = continuation.folder(db, row) if context.folder else None
        if context.folder and not folder and (own := context.own_wing(db)) and own.id == row.wing:
            folder = context.project.tree or context.folder
        return handoff.whole(db, Story(db, row), context.now(), folder, for_a_file)

    def _last(self, db: Connection) -> SessionRow:
        """Return the project's last session that was asked to do something. One in this working tree comes first."""
        own, tree = self._context.own_wing(db), self._context.project.tree
        rows = listing.newest(db, Filter(own.id if own else None)) if own or self._context.is_outside else ()
        stories = (one for one in (Story(db, row) for row in rows) if one.is_real or one.talk.was_typed)
        if latest := list(islice(stories, _RECENT)):
            return next((one for one in latest if tree and one.tree == tree), latest[0]).session
        if gate.mode_for(db, self._context.settings(), self._context.project) == "off":
            raise NotFound("Capture is off here, so there is no session to carry on. See [capture] in config.toml.")
        if next(listing.newest(db, Filter()), None):
            raise NotFound("This project has no session yet. To choose another's, run: mempalace sessions --wing '*'")
        raise NotFound(_NONE_YET)

    def _implied(self, db: Connection, reach: Reach) -> wings.Wing | None:
        """Return the wing that a reply need not name."""
        return reach.named or (None if self._context.as_listed else self._context.own_wing(db))

    def _catch_up(self) -> None:
        self._await_capture()
        store, project = self._context.store, self._context.project
        if linking.has_moved(store, project) and self._keeps_actions():
            linking.link(store, project, hurried=True)

    def _files(self, db: Connection, file: str | None, reach: Reach) -> tuple[str, ...] | None:
        named = validate.optional_name("file", file, MAX_PATH)
        return listing.paths_named(db, named, self._context.project.tree, reach.barred) if named else None

    def _listed(self, query: str | None, wanted: Filter, reach: Reach, limit: int, offset: int) -> Sessions | None:
        """Return a page of the matching sessions, or None if none matches."""
        store, now, ranked, note = self._context.store, self._context.now(), None, None
        if query:
            with store.read() as db:
                ranked, scope = matching.named(db, query, self._context.project.tree), _scope(db, wanted, reach)
            # The ranking must not depend on the page, or pages would overlap.
            findings = self._find(query, scope, _PASSAGES)
            note = (
                "Nothing matched well, so these may not be about it." if findings.remarks.weak and not ranked else None
            )
        with store.read() as db:
            if query and ranked is not None:
                ranked += [*matching.ranked(db, findings.found), *listing.mentioning(db, query, scope)]
            rows = listing.newest(db, wanted) if ranked is None else listing.among(db, wanted, dict.fromkeys(ranked))
            if len(every := listing.real(db, rows)) <= offset:
                return Sessions((), f"The list ends at {counted(len(every), 'session')}.") if every else None
            implied = self._implied(db, reach)
            names = {one.id: one.name for one in reach.wings if one != implied}
            found = [handoff.summary(Story(db, one), now, names.get(one.wing)) for one in every[offset:][:limit]]
        more = len(every) - offset - len(found)
        return Sessions(tuple(found), note, more, offset + limit if more else None)


_NONE_YET = "No session has been captured yet. To file past ones, run: mempalace install --backfill"


def _scope(db: Connection, wanted: Filter, reach: Reach) -> Scope:
    is_narrow = wanted.branch is not None or wanted.files is not None
    chosen = [one.id for one in listing.newest(db, wanted)] if is_narrow else None
    return replace(reach.scope(db), since=wanted.since, before=wanted.before, sessions=chosen)
