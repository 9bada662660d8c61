"""Reads what was said around one passage: its message, the request that led to it, and the answer that it got."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from mempalace_mcp.derive.speech import forms
from mempalace_mcp.search.candidates import SPEECH
from mempalace_mcp.store import messages, occurrences, sessions
from mempalace_mcp.store.database import Connection, Row
from mempalace_mcp.store.scope import IN_PERIOD, Scope, visible
from mempalace_mcp.text import stitching

# No message is read further than this many passages each way.
_MESSAGE_REACH = 12
_END = 2**62
_SPOKEN = f"standing o CROSS JOIN drawers d ON d.n = o.drawer WHERE o.session = ?1 AND o.kind IN {SPEECH}"


class Place(NamedTuple):
    """Says where a text was said."""

    session: int
    session_id: str
    position: int
    source_key: str


@dataclass(frozen=True, slots=True)
class Said:
    """Holds one visible passage of a message."""

    position: int
    source_key: str
    drawer: int
    id: str
    origin: str
    form: str
    room: str
    at: str
    text: str
    # The message that it was cut from, if that has other passages and the record holds it.
    whole: str = ""

    @property
    def message(self) -> str:
        return occurrences.message_key(self.source_key)

    @property
    def start(self) -> int:
        """Return where it began in its message."""
        return occurrences.offset(self.source_key)


def place_of(db: Connection, drawer: int, scope: Scope) -> Place | None:
    """Return the latest place in scope at which a drawer's text was said."""
    rows = db.execute(
        "SELECT s.id, s.key, o.position, o.source_key FROM standing o JOIN sessions s ON s.id = o.session"
        f" WHERE o.drawer = ? AND {IN_PERIOD.format('o.recorded_at')} AND s.key NOT GLOB ?"
        " ORDER BY o.recorded_at DESC",
        [drawer, *scope.edges, f"{sessions.CONNECTION}*"],
    )
    return next((Place(*row) for row in rows if scope.sessions is None or row[0] in scope.sessions), None)


def message(db: Connection, place: Place) -> list[Said]:
    """Return the passages of the message that holds the place, in order."""
    key = place.source_key.rpartition(":")[0]
    near = (place.position - _MESSAGE_REACH, place.position + _MESSAGE_REACH)
    return _between(db, place.session, *near, "o.source_key > ?4 || ':' AND o.source_key < ?4 || ';'", key)


def request(db: Connection, place: Place) -> list[Said]:
    """Return the passages of the last message that the person sent, at the place or before it."""
    return message(db, asked) if (asked := _last_request(db, place)) else []


def key_of(db: Connection, place: Place, form: str) -> tuple[int, str]:
    """Name the exchange that holds the place. A commit's message, a summary or a rewound message stands alone."""
    if form != forms.PLAN and place.source_key.endswith(f":{forms.APPROVAL}"):
        return place.session, place.source_key  # An approved proposal is in no message of the exchange.
    start = place if form in (forms.COMMIT, forms.SUMMARY, forms.TAKEN_BACK) else _last_request(db, place)
    return place.session, occurrences.message_key(start.source_key) if start else ""


def conclusion(db: Connection, place: Place) -> Place | None:
    """Return where the agent's next final answer begins, if the place is in what it said on its way there."""
    row = db.execute(
        "SELECT m.key, m.role FROM messages own JOIN messages m ON m.session = own.session"
        " WHERE own.key = ? AND m.position > own.position AND json_extract(own.facts, '$.final') = 0 AND NOT m.undone"
        " AND (m.role = 'human' OR coalesce(json_extract(m.facts, '$.final'), json_extract(m.facts, '$.form')) IS NULL)"
        " ORDER BY m.position LIMIT 1",
        [occurrences.message_key(place.source_key)],
    ).fetchone()
    if not row or row["role"] == "human":
        return None
    first = db.execute(
        "SELECT position, source_key FROM standing WHERE source_key > ?1 || ':' AND source_key < ?1 || '::'"
        " AND +session = ?2 ORDER BY position LIMIT 1",
        [row["key"], place.session],
    ).fetchone()
    return place._replace(position=first[0], source_key=first[1]) if first else None


