"""Lets the user see and decide what is said unasked."""

from collections.abc import Callable

from mempalace_mcp.briefing import memories, opening
from mempalace_mcp.briefing.opening import Occasion
from mempalace_mcp.context import Context
from mempalace_mcp.errors import InvalidInput, NotFound
from mempalace_mcp.memory import pins
from mempalace_mcp.rules.review import prompt
from mempalace_mcp.staleness.checker import StalenessChecker
from mempalace_mcp.store import drawers, rules, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.wings import Wing
from mempalace_mcp.text import times, validate
from mempalace_mcp.text.frame import Line, Said
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import pitfalls
from mempalace_mcp.work.story import Story
from mempalace_mcp.work_models import Marked, Pinned

_MARKED_TEXT = 240


class Unasked:
    """Provides `Palace.unasked`. An id is a drawer's, a session's or a pitfall's, or "commands" for that line."""

    def __init__(self, context: Context, checker: Callable[[], StalenessChecker], catch_up: Callable[[], None]) -> None:
        self._context, self._checker, self._catch_up = context, checker, catch_up

    def pin(self, item: str, *, undo: bool = False, wing: str | None = None, by: str | None = None) -> Pinned:
        """Have it said in every briefing of its project. If that is full, the reply says what is left out."""
        return self._set(item, pins.PINNED, undo, wing, by)

    def dismiss(self, item: str, *, undo: bool = False, wing: str | None = None, by: str | None = None) -> Pinned:
        """Have it never said unasked. Search still finds it."""
        return self._set(item, pins.DISMISSED, undo, wing, by)

    def lines(self, wing: str | None = None) -> list[Line]:
        """Return the briefing line by line, each with its id."""
        return list(self._briefing(wing).lines)

    def composed(self, wing: str | None = None) -> Said:
        """Return the briefing's lines, with those that it has no room for."""
        return self._briefing(wing)

    def marked(self, wing: str | None = None) -> list[Marked]:
        """List what is pinned or dismissed in a project. What has since been hidden or purged is left out."""
        with self._context.store.read() as db:
            if not (place := self._context.wing(db, wing) or self._context.own_wing(db)):
                return []
            states = pins.states(db, wings.keys(db, place))
            found = ((item, _described(db, item, place)) for item in states if states[item] != pins.NEITHER)
            return [Marked(item, states[item], *described) for item, described in found if described]

    def rules(self, wing: str | None = None) -> list[str]:
        """Return the text of all the project's rules, whole, including those that a briefing has no room for."""
        self._catch_up()
        with self._context.store.read() as db:
            named, own = self._context.wing(db, wing), (wings.of_project(db, one) for one in self._context.projects)
            places = [named] if named else list(filter(None, own))
            stored = memories.Memories(db, places, pins.states(db, []), self._context.now(), self._checker())
            accepted = [rule.text for rule in rules.in_force(db, (one.id for one in places))]
            return list(dict.fromkeys([*accepted, *stored.every_rule(places)]))

    def review(self, wing: str | None = None, since: str | None = None) -> str:
        """Return the prompt that has an agent review the user's rules. Raises InvalidInput or NotFound."""
        times.period(since, None, self._context.now())
        with self._context.store.read() as db:
            self._context.reach(db, wing)
        return prompt.compose(wing, since)

    def _briefing(self, wing: str | None) -> Said:
        self._catch_up()
        with self._context.store.read() as db:
            named, occasion = self._context.wing(db, wing), Occasion(self._context.now())
            if named and named != self._context.own_wing(db):
                return opening.compose(db, [named], occasion, self._checker())
            return opening.for_project(db, self._context.project, occasion, self._checker())

    def _set(self, item: str, state: str, undo: bool, wing: str | None, by: str | None) -> Pinned:
        with self._context.write() as db:
            name, place = self._identify(db, validate.name("id", item), self._context.wing(db, wing))
            before = pins.states(db, wings.keys(db, place) if place else []).get(name, pins.NEITHER)
            # Either undo takes back whichever was said last.
            if before != (after := pins.NEITHER if undo else state):
                if after == pins.PINNED and not place and not drawers.require(db, name).visible:
                    raise InvalidInput(f"{name} is hidden, so it cannot be said. First run: mempalace restore {name}")
                pins.record(db, self._context.actor(by), name, after, place.key if place else None)
            home = place.name if place else drawers.require(db, name).wing_name
        self._context.wake()
        return Pinned(
            True, name, after, opening.crowding(self.composed(home).left_out) if after == pins.PINNED else None
        )

    def _identify(self, db: Connection, item: str, named: Wing | None) -> tuple[str, Wing | None]:
        """Return an item's whole id, and its wing unless it is a drawer."""
        here = named or self._context.own_wing(db)
        if item == opening.COMMANDS and here:
            return item, here
        if item.startswith(pitfalls.PREFIX):
            return pitfalls.require(db, item, here)
        try:
            session = sessions.require(db, item, "id") if not item.startswith("d_") else None
        except NotFound:
            session = None
        return (session.key, wings.by_id(db, session.wing)) if session else (drawers.require(db, item, "id").id, None)


def _described(db: Connection, item: str, wing: Wing) -> tuple[str, str] | None:
    """Return an item's kind and a line of its text, if the wing still has it."""
    if item == opening.COMMANDS:
        return "commands", "Commands that work here"
    if drawer := drawers.find(db, item):
        return ("drawer", shorten(drawer.text, _MARKED_TEXT)) if drawer.visible and drawer.wing == wing.id else None
    if session := sessions.find(db, item):
        return "session", Story(db, session).title
    error = db.execute(
        "SELECT detail FROM actions WHERE signature = ? AND NOT withdrawn", [item.removeprefix(pitfalls.PREFIX)]
    ).fetchone()
    return ("pitfall", error[0].partition("\n")[0]) if error else None
