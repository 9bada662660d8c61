"""Pages through wings, rooms, sessions, drawers and entities. Nothing here writes or counts as a recall."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from mempalace_mcp import work_models
from mempalace_mcp.context import Context
from mempalace_mcp.graph import lookup, periods
from mempalace_mcp.memory import notes
from mempalace_mcp.recall import timeline
from mempalace_mcp.recall.cards import Card, card, in_order
from mempalace_mcp.recall.paging import PAGE_SIZE, Page, count_of, empty, paged, rows_of
from mempalace_mcp.recall.timeline import Record
from mempalace_mcp.store import drawers, occurrences, sessions, wings
from mempalace_mcp.store.database import Connection
from mempalace_mcp.store.scope import MEMORY_KINDS, Scope, each, visible
from mempalace_mcp.store.wings import Wing, reach
from mempalace_mcp.text import fact_names, times, validate
from mempalace_mcp.text.passages import shorten
from mempalace_mcp.work import listing, messages
from mempalace_mcp.work.api import MAX_PATH, When
from mempalace_mcp.work.messages import Message
from mempalace_mcp.work.story import Story

# "memory" stands for notes and extracted memories together.
KINDS = ("memory", *occurrences.KINDS)
_TITLE = 140
_HEADING = re.compile(r"#{1,6} +(\S.*)")
_SIMILAR = 5
_ELSEWHERE = 5


@dataclass(frozen=True)
class Place:
    """Holds a wing, with its visible drawers by room, largest first. `project` lists its remotes, then its folders."""

    wing: str
    drawers: int
    hidden: int
    rooms: dict[str, int]
    project: tuple[str, ...] = ()


@dataclass(frozen=True)
class Session:
    """Describes a session in a listing. `opening` is the start of the first thing said in it that is still visible."""

    id: str
    client: str | None
    wing: str
    parent: str | None
    active_at: str
    opening: str | None
    drawers: int
    memories: int
    title: str


@dataclass(frozen=True)
class Surroundings:
    """Holds the message in which a drawer was said, among its neighbours.

    `elsewhere` are other sessions that said it.
    """

    session: Session
    message: Message
    messages: tuple[Message, ...]
    elsewhere: tuple[Session, ...]


@dataclass(frozen=True)
class Entity:
    name: str
    facts: int
    current: int


class Browsing:
    """Provides `Palace.browse`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def wings(self, *, page: int = 1, size: int = PAGE_SIZE) -> Page[Place]:
        """Largest first. A wing whose drawers are all hidden is listed too."""
        with self._context.store.read() as db:
            return paged(_places(db), page, size)

    def wing(self, name: str) -> Place:
        with self._context.store.read() as db:
            wanted = self._named(db, validate.name("wing", name))
            assert wanted
            return next((one for one in _places(db) if one.wing == wanted.name), Place(wanted.name, 0, 0, {}))

    def drawers(
        self,
        wing: str | None = None,
        room: str | None = None,
        *,
        kind: str | None = None,
        hidden: bool = False,
        page: int = 1,
        size: int = PAGE_SIZE,
    ) -> Page[Card]:
        """Newest first. With `hidden`, those that are superseded or historical instead."""
        with self._context.store.read() as db:
            rooms = reach.of_wing(db, self._named(db, wing)).scope(db, validate.optional_name("room", room)).rooms
            condition = f"{Scope(rooms, include_hidden=True).where()[0]} AND {'NOT ' if hidden else ''}{visible()}"
            matching = f"FROM drawers d INDEXED BY drawers_by_time WHERE {condition} AND {_of_kind(kind)}"
            count = f"SELECT count(*) {matching}" if kind else f"SELECT total(drawers) FROM tallies d WHERE {condition}"
            found: Page[Card] = empty(int(db.execute(count).fetchone()[0]), page, size)
            rows = rows_of(db, f"SELECT d.n {matching} ORDER BY d.recorded_at DESC, d.clock DESC", [], found)
            return found.holding(in_order(db, [row[0] for row in rows]))

    def cards(self, ids: Iterable[str], *, around: str | None = None, whole: bool = False) -> dict[str, Card]:
        """Return the drawers that this palace holds. Unless `whole`, a long one is cut, near `around` if it can be."""
        with self._context.store.read() as db:
            held = drawers.select(db, "d.id IN (SELECT value FROM json_each(?))", [each(ids)])
            return {drawer.id: card(db, drawer, around, whole) for drawer in held}

    def similar(self, drawer_id: str) -> list[Card]:
        """Return the visible memories of its wing that share most of its subject. It needs no model."""
        with self._context.store.read() as db:
            return [card(db, other) for other in notes.close_to(db, drawers.require(db, drawer_id))[:_SIMILAR]]

    def sessions(self, wing: str | None = None, *, page: int = 1, size: int = PAGE_SIZE) -> Page[Session]:
        """Return the sessions that recorded something, the latest first."""
        with self._context.store.read() as db:
            only = self._named(db, wing)
            found = timeline.latest(db, listing.Filter(only.id if only else None), page, size)
            return found.holding(_session(db, row) for row in found.items)

    def timeline(
        self,
        wing: str | None = None,
        *,
        branch: str | None = None,
        file: str | None = None,
        since: When = None,
        before: When = None,
        page: int = 1,
        size: int = PAGE_SIZE,
    ) -> Page[work_models.Session]:
        """Return sessions with what each did, the latest first. `file` is a path, the end of one, or a folder."""
        now, path = self._context.now(), validate.optional_name("file", file, MAX_PATH)
        with self._context.store.read() as db:
            only, on = self._named(db, wing), validate.optional_name("branch", branch)
            files = listing.paths_named(db, path, self._context.project.tree) if path else None
            wanted = listing.Filter(only.id if only else None, on, files, *times.period(since, before, now))
            found = timeline.latest(db, wanted, page, size)
            stories = (Story(db, row) for row in found.items)
            return found.holding(replace(timeline.summary(db, one, now), title=_title(db, one)) for one in stories)

    def branches(self, wing: str | None = None) -> list[str]:
        """List the branches that recent sessions were on, the latest first."""
        with self._context.store.read() as db:
            only = self._named(db, wing)
            return timeline.branches(db, only.id if only else None)

    def record(self, session_id: str) -> Record:
        """Return a session's plan, commits, edits, failures and to-dos, with nothing cut."""
        with self._context.store.read() as db:
            return timeline.record(Story(db, sessions.require(db, session_id)), self._context.now())

    def session(self, session_id: str) -> Session:
        with self._context.store.read() as db:
            return _session(db, sessions.require(db, session_id))

    def turns(self, session_id: str, *, kind: str | None = None, page: int = 1, size: int = PAGE_SIZE) -> Page[Card]:
        """Return the visible drawers that a session recorded, conversation included, in order."""
        with self._context.store.read() as db:
            matching, parameters = f"{_SAID} AND {_of_kind(kind)}", [sessions.require(db, session_id).id]
            found: Page[Card] = empty(count_of(db, matching, parameters), page, size)
            rows = rows_of(db, f"SELECT d.n {matching} ORDER BY o.position", parameters, found)
            return found.holding(in_order(db, [row[0] for row in rows]))

    def messages(
        self, session_id: str, *, kind: str | None = None, page: int = 1, size: int = PAGE_SIZE
    ) -> Page[Message]:
        """Return a session's messages whole and in order. With `kind`, each visible drawer of it stands alone."""
        with self._context.store.read() as db:
            session = sessions.require(db, session_id).id
            said = list(enumerate(messages.outline(db, session), 1))
            if not kind:
                turns = paged(said, page, size)
                return turns.holding(messages.assemble(db, *one) for one in turns.items)
            wanted = {row[0] for row in db.execute(f"SELECT d.n {_SAID} AND {_of_kind(kind)}", [session])}
            places = [(number, row["drawer"]) for number, one in said for row in one.rows if row["drawer"] in wanted]
            found = paged(places, page, size)
            whole = {number: messages.assemble(db, *said[number - 1]) for number in dict(found.items)}
            held = drawers.by_number(db, (n for _, n in found.items))
            return found.holding(whole[number].only(held[n].id) for number, n in found.items)

    def surroundings(
        self, drawer_id: str, session_id: str | None = None, *, number: int | None = None, reach: int = 2
    ) -> Surroundings | None:
        """Return where a drawer was said: in that session and message if it was, and else where it was said last."""
        validate.whole("reach", reach, 0, PAGE_SIZE)
        with self._context.store.read() as db:
            drawer = drawers.require(db, drawer_id)
            rows = db.execute(
                f"SELECT {sessions.COLUMNS} FROM sessions WHERE id IN (SELECT session FROM standing WHERE drawer = ?)"
                " ORDER BY key IS NOT ?, id IS NOT ?, active_at DESC LIMIT ?",
                [drawer.n, validate.optional_name("session_id", session_id), drawer.session, _ELSEWHERE + 1],
            )
            if not (found := [sessions.SessionRow(**row) for row in rows]):
                return None
            said = list(enumerate(messages.outline(db, found[0].id), 1))
            holding = [n for n, one in said if any(row["drawer"] == drawer.n for row in one.rows)]
            chosen = number if number and number in holding else holding[-1]
            near = {n: messages.assemble(db, n, one) for n, one in said if abs(n - chosen) <= reach}
            session, *others = (_session(db, one) for one in found)
            return Surroundings(session, near[chosen], tuple(near.values()), tuple(others))

    def entities(self, containing: str | None = None, *, page: int = 1, size: int = PAGE_SIZE) -> Page[Entity]:
        """Return what facts are about, those with the most first."""
        part, today = (
            fact_names.entity(validate.optional_name("name", containing) or ""),
            periods.today(self._context.now()),
        )
        ends = (
            "SELECT subject AS name, subject_folded AS folded, n FROM facts UNION ALL"
            " SELECT object, object_folded, n FROM facts WHERE object_folded != subject_folded"
        )
        with self._context.store.read() as db:
            current = each(row["n"] for row in db.execute("SELECT * FROM facts") if lookup.is_current(db, row, today))
            rows = db.execute(
                f"SELECT min(name), count(*), sum(n IN (SELECT value FROM json_each(?))) FROM ({ends})"
                " WHERE instr(folded, ?) GROUP BY folded ORDER BY 2 DESC, folded",
                [current, part],
            )
            return paged([Entity(*row) for row in rows], page, size)

    def _named(self, db: Connection, name: str | None) -> Wing | None:
        """Find a wing by name.

        A listed name means the wing that was listed, even in a project of that name which has another.
        """
        wanted = validate.optional_name("wing", name)
        return (wings.find(db, wanted, None) or self._context.wing(db, wanted)) if wanted else None