def _last_request(db: Connection, place: Place) -> Place | None:
    row = db.execute(
        f"SELECT o.position, o.source_key FROM {_SPOKEN} AND o.position <= ?2 AND o.origin = 'human'"
        f" AND o.form != '{forms.TAKEN_BACK}' ORDER BY o.position DESC LIMIT 1",
        [place.session, place.position],
    ).fetchone()
    return place._replace(position=row[0], source_key=row[1]) if row else None


def reply(db: Connection, place: Place) -> list[Said]:
    """Return what the agent said from the place on, until the person spoke again."""
    row = _next_request(db, place)
    spoken = f"o.origin != 'human' AND o.form NOT IN ('{forms.SUMMARY}', '{forms.TAKEN_BACK}')"
    return _between(db, place.session, place.position, row[0] - 1 if row else _END, spoken)


def next_request_at(db: Connection, place: Place) -> str:
    """Return when the place's exchange ended, as a time that sorts last if it has not."""
    return str(row[1]) if (row := _next_request(db, place)) else "~"


def _next_request(db: Connection, place: Place) -> Row | None:
    row: Row | None = db.execute(
        f"SELECT o.position, o.recorded_at FROM {_SPOKEN} AND o.position > ?2 AND o.origin = 'human'"
        " AND instr(o.source_key, ?3 || ':') != 1 ORDER BY o.position LIMIT 1",
        [place.session, place.position, occurrences.message_key(place.source_key)],
    ).fetchone()
    return row


def whole(db: Connection, place: Place) -> list[list[Said]]:
    """Return the messages of the exchange that holds the place. A summary or a rewound message is part of none."""
    own = message(db, place)
    if any(one.form in (forms.SUMMARY, forms.TAKEN_BACK) for one in own):
        return [own]
    asked = request(db, place)
    start = place._replace(position=asked[-1].position, source_key=asked[-1].source_key) if asked else None
    return by_message([*asked, *reply(db, start or place._replace(position=0))])


def by_message(said: Iterable[Said]) -> list[list[Said]]:
    return [list(together) for _, together in groupby(said, key=lambda one: one.message)]


def text_of(said: Sequence[Said], first: int = 0, last: int = -1) -> str:
    """Join the passages of one message. A part of it opens with the table's header or the fence that it needs."""
    if not said:
        return ""
    joints = stitching.stitch([stitching.Piece(one.start, one.text) for one in said], said[0].whole)
    rest = range(first + 1, last % len(said) + 1)
    return "".join(
        [joints[first].opening if first else "", said[first].text, *(joints[n].joint + said[n].text for n in rest)]
    )


def _between(db: Connection, session: int, first: int, last: int, condition: str, *parameters: str) -> list[Said]:
    rows = db.execute(
        "SELECT o.position, o.source_key, d.n, d.id, o.origin, o.form, (SELECT name FROM rooms WHERE id = o.room),"
        f" o.recorded_at, (SELECT text FROM texts WHERE drawer = d.n) FROM {_SPOKEN} AND {visible()}"
        f" AND o.position BETWEEN ?2 AND ?3 AND {condition} ORDER BY o.position",
        [session, first, last, *parameters],
    )
    # An approved proposal repeats a message that is there already.
    found = (Said(*row) for row in rows if row[5] == forms.PLAN or not row[1].endswith(f":{forms.APPROVAL}"))
    return [one for said in by_message(found) for one in _with_their_message(db, said)]


def _with_their_message(db: Connection, said: list[Said]) -> list[Said]:
    text = messages.text_of(db, said[0].message) if said[1:] else ""
    return [replace(one, whole=text) for one in said] if text else said