_SAID = f"FROM standing o CROSS JOIN drawers d ON d.n = o.drawer WHERE o.session = ? AND {visible()}"


def _of_kind(kind: str | None) -> str:
    if not kind:
        return "1"
    return f"d.kind IN {MEMORY_KINDS}" if validate.choice("kind", kind, KINDS) == "memory" else f"d.kind = '{kind}'"


def _places(db: Connection) -> list[Place]:
    tree = wings.taxonomy(db)
    rows = db.execute(
        "SELECT w.name, sum(t.drawers) FROM tallies t JOIN rooms r ON r.id = t.room JOIN wings w ON w.id = r.wing"
        f" WHERE NOT {visible('t')} AND t.drawers GROUP BY w.id"
    )
    hidden = dict(rows.fetchall())
    rooms: dict[str, dict[str, int]] = tree | {wing: {} for wing in hidden if wing not in tree}
    known: dict[str, tuple[str, ...]] = {}
    for wing, identity in db.execute(
        "SELECT w.name, i.identity FROM wing_identities i JOIN wings w ON w.id = i.wing"
        " WHERE i.identity NOT LIKE 'git:%' ORDER BY i.identity DESC"
    ):
        known[wing] = (*known.get(wing, ()), identity.partition(":")[2])
    return [
        Place(wing, sum(counts.values()), hidden.get(wing, 0), counts, known.get(wing, ()))
        for wing, counts in rooms.items()
    ]


def _session(db: Connection, row: sessions.SessionRow) -> Session:
    said, kept = db.execute(f"SELECT count(*), total({_of_kind('memory')}) {_SAID}", [row.id]).fetchone()
    wing, at = wings.by_id(db, row.wing).name, times.second(row.active_at)
    title = _title(db, Story(db, row))
    return Session(row.key, row.client, wing, row.parent, at, _opening(db, row), said, int(kept), title)


def _opening(db: Connection, row: sessions.SessionRow) -> str | None:
    first = drawers.select(db, f"d.n = (SELECT d.n {_SAID} ORDER BY o.position LIMIT 1)", [row.id])
    heading = _HEADING.match(first[0].text) if first else None
    return shorten(heading[1] if heading else first[0].text, _TITLE) if first else None


def _title(db: Connection, story: Story) -> str:
    return story.title if story.is_real else _opening(db, story.session) or "All that it recorded is hidden"
